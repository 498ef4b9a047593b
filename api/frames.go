package api

import (
	"context"

	"github.com/koloni-dev/koloni/api/wire"
)

func (s *server) addFrameRoutes() {
	o := s.orchestrator
	handle(s, person|agents|orchestrators, "POST /v1/frames", "frame", "Mask text from outside, and mark it as data for a model", asCaller(o.Frame))
	handle(s, person, "POST /v1/issues/read", "read-issue", "Get the text of an issue on GitHub, with its comments",
		func(ctx context.Context, in *withBody[wire.ReadIssue]) (wire.Issue, error) {
			return o.ReadIssue(ctx, in.Body)
		})
}
