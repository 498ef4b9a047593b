package orchestrator

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/mask"
	"github.com/koloni-dev/koloni/orchestrator/cards"
	"github.com/koloni-dev/koloni/orchestrator/sandbox"
)

// raiseCard offers a to all approvers. The card ends with ctx, the action or its turn.
func (o *Orchestrator) raiseCard(ctx context.Context, a *action) error {
	// A yes always gets into the queue, so with an approver that says yes to all, this is the queue's only bound.
	if !a.needsNoPlace && o.queue.IsBackedUp(a.turn.lane()) {
		return errQueueFull
	}
	approvers, err := o.programs.approversFor(a.view.Rules.Approvers)
	if err != nil {
		return err
	}
	// A command in the background outlives its turn, but its card does not.
	asking, stop := a.turn.life.begin()
	if stop != nil {
		return turnIsOver(stop)
	}
	card := wire.Card{
		ID: newID(cardPrefix), Kind: a.cardKind, Project: a.info.Project, Workspace: a.info.Workspace, Turn: a.info.Turn, ActionID: a.info.ID,
		Action: a.shown(), Reasons: a.verdict.Reasons, Ordinary: a.verdict.Ordinary, Opens: a.verdict.Opens, Offers: a.verdict.Offers,
	}
	card.NeedsValue = a.needsValue
	// A rule would keep the secret. And a command can put text of its choice into a secret file, to hide it here.
	if text := card.Command + "\n" + card.Stdin; a.mask(text) != text {
		card.Offers, card.Ordinary = nil, false
		card.Reasons = append(slices.Clip(card.Reasons), wire.Reason{Rule: "masked", Why: "it holds a secret, which shows as " + mask.Stars + ", so you cannot read all of it"})
	}
	a.ticket, err = o.desk.Raise(asking.ctx, cards.Question{
		Card: card, Timeout: cmp.Or(a.turn.cardTimeout, a.view.Rules.Limits.Card), Unattended: a.turn.info.Unattended,
		Most: a.view.Rules.Load.Cards, Asker: a.turn.lane(),
		Approvers: approvers, Rehearse: a.rehearse, MakeRule: a.makeRule, Accept: a.accept, Mask: a.turn.workspace.masker.set,
	})
	if err != nil {
		asking.end(nil)
		return err
	}
	a.info.Card = card.ID
	unlisten := []func() bool{
		context.AfterFunc(ctx, func() { a.life.cancel(sandbox.StopOf(ctx)) }),
		context.AfterFunc(a.life.ctx, func() { asking.cancel(sandbox.StopOf(a.life.ctx)) }),
	}
	a.doneAsking = func() {
		for _, stop := range unlisten {
			stop()
		}
		asking.end(nil)
	}
	return nil
}

// awaitCard returns once a may run, or else with why not.
func (o *Orchestrator) awaitCard(a *action) error {
	defer a.doneAsking()
	o.recordStart(a)
	card := a.ticket.Wait()
	if card.State != wire.CardAllowed {
		return refusalOf(card)
	}
	err := o.joinQueue(a)
	if a.hadToWait() {
		err = a.awaitPlace(time.Until(card.ExpiresAt) + time.Second) // a yes is not to be kept for later
	}
	if stop := a.stopped(); stop != nil {
		card.State, card.Message = wire.CardWithdrawn, stop.Reason
		return refusalOf(card)
	}
	if err == nil {
		_, err = o.judgeAgain(a)
	}
	if err != nil {
		return err
	}
	if card.Message != "" {
		a.notes = append(a.notes, "the approver says: "+card.Message)
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.info.AllowedBy = card.ID
	return nil
}

// refusalOf keeps the rule that raised the card, and adds what became of it.
func refusalOf(card wire.Card) *refusal {
	reason := card.Reasons[0]
	var outcome string
	switch card.State {
	case wire.CardDenied:
		outcome, reason.Next = "the answer was no", "Do not try it again in another form. Find another way, or ask the person what they want."
		if card.Message != "" {
			reason.Next = "The approver says: " + card.Message
		}
	case wire.CardExpired:
		outcome = fmt.Sprintf("the card expired after %v with no answer", card.ExpiresAt.Sub(card.CreatedAt))
		reason.Next = "Go on with other work, and try again when the person is there."
	case wire.CardUnattended:
		outcome, reason.Next = "this turn is unattended", "Do without it, and say in your answer what is left for the person to do."
	default:
		outcome, reason.Next = "the card was withdrawn, because "+card.Message, "If you still need it, ask again in a live turn."
	}
	reason.Why += ". That takes a yes, and " + outcome
	return &refusal{reason}
}
