package mcp

import (
	"context"
	"maps"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/auth"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/koloni-dev/koloni/api/client"
	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/fault"
)

const (
	sessionHeader = "Mcp-Session-Id"
	methodHeader  = "Mcp-Method"
	versionHeader = "Mcp-Protocol-Version"
	// firstSessionless is the version in which MCP gave up sessions. Versions are dates, and so sort as text.
	firstSessionless = "2026-07-28"
	// mostSessions is for one token.
	mostSessions = 32
)

// A Caller is an agent whose token the controller has checked.
type Caller struct {
	// Agent acts with the token.
	Agent *client.Client
	// Life ends with the token. It is the same value for all of a token's requests, and no other's.
	Life context.Context
	// Interrupts is the turn to end if a call is cancelled, or "".
	Interrupts string
}

// A Handler serves streamable HTTP.
type Handler struct {
	options Options

	mu        sync.Mutex
	endpoints map[context.Context]*endpoint // by Caller.Life
}

// NewHandler returns a Handler, which costs nothing until it is used.
func NewHandler(options Options) *Handler {
	return &Handler{options: options, endpoints: map[context.Context]*endpoint{}}
}

// An endpoint is one token's own, so a session's id means nothing with any other token.
type endpoint struct {
	server                    *server
	withSessions, sessionless http.Handler

	// mu is held while a session starts, so that they can be counted, and none is used before it is noted.
	mu       sync.Mutex
	sessions map[string]*session
}

// A session is one of MCP's, in its versions before firstSessionless.
type session struct {
	life context.Context
	end  context.CancelFunc
	used time.Time
	// busy is read-locked by each request.
	busy sync.RWMutex
}

// Serve answers one request. If it returns an error, it has written nothing.
func (h *Handler) Serve(w http.ResponseWriter, r *http.Request, caller Caller) error {
	e, err := h.endpointOf(caller)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	// A token's end stops its actions, and their calls then say so. A request that only listens must be cut off.
	if r.Method == http.MethodGet || r.Header.Get(methodHeader) == "subscriptions/listen" {
		defer context.AfterFunc(caller.Life, cancel)()
	}
	r = r.WithContext(context.WithValue(ctx, carrierKey{}, &carrier{ctx, caller}))
	switch {
	case r.Header.Get(versionHeader) >= firstSessionless, r.Header.Get(sessionHeader) == "" && r.Method != http.MethodPost:
		e.sessionless.ServeHTTP(w, r) // It takes only POST.
	case r.Header.Get(sessionHeader) == "":
		return e.open(w, r, caller)
	default:
		return e.resume(w, r, caller, cancel)
	}
	return nil
}

func (h *Handler) endpointOf(caller Caller) (*endpoint, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if e := h.endpoints[caller.Life]; e != nil {
		return e, nil
	}
	s, err := newServer(caller.Life, caller.Agent, h.options)
	if err != nil {
		return nil, err
	}
	e := &endpoint{server: s, withSessions: s.overHTTP(false), sessionless: s.overHTTP(true), sessions: map[string]*session{}}
	h.endpoints[caller.Life] = e
	context.AfterFunc(caller.Life, func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		delete(h.endpoints, caller.Life)
	})
	return e, nil
}

func (s *server) overHTTP(stateless bool) http.Handler {
	// The SDK hands a call nothing else of the request that brought it.
	passCarrier := auth.RequireBearerToken(func(ctx context.Context, _ string, _ *http.Request) (*auth.TokenInfo, error) {
		return &auth.TokenInfo{Expiration: time.Now().Add(time.Hour), Extra: map[string]any{carrierName: ctx.Value(carrierKey{})}}, nil
	}, nil)
	return passCarrier(sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return s.protocol },
		&sdk.StreamableHTTPOptions{Stateless: stateless, MaxRequestBodyBytes: wire.MaxRequestBytes}))
}

// open serves a request that names no session, which starts one if it is an initialize.
func (e *endpoint) open(w http.ResponseWriter, r *http.Request, caller Caller) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if err := e.makeRoom(); err != nil {
		return err
	}
	e.withSessions.ServeHTTP(w, r)
	for started := range e.server.protocol.Sessions() {
		if id := started.ID(); id != "" && id == w.Header().Get(sessionHeader) {
			life, end := context.WithCancel(caller.Life)
			s := &session{life: life, end: end, used: time.Now()}
			e.sessions[id] = s
			context.AfterFunc(life, func() {
				s.busy.Lock() // The last replies go out first.
				defer s.busy.Unlock()
				started.Close()
			})
		}
	}
	return nil
}

// makeRoom ends the session that has lain unused for longest, since most clients leave without a word.
func (e *endpoint) makeRoom() error {
	if len(e.sessions) < mostSessions {
		return nil
	}
	for _, id := range slices.SortedFunc(maps.Keys(e.sessions), func(a, b string) int { return e.sessions[a].used.Compare(e.sessions[b].used) }) {
		if s := e.sessions[id]; s.busy.TryLock() {
			s.busy.Unlock()
			s.end()
			delete(e.sessions, id)
			return nil
		}
	}
	return fault.Busy.Errorf("this token has %d MCP sessions, and all are in use. Use one of them, or wait for a call to end", mostSessions)
}

// resume serves a request in a session. cancel ends the request.
func (e *endpoint) resume(w http.ResponseWriter, r *http.Request, caller Caller, cancel func()) error {
	s := e.enter(r.Header.Get(sessionHeader), r.Method == http.MethodDelete)
	if s == nil {
		return fault.NotFound.Errorf("this token has no such MCP session. Send initialize again, without %s", sessionHeader)
	}
	defer s.busy.RUnlock()
	if r.Method == http.MethodDelete {
		s.end()
		w.WriteHeader(http.StatusNoContent)
		return nil
	}
	// A client that ends its session cancels its calls.
	defer context.AfterFunc(s.life, func() {
		if caller.Life.Err() == nil {
			cancel()
		}
	})()
	e.withSessions.ServeHTTP(w, r)
	return nil
}

// enter returns the session, read-locked, or nil if there is none.
func (e *endpoint) enter(id string, last bool) *session {
	e.mu.Lock()
	defer e.mu.Unlock()
	s := e.sessions[id]
	if s == nil || !s.busy.TryRLock() {
		return nil
	}
	if s.used = time.Now(); last {
		delete(e.sessions, id)
	}
	return s
}

// A carrier is the HTTP request that brought a call.
type carrier struct {
	request context.Context
	Caller
}

type carrierKey struct{}

const carrierName = "carrier"

// tieToRequest cancels a call whose connection is dropped, since no reply could reach the client.
// Until done is called, a cancellation of either kind is an interrupt.
func tieToRequest(ctx context.Context, call *sdk.CallToolRequest) (_ context.Context, done func()) {
	if call.Extra == nil || call.Extra.TokenInfo == nil {
		return ctx, func() {}
	}
	c := call.Extra.TokenInfo.Extra[carrierName].(*carrier)
	ctx, cancel := context.WithCancel(ctx)
	untie := context.AfterFunc(c.request, cancel)
	return ctx, func() {
		untie()
		if ctx.Err() != nil && c.Interrupts != "" {
			// The token can end only the turn that is live, so this fails once a later one is.
			_, _ = c.Agent.EndTurn(context.WithoutCancel(ctx), c.Interrupts)
		}
		cancel()
	}
}
