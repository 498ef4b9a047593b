package api

import (
	"context"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/images/build"
)

type buildFileQuery struct {
	Project string `query:"project" required:"true" doc:"The absolute path of the project's folder."`
	File    string `query:"file" maxLength:"4096" doc:"Only this one, which may be anywhere in the project."`
}

func (s *server) addBuildRoutes() {
	o := s.orchestrator
	handle(s, person, "GET /v1/build-files", "list-build-files", "Describe a project's Dockerfiles and devcontainer.json files",
		func(_ context.Context, in *buildFileQuery) (wire.Page[wire.BuildFile], error) {
			return onePage(o.BuildFiles(in.Project, in.File))
		})
	handle(s, person, "POST /v1/build-files/trust", "trust-build-file", "Trust a build file", fromBody(o.TrustBuildFile))
	handle(s, person, "POST /v1/images/build", "build-image", "Build an image from a trusted build file",
		func(ctx context.Context, in *withBody[wire.ImageBuild]) (wire.Image, error) {
			log := &build.Log{Network: in.Body.Network}
			image, err := o.BuildImage(ctx, in.Body, log)
			return image, log.Explain(err)
		})
}
