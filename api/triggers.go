package api

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/labstack/echo/v4"
	"golang.org/x/time/rate"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/fault"
)

const deliveriesPath = "/v1/triggers/:id/deliveries"

// Nobody knows who sent a delivery until all of it is read, so any limit before that is shared with a flood.
// A small one costs about what its headers may, and has none. The rate bounds the memory that large ones hold.
const (
	smallDeliveryBytes = 128 << 10
	deliveryGap        = 100 * time.Millisecond
	deliveryBurst      = 100
)

// Unattended runs the turns that nobody watches.
type Unattended interface {
	Triggers(context.Context) ([]wire.Trigger, error)
	RunTrigger(ctx context.Context, name string) (wire.TriggerRun, error)
	// Deliver checks the signature itself. Its errors are fit for a stranger.
	Deliver(ctx context.Context, name string, header http.Header, body []byte) (wire.Receipt, error)
	RunTask(context.Context, wire.NewTask) (wire.TaskReport, error)
	// Close stops them all, and waits until they have cleared up.
	Close()
}

var (
	errNoUnattended     = fault.Unavailable.Errorf("only a controller has triggers and runs tasks. Start one with: koloni up")
	errDeliveryTooLarge = fault.TooLarge.Errorf("a delivery has at most %d MiB. Send less", wire.MaxDeliveryBytes>>20)
)

// A delivery is a webhook's request, byte for byte as it was signed.
type delivery struct {
	header http.Header
	body   []byte
}

type deliveryKey struct{}

type deliveryRequest struct {
	ID                string `path:"id" maxLength:"200" doc:"The trigger's name."`
	GitHubSignature   string `header:"X-Hub-Signature-256" doc:"sha256= and the body's HMAC-SHA256, in hex."`
	StandardSignature string `header:"Webhook-Signature" doc:"Or that of Standard Webhooks, with Webhook-Id and Webhook-Timestamp."`
}

// admitDelivery is admit for a webhook, whose signature is its only key. It takes any Host, so a tunnel
// that passes its own name on reaches this route and no other.
func (s *server) admitDelivery(c echo.Context, next echo.HandlerFunc) error {
	r := c.Request()
	switch {
	case r.Header[echo.HeaderOrigin] != nil:
		return fault.Refused.Errorf("pages may not call a webhook. Call it from a program, with no Origin header")
	case r.ContentLength > wire.MaxDeliveryBytes:
		return errDeliveryTooLarge
	}
	limited := http.MaxBytesReader(nil, r.Body, wire.MaxDeliveryBytes)
	body, err := io.ReadAll(io.LimitReader(limited, smallDeliveryBytes+1))
	if len(body) > smallDeliveryBytes && err == nil {
		if !s.deliveries.Allow() {
			c.Response().Header().Set(echo.HeaderRetryAfter, "1")
			return fault.Busy.Errorf("more than %d deliveries of over %d KiB came in a second. Send it again later", time.Second/deliveryGap, smallDeliveryBytes>>10)
		}
		body, err = io.ReadAll(io.MultiReader(bytes.NewReader(body), limited))
	}
	if _, is := errors.AsType[*http.MaxBytesError](err); is {
		return errDeliveryTooLarge
	} else if err != nil {
		return fault.Invalid.Errorf("the delivery's body did not arrive. Send it again")
	}
	r.Header.Del(idempotencyHeader) // The ledger keeps nothing for a stranger.
	c.SetRequest(r.WithContext(context.WithValue(r.Context(), deliveryKey{}, delivery{r.Header, body})))
	return next(c)
}

func (s *server) addTriggerRoutes() {
	s.deliveries = rate.NewLimiter(rate.Every(deliveryGap), deliveryBurst)
	handleUnattended(s, person, "POST /v1/tasks", "run-task", "Run one turn that nobody watches, then the gate, and wait for the report",
		func(ctx context.Context, in *withBody[wire.NewTask]) (wire.TaskReport, error) {
			return s.unattended.RunTask(ctx, in.Body)
		})
	handleUnattended(s, person, "GET /v1/triggers", "list-triggers", "List the triggers, each with its next time and last result",
		func(ctx context.Context, _ *noInput) (wire.Page[wire.Trigger], error) {
			return onePage(s.unattended.Triggers(ctx))
		})
	handleUnattended(s, person, "POST /v1/triggers/{id}/runs", "run-trigger", "Run a trigger now, by its name, and wait for the result",
		func(ctx context.Context, in *byID) (wire.TriggerRun, error) {
			return s.unattended.RunTrigger(ctx, in.ID)
		})
	handleUnattended(s, strangers, "POST /v1/triggers/{id}/deliveries", "deliver", "Set a webhook's trigger off, with a signed body of any kind",
		func(ctx context.Context, in *deliveryRequest) (wire.Receipt, error) {
			d, _ := ctx.Value(deliveryKey{}).(delivery)
			return s.unattended.Deliver(ctx, in.ID, d.header, d.body)
		})
	s.api.OpenAPI().Paths["/v1/triggers/{id}/deliveries"].Post.RequestBody = &huma.RequestBody{Content: map[string]*huma.MediaType{"*/*": {}}}
}

func handleUnattended[In, Out any](s *server, who audience, pattern, id, summary string, handler func(context.Context, *In) (Out, error)) {
	handle(s, who, pattern, id, summary, func(ctx context.Context, in *In) (none Out, _ error) {
		if s.unattended == nil {
			return none, errNoUnattended
		}
		return handler(ctx, in)
	})
}
