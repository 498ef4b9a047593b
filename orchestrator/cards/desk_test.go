package cards

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/internal/tokens"
	"github.com/koloni-dev/koloni/orchestrator/cards/approvers"
	"github.com/koloni-dev/koloni/orchestrator/store"
)

type fixture struct {
	*testing.T
	*Desk
	record *store.Store
	ids    atomic.Int64
	events chan wire.Event
}

func newFixture(t *testing.T) *fixture {
	record, err := store.Open(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { record.Close() })
	f := &fixture{T: t, record: record, events: make(chan wire.Event, 4096)}
	f.Desk = NewDesk(record, func(e wire.Event) { f.events <- e })
	return f
}

func (f *fixture) raise(ctx context.Context, q Question) *Ticket {
	f.Helper()
	if q.Card.ID = fmt.Sprint("card_", f.ids.Add(1)); q.Timeout == 0 {
		q.Timeout = time.Hour
	}
	ticket, err := f.Raise(ctx, q)
	if err != nil {
		f.Fatal(err)
	}
	return ticket
}

func (f *fixture) recorded(ticket *Ticket) wire.Card {
	f.Helper()
	card, err := f.record.Card(ticket.Wait().ID)
	if err != nil {
		f.Fatal(err)
	}
	return card
}

var yes = wire.CardDecision{Answer: wire.AnswerAllow}

type approverFunc func(context.Context) (wire.CardDecision, error)

func (approverFunc) Name() string { return "hook" }
func (f approverFunc) Ask(ctx context.Context, _ wire.Card) (wire.CardDecision, error) {
	return f(ctx)
}

func TestRacingAnswersLeaveOne(t *testing.T) {
	f := newFixture(t)
	for range 100 {
		var rules, winners atomic.Int32
		ticket := f.raise(t.Context(), Question{
			Card:     wire.Card{Offers: []wire.Offer{{Answer: wire.AnswerAlways}}},
			MakeRule: func(wire.Offer, string) (string, error) { rules.Add(1); return "rule_1", nil },
		})
		var racers sync.WaitGroup
		for _, answer := range []wire.Answer{wire.AnswerAllow, wire.AnswerAlways, wire.AnswerDeny} {
			racers.Go(func() {
				if _, err := ticket.Decide(wire.CardDecision{Answer: answer}, string(answer)); err == nil {
					winners.Add(1)
				} else if !errors.Is(err, fault.Conflict) {
					t.Error(err)
				}
			})
		}
		racers.Wait()
		card := f.recorded(ticket)
		if winners.Load() != 1 || card.AnsweredBy != string(card.Answer) || (rules.Load() == 1) != (card.Answer == wire.AnswerAlways) {
			t.Fatalf("%d winners and %d rules for %+v", winners.Load(), rules.Load(), card)
		}
	}
	if len(f.pending)+len(f.loads) != 0 || len(f.events) != 200 {
		t.Errorf("%d cards are left, after %d events", len(f.pending), len(f.events))
	}
}

func TestACardWithoutAnAnswerIsANo(t *testing.T) {
	f := newFixture(t)
	ctx, cancel := context.WithCancelCause(t.Context())
	tickets := map[wire.CardState]*Ticket{
		wire.CardExpired:    f.raise(t.Context(), Question{Timeout: time.Nanosecond}),
		wire.CardUnattended: f.raise(t.Context(), Question{Unattended: true}),
		wire.CardWithdrawn:  f.raise(ctx, Question{}),
	}
	cancel(errors.New("its turn ended"))
	<-tickets[wire.CardExpired].open.Done()
	for state, ticket := range tickets {
		if _, err := ticket.Decide(yes, "person"); !errors.Is(err, fault.Conflict) || f.recorded(ticket).State != state {
			t.Errorf("a late yes gave %v, and the card is %s, not %s", err, ticket.Card().State, state)
		}
	}
}

func TestAlwaysCountsOnceWhereItIsNotOffered(t *testing.T) {
	f := newFixture(t)
	card, err := f.raise(t.Context(), Question{}).Decide(wire.CardDecision{Answer: wire.AnswerAlways}, "person")
	if err != nil || card.Answer != wire.AnswerAllow || card.Rule != "" {
		t.Errorf("got %+v, %v", card, err)
	}
}

