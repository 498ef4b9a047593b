// Package orchestrator keeps workspaces and turns, and takes every action, from
// whichever front, through the one pipeline in pipeline.go.
package orchestrator

import (
	"context"
	"errors"
	"iter"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/internal/logs"
	"github.com/koloni-dev/koloni/internal/tokens"
	"github.com/koloni-dev/koloni/netpolicy/authority"
	"github.com/koloni-dev/koloni/orchestrator/cards"
	"github.com/koloni-dev/koloni/orchestrator/config"
	"github.com/koloni-dev/koloni/orchestrator/engine/daemon"
	"github.com/koloni-dev/koloni/orchestrator/events"
	"github.com/koloni-dev/koloni/orchestrator/queue"
	"github.com/koloni-dev/koloni/orchestrator/sandbox"
	"github.com/koloni-dev/koloni/orchestrator/store"
)

// Options say how an Orchestrator will be used.
type Options struct {
	Dirs config.Dirs
	// Serve is for a controller, which lives long enough to gain by preparing
	// containers ahead, and has readers for its events.
	Serve bool
	// ExpectNative says that a command will soon run on the native engine, which can then start beside the record.
	ExpectNative bool
	// OnHeld, if set, hears of each file that is moved out of a project.
	OnHeld func(project string, file wire.HeldFile)
	// OnAlert, if set, hears that the canary was sent, or that a secret was left in a project.
	OnAlert func(project, text string)
}

// An Orchestrator is safe for concurrent use.
type Orchestrator struct {
	dirs    config.Dirs
	engines *engines
	host    *sandbox.Host
	events  *events.Log // nil unless serving
	desk    *cards.Desk // likewise
	onHeld  func(project string, file wire.HeldFile)
	onAlert func(project, text string)

	// authority makes the one under which HTTPS ends, on first use.
	authority func() (*authority.Authority, error)
	apiPort   atomic.Uint32

	// dropAhead ends what ExpectNative has started in vain.
	dropAhead func()
	// record opens the record on first use.
	record func() (*store.Store, error)
	opened *store.Store
	growth growth

	life           *lifetime
	queue          queue.Queue
	rulebook       rulebook
	programs       programs
	changingKeys   sync.Mutex
	changingGrants sync.Mutex
	changingLevels sync.Mutex

	mu         sync.Mutex
	workspaces map[string]*workspace // those used since the start
	turns      map[string]*turn      // the live ones, by id
	tokens     map[tokens.Hash]*turn
	sessions   map[tokens.Hash]*session
	keys       map[tokens.Hash]*key
	running    map[string]*action
}

// New returns an Orchestrator. Unless it is to serve, it has only looked at the record's format.
func New(options Options) (*Orchestrator, error) {
	o := &Orchestrator{
		dirs: options.Dirs, onHeld: options.OnHeld, onAlert: options.OnAlert, life: newLifetime(nil),
		workspaces: map[string]*workspace{}, turns: map[string]*turn{}, running: map[string]*action{},
		tokens: map[tokens.Hash]*turn{}, sessions: map[tokens.Hash]*session{}, keys: map[tokens.Hash]*key{},
	}
	o.programs = programs{runner: sync.OnceValues(o.newRunner), written: map[string]bool{}}
	o.engines = newEngines(o.dirs.State, o.programs.find)
	o.dropAhead = func() {}
	if native, can := o.engines.native().(interface{ OpenAhead() func() }); can && options.ExpectNative {
		o.dropAhead = native.OpenAhead()
	}
	open := sync.OnceValues(o.openRecord)
	// Nothing may clear up in a state folder that it does not understand. Other failures are for the record's first use to tell.
	if store.Exists(o.dirs.State) {
		if _, err := open(); errors.Is(err, store.ErrNewer) {
			o.dropAhead()
			return nil, err
		}
	}
	o.record, o.authority = sync.OnceValues(func() (*store.Store, error) { return recovered(open()) }), sync.OnceValues(authority.New)
	if !options.Serve {
		o.host = sandbox.NewHost(o.dirs, o.engines.native(), 0)
		return o, nil
	}
	o.host, o.events = sandbox.NewHost(o.dirs, o.engines.native(), config.MostWarm), events.NewLog()
	rules, err := o.host.Rules()
	if err != nil {
		return nil, err
	}
	record, keys, err := o.liveKeys()
	if err != nil {
		return nil, err
	}
	for _, k := range keys {
		o.honour(k)
	}
	o.desk = cards.NewDesk(record, o.events.Publish)
	o.growth.due = make(chan struct{}, 1)
	pruning, _ := o.life.begin() // Nothing can have ended it yet.
	go o.keepPruning(pruning, record)
	daemon.PutLinksBack(o.dirs.State, o.tell)
	o.engines.native().Sweep()
	go o.engines.sweepUsual(rules.Settings)
	o.clearUpAfterCrash()
	return o, nil
}

