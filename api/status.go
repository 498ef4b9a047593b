package api

import (
	"context"
	"encoding/json"
	"os"
	"sync"
	"time"

	"github.com/koloni-dev/koloni/api/wire"
)

func (s *server) addControllerRoutes() {
	handle(s, person, "GET /v1/status", "get-status", "Say what is running", s.status)
	handle(s, person, "POST /v1/shutdown", "shut-down", "Stop the controller and all its commands",
		func(ctx context.Context, in *noInput) (wire.Status, error) {
			defer s.stop()
			return s.status(ctx, in)
		})
	handle(s, person, "GET /v1/doctor", "get-doctor", "Say what works on this machine, and how to mend the rest",
		func(ctx context.Context, in *doctorQuery) (wire.Report, error) {
			return s.orchestrator.Doctor(ctx, in.Project), nil
		})

	// Marshalling is done once, and only if someone asks.
	document := sync.OnceValues(func() ([]byte, error) { return json.Marshal(s.api.OpenAPI()) })
	handle(s, everyone, "GET /v1/openapi.json", "get-openapi", "Describe this API",
		func(context.Context, *noInput) (json.RawMessage, error) { return document() })
}

func (s *server) status(ctx context.Context, _ *noInput) (wire.Status, error) {
	workspaces, running := s.orchestrator.Activity()
	status := wire.Status{
		Version: s.options.Version, PID: os.Getpid(), URL: s.url, UptimeS: time.Since(s.started).Seconds(),
		Workspaces: orEmpty(workspaces), Running: orEmpty(running), Load: s.orchestrator.Load(),
	}
	// Broken settings are for the doctor to report, and must not block a shutdown.
	status.Engine, _ = s.orchestrator.Engine(ctx)
	return status, nil
}

type doctorQuery struct {
	Project string `query:"project" doc:"The project that the caller is in. None of its programs is run."`
}
