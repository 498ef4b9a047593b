package api

import (
	"context"

	"github.com/koloni-dev/koloni/api/wire"
)

// byRef is the input of a route that names an image, which may take more room than an id.
type byRef struct {
	Ref string `path:"id" maxLength:"512"`
}

func (s *server) addImageRoutes() {
	o := s.orchestrator
	handle(s, person, "GET /v1/images", "list-images", "List the images on this machine",
		func(context.Context, *noInput) (wire.Page[wire.Image], error) { return onePage(o.Images()) })
	handle(s, person, "POST /v1/images/pull", "pull-image", "Get an image from a registry",
		func(ctx context.Context, in *withBody[wire.ImagePull]) (wire.Image, error) {
			return o.PullImage(ctx, in.Body, nil)
		})
	handle(s, person, "POST /v1/images/import", "import-image", "Read an image from a file or a folder",
		func(ctx context.Context, in *withBody[wire.ImageImport]) (wire.Image, error) {
			return o.ImportImage(ctx, in.Body)
		})
	handle(s, person, "DELETE /v1/images/{id}", "remove-image", "Remove an image, by its name or its digest",
		func(_ context.Context, in *byRef) (wire.Image, error) { return o.RemoveImage(in.Ref) })
}
