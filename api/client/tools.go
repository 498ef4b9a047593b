package client

import (
	"context"
	"net/http"

	"github.com/koloni-dev/koloni/api/wire"
)

// Tools lists those of the other MCP servers that an agent is offered. It starts the servers that are not running.
func (c *Client) Tools(ctx context.Context) (wire.Tools, error) {
	return call[wire.Tools](ctx, c, http.MethodGet, "/v1/tools", nil)
}

// CallTool calls one of them, and waits for its card if it takes one. It needs a live turn.
func (c *Client) CallTool(ctx context.Context, request wire.NewToolCall) (wire.ToolResult, error) {
	return call[wire.ToolResult](ctx, c, http.MethodPost, "/v1/tools/calls", request)
}
