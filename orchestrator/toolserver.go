package orchestrator

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/orchestrator/output"
	"github.com/koloni-dev/koloni/orchestrator/sandbox"
	"github.com/koloni-dev/koloni/orchestrator/toolservers"
)

const (
	// usualStartTime leaves a server time to download itself.
	usualStartTime = 2 * time.Minute
	// retryTime is how long listings repeat why a server did not start, before they try it again.
	retryTime = 30 * time.Second
	// serverIdleTime ends a server that no session keeps, once it is out of use.
	serverIdleTime = 30 * time.Minute
)

// toolServers are the MCP servers that a workspace has started.
type toolServers struct {
	mu sync.Mutex
	// latest has the last one of each name, which may have ended.
	latest map[string]*toolServer
	rules  *sandbox.Rules
}

// A toolServer is one run of an MCP server, or one connection to it.
type toolServer struct {
	serverSpec
	workspace *workspace
	client    *session // nil if none keeps it
	life      *lifetime
	began     time.Time
	log       *output.Buffer

	// ready is closed once it has listed its tools, or has failed to. The fields beside it are set by then.
	ready                        chan struct{}
	conn                         *toolservers.Conn
	failure                      error
	failedAt                     time.Time
	failureReason, framedFailure string

	enclosure atomic.Pointer[enclosure] // nil for an address
	listing   atomic.Pointer[wire.Tools]
	relisting sync.Mutex

	mu    sync.Mutex
	users int
	idle  *time.Timer
	// heldFor is the last turn that has kept its network on.
	heldFor *turn
}

// specsOf returns the servers that w's agent is offered, and ends those that run from other settings.
func (o *Orchestrator) specsOf(w *workspace, rules *sandbox.Rules) (map[string]serverSpec, *session) {
	o.mu.Lock()
	client := w.client
	o.mu.Unlock()
	w.servers.follow(rules)
	return serverSpecs(rules, client.brought()), client
}

func (s *session) brought() []wire.ToolServer {
	if s == nil {
		return nil
	}
	return s.servers
}

// follow ends the servers whose settings have changed.
func (all *toolServers) follow(rules *sandbox.Rules) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.rules == rules {
		return
	}
	all.rules = rules
	for name, s := range all.latest {
		if !reflect.DeepEqual(s.serverSpec, serverSpecs(rules, s.client.brought())[name]) {
			s.life.cancel(errOtherSettings)
		}
	}
}

var errOtherSettings = &sandbox.Stop{Reason: "its settings have changed"}

// toolServer returns the one that runs from spec, and starts it if need be. A
// failure to start that is younger than patience is not tried again.
func (o *Orchestrator) toolServer(w *workspace, client *session, rules *sandbox.Rules, spec serverSpec, patience time.Duration) (*toolServer, error) {
	all := &w.servers
	all.mu.Lock()
	defer all.mu.Unlock()
	before := all.latest[spec.name]
	if before != nil && before.client == client && reflect.DeepEqual(before.serverSpec, spec) && before.stands(patience) {
		return before, nil
	}
	within := w.life
	if client != nil {
		within = client.life
	}
	life, stop := within.begin()
	if stop != nil {
		return nil, fault.Conflict.Errorf("no MCP server can start, because %w", stop)
	}
	s := &toolServer{serverSpec: spec, workspace: w, client: client, life: life, began: time.Now(), ready: make(chan struct{}), log: output.NewBuffer(0, maskMargin)}
	if all.latest == nil {
		all.latest = map[string]*toolServer{}
	}
	all.latest[spec.name] = s
	go func() {
		if before != nil {
			before.life.cancel(errOtherSettings)
			<-before.life.over.Done() // they may have one home
		}
		o.serve(s, rules)
	}()
	return s, nil
}

func (s *toolServer) isReady() bool {
	select {
	case <-s.ready:
		return true
	default:
		return false
	}
}

func (s *toolServer) stands(patience time.Duration) bool {
	switch {
	case !s.isReady():
		return s.life.ctx.Err() == nil
	case s.failure != nil:
		return time.Since(s.failedAt) < patience
	}
	return s.conn.Err() == nil
}

