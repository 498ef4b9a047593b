package api

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"golang.org/x/time/rate"

	"github.com/koloni-dev/koloni/api/wire"
)

// letterbox takes every delivery.
type letterbox struct {
	Unattended
	got []string
}

func (l *letterbox) Close() {}

func (l *letterbox) Deliver(_ context.Context, name string, _ http.Header, body []byte) (wire.Receipt, error) {
	l.got = append(l.got, name+" "+string(body))
	return wire.Receipt{Status: wire.DeliveryAccepted}, nil
}

func TestWhatStopsADeliveryBeforeItsSignatureIsRead(t *testing.T) {
	box := new(letterbox)
	f := newFixture(t, func(s *server) { s.unattended, s.deliveries = box, rate.NewLimiter(0, 2) })
	send := func(about string, want int, path string, body io.Reader, origin ...string) {
		t.Helper()
		request, reply := httptest.NewRequestWithContext(t.Context(), http.MethodPost, "http://tunnel.example"+path, body), httptest.NewRecorder()
		request.Header["Origin"] = origin
		if f.server.router.ServeHTTP(reply, request); reply.Code != want {
			t.Errorf("%s: got %d %s", about, reply.Code, reply.Body)
		}
	}
	const path = "/v1/triggers/a/deliveries"
	large := strings.Repeat(" ", wire.MaxDeliveryBytes+1)
	send("a page", http.StatusForbidden, path, nil, "https://site.example")
	send("too large", http.StatusRequestEntityTooLarge, path, strings.NewReader(large))
	send("too large, with no length", http.StatusRequestEntityTooLarge, path, io.MultiReader(strings.NewReader(large)))
	send("the largest", http.StatusOK, path, strings.NewReader(large[1:]))
	send("too many large ones", http.StatusTooManyRequests, path, strings.NewReader(large[:smallDeliveryBytes+1]))
	send("a small one after those", http.StatusOK, path, strings.NewReader(" no JSON\r\n"))
	for _, other := range []string{"/v1/triggers/a/runs", "/v1/page/challenges", path + "/../../../tasks", "/v1/tasks/../triggers/a/deliveries", "/v1/triggers/a/runs?/deliveries", "/v1/triggers/a%2Fdeliveries"} {
		send(other, http.StatusForbidden, other, nil)
	}
	if len(box.got) != 2 || box.got[0] != "a"+large || box.got[1] != "a  no JSON\r\n" {
		t.Errorf("delivered: %.100q", box.got)
	}
}
