package client

import (
	"context"
	"net/http"
	"net/url"

	"github.com/koloni-dev/koloni/api/wire"
)

// CreateWorkspace makes a workspace. It needs the page key or an orchestrator's.
func (c *Client) CreateWorkspace(ctx context.Context, w wire.NewWorkspace) (wire.Workspace, error) {
	return call[wire.Workspace](ctx, c, http.MethodPost, "/v1/workspaces", w)
}

// Workspaces returns one page of the workspaces.
func (c *Client) Workspaces(ctx context.Context, cursor string, limit int) (wire.Page[wire.Workspace], error) {
	path := withQuery("/v1/workspaces", map[string]any{"cursor": cursor, "limit": limit})
	return call[wire.Page[wire.Workspace]](ctx, c, http.MethodGet, path, nil)
}

// Workspace returns one workspace.
func (c *Client) Workspace(ctx context.Context, id string) (wire.Workspace, error) {
	return call[wire.Workspace](ctx, c, http.MethodGet, "/v1/workspaces/"+url.PathEscape(id), nil)
}

// DeleteWorkspace ends a workspace and all that runs in it.
func (c *Client) DeleteWorkspace(ctx context.Context, id string) error {
	_, err := call[struct{}](ctx, c, http.MethodDelete, "/v1/workspaces/"+url.PathEscape(id), nil)
	return err
}

// StartTurn starts a turn, whose Token is the agent's.
func (c *Client) StartTurn(ctx context.Context, workspaceID string, t wire.NewTurn) (wire.Turn, error) {
	return call[wire.Turn](ctx, c, http.MethodPost, "/v1/workspaces/"+url.PathEscape(workspaceID)+"/turns", t)
}

// EndTurn ends a turn, and its token with it.
func (c *Client) EndTurn(ctx context.Context, id string) (wire.Turn, error) {
	return call[wire.Turn](ctx, c, http.MethodDelete, "/v1/turns/"+url.PathEscape(id), nil)
}

// Execute runs a shell line. It needs a turn token. A command that fails or is
// refused is not an error: see its Status. Cancelling ctx withdraws its card,
// or stops a command that is being waited for.
func (c *Client) Execute(ctx context.Context, command wire.NewCommand) (wire.Command, error) {
	return call[wire.Command](ctx, c, http.MethodPost, "/v1/commands", command)
}

// Command returns a command's state and its output so far.
func (c *Client) Command(ctx context.Context, id string) (wire.Command, error) {
	return call[wire.Command](ctx, c, http.MethodGet, "/v1/commands/"+url.PathEscape(id), nil)
}

// StopCommand stops a command, and returns when it has ended.
func (c *Client) StopCommand(ctx context.Context, id string) (wire.Command, error) {
	return call[wire.Command](ctx, c, http.MethodDelete, "/v1/commands/"+url.PathEscape(id), nil)
}

// Commands returns one page of the record.
func (c *Client) Commands(ctx context.Context, q wire.CommandQuery) (wire.Page[wire.Command], error) {
	path := withQuery("/v1/commands", map[string]any{
		"project": q.Project, "workspace": q.Workspace, "turn": q.Turn, "files": q.Files, "cursor": q.Cursor, "limit": q.Limit,
	})
	return call[wire.Page[wire.Command]](ctx, c, http.MethodGet, path, nil)
}

// Held returns a project's files that wait for a yes. It needs the page key.
func (c *Client) Held(ctx context.Context, project string) ([]wire.HeldFile, error) {
	return items[wire.HeldFile](ctx, c, inProject("/v1/held", project))
}

// DecideHeld puts a held file back, or deletes it. It needs the page key.
func (c *Client) DecideHeld(ctx context.Context, decision wire.HeldDecision) error {
	_, err := call[wire.HeldDecision](ctx, c, http.MethodPost, "/v1/held/decisions", decision)
	return err
}

// Status says what the controller is doing. It needs the page key.
func (c *Client) Status(ctx context.Context) (wire.Status, error) {
	return call[wire.Status](ctx, c, http.MethodGet, "/v1/status", nil)
}

// Doctor says what works on the controller's machine. It needs the page key. project is the one that the caller is in, or "".
func (c *Client) Doctor(ctx context.Context, project string) (wire.Report, error) {
	return call[wire.Report](ctx, c, http.MethodGet, withQuery("/v1/doctor", map[string]any{"project": project}), nil)
}
