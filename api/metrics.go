package api

import (
	"context"
	"iter"

	"github.com/danielgtaylor/huma/v2"

	"github.com/koloni-dev/koloni/api/metrics"
	"github.com/koloni-dev/koloni/api/wire"
)

type metricsReply struct {
	ContentType string `header:"Content-Type"`
	Body        []byte
}

func (s *server) addMetricsRoute() {
	op := s.operation(person|scrapers, "GET /v1/metrics", "get-metrics", "Give the controller's figures, for Prometheus")
	op.Responses = map[string]*huma.Response{"200": {
		Description: "Prometheus's text format.",
		Content:     map[string]*huma.MediaType{"text/plain": {Schema: &huma.Schema{Type: huma.TypeString}}},
	}}
	huma.Register(s.api, op, func(ctx context.Context, _ *noInput) (*metricsReply, error) {
		text, err := s.tally.Text(s.options.Version, s.started, s.orchestrator.Census())
		if err != nil {
			return nil, s.problem(ctx, err)
		}
		return &metricsReply{metrics.ContentType, text}, nil
	})
}

// observe counts events and passes them on, while commands go their way.
func (s *server) observe(batches iter.Seq[[]wire.Event]) {
	memory := newReleaser()
	defer memory.timer.Stop()
	for batch := range batches {
		for _, event := range batch {
			memory.note(event)
			if s.tally.Count(event); s.options.OnEvent != nil {
				s.options.OnEvent(s.url, event)
			}
		}
	}
}
