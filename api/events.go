package api

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"reflect"
	"sync"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humaecho"

	"github.com/koloni-dev/koloni/api/wire"
)

const (
	eventsPath      = "/v1/events"
	eventStreamType = "text/event-stream"
)

// streamPace is how a stream finds out that its reader is gone.
type streamPace struct {
	keepAlive time.Duration // between comments
	stall     time.Duration // the longest that one write may take
}

type eventsRequest struct {
	LastEventID int64 `header:"Last-Event-ID" minimum:"0" doc:"Resume after this event. Without it the stream starts now."`
	After       int64 `query:"after" minimum:"0" doc:"The same, for a client that cannot set the header."`
	Quiet       bool  `query:"quiet" doc:"Leave out command.output, so that nothing waits behind a flood of it."`
}

func (s *server) addEventRoute() {
	op := s.operation(everyone, "GET "+eventsPath, "stream-events", "Follow what happens, as server-sent events")
	op.Responses = map[string]*huma.Response{"200": {
		Description: "Each event's data is one Event. A caller gets only those of what it may see.",
		Content:     map[string]*huma.MediaType{eventStreamType: {Schema: s.schema(reflect.TypeFor[wire.Event]())}},
	}}
	huma.Register(s.api, op, func(_ context.Context, in *eventsRequest) (*huma.StreamResponse, error) {
		return &huma.StreamResponse{Body: func(c huma.Context) {
			s.streamEvents(c.Context(), humaecho.UnwrapV4(c).Response().Writer, cmp.Or(in.LastEventID, in.After), in.Quiet)
		}}, nil
	})
}

func (s *server) schema(t reflect.Type) *huma.Schema {
	return s.api.OpenAPI().Components.Schemas.Schema(t, true, "")
}

func (s *server) streamEvents(ctx context.Context, w http.ResponseWriter, afterID int64, quiet bool) {
	var keepingAlive sync.WaitGroup
	defer keepingAlive.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	var writing sync.Mutex
	control := http.NewResponseController(w)
	send := func(text []byte) {
		writing.Lock()
		defer writing.Unlock()
		if _, err := w.Write(text); err != nil || control.Flush() != nil {
			cancel()
		}
	}

	// The position is fixed before the reader hears anything, so it misses
	// nothing that it does next.
	batches := s.orchestrator.Events(ctx, callerOf(ctx), afterID, quiet)
	w.Header().Set("Content-Type", eventStreamType)
	send(nil)
	keepingAlive.Go(func() {
		for {
			select {
			case <-ctx.Done():
				return
			case <-time.After(s.pace.keepAlive):
				send([]byte(": alive\n\n"))
			}
		}
	})

	var text bytes.Buffer
	for batch := range batches {
		text.Reset()
		for _, event := range batch {
			writeEvent(&text, event)
		}
		if send(text.Bytes()); ctx.Err() != nil {
			return
		}
	}
}

func writeEvent(text *bytes.Buffer, event wire.Event) {
	fmt.Fprintf(text, "id: %d\nevent: %s\ndata: ", event.ID, event.Type)
	_ = json.NewEncoder(text).Encode(event) // An Event always encodes, and on one line.
	text.WriteByte('\n')
}
