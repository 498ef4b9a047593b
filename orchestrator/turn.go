package orchestrator

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/images"
	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/internal/tokens"
	"github.com/koloni-dev/koloni/orchestrator/sandbox"
	"github.com/koloni-dev/koloni/orchestrator/store"
)

// agentUmask is fixed, so that what agents make does not depend on how the controller was started.
const agentUmask = 0o022

// A turn is a live one.
type turn struct {
	info      wire.Turn
	workspace *workspace
	life      *lifetime
	// session is that of the client whose turn it is, or nil.
	session *session
	// parent is the turn that started a sub-agent's, or nil.
	parent *turn
	// mostLevel is that of the key that started it, which holds even if the workspace is raised.
	mostLevel wire.Level
	// token is nil for the person's own turn.
	token *tokens.Hash
	// started is true once an agent's is ready for its actions.
	started atomic.Bool
	// grants include the workspace's.
	grants wire.Grants
	// hasOwnAccess is true if some of them end with the turn.
	hasOwnAccess bool
	wants        sandbox.Wants
	cardTimeout  time.Duration // 0 for the one in the settings
	link         *link
	secrets      turnSecrets
	// canary is the made-up key in its commands' variables.
	canary string
	// holdsBranch is true once openWork has taken a branch for it.
	holdsBranch bool
	// sharedBranch is true once another turn has held that at the same time.
	sharedBranch bool
	// alert is set when it has ended, if it left a secret in the person's files.
	alert string

	// unrecorded holds, by id, the wire.Command of those whose output is not in the record.
	unrecorded sync.Map
	// recordedOutput counts the bytes that are.
	recordedOutput atomic.Int64

	viewing sync.Mutex
	view    *sandbox.View
	online  *sandbox.Online
}

// id is empty for no turn.
func (t *turn) id() string {
	if t == nil {
		return ""
	}
	return t.info.ID
}

func (t *turn) event(kind wire.EventType, text string) wire.Event {
	event := t.workspace.event(kind)
	event.Turn, event.Text = t.info.ID, text
	return event
}

// personal reports whether t is a koloni run.
func (t *turn) personal() bool { return t.token == nil }

// outer is the lifetime that t lies within.
func (t *turn) outer() *lifetime {
	if t.session != nil {
		return t.session.life
	}
	return t.workspace.life
}

// mayAsk reports whether somebody could answer a card of t's.
func (t *turn) mayAsk() bool { return t.token != nil && !t.info.Unattended }

func agentWants(g wire.Grants, image string) sandbox.Wants {
	return wantsOf(g, image, images.FilterEnv(os.Environ()), agentUmask)
}

// currentView is worked out once, and again whenever the settings change, or what tools need for the network.
func (o *Orchestrator) currentView(t *turn) (*sandbox.View, error) {
	rules, err := o.rulesOf(t.workspace)
	if err != nil {
		return nil, err
	}
	t.workspace.servers.follow(rules)
	// This masks the action's own text. The files may change while it waits, so permitted reads them again, and stops at a failure.
	_ = o.readSecretFiles(t.workspace)
	t.viewing.Lock()
	defer t.viewing.Unlock()
	online, err := t.link.current(rules)
	if err != nil {
		return nil, err
	}
	if t.view != nil && t.view.Rules == rules && t.online == online {
		return t.view, nil
	}
	if !t.personal() {
		o.hidePassed(t, rules.Env)
	}
	wants := t.wants
	wants.Online, wants.Mirrors = online, t.workspace.sandbox.Mirrors(online)
	view, err := o.host.View(rules, t.workspace.stored.Project, wants)
	if err != nil {
		return nil, err
	}
	// A full disk must not stop the person from clearing it.
	if err := o.noteGranted(view.Access().Write); err != nil && !t.personal() {
		return nil, err
	}
	t.view, t.online = view, online
	return view, nil
}

func (t *turn) lastView() *sandbox.View {
	t.viewing.Lock()
	defer t.viewing.Unlock()
	return t.view
}

