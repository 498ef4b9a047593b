package api

import (
	"context"

	"github.com/koloni-dev/koloni/api/wire"
)

func (s *server) addToolRoutes() {
	handle(s, agents|idle, "GET /v1/tools", "list-tools", "List the tools of the other MCP servers, and start those servers",
		func(ctx context.Context, _ *noInput) (wire.Tools, error) {
			return s.orchestrator.Tools(ctx, callerOf(ctx))
		})
	handle(s, agents, "POST /v1/tools/calls", "call-tool", "Call a tool of another MCP server, and wait for its card", asCaller(s.orchestrator.CallTool))
}
