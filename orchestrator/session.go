package orchestrator

import (
	"context"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/internal/tokens"
	"github.com/koloni-dev/koloni/orchestrator/sandbox"
)

// A session is a client's hold on a workspace. A client cannot be given a new
// token for each message, so the session's acts as whichever turn is live.
type session struct {
	workspace *workspace
	// The workspace's turns and background commands lie within life.
	life    *lifetime
	servers []wire.ToolServer
	grants  wire.Grants
}

// OpenSession starts a session that lasts until ctx ends. over is closed when it and its last turn have ended.
func (o *Orchestrator) OpenSession(ctx context.Context, workspaceID string, request wire.NewSession) (_ wire.Session, over <-chan struct{}, err error) {
	w, err := o.findWorkspace(Person, workspaceID)
	if err != nil {
		return wire.Session{}, nil, err
	}
	if w.stored.Personal {
		return wire.Session{}, nil, notForAgents(workspaceID)
	}
	if err := CheckGrants(request.Grants); err != nil {
		return wire.Session{}, nil, err
	}
	o.hideBrought(w, request.Servers)
	token, s := tokens.NewTurn(), &session{workspace: w, servers: request.Servers, grants: request.Grants}
	granting, err := o.beginSession(s, tokens.HashOf(token))
	if err != nil {
		return wire.Session{}, nil, err
	}
	grants := made(Person.name(), grantsIn(request.Grants, grantFor(w.stored.Project, w.stored.ID, ""))...)
	for i := range grants {
		grants[i].Lifetime = wire.LifetimeSession
	}
	w.link.setSessionGrants(grants)
	granting.endWithParent(func(*sandbox.Stop) { w.link.setSessionGrants(nil) })
	context.AfterFunc(ctx, func() { s.life.cancel(&sandbox.Stop{Reason: "its client has gone"}) })
	return wire.Session{Workspace: workspaceID, Token: token}, s.life.over.Done(), nil
}

// beginSession makes s live. It returns a lifetime within it, for what must end at once, and before another session can begin.
func (o *Orchestrator) beginSession(s *session, token tokens.Hash) (*lifetime, error) {
	w := s.workspace
	o.mu.Lock()
	defer o.mu.Unlock()
	if w.client != nil || w.turn != nil {
		return nil, fault.Conflict.Errorf("another agent is at work in the workspace %s; end that one first, or choose another workspace", w.stored.Name)
	}
	var stop *sandbox.Stop
	if s.life, stop = w.life.begin(); stop != nil {
		return nil, fault.Conflict.Errorf("no session can start, because %w", stop)
	}
	o.sessions[token], w.client = s, s
	s.life.endWithParent(func(*sandbox.Stop) {
		o.mu.Lock()
		defer o.mu.Unlock()
		delete(o.sessions, token)
		w.client = nil
	})
	within, stop := s.life.begin()
	if stop != nil {
		return nil, fault.Conflict.Errorf("no session can start, because %w", stop)
	}
	return within, nil
}

func (o *Orchestrator) sessionIn(w *workspace) *session {
	o.mu.Lock()
	defer o.mu.Unlock()
	return w.client
}

// caller needs the Orchestrator's lock. A turn that is still starting has no checkpoint or masks yet, and does not count.
func (s *session) caller() Caller {
	if t := s.workspace.turn; t != nil && t.started.Load() && t.life.ctx.Err() == nil {
		return Caller{session: s, turn: t}
	}
	return Caller{session: s}
}

func notForAgents(workspaceID string) error {
	return fault.Refused.Errorf("the workspace %s belongs to koloni run, and no agent shares it; make another for the agent", workspaceID)
}

// mostWaiting is how many of its cards an agent is told of.
const mostWaiting = 20

// Standing tells an agent of its workspace, and of its cards that wait. url is the controller's.
func (o *Orchestrator) Standing(caller Caller, url string) (wire.Standing, error) {
	w := caller.workspace()
	if w == nil {
		return wire.Standing{}, errNoTurn
	}
	o.mu.Lock()
	standing := wire.Standing{Workspace: w.describe(), Waiting: []wire.WaitingCard{}}
	o.mu.Unlock()
	standing.Workspace.Turn = caller.Turn()
	if o.desk == nil { // which only a controller has
		return standing, nil
	}
	for _, card := range o.desk.Waiting(w.stored.ID) {
		if card.Kind != wire.CardNotice && len(standing.Waiting) < mostWaiting {
			standing.Waiting = append(standing.Waiting, wire.WaitingCard{ID: card.ID, Kind: card.Kind, ActionID: card.ActionID, Link: wire.CardLink(url, card.ID)})
		}
	}
	return standing, nil
}
