package client

import (
	"context"
	"net/http"
	"net/url"
	"time"

	"github.com/koloni-dev/koloni/api/wire"
)

// Checkpoints returns those of a workspace, the oldest first.
func (c *Client) Checkpoints(ctx context.Context, workspaceID string) ([]wire.Checkpoint, error) {
	return items[wire.Checkpoint](ctx, c, "/v1/workspaces/"+url.PathEscape(workspaceID)+"/checkpoints")
}

// Changes lists the files that the ended turns of a workspace in place have changed since a time.
func (c *Client) Changes(ctx context.Context, workspaceID string, since time.Time) (wire.Paths, error) {
	path := withQuery("/v1/workspaces/"+url.PathEscape(workspaceID)+"/changes", map[string]any{"since": since.UTC().Format(time.RFC3339Nano)})
	return call[wire.Paths](ctx, c, http.MethodGet, path, nil)
}

// Undo takes a workspace's files back to a checkpoint. In place it needs the page key.
func (c *Client) Undo(ctx context.Context, workspaceID string, request wire.NewUndo) (wire.Undone, error) {
	return call[wire.Undone](ctx, c, http.MethodPost, "/v1/workspaces/"+url.PathEscape(workspaceID)+"/undo", request)
}
