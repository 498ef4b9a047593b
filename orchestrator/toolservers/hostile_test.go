package toolservers

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

const greeting = `{"jsonrpc":"2.0","id":%s,"result":{"protocolVersion":"2025-06-18","capabilities":{"tools":{}}}}` + "\n"

type message struct {
	ID     json.RawMessage
	Method string
	Error  *struct{ Message string }
}

// scripted starts a program that shakes hands and then does as script says. It lives on until it is killed.
func scripted(t *testing.T, script func(next func() message, out io.Writer)) *Conn {
	t.Helper()
	c, err := Start(t.Context(), func(ctx context.Context, stdin io.Reader, stdout io.Writer) (func() error, error) {
		return func() error {
			in := bufio.NewReader(stdin)
			next := func() (m message) {
				line, _ := in.ReadBytes('\n')
				_ = json.Unmarshal(line, &m) // It is empty at the end.
				return m
			}
			fmt.Fprintf(stdout, greeting, next().ID)
			next()
			script(next, stdout)
			<-ctx.Done()
			return errors.New("it was killed")
		}, nil
	}, io.Discard)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(c.Close)
	return c
}

func await(t *testing.T, what string, done <-chan struct{}) {
	t.Helper()
	select {
	case <-done:
	case <-time.After(time.Minute):
		t.Fatal("still waiting until", what)
	}
}

func TestOnlyAServerThatAnswersNothingIsStopped(t *testing.T) {
	for name, script := range map[string]func(func() message, io.Writer){
		"reads nothing": func(func() message, io.Writer) {},
		"says nothing":  func(next func() message, _ io.Writer) { next() },
	} {
		c := scripted(t, script)
		if c.endIfSilentFor(time.Millisecond); !errors.Is(c.Err(), errHung) {
			t.Fatalf("one that %s: %v", name, c.Err())
		}
		await(t, "its program has ended", c.cleared)
	}
	for _, answer := range []string{`"result":{}`, `"error":{"code":-32601,"message":"no ping"}`} {
		c := scripted(t, func(next func() message, out io.Writer) {
			fmt.Fprintf(out, `{"jsonrpc":"2.0","id":%s,%s}`+"\n", next().ID, answer)
		})
		if c.endIfSilentFor(time.Minute); c.Err() != nil {
			t.Errorf("one that answers %s: %v", answer, c.Err())
		}
	}
}

func TestAProgramThatAsksAndNeverReadsIsStopped(t *testing.T) {
	c := scripted(t, func(_ func() message, out io.Writer) {
		for i := range 2 * mostUnsent {
			fmt.Fprintf(out, `{"jsonrpc":"2.0","id":%d,"method":"unknown"}`+"\n", i)
		}
	})
	if await(t, "it is stopped", c.Done()); !errors.Is(c.Err(), errBacklog) {
		t.Error(c.Err())
	}
}

func TestAServerMayOnlyPing(t *testing.T) {
	refused := make(chan string)
	scripted(t, func(next func() message, out io.Writer) {
		defer close(refused)
		for _, method := range []string{"ping", "roots/list", "completion/complete", "sampling/createMessage", "elicitation/create"} {
			fmt.Fprintf(out, `{"jsonrpc":"2.0","id":%q,"method":%[1]q,"params":{}}`+"\n", method)
			if m := next(); (m.Error == nil) != (method == "ping") || m.Error != nil && !strings.Contains(m.Error.Message, "koloni") && !strings.Contains(m.Error.Message, "not found") {
				refused <- fmt.Sprintf("%s got %+v", method, m.Error)
			}
		}
	})
	for fault := range refused {
		t.Error(fault)
	}
}

func TestAPanicOverAReplyIsAnError(t *testing.T) {
	if _, err := ask(t.Context(), newConn(t.Context()), func(context.Context) (int, error) { panic("a fault") }); err == nil {
		t.Error("there is no error")
	}
}

func TestAnAddressKeepsNoRequestOpen(t *testing.T) {
	arrived, dropped := make(chan struct{}), make(chan struct{})
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var m message
		body, _ := io.ReadAll(r.Body)
		switch _ = json.Unmarshal(body, &m); {
		case r.Method == http.MethodGet:
			w.Header().Set("Content-Type", "text/event-stream")
			fmt.Fprint(w, `data: {"jsonrpc":"2.0","id":"theirs","method":"ping"}`+"\n\n")
			_ = http.NewResponseController(w).Flush()
			<-r.Context().Done()
		case m.Method == "initialize":
			w.Header().Set("Content-Type", "application/json")
			fmt.Fprintf(w, greeting, m.ID)
		case string(m.ID) == `"theirs"`:
			close(arrived)
			<-r.Context().Done()
			close(dropped)
		case m.ID == nil:
			w.WriteHeader(http.StatusAccepted)
		default:
			w.WriteHeader(http.StatusNotFound)
		}
	}))
	defer site.Close()
	defer site.CloseClientConnections()
	c := dialled(t, site)
	await(t, "koloni answers the ping", arrived)
	c.unsent.Add(mostUnsent - 1) // With that answer, this is the limit.
	if _, err := c.Call(t.Context(), "any", []byte("{}")); !errors.Is(err, errBacklog) {
		t.Errorf("one more message: %v", err)
	}
	await(t, "koloni drops its answer", dropped)
}

func TestAnOfferIsBoundedAsAWhole(t *testing.T) {
	var tools []*mcp.Tool
	for i := range 100 {
		tools = append(tools, &mcp.Tool{Name: fmt.Sprint("t", i), Description: strings.Repeat("x", maxDescriptionBytes)})
	}
	offer := NewOffer("s", tools, func(text string) string { return text })
	if n := len(offer.Tools); n < 50 || n*maxDescriptionBytes > maxOfferBytes || n+offer.Unfit != len(tools) {
		t.Errorf("%d tools are offered, and %d are not", n, offer.Unfit)
	}
}
