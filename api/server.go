package api

import (
	"context"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humaecho"
	"github.com/labstack/echo/v4"
	"golang.org/x/time/rate"

	"github.com/koloni-dev/koloni/api/metrics"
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
	door      *door
	pace      streamPace
	tally     metrics.Tally

	unattended Unattended // nil outside a controller
	deliveries *rate.Limiter

	stopping context.Context
	stop     context.CancelFunc
	// upgraded is read-locked by each connection that has left HTTP.
	upgraded sync.RWMutex
}

// route is a method and a path pattern, as Echo writes it.
type route struct{ method, path string }

func newServer(o *orchestrator.Orchestrator, options Options, key string, port int) *server {
	if options.Log == nil {
		options.Log = slog.Default()
	}
	s := &server{
		orchestrator: o,
		options:      options,
		started:      time.Now(),
		url:          loopbackURL(port),
		hosts:        loopbackHosts(port),
		key:          []byte(key),
		router:       echo.New(),
		audiences:    map[route]audience{},
		pace:         streamPace{keepAlive: 15 * time.Second, stall: 30 * time.Second},
	}
	s.retries, s.door = newLedger(s.liveTurns), newDoor(o)
	s.stopping, s.stop = context.WithCancel(context.Background())
	s.router.HTTPErrorHandler = s.writeProblem
	s.router.Use(s.logRequest, guardReplies, adviseRetry, s.dropStalled, s.admit, new(pacers).paceAgents, s.deduplicate, unescapeID)

	useProblemsInHuma()
	s.api = humaecho.NewV4(s.router, huma.Config{
		OpenAPI: &huma.OpenAPI{
			Info:       &huma.Info{Title: "koloni", Version: options.Version},
			Servers:    []*huma.Server{{URL: s.url}},
			Components: &huma.Components{SecuritySchemes: securitySchemes()},
		},
		Formats: map[string]huma.Format{"application/json": huma.DefaultJSONFormat, "json": huma.DefaultJSONFormat},

		RejectUnknownQueryParameters: true,
	})
	s.addWorkspaceRoutes()
	s.addSessionRoutes()
	s.addUndoRoutes()
	s.addScrubRoute()
	s.addImageRoutes()
	s.addBuildRoutes()
	s.addBranchRoutes()
	s.addChildRoutes()
	s.addReviewRoutes()
	s.addCommandRoutes()
	s.addFileRoutes()
	s.addNetworkRoutes()
	s.addToolRoutes()
	s.addSecretRoutes()
	s.addFrameRoutes()
	s.addCardRoutes()
	s.addSettingsRoutes()
	s.addPageRoutes()
	s.addEventRoute()
	s.addRunRoute()
	s.addTriggerRoutes()
	s.addMCPRoutes()
	s.addMetricsRoute()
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

// unescapeID is for a name with such as a slash in it. Echo then routes by the
// path as it was sent, and leaves the escapes in.
func unescapeID(next echo.HandlerFunc) echo.HandlerFunc {
	return func(c echo.Context) error {
		if id, err := url.PathUnescape(c.Param("id")); err == nil && id != "" && c.Request().URL.RawPath != "" {
			c.SetParamValues(id)
		}
		return next(c)
	}
}

// withBody is the input of a route that takes only a body.
type withBody[T any] struct{ Body T }

// fromBody makes a handler of a method that needs nothing but the body.
func fromBody[In, Out any](method func(In) (Out, error)) func(context.Context, *withBody[In]) (Out, error) {
	return func(_ context.Context, in *withBody[In]) (Out, error) { return method(in.Body) }
}

// asCaller makes a handler of a method that acts for the caller on the body.
func asCaller[In, Out any](method func(context.Context, orchestrator.Caller, In) (Out, error)) func(context.Context, *withBody[In]) (Out, error) {
	return func(ctx context.Context, in *withBody[In]) (Out, error) { return method(ctx, callerOf(ctx), in.Body) }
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

// handleDelete registers a route that names one object, and replies with nothing.
func handleDelete(s *server, who audience, pattern, id, summary string, remove func(ctx context.Context, id string) error) {
	huma.Register(s.api, s.operation(who, pattern, id, summary), func(ctx context.Context, in *byID) (*struct{}, error) {
		if err := remove(ctx, in.ID); err != nil {
			return nil, s.problem(ctx, err)
		}
		return nil, nil
	})
}

// operation records who may use a route, and returns its description.
func (s *server) operation(who audience, pattern, id, summary string) huma.Operation {
	method, path, _ := strings.Cut(pattern, " ")
	s.audiences[route{method, strings.NewReplacer("{", ":", "}", "").Replace(path)}] = who
	op := huma.Operation{
		Method: method, Path: path, OperationID: id, Summary: summary,
		Security:        who.security(),
		MaxBodyBytes:    wire.MaxRequestBytes,
		BodyReadTimeout: bodyTimeout,
	}
	if holdsSecrets(id) {
		op.Metadata = map[string]any{schemasKey: s.api.OpenAPI().Components.Schemas}
	}
	if method == http.MethodPost && who != strangers {
		op.Parameters = []*huma.Param{{
			Name: idempotencyHeader, In: "header", Schema: &huma.Schema{Type: huma.TypeString},
			Description: "A retry with the same key gets the first reply, and does nothing twice.",
		}}
	}
	return op
}

func neverNull[T any](page wire.Page[T], err error) (wire.Page[T], error) {
	page.Items = orEmpty(page.Items)
	return page, err
}

// onePage is for a list that is always short.
func onePage[T any](items []T, err error) (wire.Page[T], error) {
	return wire.Page[T]{Items: orEmpty(items)}, err
}

// orEmpty keeps an empty list from being sent as null.
func orEmpty[T any](items []T) []T {
	if items == nil {
		return []T{}
	}
	return items
}
