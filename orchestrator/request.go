package orchestrator

import (
	"context"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/orchestrator/policy"
)

// A request is an action that asks for more than its turn has. It takes a card at every level.
type request struct {
	kind  wire.CardKind
	asked wire.Action
	// subject is what the record lists.
	subject    string
	verdict    func() policy.Verdict
	needsValue bool
	// accept and takeOffer are as in cards.Question.
	accept    func(wire.CardDecision) error
	takeOffer func(offer wire.Offer, by string) (string, error)
	// give carries out a yes, and returns words for the agent.
	give func(ctx context.Context, card wire.Card) (string, error)
}

// byGrant is what lets a request run that asks for nothing new.
const byGrant = "grant"

func alreadyGranted() policy.Verdict {
	return policy.Verdict{Decision: wire.DecisionRun, AllowedBy: byGrant}
}

// put takes r through the pipeline. Ending ctx withdraws its card.
func (o *Orchestrator) put(ctx context.Context, t *turn, r request) (wire.Command, error) {
	view, err := o.currentView(t)
	if err != nil {
		return wire.Command{}, err
	}
	a := &action{
		turn: t, view: view, needsNoPlace: true, cardKind: r.kind, accept: r.accept, needsValue: r.needsValue, makeRule: r.takeOffer,
		info:  wire.Command{Action: r.asked.Action, Command: r.subject},
		shown: func() wire.Action { return r.asked },
		judge: func(*policy.Policy) (policy.Verdict, error) { return r.verdict(), nil },
	}
	if err := o.submit(ctx, a, t.life); err != nil {
		return wire.Command{}, err
	}
	if err = o.permitted(a); err == nil && a.ticket != nil {
		var note string
		note, err = r.give(a.life.ctx, a.ticket.Card())
		a.notes = append(a.notes, note)
	} else if a.ticket != nil && a.ticket.Card().Rule != "" {
		// The answer has made a lasting grant, though nobody waits for it any more.
		_ = o.updateLinks(grantFor(a.info.Project, "", "")) // a workspace hears of its own failure
	}
	ended, err := describeEndOf(a, err)
	return o.conclude(a, ended), err
}

func granted(ended wire.Command, err error) (wire.Granted, error) {
	return wire.Granted{ID: ended.ID, Granted: err == nil && ended.Status == wire.StatusDone, Reason: ended.Reason, Permission: ended.Permission}, err
}
