package api

import (
	"context"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/orchestrator/store"
)

func (s *server) addCommandRoutes() {
	o := s.orchestrator
	handle(s, agentsToo, "POST /v1/commands", "execute", "Run a shell line in a new container",
		func(ctx context.Context, in *struct{ Body wire.NewCommand }) (wire.Command, error) {
			return o.Execute(ctx, callerOf(ctx), in.Body)
		})
	// The orchestrator sends the person to POST /v1/runs, so the document should too.
	s.api.OpenAPI().Paths["/v1/commands"].Post.Security = []map[string][]string{{"turnToken": {}}}

	handle(s, agentsToo, "GET /v1/commands", "list-commands", "List commands from the record, newest first",
		func(ctx context.Context, in *wire.CommandQuery) (wire.Page[wire.Command], error) {
			page, err := o.Commands(callerOf(ctx), store.CommandFilter(*in))
			page.Items = orEmpty(page.Items)
			return page, err
		})
	handle(s, agentsToo, "GET /v1/commands/{id}", "get-command", "Get a command's state, and its output so far",
		func(ctx context.Context, in *byID) (wire.Command, error) {
			return o.Command(callerOf(ctx), in.ID)
		})
	handle(s, agentsToo, "DELETE /v1/commands/{id}", "stop-command", "Stop a command, and wait until it has ended",
		func(ctx context.Context, in *byID) (wire.Command, error) {
			return o.StopCommand(callerOf(ctx), in.ID)
		})
}
