package api

import (
	"context"
	"log"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humaecho"
	"github.com/labstack/echo/v4"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/orchestrator"
)

// server turns requests into calls of the orchestrator.
type server struct {
	orchestrator *orchestrator.Orchestrator
	options      Options
	started      time.Time
	url          string
	hosts        []string // the values of Host that mean this controller
	key          []byte

	router    *echo.Echo
	api       huma.API
	audiences map[route]audience
	retries   *ledger
	pace      streamPace

	stopping context.Context
	stop     context.CancelFunc
	// upgraded is read-locked by each connection that has left HTTP.
	upgraded sync.RWMutex
}

// route is a method and a path pattern, as Echo writes it.
type route struct{ method, path string }

// An audience is who may use a route.
type audience int

const (
	personOnly audience = iota // also a route that was registered without one
	agentsToo
)

func newServer(o *orchestrator.Orchestrator, options Options, key string, port int) *server {
	if options.Log == nil {
		options.Log = log.Default()
	}
	s := &server{
		orchestrator: o,
		options:      options,
		started:      time.Now(),
		url:          "http://127.0.0.1:" + strconv.Itoa(port),
		hosts:        loopbackHosts(port),
		key:          []byte(key),
		router:       echo.New(),
		audiences:    map[route]audience{},
		pace:         streamPace{keepAlive: 15 * time.Second, stall: 30 * time.Second},
	}
	s.retries = newLedger(s.liveTurns)
	s.stopping, s.stop = context.WithCancel(context.Background())
	s.router.HTTPErrorHandler = s.writeProblem
	s.router.Use(s.admit, s.deduplicate)

	useProblemsInHuma()
	s.api = humaecho.NewV4(s.router, huma.Config{
		OpenAPI: &huma.OpenAPI{
			Info:    &huma.Info{Title: "koloni", Version: options.Version},
			Servers: []*huma.Server{{URL: s.url}},
			Components: &huma.Components{SecuritySchemes: map[string]*huma.SecurityScheme{
				"pageKey":   {Type: "http", Scheme: "bearer", Description: "The person's key, from the controller's key file."},
				"turnToken": {Type: "http", Scheme: "bearer", Description: "An agent's token, which lasts for one turn."},
			}},
		},
		Formats: map[string]huma.Format{"application/json": huma.DefaultJSONFormat, "json": huma.DefaultJSONFormat},

		RejectUnknownQueryParameters: true,
	})
	s.addWorkspaceRoutes()
	s.addCommandRoutes()
	s.addEventRoute()
	s.addRunRoute()
	s.addControllerRoutes()
	return s
}

// reply is huma's envelope for a body.
type reply[T any] struct{ Body T }

// noInput is the input of a route that takes nothing.
type noInput struct{}

// byID is the input of a route that names one object.
type byID struct {
	ID string `path:"id" maxLength:"200"`
}

// handle registers a route, such as "GET /v1/status", that replies with JSON.
func handle[In, Out any](s *server, who audience, pattern, id, summary string, handler func(context.Context, *In) (Out, error)) {
	huma.Register(s.api, s.operation(who, pattern, id, summary), func(ctx context.Context, in *In) (*reply[Out], error) {
		out, err := handler(ctx, in)
		if err != nil {
			return nil, s.problem(ctx, err)
		}
		return &reply[Out]{out}, nil
	})
}

// operation records who may use a route, and returns its description.
func (s *server) operation(who audience, pattern, id, summary string) huma.Operation {
	method, path, _ := strings.Cut(pattern, " ")
	s.audiences[route{method, strings.NewReplacer("{", ":", "}", "").Replace(path)}] = who
	op := huma.Operation{
		Method: method, Path: path, OperationID: id, Summary: summary,
		Security:        []map[string][]string{{"pageKey": {}}},
		MaxBodyBytes:    wire.MaxRequestBytes,
		BodyReadTimeout: bodyTimeout,
	}
	if who == agentsToo {
		op.Security = append(op.Security, map[string][]string{"turnToken": {}})
	}
	if method == http.MethodPost {
		op.Parameters = []*huma.Param{{
			Name: idempotencyHeader, In: "header", Schema: &huma.Schema{Type: huma.TypeString},
			Description: "A retry with the same key gets the first reply, and does nothing twice.",
		}}
	}
	return op
}

// orEmpty keeps an empty list from being sent as null.
func orEmpty[T any](items []T) []T {
	if items == nil {
		return []T{}
	}
	return items
}
