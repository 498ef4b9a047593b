// Package cards holds the questions that wait for an approver. Each is offered
// to all approvers at once, and ends exactly once.
package cards

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/mask"
	"github.com/koloni-dev/koloni/orchestrator/cards/approvers"
)

// A Record keeps cards.
type Record interface {
	AddCard(wire.Card) error
	EndCard(wire.Card) error
}

// A Question is a card to be.
type Question struct {
	// Card has all but its state and times.
	Card    wire.Card
	Timeout time.Duration
	// Most is how many cards its Asker may have waiting. With 0 they are not counted.
	Most  int
	Asker string
	// Unattended ends it at once.
	Unattended bool
	Approvers  []approvers.Approver
	// Rehearse, if set, does the trial run.
	Rehearse func(context.Context) wire.Trial
	// MakeRule carries out one of the card's offers, and returns the rule's id.
	MakeRule func(offer wire.Offer, by string) (string, error)
	// Accept, if set, gets each yes, with its value. After an error the card waits on.
	Accept func(wire.CardDecision) error
	// Mask, if set, returns what must not show in the card, in place of only well-known keys.
	Mask func() *mask.Set
}

// A Desk is safe for concurrent use.
type Desk struct {
	record  Record
	publish func(wire.Event)
	// trialSlots keeps trial runs from crowding out real commands.
	trialSlots chan struct{}
	trials     sync.WaitGroup

	mu      sync.Mutex
	pending map[string]*Ticket
	loads   loads
}

// NewDesk returns a Desk that announces its cards through publish.
func NewDesk(record Record, publish func(wire.Event)) *Desk {
	return &Desk{record: record, publish: publish, trialSlots: make(chan struct{}, maxTrials), pending: map[string]*Ticket{}, loads: loads{}}
}

// Raise makes a card of q, which is withdrawn when ctx ends.
func (d *Desk) Raise(ctx context.Context, q Question) (*Ticket, error) {
	if q.Mask == nil {
		q.Mask = mask.Keys
	}
	card := display{q.Mask()}.card(q.Card)
	card.State, card.CreatedAt = wire.CardPending, time.Now().UTC()
	card.ExpiresAt = card.CreatedAt.Add(q.Timeout)
	t := &Ticket{desk: d, card: card, rehearse: q.Rehearse, offers: q.Card.Offers, makeRule: q.MakeRule, accept: q.Accept, mask: q.Mask, ended: make(chan struct{})}
	if q.Unattended {
		t.card.State, t.card.ExpiresAt, t.card.EndedAt = wire.CardUnattended, card.CreatedAt, card.CreatedAt
		close(t.ended)
		if err := d.record.AddCard(t.card); err != nil {
			return nil, err
		}
		d.publish(event(wire.EventCardEnded, t.card))
		return t, nil
	}

	t.burden = burdenOf(q)
	t.open, t.close = context.WithTimeoutCause(ctx, q.Timeout, errExpired)
	// Nobody can answer before the card is in the record and announced.
	t.mu.Lock()
	defer t.mu.Unlock()
	err := d.admit(t)
	if err == nil {
		if err = d.record.AddCard(card); err != nil {
			d.dismiss(t)
		}
	}
	if err != nil {
		t.close()
		t.card.State = wire.CardWithdrawn
		return nil, err
	}
	d.publish(event(wire.EventCardRaised, card))
	context.AfterFunc(t.open, t.lapse)
	for _, approver := range q.Approvers {
		go t.consult(approver, card)
	}
	return t, nil
}

func (d *Desk) admit(t *Ticket) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	err := d.loads.add(t.burden)
	if err == nil {
		d.pending[t.card.ID] = t
	}
	return err
}

// dismiss needs t's lock.
func (d *Desk) dismiss(t *Ticket) {
	d.mu.Lock()
	defer d.mu.Unlock()
	delete(d.pending, t.card.ID)
	d.loads.remove(t.burden)
}

// Pending returns the card with this id if it still waits, or else nil.
func (d *Desk) Pending(id string) *Ticket {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.pending[id]
}

// Waiting returns the cards of a workspace that wait, the oldest first.
func (d *Desk) Waiting(workspace string) (waiting []wire.Card) {
	d.mu.Lock()
	tickets := slices.Collect(maps.Values(d.pending))
	d.mu.Unlock()
	for _, t := range tickets {
		if card := t.Card(); card.Workspace == workspace && card.State == wire.CardPending {
			waiting = append(waiting, card)
		}
	}
	slices.SortFunc(waiting, func(a, b wire.Card) int { return a.CreatedAt.Compare(b.CreatedAt) })
	return waiting
}

// Count returns how many cards wait.
func (d *Desk) Count() int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return len(d.pending)
}

// Close waits for the trial runs to clear up. End every card first.
func (d *Desk) Close() { d.trials.Wait() }

func event(kind wire.EventType, c wire.Card) wire.Event {
	e := wire.Event{Type: kind, Project: c.Project, Workspace: c.Workspace, Turn: c.Turn, Command: c.ActionID, Card: c.ID, CardKind: c.Kind, CardState: c.State}
	switch {
	case c.AnsweredBy != "":
		e.Text = c.AnsweredBy
	case c.Kind == wire.CardCommand:
		e.Text = fmt.Sprintf("%.1000s", c.Command)
	case c.Kind == wire.CardNotice:
		e.Text, e.Trigger = c.Source, c.Trigger
	case len(c.Reasons) > 0:
		// The agent hears this too, so it is not the resolved path.
		e.Text = fmt.Sprintf("%s %s", c.Action.Action, c.Reasons[len(c.Reasons)-1].Matched)
	}
	return e
}
