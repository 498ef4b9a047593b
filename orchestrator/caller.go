package orchestrator

import (
	"cmp"
	"context"
	"slices"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/internal/logs"
	"github.com/koloni-dev/koloni/internal/tokens"
)

// A Caller is who asks: the person, a program with one of their keys, or an
// agent in its turn. The zero Caller may do nothing.
type Caller struct {
	person bool
	key    *key
	turn   *turn
	// session is set if the token is a session's. Between turns, turn is nil.
	session *session
}

// Person may do everything.
var Person = Caller{person: true}

// IsPerson reports whether the caller is Person.
func (c Caller) IsPerson() bool { return c.person }

// Turn returns the id of an agent's turn, or "".
func (c Caller) Turn() string {
	if c.turn == nil {
		return ""
	}
	return c.turn.info.ID
}

// InSession reports whether the caller's token is a session's.
func (c Caller) InSession() bool { return c.session != nil }

// workspace is nil for all but an agent.
func (c Caller) workspace() *workspace {
	switch {
	case c.turn != nil:
		return c.turn.workspace
	case c.session != nil:
		return c.session.workspace
	}
	return nil
}

// Mask hides from text the secrets that an agent's workspace knows of. Other callers have no workspace.
func (c Caller) Mask(text string) string {
	if w := c.workspace(); w != nil {
		return w.masker.text(text)
	}
	return text
}

// NoteIn adds the caller's ids to what is logged of a request.
func (c Caller) NoteIn(ctx context.Context) {
	if w := c.workspace(); w != nil {
		logs.Note(ctx, "workspace", w.stored.ID)
		logs.Note(ctx, "turn", c.Turn())
	} else if c.key != nil {
		logs.Note(ctx, "key", c.key.ID)
	}
}

// Role returns the role of a key, or "".
func (c Caller) Role() wire.Role { return c.limits().Role }

// ID differs between any two callers.
func (c Caller) ID() string {
	if c.key != nil {
		return c.key.ID
	}
	return cmp.Or(c.Turn(), c.name())
}

// name is how the record names an approver.
func (c Caller) name() string {
	switch {
	case c.key != nil:
		return "key:" + c.key.Name
	case c.person:
		return "person"
	}
	return ""
}

// limits are those of a key. Empty ones limit nothing.
func (c Caller) limits() wire.NewKey {
	if c.key == nil {
		return wire.NewKey{}
	}
	return c.key.NewKey
}

func (c Caller) reaches(project string) bool {
	return c.person || c.key != nil && c.key.valid.Err() == nil && within(c.key.Projects, project)
}

func (c Caller) sees(project, workspaceID string) bool {
	return c.reaches(project) || c.turn != nil && c.turn.info.Workspace == workspaceID
}

func (c Caller) seesCard(project string, kind wire.CardKind) bool {
	return c.reaches(project) && within(c.cardKinds(), kind)
}

// cardKinds keeps notices from an approver's key that does not name them. A bot that
// answers every card would put them away unread, and one that asks a model would pass their orders on.
func (c Caller) cardKinds() []wire.CardKind {
	if kinds := c.limits().Kinds; len(kinds) > 0 || c.Role() != wire.RoleApprover {
		return kinds
	}
	return slices.DeleteFunc(slices.Clone(wire.CardKinds), func(kind wire.CardKind) bool { return kind == wire.CardNotice })
}

func (c Caller) mayAnswer() bool { return c.person || c.Role() == wire.RoleApprover }

func (c Caller) mayManage(project string) bool {
	return c.reaches(project) && (c.person || c.Role() == wire.RoleOrchestrator)
}

func (c Caller) hears(e wire.Event) bool {
	switch {
	case c.turn != nil:
		return c.sees(e.Project, e.Workspace) && e.Type != wire.EventApproverFailed
	case e.Card != "":
		return c.seesCard(e.Project, e.CardKind)
	}
	return c.reaches(e.Project) && c.Role() != wire.RoleApprover
}

// ended is done once the caller's token or key no longer works. It is nil for the person.
func (c Caller) ended() context.Context {
	switch {
	case c.turn != nil:
		return c.turn.life.over
	case c.key != nil:
		return c.key.valid
	}
	return nil
}

// TokenLife ends with an agent's token, and is the same value at each use of that token. It is nil for other callers.
func (c Caller) TokenLife() context.Context {
	switch {
	case c.session != nil:
		return c.session.life.over
	case c.turn != nil:
		return c.turn.life.over
	}
	return nil
}

func within[T comparable](limit []T, value T) bool {
	return len(limit) == 0 || slices.Contains(limit, value)
}

// Authenticate returns the agent whose live turn or session has this token, or the program that has this key.
func (o *Orchestrator) Authenticate(token string) (Caller, error) {
	hash := tokens.HashOf(token)
	o.mu.Lock()
	defer o.mu.Unlock()
	if t := o.tokens[hash]; t != nil && t.life.ctx.Err() == nil {
		return Caller{turn: t}, nil
	}
	if s := o.sessions[hash]; s != nil && s.life.ctx.Err() == nil {
		return s.caller(), nil
	}
	if k := o.keys[hash]; k != nil {
		return Caller{key: k}, nil
	}
	return Caller{}, fault.Unauthorized.Errorf("this is neither a valid key nor the token of a live turn; a token stops working when its turn ends, so ask for a new turn")
}
