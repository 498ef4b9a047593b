package client

import (
	"context"
	"net/http"

	"github.com/koloni-dev/koloni/api/wire"
)

// File actions need a turn token. A refusal is not an error: see the result's
// Status. Cancelling ctx withdraws a card that is being waited for.

// ReadFile returns a file, or some lines of it.
func (c *Client) ReadFile(ctx context.Context, request wire.ReadFile) (wire.FileResult[wire.FileContent], error) {
	return call[wire.FileResult[wire.FileContent]](ctx, c, http.MethodPost, "/v1/files/read", request)
}

// WriteFile makes or replaces a file.
func (c *Client) WriteFile(ctx context.Context, request wire.WriteFile) (wire.FileResult[wire.FileChange], error) {
	return call[wire.FileResult[wire.FileChange]](ctx, c, http.MethodPost, "/v1/files/write", request)
}

// EditFile replaces text in a file.
func (c *Client) EditFile(ctx context.Context, request wire.EditFile) (wire.FileResult[wire.FileChange], error) {
	return call[wire.FileResult[wire.FileChange]](ctx, c, http.MethodPost, "/v1/files/edit", request)
}

// GlobFiles finds the files whose paths match a pattern.
func (c *Client) GlobFiles(ctx context.Context, request wire.GlobFiles) (wire.FileResult[wire.FilePaths], error) {
	return call[wire.FileResult[wire.FilePaths]](ctx, c, http.MethodPost, "/v1/files/glob", request)
}

// SearchFiles finds the lines that match a regular expression.
func (c *Client) SearchFiles(ctx context.Context, request wire.SearchFiles) (wire.FileResult[wire.FileMatches], error) {
	return call[wire.FileResult[wire.FileMatches]](ctx, c, http.MethodPost, "/v1/files/search", request)
}

// ListFiles returns the names in a folder.
func (c *Client) ListFiles(ctx context.Context, request wire.ListFiles) (wire.FileResult[wire.FileEntries], error) {
	return call[wire.FileResult[wire.FileEntries]](ctx, c, http.MethodPost, "/v1/files/list", request)
}
