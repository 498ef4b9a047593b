package client

import (
	"context"
	"net/http"
	"net/url"

	"github.com/koloni-dev/koloni/api/wire"
)

// Images lists those on the controller's machine. It needs the page key, as do the other calls on images.
func (c *Client) Images(ctx context.Context) ([]wire.Image, error) {
	return items[wire.Image](ctx, c, "/v1/images")
}

// PullImage gets one from a registry, with the logins that the controller finds.
func (c *Client) PullImage(ctx context.Context, pull wire.ImagePull) (wire.Image, error) {
	return call[wire.Image](ctx, c, http.MethodPost, "/v1/images/pull", pull)
}

// ImportImage reads one from a file or a folder.
func (c *Client) ImportImage(ctx context.Context, file wire.ImageImport) (wire.Image, error) {
	return call[wire.Image](ctx, c, http.MethodPost, "/v1/images/import", file)
}

// RemoveImage takes a name from an image, and deletes one that has no other. It returns the image as it was.
func (c *Client) RemoveImage(ctx context.Context, ref string) (wire.Image, error) {
	return call[wire.Image](ctx, c, http.MethodDelete, "/v1/images/"+url.PathEscape(ref), nil)
}
