package orchestrator

import (
	"context"
	"strings"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/orchestrator/cards"
)

const (
	cardPrefix = "card"
	// leastEnding keeps a slip of the finger from naming a card.
	leastEnding = 4
)

// Cards lists those that the caller may see, newest first.
func (o *Orchestrator) Cards(caller Caller, query wire.CardQuery) (wire.Page[wire.Card], error) {
	if !caller.person && caller.key == nil {
		return wire.Page[wire.Card]{}, fault.Refused.Errorf("cards are for the person and their programs")
	}
	record, err := o.record()
	if err != nil {
		return wire.Page[wire.Card]{}, err
	}
	return record.Cards(query, caller.limits().Projects, caller.cardKinds())
}

// findCard takes an id or the end of one. The Ticket is nil unless the card waits here.
func (o *Orchestrator) findCard(caller Caller, id string) (card wire.Card, ticket *cards.Ticket, err error) {
	record, err := o.record()
	if err != nil {
		return card, nil, err
	}
	if !strings.HasPrefix(id, cardPrefix+"_") && len(id) >= leastEnding {
		switch ids, err := record.CardsEndingIn(id); {
		case err != nil:
			return card, nil, err
		case len(ids) > 1:
			return card, nil, fault.Invalid.Errorf("more than one card's id ends in %.100q; give more of it", id)
		case len(ids) == 1:
			id = ids[0]
		}
	}
	if o.desk != nil {
		ticket = o.desk.Pending(id)
	}
	if ticket != nil {
		card = ticket.Card()
	} else {
		card, err = record.Card(id)
	}
	if err != nil || !caller.seesCard(card.Project, card.Kind) {
		return wire.Card{}, nil, notFound("card", id, err)
	}
	return card, ticket, nil
}

// Card returns a whole card. For an approver that opens it, which starts its trial run.
func (o *Orchestrator) Card(caller Caller, id string) (wire.Card, error) {
	card, ticket, err := o.findCard(caller, id)
	if ticket != nil && caller.mayAnswer() {
		ticket.Open()
		return ticket.Card(), nil
	}
	return card, err
}

// Trial opens a card, and waits for its trial run.
func (o *Orchestrator) Trial(ctx context.Context, caller Caller, id string) (wire.Trial, error) {
	card, ticket, err := o.findCard(caller, id)
	if err != nil {
		return wire.Trial{}, err
	}
	if ticket != nil && caller.mayAnswer() {
		select {
		case <-ticket.Open():
			card = ticket.Card()
		case <-ctx.Done():
			return wire.Trial{}, ctx.Err()
		}
	}
	if card.Trial == nil {
		return wire.Trial{State: wire.TrialUnavailable, Note: "only a command's card has a trial run, and only while it waits"}, nil
	}
	return *card.Trial, nil
}

// Decide answers a card. Only the first answer counts.
func (o *Orchestrator) Decide(caller Caller, id string, decision wire.CardDecision) (wire.Card, error) {
	if !caller.mayAnswer() {
		return wire.Card{}, fault.Refused.Errorf("only the person, or a key with the role approver, can answer a card")
	}
	card, ticket, err := o.findCard(caller, id)
	switch {
	case err != nil:
		return wire.Card{}, err
	case ticket == nil:
		return wire.Card{}, cards.AlreadyEnded(card)
	case card.Name != "" && decision.Answer != wire.AnswerDeny && !caller.seesCard(card.Project, wire.CardSecret):
		return wire.Card{}, fault.Refused.Errorf("a yes would let a secret out, which takes a key for the kind secret too; leave the card to the person")
	}
	return ticket.Decide(decision, caller.name())
}
