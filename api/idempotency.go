package api

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"io"
	"net/http"

	"github.com/labstack/echo/v4"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/fault"
)

const idempotencyHeader = "Idempotency-Key"

// deduplicate lets the first POST with an Idempotency-Key through, and gives
// its reply to all that repeat it.
func (s *server) deduplicate(next echo.HandlerFunc) echo.HandlerFunc {
	return func(c echo.Context) error {
		r := c.Request()
		key := r.Header.Get(idempotencyHeader)
		// An MCP reply is a stream, and leaving it must cancel the call.
		if key == "" || r.Method != http.MethodPost || c.Path() == mcpPath {
			return next(c)
		}
		body, err := io.ReadAll(http.MaxBytesReader(nil, r.Body, wire.MaxRequestBytes))
		if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
			return errBodyTooLarge
		} else if err != nil {
			return fault.Invalid.Errorf("the request's body did not arrive (%w). Send it again", err)
		}

		caller := callerOf(r.Context())
		attempt, first, err := s.retries.begin(owner{caller.ID(), caller.Turn()}, digestOf(key, nil), digestOf(r.URL.RequestURI(), body))
		if err != nil {
			return err
		}
		if !first {
			return s.replay(c, attempt)
		}
		if c.Path() == sessionsPath {
			s.retries.finish(attempt, nil) // A session ends with its request.
			r.Body = io.NopCloser(bytes.NewReader(body))
			return next(c)
		}
		// The caller may come back for the reply, so its leaving cancels nothing.
		r = r.WithContext(context.WithoutCancel(r.Context()))
		r.Body = io.NopCloser(bytes.NewReader(body))
		c.SetRequest(r)
		if c.Path() == runsPath {
			s.retries.finish(attempt, nil) // A stream cannot be replayed.
			return next(c)
		}
		return s.record(c, next, attempt).writeTo(c)
	}
}

// record serves the request into memory, so that retries never wait on the
// first caller's connection.
func (s *server) record(c echo.Context, next echo.HandlerFunc, attempt *attempt) (kept *keptReply) {
	defer func() { s.retries.finish(attempt, kept) }() // also after a panic
	defer c.SetResponse(c.Response())
	reply := &keptReply{header: http.Header{}}
	c.SetResponse(echo.NewResponse(reply, s.router))
	if err := next(c); err != nil {
		c.Error(err)
	}
	return reply
}

func (s *server) replay(c echo.Context, attempt *attempt) error {
	reply, err := s.retries.await(c.Request().Context(), attempt)
	if err != nil {
		return err
	}
	c.Response().Header().Set("Idempotent-Replayed", "true")
	return reply.writeTo(c)
}

func (s *server) liveTurns() map[string]bool {
	workspaces, _ := s.orchestrator.Activity()
	live := map[string]bool{}
	for _, workspace := range workspaces {
		live[workspace.Turn] = true
	}
	return live
}

// A digest stands for text of any length.
type digest [16]byte

func digestOf(line string, rest []byte) digest {
	hash := sha256.New()
	hash.Write([]byte(line + "\n"))
	hash.Write(rest)
	return digest(hash.Sum(nil))
}

// A keptReply is a response in memory.
type keptReply struct {
	status int
	header http.Header
	body   []byte
}

func (k *keptReply) Header() http.Header    { return k.header }
func (k *keptReply) WriteHeader(status int) { k.status = status }

func (k *keptReply) Write(p []byte) (int, error) {
	k.body = append(k.body, p...)
	return len(p), nil
}

func (k *keptReply) writeTo(c echo.Context) error {
	// A failed write is nobody's to hear of: the caller has left.
	_ = c.Blob(k.status, k.header.Get(echo.HeaderContentType), k.body)
	return nil
}
