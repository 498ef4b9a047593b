// Package client calls a koloni controller. The command line uses it too.
//
// The person's program starts with Find, makes a workspace and a turn, and
// gives the turn's token to an agent:
//
//	person, err := client.Find()
//	workspace, err := person.CreateWorkspace(ctx, wire.NewWorkspace{...})
//	turn, err := person.StartTurn(ctx, workspace.ID, wire.NewTurn{})
//	result, err := person.WithToken(turn.Token).Execute(ctx, wire.NewCommand{Command: "make test"})
//
// An error that the controller sent holds a *wire.Problem, for errors.As.
package client

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"reflect"
	"strings"
	"time"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/fault"
)

// A Client acts with one key or token. It is safe for concurrent use.
type Client struct {
	url   string
	token string
	dial  dialFunc
	// A bare transport uses no proxy and follows no redirect, so the token
	// goes to the controller alone.
	transport http.RoundTripper
	// state is the folder through which the controller was found, if it was.
	state, version string
}

type dialFunc = func(ctx context.Context, network, address string) (net.Conn, error)

// New returns a client of the controller at url, such as
// http://127.0.0.1:8080. The token is the page key, a narrower key or a turn's.
// Where the state folder can be read, Find is safer: it knows when the controller is gone.
func New(url, token string) *Client {
	return newClient(url, token, new(net.Dialer).DialContext)
}

// Over is like New, with a transport of the caller's. Run does not work over it.
func Over(transport http.RoundTripper, url, token string) *Client {
	c := newClient(url, token, func(context.Context, string, string) (net.Conn, error) { return nil, errors.ErrUnsupported })
	c.transport = transport
	return c
}

func newClient(url, token string, dial dialFunc) *Client {
	return &Client{url: strings.TrimSuffix(url, "/"), token: token, dial: dial, transport: &http.Transport{
		DialContext:         dial,
		DisableCompression:  true,
		MaxIdleConnsPerHost: 32,
		IdleConnTimeout:     time.Minute, // shorter than the controller's
	}}
}

// URL returns the controller's address.
func (c *Client) URL() string { return c.url }

// WithToken returns a client that shares c's connections and acts with token.
func (c *Client) WithToken(token string) *Client {
	other := *c
	other.token = token
	return &other
}

type idempotencyKey struct{}

// WithIdempotencyKey marks the POST that is made with the returned context.
// Repeating that call gets the first reply and does nothing twice. Cancelling
// it does not stop its command.
func WithIdempotencyKey(ctx context.Context, key string) context.Context {
	return context.WithValue(ctx, idempotencyKey{}, key)
}

// call sends body, if there is one, and decodes the reply.
func call[Reply any](ctx context.Context, c *Client, method, path string, body any) (Reply, error) {
	var reply Reply
	request, err := c.newRequest(ctx, method, path, body)
	if err != nil {
		return reply, err
	}
	response, err := c.send(request)
	if err != nil {
		return reply, err
	}
	defer response.Body.Close()
	// Reading to the end keeps the connection for the next call.
	text, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusNoContent {
		err = json.Unmarshal(text, &reply)
	}
	if err != nil {
		return reply, c.unreachable(err)
	}
	return reply, nil
}

// items gets a list that has only one page.
func items[T any](ctx context.Context, c *Client, path string) ([]T, error) {
	page, err := call[wire.Page[T]](ctx, c, http.MethodGet, path, nil)
	return page.Items, err
}

func (c *Client) newRequest(ctx context.Context, method, path string, body any) (*http.Request, error) {
	var text []byte
	if body != nil {
		var err error
		if text, err = json.Marshal(body); err != nil {
			return nil, err
		}
	}
	request, err := http.NewRequestWithContext(ctx, method, c.url+path, bytes.NewReader(text))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+c.token)
	if body != nil {
		request.Header.Set("Content-Type", "application/json")
	}
	if key, ok := ctx.Value(idempotencyKey{}).(string); ok && method == http.MethodPost {
		request.Header.Set("Idempotency-Key", key)
	}
	return request, nil
}

// send returns the response only if it is a success.
func (c *Client) send(request *http.Request) (*http.Response, error) {
	response, err := c.transport.RoundTrip(request)
	if err != nil {
		return nil, c.unreachable(err)
	}
	if response.StatusCode >= http.StatusMultipleChoices {
		defer response.Body.Close()
		return nil, c.problemIn(response)
	}
	return response, nil
}

func (c *Client) unreachable(err error) error {
	if fault.ClassOf(err) != "" {
		return err
	}
	return fault.Unavailable.Errorf("no answer from the controller at %s: %w. See whether it is up with: koloni status", c.url, err)
}

func (c *Client) problemIn(response *http.Response) error {
	var problem wire.Problem
	if json.NewDecoder(response.Body).Decode(&problem) != nil || problem.Code == "" {
		return fmt.Errorf("%s answered %q, and not as a koloni controller does. Check the address with: koloni status", c.url, response.Status)
	}
	return classed(&problem)
}

// classed gives a problem back the class that it had in the controller.
func classed(problem *wire.Problem) error {
	return fault.Class(problem.Code).Errorf("%w", problem)
}

func inProject(path, project string) string {
	return withQuery(path, map[string]any{"project": project})
}

// withQuery adds the pairs of name and value to path, but for empty and zero ones.
func withQuery(path string, pairs map[string]any) string {
	query := url.Values{}
	for name, value := range pairs {
		if !reflect.ValueOf(value).IsZero() {
			query.Set(name, fmt.Sprint(value))
		}
	}
	if len(query) == 0 {
		return path
	}
	return path + "?" + query.Encode()
}
