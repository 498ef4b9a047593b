package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

// A dialect is all that the launch tests know of one client and of its model's protocol.
type dialect struct {
	// name is the client's, for koloni agent.
	name string
	// parse reads a request for the model's next words. It answers any other request itself, and returns nil.
	parse func(w http.ResponseWriter, r *http.Request, body []byte) *modelRequest
	// write sends the model's reply to a request.
	write func(w http.ResponseWriter, to *modelRequest, reply modelReply)
	// prefix comes before the names of koloni's tools, as the model sees them.
	prefix string
	// kept is the client's own tools that may be offered. It is written apart from the product's list.
	kept []string
	// ownCalls are calls of the client's own tools, which would read the host's file private and make the file trace.
	ownCalls func(private, trace string) []modelReply
	// settle gives the person a login, a model, a skill and an MCP server. It returns the files that must not change.
	settle func(u *user, own belongings) []string
	// plant writes hooks, plugins and MCP servers into the project. Each would make the file trace.
	plant func(u *user, trace string)
	// args make the client send one message, print the answer and exit.
	args func(message string) []string
	// more, if set, goes on with the first conversation, to check what only this client has.
	more func(l *launch)
}

// belongings are what the person has set up in their client.
type belongings struct {
	// url is the model's, with no path.
	url, key, model string
	// skill is the description of a skill, which the model is to be told of.
	skill string
	// server is the command of an MCP server, to be named "own".
	server []string
}

// A modelRequest is what a client sent to its model.
type modelRequest struct {
	model string
	// tools are the names of all that is offered. A request with none is a side matter, such as a title.
	tools []string
	// results is the text of each tool's result so far, the oldest first.
	results []string

	// The model fills in the rest. text is every string of the body.
	text   string
	header http.Header
	reply  chan modelReply
	// dropped is closed when the request is over, also if the client hung up.
	dropped <-chan struct{}
}

// A modelReply is a call of a tool, or else text that ends the answer.
type modelReply struct {
	text string
	tool string
	args map[string]any
	// id is the call's, and is filled in by the model.
	id string
}

// A model is a server whose every reply the test writes.
type model struct {
	t *testing.T
	dialect
	url      string
	requests chan *modelRequest
	// asked is the request that waits for a reply.
	asked *modelRequest
	// client is the program that sends the requests.
	client *process
	calls  int

	mu  sync.Mutex
	all []*modelRequest
}

func newModel(t *testing.T, d dialect) *model {
	t.Helper()
	m := &model{t: t, dialect: d, requests: make(chan *modelRequest)}
	m.url = "http://" + mockHTTP(t, anyPort, m).address
	return m
}

func (m *model) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body) // The mock has it in memory.
	request := m.parse(w, r, body)
	if request == nil {
		return
	}
	request.text, request.header = stringsInJSON(body), r.Header.Clone()
	request.reply, request.dropped = make(chan modelReply, 1), r.Context().Done()
	m.mu.Lock()
	m.all = append(m.all, request)
	m.mu.Unlock()
	if len(request.tools) == 0 {
		m.write(w, request, modelReply{text: "A side matter."})
		return
	}
	for waiting := m.requests; ; waiting = nil {
		select {
		case waiting <- request:
		case reply := <-request.reply:
			m.write(w, request, reply)
			return
		case <-request.dropped:
			return
		}
	}
}

// heard returns all requests so far, side matters too.
func (m *model) heard() []*modelRequest {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.all)
}

// listen waits for the next request that offers tools.
func (m *model) listen() *modelRequest {
	m.t.Helper()
	select {
	case m.asked = <-m.requests:
	case <-m.client.ended:
		m.t.Fatalf("the model waited in vain for %v", m.client.wait())
	case <-time.After(2 * patience):
		m.t.Fatalf("the model was not asked. The client printed:\n%s%s", m.client.stdout.String(), m.client.stderr.String())
	}
	return m.asked
}

// send replies to the request that waits.
func (m *model) send(reply modelReply) {
	m.calls++
	reply.id = fmt.Sprintf("call_%d", m.calls)
	m.asked.reply <- reply
}

// result waits for what came of the last call.
func (m *model) result() string {
	m.t.Helper()
	results := m.listen().results
	if len(results) == 0 {
		m.t.Fatalf("a call got no result, in:\n%s", m.asked.text)
	}
	return results[len(results)-1]
}

// koloniCall is a call of one of koloni's tools.
func (m *model) koloniCall(tool string, args map[string]any) modelReply {
	return modelReply{tool: m.prefix + tool, args: args}
}

// use calls one of koloni's tools, whose result must hold each text.
func (m *model) use(tool string, args map[string]any, texts ...string) {
	m.t.Helper()
	m.send(m.koloniCall(tool, args))
	requireTexts(m.t, "the result of "+tool, m.result(), texts...)
}

func requireTexts(t *testing.T, what, whole string, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if !strings.Contains(whole, text) {
			t.Fatalf("%s lacks %.300q:\n%.6000s", what, text, whole)
		}
	}
}

// stringsInJSON returns all keys and strings, a line each, in their order.
func stringsInJSON(data []byte) string {
	var text strings.Builder
	for decoder := json.NewDecoder(strings.NewReader(string(data))); ; {
		token, err := decoder.Token()
		if err != nil {
			return text.String()
		}
		if s, is := token.(string); is {
			text.WriteString(s + "\n")
		}
	}
}

// asJSON encodes what cannot fail to be encoded.
func asJSON(v any) string {
	data, _ := json.Marshal(v)
	return string(data)
}

// sendModelEvent writes one server-sent event. Its name may be "".
func sendModelEvent(w http.ResponseWriter, name string, data any) {
	w.Header().Set("Content-Type", "text/event-stream")
	if name != "" {
		fmt.Fprintf(w, "event: %s\n", name)
	}
	fmt.Fprintf(w, "data: %s\n\n", asJSON(data))
}
