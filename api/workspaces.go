package api

import (
	"cmp"
	"context"

	"github.com/danielgtaylor/huma/v2"

	"github.com/koloni-dev/koloni/api/wire"
)

type pageQuery struct {
	Cursor string `query:"cursor" doc:"The next field of the page before."`
	Limit  int    `query:"limit" minimum:"1" maximum:"1000" default:"100"`
}

type newTurnRequest struct {
	ID   string `path:"id" maxLength:"200"`
	Body *wire.NewTurn
}

type projectQuery struct {
	Project string `query:"project" required:"true" doc:"The absolute path of the project's folder."`
}

func (s *server) addWorkspaceRoutes() {
	o := s.orchestrator
	handle(s, personOnly, "POST /v1/workspaces", "create-workspace", "Make a workspace",
		func(ctx context.Context, in *struct{ Body wire.NewWorkspace }) (wire.Workspace, error) {
			return o.CreateWorkspace(ctx, in.Body)
		})
	handle(s, personOnly, "GET /v1/workspaces", "list-workspaces", "List the workspaces",
		func(_ context.Context, in *pageQuery) (wire.Page[wire.Workspace], error) {
			page, err := o.Workspaces(in.Cursor, in.Limit)
			page.Items = orEmpty(page.Items)
			return page, err
		})
	handle(s, agentsToo, "GET /v1/workspaces/{id}", "get-workspace", "Describe a workspace",
		func(ctx context.Context, in *byID) (wire.Workspace, error) {
			return o.Workspace(callerOf(ctx), in.ID)
		})
	huma.Register(s.api, s.operation(personOnly, "DELETE /v1/workspaces/{id}", "delete-workspace", "End a workspace and all that runs in it"),
		func(ctx context.Context, in *byID) (*struct{}, error) {
			if err := o.DeleteWorkspace(in.ID); err != nil {
				return nil, s.problem(ctx, err)
			}
			return nil, nil
		})

	handle(s, personOnly, "POST /v1/workspaces/{id}/turns", "start-turn", "Start a turn, and get its token",
		func(ctx context.Context, in *newTurnRequest) (wire.Turn, error) {
			return o.StartTurn(ctx, in.ID, *cmp.Or(in.Body, &wire.NewTurn{}))
		})
	handle(s, agentsToo, "DELETE /v1/turns/{id}", "end-turn", "End a turn",
		func(ctx context.Context, in *byID) (wire.Turn, error) {
			return o.EndTurn(callerOf(ctx), in.ID)
		})

	handle(s, personOnly, "GET /v1/held", "list-held", "List a project's files that wait for a yes",
		func(_ context.Context, in *projectQuery) (wire.Page[wire.HeldFile], error) {
			held, err := o.Held(in.Project)
			return wire.Page[wire.HeldFile]{Items: orEmpty(held)}, err
		})
	handle(s, personOnly, "POST /v1/held/decisions", "decide-held", "Put a held file back, or delete it",
		func(_ context.Context, in *struct{ Body wire.HeldDecision }) (wire.HeldDecision, error) {
			return in.Body, o.DecideHeld(in.Body)
		})
}