// StartTurn starts an agent's turn. It returns once a container has been made,
// so that no command waits for that, or is first to learn that it cannot be.
func (o *Orchestrator) StartTurn(ctx context.Context, caller Caller, workspaceID string, request wire.NewTurn) (wire.Turn, error) {
	w, err := o.findWorkspace(caller, workspaceID)
	if err != nil {
		return wire.Turn{}, err
	}
	if err := cmp.Or(CheckGrants(request.Grants), checkGrantor(caller, w.level(), request.Grants), checkGrantor(caller, w.level(), w.personsGrants())); err != nil {
		return wire.Turn{}, err
	}
	if w.stored.Personal {
		return wire.Turn{}, notForAgents(workspaceID)
	}
	t := &turn{workspace: w, session: o.sessionIn(w), hasOwnAccess: givesAccess(request.Grants), cardTimeout: seconds(request.CardTimeoutS)}
	wider := w.stored.Grants
	if t.session != nil {
		if !caller.person {
			return wire.Turn{}, fault.Conflict.Errorf("the person's own agent is at work in the workspace %s; wait for it to leave, or make another", workspaceID)
		}
		wider, request.Secrets = combine(wider, t.session.grants), slices.Concat(request.Secrets, t.session.grants.Secrets)
	}
	t.grants = combine(wider, request.Grants)
	t.info.Unattended, t.wants, t.mostLevel = request.Unattended, agentWants(t.grants, w.stored.Image), caller.limits().Level
	for _, name := range w.stored.EnvNames {
		if _, known := t.grants.Env[name]; !known {
			return wire.Turn{}, fault.Conflict.Errorf("the workspace was given the variable %s before a restart, and koloni stores no values; give it again in the turn's env", name)
		}
	}
	rules, err := o.rulesOf(w)
	if err != nil {
		return wire.Turn{}, err
	}
	return o.launchTurn(ctx, caller, t, cmp.Or(seconds(request.DeadlineS), rules.Limits.Turn), request.Grants)
}

// launchTurn starts an agent's turn whose rights have been checked. own are the grants that end with it.
func (o *Orchestrator) launchTurn(ctx context.Context, caller Caller, t *turn, length time.Duration, own wire.Grants) (wire.Turn, error) {
	w := t.workspace
	if err := o.setUp(ctx, w, t.wants.HostEnv); err != nil {
		return wire.Turn{}, err
	}
	token := tokens.NewTurn()
	t.token = new(tokens.HashOf(token))
	if err := o.beginTurn(t, length); err != nil {
		return wire.Turn{}, err
	}
	view, err := o.equip(ctx, t, own, caller)
	if err == nil && (w.errand == nil || len(w.errand.request.Program) == 0) { // A program makes its one container itself.
		err = w.sandbox.Warm(ctx, view)
	}
	if err == nil {
		err = cmp.Or(o.recordTurn(t), ctx.Err())
	}
	if err != nil {
		t.life.end(&sandbox.Stop{Reason: "it could not start"})
		return wire.Turn{}, w.explainGone(err)
	}
	if caller.key != nil {
		unlisten := context.AfterFunc(caller.key.valid, func() { t.life.end(&sandbox.Stop{Reason: "the key that started its turn was revoked"}) })
		context.AfterFunc(t.life.over, func() { unlisten() })
	}
	t.started.Store(true)
	started := t.info
	started.Token = token
	return started, nil
}

// equip gives a turn that has just begun its network grants and secrets.
func (o *Orchestrator) equip(ctx context.Context, t *turn, own wire.Grants, by Caller) (*sandbox.View, error) {
	// The turn cannot end meanwhile, and so leaves none of this behind.
	equipping, stop := t.life.begin()
	if stop != nil {
		return nil, turnIsOver(stop)
	}
	defer equipping.end(nil)
	defer context.AfterFunc(ctx, func() { equipping.cancel(sandbox.StopOf(ctx)) })()
	w := t.workspace
	if err := w.sandbox.ClearAfterCrash(); err != nil {
		return nil, err
	}
	if err := o.openWork(equipping.ctx, t); err != nil {
		return nil, err
	}
	t.link.begin(t, made(by.name(), grantsIn(own, grantFor(w.stored.Project, w.stored.ID, t.info.ID))...))
	view, err := o.currentView(t)
	if err != nil {
		return nil, err
	}
	return view, o.lendAtStart(equipping.ctx, t, t.mayHold(view.Rules.Secrets), slices.Concat(own.Secrets, w.stored.Grants.Secrets, w.stored.Secrets))
}

