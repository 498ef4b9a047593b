package client

import (
	"context"
	"net/http"

	"github.com/koloni-dev/koloni/api/wire"
)

// BuildFiles describes one, or with no file those in a project's usual places.
func (c *Client) BuildFiles(ctx context.Context, project, file string) ([]wire.BuildFile, error) {
	return items[wire.BuildFile](ctx, c, withQuery("/v1/build-files", map[string]any{"project": project, "file": file}))
}

// TrustBuildFile accepts the content that BuildFiles gave.
func (c *Client) TrustBuildFile(ctx context.Context, decision wire.BuildTrust) (wire.BuildFile, error) {
	return call[wire.BuildFile](ctx, c, http.MethodPost, "/v1/build-files/trust", decision)
}

// BuildImage waits for the build. The error of one that fails holds the end of its output.
func (c *Client) BuildImage(ctx context.Context, request wire.ImageBuild) (wire.Image, error) {
	return call[wire.Image](ctx, c, http.MethodPost, "/v1/images/build", request)
}
