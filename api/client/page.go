package client

import (
	"context"
	"net/http"
	"net/url"

	"github.com/koloni-dev/koloni/api/wire"
)

// PageCode returns a link that lets one browser in, within a minute. It needs the page key.
func (c *Client) PageCode(ctx context.Context) (wire.PageCode, error) {
	return call[wire.PageCode](ctx, c, http.MethodPost, "/v1/page/codes", nil)
}

// SignOut ends a browser's pairing, or wire.AllPairings. It needs the page key.
func (c *Client) SignOut(ctx context.Context, pairing string) error {
	_, err := call[struct{}](ctx, c, http.MethodDelete, "/v1/page/pairings/"+url.PathEscape(pairing), nil)
	return err
}

// SetLevel changes a workspace's level, from its next action on. It needs the page key.
func (c *Client) SetLevel(ctx context.Context, id string, level wire.Level) (wire.Workspace, error) {
	return call[wire.Workspace](ctx, c, http.MethodPatch, "/v1/workspaces/"+url.PathEscape(id), wire.WorkspaceChange{Level: level})
}

// Turns returns one page of a workspace's turns, newest first.
func (c *Client) Turns(ctx context.Context, workspaceID, cursor string, limit int) (wire.Page[wire.Turn], error) {
	path := withQuery("/v1/workspaces/"+url.PathEscape(workspaceID)+"/turns", map[string]any{"cursor": cursor, "limit": limit})
	return call[wire.Page[wire.Turn]](ctx, c, http.MethodGet, path, nil)
}

// Places lists the paths that are guarded in a project, or everywhere if that is "". It needs the page key.
func (c *Client) Places(ctx context.Context, project string) ([]wire.Place, error) {
	return items[wire.Place](ctx, c, inProject("/v1/places", project))
}
