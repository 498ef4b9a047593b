package client

import (
	"context"
	"net/http"

	"github.com/koloni-dev/koloni/api/wire"
)

// Frame makes text from outside fit for a model: masked, and marked as data.
func (c *Client) Frame(ctx context.Context, request wire.NewFrame) (wire.Frame, error) {
	return call[wire.Frame](ctx, c, http.MethodPost, "/v1/frames", request)
}

// ReadIssue returns an issue on GitHub, not yet framed. It needs the page key.
func (c *Client) ReadIssue(ctx context.Context, request wire.ReadIssue) (wire.Issue, error) {
	return call[wire.Issue](ctx, c, http.MethodPost, "/v1/issues/read", request)
}
