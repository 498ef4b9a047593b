package cards

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/internal/logs"
	"github.com/koloni-dev/koloni/internal/mask"
	"github.com/koloni-dev/koloni/internal/visible"
	"github.com/koloni-dev/koloni/orchestrator/cards/approvers"
)

var errExpired = errors.New("nobody answered in time")

// A Ticket is a card that was raised.
type Ticket struct {
	desk     *Desk
	rehearse func(context.Context) wire.Trial
	offers   []wire.Offer // as they were made, not as they are shown
	makeRule func(wire.Offer, string) (string, error)
	accept   func(wire.CardDecision) error
	mask     func() *mask.Set
	burden   *burden
	// open ends when an answer can no longer count, and ended once the end is recorded.
	open  context.Context
	close context.CancelFunc
	ended chan struct{}

	mu    sync.Mutex
	card  wire.Card
	tried chan struct{} // nil until the trial is started
}

// Card returns the card as it stands.
func (t *Ticket) Card() wire.Card {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.card
}

// Ended is closed once the card has ended.
func (t *Ticket) Ended() <-chan struct{} { return t.ended }

// Wait returns the card once it has ended.
func (t *Ticket) Wait() wire.Card {
	<-t.ended
	return t.Card()
}

// Decide answers the card, unless it has ended. An answer that makes a rule
// counts as a plain yes where the card does not offer it.
func (t *Ticket) Decide(decision wire.CardDecision, by string) (wire.Card, error) {
	if !slices.Contains([]wire.Answer{wire.AnswerAllow, wire.AnswerAlways, wire.AnswerWorkspace, wire.AnswerBranches, wire.AnswerDeny}, decision.Answer) {
		return wire.Card{}, fault.Invalid.Errorf("%.100q is no answer to a card; say allow, always or deny", decision.Answer)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.lapseIfOver(); t.card.State != wire.CardPending {
		return wire.Card{}, AlreadyEnded(t.card)
	}
	if t.accept != nil && decision.Answer != wire.AnswerDeny {
		if err := t.accept(decision); err != nil {
			return wire.Card{}, err
		}
	}
	card, message := t.card, t.mask().Text(decision.Message)
	if value := strings.TrimSpace(decision.Value); !mask.Ordinary(value) {
		message = mask.New(mask.Values{Held: []string{value}}).Text(message)
	}
	card.State, card.Answer, card.AnsweredBy, card.Message = wire.CardAllowed, wire.AnswerAllow, by, visible.Text(fmt.Sprintf("%.4000s", message))
	if decision.Answer == wire.AnswerDeny {
		card.State, card.Answer = wire.CardDenied, wire.AnswerDeny
	} else if i := slices.IndexFunc(card.Offers, func(o wire.Offer) bool { return o.Answer == decision.Answer }); i >= 0 {
		var err error
		if card.Rule, err = t.makeRule(t.offers[i], by); err != nil {
			return wire.Card{}, err
		}
		card.Answer = decision.Answer
	}
	err := t.end(card)
	return t.card, err
}

// AlreadyEnded is the error for an answer that comes too late.
func AlreadyEnded(c wire.Card) error {
	how := "is " + string(c.State)
	if c.AnsweredBy != "" {
		how = "was " + string(c.State) + " by " + c.AnsweredBy
	}
	return fault.Conflict.Errorf("the card %s %s, so this answer changes nothing; koloni cards lists those that wait", c.ID, how)
}

func (t *Ticket) lapse() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.lapseIfOver()
}

func (t *Ticket) lapseIfOver() {
	if t.card.State != wire.CardPending || t.open.Err() == nil {
		return
	}
	card, cause := t.card, context.Cause(t.open)
	if card.State, card.Message = wire.CardWithdrawn, cause.Error(); errors.Is(cause, errExpired) {
		card.State = wire.CardExpired
	}
	logs.Failure(t.end(card), "cannot record the end of a card, which is a no", "card", card.ID)
}

// end needs the lock. A yes that cannot be recorded does not count.
func (t *Ticket) end(card wire.Card) error {
	t.close()
	if card.EndedAt = time.Now().UTC(); card.Trial != nil && card.Trial.State == wire.TrialRunning {
		card.Trial = nil
	}
	err := t.desk.record.EndCard(card)
	if err != nil && card.State == wire.CardAllowed {
		card.State, card.Answer, card.AnsweredBy, card.Message = wire.CardWithdrawn, "", "", "its answer could not be recorded"
		_ = t.desk.record.EndCard(card) // in case the first write got through
	}
	t.card = card
	t.desk.dismiss(t)
	t.desk.publish(event(wire.EventCardEnded, card))
	close(t.ended)
	return err
}

// consult gives one approver its chance.
func (t *Ticket) consult(approver approvers.Approver, card wire.Card) {
	decision, err := approver.Ask(t.open, card)
	if err == nil && decision.Answer != "" {
		_, err = t.Decide(decision, approver.Name())
	}
	if err != nil && t.open.Err() == nil {
		failure := event(wire.EventApproverFailed, card)
		failure.Text = fmt.Sprintf("%s: %.1000s", approver.Name(), err)
		t.desk.publish(failure)
	}
}
