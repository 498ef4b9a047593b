package client

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/url"

	"github.com/koloni-dev/koloni/api/wire"
)

// A Session gives a client one token for all its turns.
type Session struct {
	wire.Session
	body io.Closer
	done chan struct{}
}

// OpenSession needs the page key. The session and its turn end with ctx, with Close, or with this process.
func (c *Client) OpenSession(ctx context.Context, workspaceID string, s wire.NewSession) (*Session, error) {
	request, err := c.newRequest(ctx, http.MethodPost, "/v1/workspaces/"+url.PathEscape(workspaceID)+"/sessions", s)
	if err != nil {
		return nil, err
	}
	response, err := c.send(request) //nolint:bodyclose // Session.Close does.
	if err != nil {
		return nil, err
	}
	session := &Session{body: response.Body, done: make(chan struct{})}
	if err := json.NewDecoder(response.Body).Decode(&session.Session); err != nil {
		response.Body.Close()
		return nil, c.unreachable(err)
	}
	go func() {
		defer close(session.done)
		_, _ = io.Copy(io.Discard, response.Body) // Any end of it is the session's.
	}()
	return session, nil
}

// Done is closed when the session is no more, as when its workspace is deleted or the controller stops.
func (s *Session) Done() <-chan struct{} { return s.done }

// Close ends the session, and does not wait for its turn to end.
func (s *Session) Close() error { return s.body.Close() }

// Standing returns an agent's own workspace, and its cards that wait.
func (c *Client) Standing(ctx context.Context) (wire.Standing, error) {
	return call[wire.Standing](ctx, c, http.MethodGet, "/v1/standing", nil)
}