// serve returns once nothing is left of s.
func (o *Orchestrator) serve(s *toolServer, rules *sandbox.Rules) {
	defer s.life.end(nil)
	limit := cmp.Or(s.StartTimeout, usualStartTime)
	late := time.AfterFunc(limit, func() {
		s.life.cancel(&sandbox.Stop{Reason: fmt.Sprintf("it had not listed its tools after %v; if it needs longer, raise start_timeout under %s", limit, s.section())})
	})
	s.users = 1 // its network is on for the start, also between turns
	if s.conn, s.failure = o.connectTo(s, rules); s.failure == nil {
		s.failure = o.list(s.life.ctx, s)
	}
	if late.Stop(); s.failure != nil {
		s.failedAt = time.Now()
		s.failureReason, s.framedFailure = o.explainServer(s, s.failure)
		s.listing.Store(&wire.Tools{Troubles: []string{joinNotes(s.failureReason, s.framedFailure)}})
	}
	o.mu.Lock()
	t := s.workspace.turn
	o.mu.Unlock()
	if t != nil && s.failure == nil {
		_ = s.holdFor(t) // so that it keeps the connections that it has just made; a call tells of a failure
	}
	s.release()
	if close(s.ready); s.failure == nil {
		<-s.conn.Done()
	}
	if s.conn != nil {
		s.conn.Close()
	}
	if e := s.enclosure.Load(); e != nil {
		e.close()
	}
	s.life.cancel(nil)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.idle != nil {
		s.idle.Stop() // which would keep s in memory
	}
}

// list asks for the tools. Their text is outside text, so orders in it raise a notice.
func (o *Orchestrator) list(ctx context.Context, s *toolServer) error {
	tools, more, err := s.conn.Tools(ctx)
	if err != nil {
		return err
	}
	offer := toolservers.NewOffer(s.name, tools, s.workspace.masker.text)
	o.frame(s.workspace, "the list of tools of the MCP server "+s.name, offer.Words)
	listing := &wire.Tools{Items: offer.Tools}
	if more {
		listing.Troubles = append(listing.Troubles, fmt.Sprintf("the MCP server %s has more than %d tools, and only those are offered", s.name, toolservers.MaxTools))
	}
	if offer.Unfit > 0 {
		listing.Troubles = append(listing.Troubles, fmt.Sprintf("of the tools of the MCP server %s, %d are left out: %s", s.name, offer.Unfit, toolservers.UnfitBecause))
	}
	s.listing.Store(listing)
	return nil
}

// holdFor keeps the network of a server that has started on until t ends.
func (s *toolServer) holdFor(t *turn) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.heldFor == t {
		return nil
	}
	held, stop := t.life.begin()
	if stop != nil {
		return stop
	}
	s.heldFor = t
	held.endWithParent(func(*sandbox.Stop) { s.release() })
	if s.users++; s.idle != nil {
		s.idle.Stop()
	}
	if e := s.enclosure.Load(); e != nil {
		return e.connect(true)
	}
	return nil
}

func (s *toolServer) release() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.users--; s.users > 0 {
		return
	}
	if e := s.enclosure.Load(); e != nil {
		_ = e.connect(false) // the policy is set whatever fails
	}
	if s.client == nil && s.life.ctx.Err() == nil {
		s.idle = time.AfterFunc(serverIdleTime, func() { s.life.cancel(&sandbox.Stop{Reason: "it was not used"}) })
	}
}

// listingTime is how long, from a server's start, listings wait for it. Clients give up on a list after about 10 seconds.
const listingTime = 8 * time.Second

// Tools lists those of the other MCP servers, and starts the servers that are not running.
func (o *Orchestrator) Tools(ctx context.Context, caller Caller) (wire.Tools, error) {
	w := caller.workspace()
	if w == nil {
		return wire.Tools{}, errNoTurn
	}
	rules, err := o.rulesOf(w)
	if err != nil {
		return wire.Tools{}, err
	}
	specs, client := o.specsOf(w, rules)
	names := slices.Sorted(maps.Keys(specs))
	listings := make([]*wire.Tools, len(names))
	var listing sync.WaitGroup
	defer listing.Wait()
	for i, name := range names {
		s, err := o.toolServer(w, client, rules, specs[name], retryTime)
		if err != nil {
			return wire.Tools{}, err
		}
		listing.Go(func() { listings[i] = o.listingOf(ctx, s) })
	}
	listing.Wait()
	all := wire.Tools{Items: []wire.Tool{}}
	for _, l := range listings {
		all.Items, all.Troubles, all.Starting = append(all.Items, l.Items...), append(all.Troubles, l.Troubles...), all.Starting || l.Starting
	}
	return all, ctx.Err()
}

func (o *Orchestrator) listingOf(ctx context.Context, s *toolServer) *wire.Tools {
	select {
	case <-s.ready:
	case <-ctx.Done():
	case <-time.After(listingTime - time.Since(s.began)):
	}
	if !s.isReady() {
		return &wire.Tools{Starting: true, Troubles: []string{fmt.Sprintf("the MCP server %s is still starting; list the tools again later", s.name)}}
	}
	s.relisting.Lock()
	defer s.relisting.Unlock()
	if s.failure == nil && s.conn.Changed() {
		ctx, cancel := context.WithTimeout(s.life.ctx, listingTime)
		defer cancel()
		_ = o.list(ctx, s) // failing that, the old list stands
	}
	return s.listing.Load()
}
