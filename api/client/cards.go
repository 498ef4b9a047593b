package client

import (
	"context"
	"net/http"
	"net/url"

	"github.com/koloni-dev/koloni/api/wire"
)

// Cards returns one page of cards, newest first, with long text cut short.
func (c *Client) Cards(ctx context.Context, q wire.CardQuery) (wire.Page[wire.Card], error) {
	path := withQuery("/v1/cards", map[string]any{
		"state": q.State, "project": q.Project, "workspace": q.Workspace, "turn": q.Turn, "cursor": q.Cursor, "limit": q.Limit,
	})
	return call[wire.Page[wire.Card]](ctx, c, http.MethodGet, path, nil)
}

// Card returns a whole card, and starts its trial run. A recent card can be
// named by a unique ending of its id.
func (c *Client) Card(ctx context.Context, id string) (wire.Card, error) {
	return call[wire.Card](ctx, c, http.MethodGet, "/v1/cards/"+url.PathEscape(id), nil)
}

// Trial waits for the trial run of a card's command.
func (c *Client) Trial(ctx context.Context, id string) (wire.Trial, error) {
	return call[wire.Trial](ctx, c, http.MethodGet, "/v1/cards/"+url.PathEscape(id)+"/trial", nil)
}

// Decide answers a card. It needs the page key or an approver's. A second
// answer gets a problem with the status 409.
func (c *Client) Decide(ctx context.Context, id string, decision wire.CardDecision) (wire.Card, error) {
	return call[wire.Card](ctx, c, http.MethodPost, "/v1/cards/"+url.PathEscape(id)+"/decision", decision)
}