func TestAYesThatCannotBeRecordedDoesNotCount(t *testing.T) {
	f := newFixture(t)
	ticket := f.raise(t.Context(), Question{})
	f.record.Close()
	if _, err := ticket.Decide(yes, "person"); err == nil || ticket.Wait().State != wire.CardWithdrawn {
		t.Errorf("got %v, and %+v", err, ticket.Card())
	}
}

func TestTheFirstApproverWinsAndTheRestAreWithdrawn(t *testing.T) {
	f := newFixture(t)
	failed, withdrawn := make(chan struct{}), make(chan struct{})
	ticket := f.raise(t.Context(), Question{Approvers: []approvers.Approver{
		approverFunc(func(context.Context) (wire.CardDecision, error) { return yes, errors.New("broken") }),
		approverFunc(func(context.Context) (wire.CardDecision, error) { return wire.CardDecision{}, nil }),
		approverFunc(func(context.Context) (wire.CardDecision, error) {
			<-failed
			return wire.CardDecision{Answer: wire.AnswerDeny}, nil
		}),
		approverFunc(func(ctx context.Context) (wire.CardDecision, error) {
			<-ctx.Done()
			close(withdrawn)
			return yes, nil
		}),
	}})
	if <-f.events; (<-f.events).Type != wire.EventApproverFailed {
		t.Error("the failure was not announced")
	}
	close(failed)
	<-withdrawn
	if card := f.recorded(ticket); card.State != wire.CardDenied || card.AnsweredBy != "hook" {
		t.Errorf("got %+v", card)
	}
}

func TestAnAnswerDoesNotWaitForTheTrial(t *testing.T) {
	f := newFixture(t)
	started, release := make(chan struct{}), make(chan struct{})
	ticket := f.raise(t.Context(), Question{Rehearse: func(ctx context.Context) wire.Trial {
		close(started)
		<-ctx.Done()
		<-release
		return wire.Trial{State: wire.TrialCutShort}
	}})
	if ticket.Card().Trial != nil {
		t.Error("a trial began before the card was opened")
	}
	ticket.Open()
	<-started
	if _, err := ticket.Decide(yes, "person"); err != nil || f.recorded(ticket).Trial != nil {
		t.Errorf("got %v, and %+v", err, ticket.Card().Trial)
	}
	close(release)
	f.Close()
}

func TestCardsShowWhatIsHiddenAndHideKeys(t *testing.T) {
	f := newFixture(t)
	long := strings.Repeat("é", 5000)
	ticket := f.raise(t.Context(), Question{Timeout: time.Nanosecond, Card: wire.Card{
		Action:  wire.Action{Command: "ls \u202e\x1b[2K " + tokens.NewTurn(), Cwd: "a\nb", Diff: long},
		Reasons: []wire.Reason{{Matched: "\u200b"}},
	}})
	card := f.recorded(ticket)
	if card.Command != `ls \u202e\x1b[2K ***` || card.Cwd != `a\nb` || card.Reasons[0].Matched != `\u200b` || card.Diff != long {
		t.Errorf("got %+v", card)
	}
	page, err := f.record.Cards(wire.CardQuery{}, nil, nil)
	if err != nil || !strings.HasSuffix(page.Items[0].Diff, "é\n[5904 more bytes: open the card to see them]") {
		t.Errorf("the list has %+v, %v", page, err)
	}
}

func TestOneAskerCannotFillTheDesk(t *testing.T) {
	f := newFixture(t)
	const most = mostAlike + 2
	question := func(asker, line, reason string) Question {
		return Question{Most: most, Asker: asker, Timeout: time.Hour, Card: wire.Card{Action: wire.Action{Command: line, Reason: reason}}}
	}
	refused := func(q Question, why string) {
		t.Helper()
		if _, err := f.Raise(t.Context(), q); !errors.Is(err, fault.Busy) || !strings.Contains(err.Error(), why) {
			t.Errorf("want %q, got %v", why, err)
		}
	}
	var last *Ticket
	for i := range mostAlike {
		last = f.raise(context.Background(), question("a", "same", fmt.Sprint(i)))
	}
	refused(question("a", "same", "in other words"), "the same question")
	f.raise(context.Background(), question("a", "other", ""))
	f.raise(context.Background(), question("a", "third", ""))
	refused(question("a", "fourth", ""), "load.cards")
	f.raise(context.Background(), question("b", "same", ""))
	f.raise(context.Background(), Question{Asker: "a"}) // as a notice is
	if _, err := last.Decide(yes, "person"); err != nil {
		t.Fatal(err)
	}
	f.raise(context.Background(), question("a", "same", ""))
}
