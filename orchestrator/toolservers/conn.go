// Package toolservers is koloni's client of other people's MCP servers. It
// knows the protocol and its limits, and nothing of who may call what.
package toolservers

import (
	"context"
	"encoding/json"
	"errors"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

const (
	// MaxTools is how many tools one server may offer.
	MaxTools = 500
	// MaxReplyBytes is how much a server may send after each request, in however many messages.
	MaxReplyBytes = 16 << 20

	// mostUnsent is how many messages may be on their way to a server: more than all of a workspace's calls and their cancellations.
	mostUnsent = 600
	// answerTime is how long a server may take over a ping.
	answerTime = 5 * time.Second
)

var (
	errTooMuch = errors.New("it sent more than 16 MiB after one request, which is the limit")
	errBacklog = errors.New("it leaves too many of koloni's messages waiting")
	errHung    = errors.New("it no longer answers")
)

// A Conn is a connection to one server. It is safe for concurrent use.
type Conn struct {
	// life ends with the connection, and its cause says why.
	life context.Context
	end  context.CancelCauseFunc
	// cleared is closed once nothing of it is left.
	cleared chan struct{}
	session *mcp.ClientSession

	received atomic.Int64 // since the last request
	unsent   atomic.Int32
	changed  atomic.Bool
}

func newConn(ctx context.Context) *Conn {
	c := &Conn{cleared: make(chan struct{})}
	c.life, c.end = context.WithCancelCause(ctx)
	return c
}

// count ends the connection of a server that floods it.
func (c *Conn) count(bytes int) error {
	if c.received.Add(int64(bytes)) > MaxReplyBytes {
		c.end(errTooMuch)
		return errTooMuch
	}
	return nil
}

// queue counts a message until sent is called. The SDK answers each of a server's requests in a goroutine,
// so one that asks and never reads would fill the memory.
func (c *Conn) queue() (sent func(), _ error) {
	if c.unsent.Add(1) > mostUnsent {
		c.end(errBacklog)
		return nil, errBacklog
	}
	return func() { c.unsent.Add(-1) }, nil
}

// greet tells the server of no capability, so it gets no sampling, roots or elicitation.
func (c *Conn) greet(transport mcp.Transport, version string) (err error) {
	client := mcp.NewClient(&mcp.Implementation{Name: "koloni", Version: "1"}, &mcp.ClientOptions{
		Capabilities: &mcp.ClientCapabilities{}, MultiRoundTrip: &mcp.MultiRoundTripOptions{Disabled: true},
		ToolListChangedHandler: func(context.Context, *mcp.ToolListChangedRequest) { c.changed.Store(true) },
	})
	client.AddReceivingMiddleware(heedLittle)
	c.session, err = client.Connect(c.life, transport, &mcp.ClientSessionOptions{ProtocolVersion: version})
	return err
}

// heedLittle keeps a server from the SDK's other handlers, where a panic would end the controller.
func heedLittle(next mcp.MethodHandler) mcp.MethodHandler {
	return func(ctx context.Context, method string, request mcp.Request) (mcp.Result, error) {
		if method != "ping" && method != "notifications/tools/list_changed" {
			return nil, &jsonrpc.Error{Code: jsonrpc.CodeMethodNotFound, Message: "koloni does not take this"}
		}
		return next(ctx, method, request)
	}
}

// Done is closed when the connection has ended.
func (c *Conn) Done() <-chan struct{} { return c.life.Done() }

// Err says why it has.
func (c *Conn) Err() error { return context.Cause(c.life) }

// Close returns once a program has no process left.
func (c *Conn) Close() {
	c.end(errors.New("koloni closed the connection"))
	<-c.cleared
}

// Changed reports whether the server has said, since the last call of Tools, that it has others now.
func (c *Conn) Changed() bool { return c.changed.Load() }

// ask returns when ctx or the connection ends, also if the request is stuck on its way to the server.
func ask[T any](ctx context.Context, c *Conn, request func(context.Context) (T, error)) (none T, _ error) {
	type reply struct {
		value T
		err   error
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	c.received.Store(0)
	replies := make(chan reply, 1)
	go func() {
		r := reply{err: errors.New("its reply cannot be read")}
		defer func() {
			_ = recover() // No reply may end the controller.
			replies <- r
		}()
		r.value, r.err = request(ctx)
	}()
	select {
	case r := <-replies:
		if r.err != nil && ctx.Err() != nil {
			return none, context.Cause(ctx)
		} else if r.err != nil && c.Err() != nil {
			return none, c.Err()
		}
		return r.value, r.err
	case <-ctx.Done():
		return none, context.Cause(ctx)
	case <-c.Done():
		return none, c.Err()
	}
}

// Tools returns the server's, and whether it has more than MaxTools.
func (c *Conn) Tools(ctx context.Context) (tools []*mcp.Tool, more bool, err error) {
	c.changed.Store(false)
	if capabilities := c.session.InitializeResult().Capabilities; capabilities == nil || capabilities.Tools == nil {
		return nil, false, nil
	}
	// All the pages count as one reply.
	tools, err = ask(ctx, c, func(ctx context.Context) (all []*mcp.Tool, _ error) {
		for tool, err := range c.session.Tools(ctx, nil) {
			if all = append(all, tool); err != nil || len(all) > MaxTools {
				return all, err
			}
		}
		return all, nil
	})
	if err != nil {
		return nil, false, err
	}
	return tools[:min(len(tools), MaxTools)], len(tools) > MaxTools, nil
}

// Call calls a tool. If ctx ends first, the server is told.
func (c *Conn) Call(ctx context.Context, tool string, arguments json.RawMessage) (Result, error) {
	result, err := ask(ctx, c, func(ctx context.Context) (*mcp.CallToolResult, error) {
		return c.session.CallTool(ctx, &mcp.CallToolParams{Name: tool, Arguments: arguments})
	})
	if err != nil {
		return Result{}, err
	}
	return resultOf(result), nil
}

// EndIfHung ends the connection to a server that no longer answers anything.
func (c *Conn) EndIfHung() { c.endIfSilentFor(answerTime) }

func (c *Conn) endIfSilentFor(patience time.Duration) {
	ctx, cancel := context.WithTimeout(c.life, patience)
	defer cancel()
	_, _ = ask(ctx, c, func(ctx context.Context) (any, error) { return nil, c.session.Ping(ctx, nil) }) // an error is an answer too
	if ctx.Err() != nil {
		c.end(errHung)
	}
}

// isAnswer tells an error that the server gave from a failure to reach it.
func isAnswer(err error) bool {
	_, is := errors.AsType[*jsonrpc.Error](err)
	return is
}