func (o *Orchestrator) openRecord() (*store.Store, error) {
	record, err := store.Open(o.dirs.State)
	o.mu.Lock()
	defer o.mu.Unlock()
	o.opened = record
	return record, err
}

func recovered(record *store.Store, err error) (*store.Store, error) {
	if err == nil {
		// On a full disk this fails, and is made up for at the next start.
		logs.Failure(record.Recover(), "cannot end what an earlier koloni left running in the record")
	}
	return record, err
}

// Close stops every command and ends every turn.
func (o *Orchestrator) Close() error {
	o.life.end(&sandbox.Stop{Reason: "koloni was shut down"})
	if o.desk != nil {
		o.desk.Close()
	}
	o.mu.Lock()
	var sandboxes []*sandbox.Workspace
	for _, w := range o.workspaces {
		sandboxes = append(sandboxes, w.sandbox)
	}
	record := o.opened
	o.mu.Unlock()
	o.host.Close(sandboxes...)
	o.dropAhead()
	if record == nil {
		return nil
	}
	o.pruneInParting(record)
	return record.Close()
}

// Events yields what happens after the event afterID, or after this call if
// that is 0. An agent gets its own workspace's events, until its turn ends,
// and a key those within its limits, until it is revoked. A quiet reader gets no output.
func (o *Orchestrator) Events(ctx context.Context, caller Caller, afterID int64, quiet bool) iter.Seq[[]wire.Event] {
	ctx, cancel := context.WithCancel(ctx)
	follow := o.events.Follow(ctx, afterID, events.Filter{Quiet: quiet, Hears: caller.hears})
	return func(yield func([]wire.Event) bool) {
		defer cancel()
		defer context.AfterFunc(o.life.over, cancel)()
		if ended := caller.ended(); ended != nil {
			defer context.AfterFunc(ended, cancel)()
		}
		follow(yield)
	}
}

// tell is for news that has no event.
func (o *Orchestrator) tell(project, text string) {
	if o.onAlert != nil {
		o.onAlert(project, text)
	}
}

// alert tells the person of event, wherever they may be looking.
func (o *Orchestrator) alert(event wire.Event) {
	o.events.Publish(event)
	o.tell(event.Project, event.Text)
}

// Activity lists the workspaces with a live turn or a running command, and those commands.
func (o *Orchestrator) Activity() (workspaces []wire.Workspace, commands []wire.Command) {
	o.mu.Lock()
	defer o.mu.Unlock()
	busy := map[string]bool{}
	for _, id := range slices.Sorted(maps.Keys(o.running)) {
		summary := o.running[id].summary()
		commands, busy[summary.Workspace] = append(commands, summary), true
	}
	for _, id := range slices.Sorted(maps.Keys(o.workspaces)) {
		if w := o.workspaces[id]; busy[id] || w.turn != nil {
			workspaces = append(workspaces, w.describe())
		}
	}
	return workspaces, commands
}

// notFound gives the same answer for what is not there and what the caller may not see.
func notFound(kind, id string, cause error) error {
	if cause != nil && !errors.Is(cause, fault.NotFound) {
		return cause
	}
	return fault.NotFound.Errorf("there is no %s %.100q; use the id from the reply that made it", kind, id)
}
