package client

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"strconv"

	"github.com/koloni-dev/koloni/api/wire"
)

// Events is an open stream of what happens.
type Events struct {
	body  io.Closer
	lines *bufio.Reader
}

// Events opens the stream after the event afterID. With 0 it brings all that
// happens once this call has returned. Close it, or cancel ctx, when done.
func (c *Client) Events(ctx context.Context, afterID int64) (*Events, error) {
	return c.events(ctx, "/v1/events", afterID)
}

// QuietEvents is Events without commands' output, so that nothing waits behind a flood of it.
func (c *Client) QuietEvents(ctx context.Context, afterID int64) (*Events, error) {
	return c.events(ctx, "/v1/events?quiet=true", afterID)
}

func (c *Client) events(ctx context.Context, path string, afterID int64) (*Events, error) {
	request, err := c.newRequest(ctx, http.MethodGet, path, nil)
	if err != nil {
		return nil, err
	}
	if afterID != 0 {
		request.Header.Set("Last-Event-ID", strconv.FormatInt(afterID, 10))
	}
	response, err := c.send(request) //nolint:bodyclose // Events.Close does.
	if err != nil {
		return nil, err
	}
	return &Events{body: response.Body, lines: bufio.NewReader(response.Body)}, nil
}

// Next waits for an event. It returns io.EOF when the controller has stopped,
// or the agent's turn has ended.
func (e *Events) Next() (wire.Event, error) {
	for {
		line, err := e.lines.ReadBytes('\n')
		if err != nil {
			return wire.Event{}, err
		}
		// The data is one line, and repeats the other fields.
		if data, ok := bytes.CutPrefix(line, []byte("data:")); ok {
			var event wire.Event
			err := json.Unmarshal(data, &event)
			return event, err
		}
	}
}

// Close ends the stream.
func (e *Events) Close() error { return e.body.Close() }
