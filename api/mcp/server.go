// Package mcp offers an agent's actions as MCP tools, over HTTP or over
// standard input and output. It is a front on client.Client, and decides nothing:
// every call passes the controller's routes and checks.
package mcp

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"runtime/debug"
	"strings"
	"sync/atomic"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/koloni-dev/koloni/api/client"
	"github.com/koloni-dev/koloni/api/wire"
)

// Options say how to serve.
type Options struct {
	Version string
	// Log takes what the person should know, such as why another server gave no tools.
	Log *slog.Logger
	// AroundCall, if set, makes each call of a tool. The model reads its error.
	AroundCall func(ctx context.Context, call func() error) error
}

// A server serves the holder of one token.
type server struct {
	Options
	life     context.Context
	agent    *client.Client
	protocol *sdk.Server
	shelf    shelf
	// foreign holds other servers' tools as they were last listed, by the names that the client knows.
	foreign atomic.Pointer[map[string]wire.Tool]
	// awaiting is true while announceLateTools runs.
	awaiting atomic.Bool
}

func newServer(life context.Context, agent *client.Client, options Options) (*server, error) {
	standing, err := agent.Standing(life)
	if err != nil {
		return nil, err
	}
	s := &server{Options: options, life: life, agent: agent}
	s.protocol = sdk.NewServer(&sdk.Implementation{Name: "koloni", Version: options.Version}, &sdk.ServerOptions{
		Instructions: Instructions(standing.Workspace),
		Capabilities: &sdk.ServerCapabilities{Tools: &sdk.ToolCapabilities{ListChanged: true}},
		SetCacheable: func(_ context.Context, _ sdk.Request, c *sdk.Cacheable) { c.CacheScope = "private" },
	})
	for _, t := range ownTools() {
		s.offer(t)
	}
	s.protocol.AddReceivingMiddleware(s.survivePanic, s.addForeign)
	return s, nil
}

// Serve speaks MCP on a pair of streams, as agent, until in or ctx ends. That cancels the calls that are under way.
func Serve(ctx context.Context, agent *client.Client, in io.Reader, out io.WriteCloser, options Options) error {
	s, err := newServer(ctx, agent, options)
	if err != nil {
		return err
	}
	// Closing a blocking descriptor does not end a read of it. Closing this pipe does.
	input, feed := io.Pipe()
	go func() {
		_, err := io.Copy(feed, in)
		feed.CloseWithError(err)
	}()
	defer context.AfterFunc(ctx, func() { feed.Close() })()
	return s.protocol.Run(context.WithoutCancel(ctx), &sdk.IOTransport{Reader: input, Writer: out, MaxLineLength: wire.MaxRequestBytes})
}

// survivePanic is needed because a call does not run in net/http's goroutine.
func (s *server) survivePanic(next sdk.MethodHandler) sdk.MethodHandler {
	return func(ctx context.Context, method string, request sdk.Request) (result sdk.Result, err error) {
		defer func() {
			if cause := recover(); cause != nil {
				s.Log.ErrorContext(ctx, "panic in MCP's "+method, "error", fmt.Sprintf("%v\n%s", cause, debug.Stack()))
				result, err = nil, &jsonrpc.Error{Code: jsonrpc.CodeInternalError, Message: "koloni failed, and has printed why. Ask the person to look there"}
			}
		}()
		return next(ctx, method, request)
	}
}

// addForeign serves other servers' tools beside the SDK's table, since they are known only when they are asked for.
func (s *server) addForeign(next sdk.MethodHandler) sdk.MethodHandler {
	return func(ctx context.Context, method string, request sdk.Request) (sdk.Result, error) {
		if call, is := request.(*sdk.CallToolRequest); is && strings.Contains(call.Params.Name, separator) {
			return s.call(ctx, call, foreignAction(call.Params.Name)), nil
		}
		result, err := next(ctx, method, request)
		if list, is := result.(*sdk.ListToolsResult); is && err == nil {
			list.Tools = append(list.Tools, s.listForeign(ctx)...)
		}
		return result, err
	}
}

func (s *server) offer(t tool) {
	s.protocol.AddTool(t.Tool, func(ctx context.Context, request *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
		return s.call(ctx, request, t.act), nil
	})
}

func (s *server) call(ctx context.Context, request *sdk.CallToolRequest, act action) *sdk.CallToolResult {
	ctx, done := tieToRequest(ctx, request)
	defer done()
	defer s.reportProgress(ctx, request)()
	var err error
	var r reply
	call := func() (err error) {
		r, err = act(s, ctx, request.Params.Arguments)
		return err
	}
	if s.AroundCall != nil {
		err = s.AroundCall(ctx, call)
	} else {
		err = call()
	}
	if err != nil {
		r = failure(err.Error())
	}
	return &sdk.CallToolResult{Content: []sdk.Content{&sdk.TextContent{Text: r.text}}, IsError: r.failed}
}

// An action is what a tool does.
type action func(*server, context.Context, json.RawMessage) (reply, error)