// beginTurn makes t live.
func (o *Orchestrator) beginTurn(t *turn, length time.Duration) error {
	w := t.workspace
	if t.link = w.link; t.personal() {
		t.link = o.newLink(w)
	}
	t.canary = t.link.canary.Key()
	release := w.sandbox.Retain()
	o.mu.Lock()
	defer o.mu.Unlock()
	if t.token != nil && w.turn != nil {
		release()
		return fault.Conflict.Errorf("the workspace already has the live turn %s; end that first with DELETE /v1/turns/%[1]s", w.turn.info.ID)
	}
	if t.token != nil && w.client != t.session {
		release()
		return fault.Conflict.Errorf("a client has just come to the workspace, or left it; try again")
	}
	var stop *sandbox.Stop
	if t.life, stop = t.outer().begin(); stop != nil {
		release()
		return fault.Conflict.Errorf("no turn can start, because %w", stop)
	}
	now := time.Now().UTC()
	if t.parent != nil {
		length = min(length, t.parent.info.Deadline.Sub(now))
	}
	t.info.ID, t.info.Workspace, t.info.StartedAt, t.info.Deadline = newID("turn"), w.stored.ID, now, now.Add(length)
	o.turns[t.info.ID] = t
	if t.token != nil {
		o.tokens[*t.token], w.turn = t, t
	}
	o.events.Publish(t.event(wire.EventTurnStarted, ""))

	if t.token != nil {
		// Its grants end at once, however long its actions take to clear up.
		context.AfterFunc(t.life.ctx, func() { _ = t.link.update() }) // which fails closed
	}
	deadline := time.AfterFunc(length, func() { t.life.cancel(&sandbox.Stop{Reason: "its turn reached its deadline", Limit: wire.LimitTime}) })
	t.life.endWithParent(func(why *sandbox.Stop) {
		deadline.Stop()
		trouble := o.closeWork(t)
		if trouble != "" {
			o.alert(t.event(wire.EventWorkTrouble, trouble))
		}
		if t.alert = o.takeBack(t); t.alert != "" {
			o.alert(t.event(wire.EventSecretCopied, t.alert))
		}
		t.alert = joinNotes(trouble, t.alert)
		t.link.end()
		if record, err := o.record(); err == nil {
			// One that could not start has no row.
			if err := record.EndTurn(t.info.ID, time.Now().UTC()); !errors.Is(err, fault.NotFound) {
				w.logFailure(err, "cannot record the end of a turn yet", "turn", t.info.ID)
			}
		}
		release()
		o.mu.Lock()
		defer o.mu.Unlock()
		delete(o.turns, t.info.ID)
		if t.token != nil {
			delete(o.tokens, *t.token)
			w.turn = nil
		}
		o.events.Publish(t.event(wire.EventTurnEnded, why.Reason))
	})
	return nil
}

// liveTurn returns nil if there is none with this id.
func (o *Orchestrator) liveTurn(id string) *turn {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.turns[id]
}

// isRun reports whether id is that of a live koloni run.
func (o *Orchestrator) isRun(id string) bool {
	t := o.liveTurn(id)
	return t != nil && t.personal()
}

// liveTurns lists them, the oldest first.
func (o *Orchestrator) liveTurns() []*turn {
	o.mu.Lock()
	defer o.mu.Unlock()
	return slices.SortedFunc(maps.Values(o.turns), func(a, b *turn) int { return cmp.Compare(a.info.ID, b.info.ID) })
}

func (o *Orchestrator) recordTurn(t *turn) error {
	record, err := o.record()
	if err != nil {
		return err
	}
	if t.token == nil {
		if w := t.workspace.stored; w.Personal {
			if err := record.SaveWorkspace(w); err != nil {
				return err
			}
		}
		return record.StartTurn(t.info, nil)
	}
	return record.StartTurn(t.info, t.token[:])
}

// EndTurn returns once the turn's commands have been stopped. It does not mind
// a turn that has ended already.
func (o *Orchestrator) EndTurn(caller Caller, id string) (wire.Turn, error) {
	record, err := o.record()
	if err != nil {
		return wire.Turn{}, err
	}
	if !caller.person && (id == "" || caller.Turn() != id) {
		started, err := record.Turn(id)
		var w store.Workspace
		if err == nil {
			w, err = record.Workspace(started.Workspace)
		}
		if err != nil || w.Personal || o.isRun(id) || !caller.mayManage(w.Project) && !o.isParent(caller, w.ID) {
			return wire.Turn{}, notFound("turn", id, err)
		}
	}
	t := o.liveTurn(id)
	if t != nil {
		t.life.end(&sandbox.Stop{Reason: "its turn ended"})
	}
	ended, err := record.Turn(id)
	if err != nil {
		return wire.Turn{}, notFound("turn", id, err)
	}
	if ended.EndedAt.IsZero() && t == nil {
		return wire.Turn{}, elsewhere("turn", id)
	}
	ended.Refused, err = record.Refused(id)
	return ended, err
}

// Turns lists those of a workspace that the caller may see, newest first.
func (o *Orchestrator) Turns(caller Caller, workspaceID, cursor string, limit int) (wire.Page[wire.Turn], error) {
	record, err := o.record()
	if err == nil {
		_, err = o.storedWorkspace(caller, workspaceID)
	}
	if err != nil {
		return wire.Page[wire.Turn]{}, err
	}
	return record.Turns(workspaceID, cursor, limit)
}

func elsewhere(kind, id string) error {
	return fault.Conflict.Errorf("the %s %s belongs to a koloni run that started without this controller; stop it where it was started", kind, id)
}
