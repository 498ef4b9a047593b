package api

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"reflect"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humaecho"

	"github.com/koloni-dev/koloni/api/wire"
)

const (
	sessionsPath = "/v1/workspaces/:id/sessions"
	linesType    = "application/x-ndjson"
)

type newSessionRequest struct {
	ID   string `path:"id" maxLength:"200"`
	Body *wire.NewSession
}

func (s *server) addSessionRoutes() {
	handle(s, agents|idle, "GET /v1/standing", "get-standing", "Get the agent's own workspace, and its cards that wait",
		func(ctx context.Context, _ *noInput) (wire.Standing, error) {
			return s.orchestrator.Standing(callerOf(ctx), s.url)
		})

	op := s.operation(person, "POST /v1/workspaces/{id}/sessions", "open-session", "Get one token for all of a client's turns")
	op.Responses = map[string]*huma.Response{"200": {
		Description: "One line. The reply stays open for as long as the session lasts, and dropping it ends the session and its turn.",
		Content:     map[string]*huma.MediaType{linesType: {Schema: s.schema(reflect.TypeFor[wire.Session]())}},
	}}
	huma.Register(s.api, op, func(ctx context.Context, in *newSessionRequest) (*huma.StreamResponse, error) {
		session, over, err := s.orchestrator.OpenSession(ctx, in.ID, *cmp.Or(in.Body, &wire.NewSession{}))
		if err != nil {
			return nil, s.problem(ctx, err)
		}
		return &huma.StreamResponse{Body: func(c huma.Context) {
			w := humaecho.UnwrapV4(c).Response().Writer
			w.Header().Set("Content-Type", linesType)
			// If these fail the caller has left, which ends the session.
			_ = json.NewEncoder(w).Encode(session)
			_ = http.NewResponseController(w).Flush()
			<-over
		}}, nil
	})
}
