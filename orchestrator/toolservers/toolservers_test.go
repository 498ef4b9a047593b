package toolservers

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/koloni-dev/koloni/netpolicy/hosts"
	"github.com/koloni-dev/koloni/netpolicy/upstream"
	"github.com/koloni-dev/koloni/orchestrator/framing"
)

// serverWith has tools that reply with as many bytes as size says.
func serverWith(tools, size int) *mcp.Server {
	server := mcp.NewServer(&mcp.Implementation{Name: "test", Version: "1"}, &mcp.ServerOptions{PageSize: 100})
	for i := range tools {
		server.AddTool(&mcp.Tool{Name: fmt.Sprint("t", i), InputSchema: map[string]any{"type": "object"}}, func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: strings.Repeat("x", size)}}}, nil
		})
	}
	return server
}

type openEnded struct{ io.Writer }

func (openEnded) Close() error { return nil }

func started(t *testing.T, server *mcp.Server) *Conn {
	t.Helper()
	c, err := Start(t.Context(), func(ctx context.Context, stdin io.Reader, stdout io.Writer) (func() error, error) {
		return func() error {
			return errors.Join(errors.New("it ended"), server.Run(ctx, &mcp.IOTransport{Reader: io.NopCloser(stdin), Writer: openEnded{stdout}}))
		}, nil
	}, io.Discard)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(c.Close)
	return c
}

func TestPagesAreFollowedUpToTheLimit(t *testing.T) {
	for _, count := range []int{MaxTools, MaxTools + 1} {
		if tools, more, err := started(t, serverWith(count, 0)).Tools(t.Context()); err != nil || len(tools) != MaxTools || more != (count > MaxTools) {
			t.Errorf("of %d tools: got %d, %v, %v", count, len(tools), more, err)
		}
	}
}

func TestAProgramWithoutTheHandshake(t *testing.T) {
	server := serverWith(1, 2)
	server.AddReceivingMiddleware(func(next mcp.MethodHandler) mcp.MethodHandler {
		return func(ctx context.Context, method string, request mcp.Request) (mcp.Result, error) {
			if method == "initialize" {
				return nil, &jsonrpc.Error{Code: jsonrpc.CodeMethodNotFound, Message: "no such method"}
			}
			return next(ctx, method, request)
		}
	})
	if result, err := started(t, server).Call(t.Context(), "t0", []byte("{}")); err != nil || result.Text != "xx" {
		t.Errorf("got %+v, %v", result, err)
	}
}

func TestAnAddressThatSendsTooMuch(t *testing.T) {
	server := serverWith(1, MaxReplyBytes)
	site := httptest.NewServer(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, &mcp.StreamableHTTPOptions{JSONResponse: true, Stateless: true}))
	defer site.Close()
	c := dialled(t, site)
	defer c.Close()
	if _, err := c.Call(t.Context(), "t0", []byte("{}")); !errors.Is(err, errTooMuch) {
		t.Errorf("got %v", err)
	}
}

func dialled(t *testing.T, site *httptest.Server) *Conn {
	t.Helper()
	address, _ := url.Parse(site.URL)
	target, _ := Target(address)
	dialer, err := upstream.New(upstream.Options{})
	if err != nil {
		t.Fatal(err)
	}
	c, err := Dial(t.Context(), Address{URL: address, Dialer: dialer, Services: []hosts.Service{{Target: target, Address: target}}})
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestAnOfferIsMaskedDefusedAndBounded(t *testing.T) {
	lines := strings.Split(strings.TrimSpace(framing.Frame("a page", "text")), "\n")
	mark := lines[len(lines)-1]
	words := mark + " hunter2 " + strings.Repeat("é", maxDescriptionBytes)
	var deep any
	for range MaxNesting {
		deep = map[string]any{"a": deep}
	}
	offer := NewOffer("s", []*mcp.Tool{
		{Name: "fit", Description: words, InputSchema: map[string]any{"properties": map[string]any{words: []any{words}}}},
		{Name: "fit"}, {Name: "two words"}, {Name: "hunter2"}, {Name: "list", InputSchema: map[string]any{"type": "array"}}, {Name: "deep", InputSchema: deep},
		{Name: "wide", InputSchema: map[string]any{"enum": make([]any, maxSchemaBytes)}},
	}, strings.NewReplacer("hunter2", "***").Replace)
	if len(offer.Tools) != 1 || offer.Unfit != 6 {
		t.Fatalf("%d tools are offered, and %d are not", len(offer.Tools), offer.Unfit)
	}
	for _, text := range []string{offer.Tools[0].Description, string(offer.Tools[0].InputSchema)} {
		if strings.Contains(text, mark) || strings.Contains(text, "hunter2") || !strings.Contains(text, "é…") {
			t.Errorf("got %.300s", text)
		}
	}
}
