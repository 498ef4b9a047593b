package api

import (
	"cmp"
	"context"
	"time"

	"github.com/koloni-dev/koloni/api/wire"
)

type undoRequest struct {
	ID   string `path:"id" maxLength:"200"`
	Body *wire.NewUndo
}

type changesQuery struct {
	ID    string    `path:"id" maxLength:"200"`
	Since time.Time `query:"since" doc:"By default, its oldest checkpoint."`
}

func (s *server) addUndoRoutes() {
	o := s.orchestrator
	handle(s, person, "GET /v1/workspaces/{id}/changes", "list-changes", "List the files that a workspace in place has changed",
		func(ctx context.Context, in *changesQuery) (wire.Paths, error) {
			return o.Changes(ctx, in.ID, in.Since)
		})
	handle(s, person|orchestrators|viewers, "GET /v1/workspaces/{id}/checkpoints", "list-checkpoints", "List a workspace's checkpoints, the oldest first",
		func(ctx context.Context, in *byID) (wire.Page[wire.Checkpoint], error) {
			return onePage(o.Checkpoints(callerOf(ctx), in.ID))
		})
	handle(s, person|orchestrators, "POST /v1/workspaces/{id}/undo", "undo", "Take a workspace's files back to a checkpoint",
		func(ctx context.Context, in *undoRequest) (wire.Undone, error) {
			return o.Undo(callerOf(ctx), in.ID, *cmp.Or(in.Body, &wire.NewUndo{}))
		})
}
