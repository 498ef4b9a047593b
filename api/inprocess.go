package api

import (
	"bytes"
	"io"
	"log/slog"
	"net/http"
	"sync"

	"github.com/koloni-dev/koloni/api/client"
	"github.com/koloni-dev/koloni/internal/tokens"
	"github.com/koloni-dev/koloni/orchestrator"
)

// InProcess returns the person's client of an orchestrator in this process.
// Its calls pass the same routes and checks as a controller's, with no socket.
// It carries no streams, so neither runs nor events.
func InProcess(o *orchestrator.Orchestrator) *client.Client {
	key := tokens.NewKey()
	// The routes are made at the first call, so that koloni run never pays for them.
	routes := sync.OnceValue(func() http.Handler {
		return newServer(o, Options{Log: slog.New(slog.DiscardHandler)}, key, 0).router
	})
	return client.Over(handlerTransport(routes), loopbackURL(0), key)
}

type handlerTransport func() http.Handler

func (handler handlerTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	reply := &keptReply{header: http.Header{}}
	handler().ServeHTTP(reply, request.Clone(request.Context()))
	return &http.Response{StatusCode: reply.status, Header: reply.header, Body: io.NopCloser(bytes.NewReader(reply.body))}, nil
}
