package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/koloni-dev/koloni/api/client"
	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/fault"
)

// moment is how long the keyboard must be still before a new card takes an
// answer. It is longer than a held key takes to start repeating.
const moment = 750 * time.Millisecond

// An approver puts cards to the person at a terminal, one at a time.
//
// A key answers only while the question is on the screen, and what was typed
// is thrown away just before the question is put. So no key that was meant for
// another card, or for another window, can answer this one.
type approver struct {
	controller *client.Client
	keys       *keyboard

	waiting, skipped []waitingCard // the oldest first
	// lastTurn says when each workspace last had a card shown, by the count of turns.
	lastTurn map[string]int
	turns    int
	// unread are notices. They take no key, and are shown only while no card is, so that they never cover one.
	unread []string
	card   *wire.Card // the one on the screen, or nil
	// asking is true while the question is the screen's last row, and
	// writing while the person types a message.
	asking, writing bool
	draft           string

	// stirred is when a key was last typed, or a card last left the screen.
	stirred time.Time
	still   <-chan time.Time // nil unless a question waits for stillness
	trial   chan wire.Trial  // the card's own, so that a late one is never shown on the next
}

type waitingCard struct{ id, workspace string }

// errQuit ends the approver at the person's wish.
var errQuit = errors.New("quit")

func answerCards(ctx context.Context, controller *client.Client, news <-chan wire.Event) error {
	keys, err := openKeyboard()
	if err != nil {
		return err
	}
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, syscall.SIGCONT, syscall.SIGQUIT)
	keys.byKey()
	defer keys.restore()
	a := &approver{controller: controller, keys: keys, lastTurn: map[string]int{}}
	defer a.dropQuestion()
	say("watching for cards. Quit with q")

	for err == nil {
		select {
		case <-ctx.Done():
			err = errQuit
		case sig := <-signals:
			err = a.signalled(sig)
		case event, more := <-news:
			if !more {
				return controllerStopped()
			}
			err = a.hear(ctx, event)
		case <-keys.typed:
			err = a.readKeys(ctx)
		case <-a.still:
			a.putQuestion()
		case trial := <-a.trial:
			err = a.interject(func(s *sheet) { s.trial(trial, true) })
		}
		for err == nil && a.card == nil && !a.writing && len(a.waiting) > 0 {
			err = a.showNext(ctx)
		}
		for ; err == nil && a.card == nil && !a.writing && len(a.unread) > 0; a.unread = a.unread[1:] {
			fmt.Println()
			err = showCard(ctx, controller, a.unread[0], false, false)
		}
	}
	if errors.Is(err, errQuit) {
		return nil
	}
	return err
}

// signalled shows the card again after Ctrl-Z, since the shell has had the terminal.
func (a *approver) signalled(sig os.Signal) error {
	if sig == syscall.SIGQUIT {
		return errQuit
	}
	a.stopWriting()
	if a.card != nil {
		a.waiting = slices.Insert(a.waiting, 0, waitingCard{a.card.ID, a.card.Workspace})
		delete(a.lastTurn, a.card.Workspace)
		a.dropCard()
	}
	return nil
}

func (a *approver) hear(ctx context.Context, event wire.Event) error {
	isIt := func(c waitingCard) bool { return c.id == event.Card }
	switch {
	case event.Type == wire.EventApproverFailed:
		return a.interject(func(s *sheet) { s.field("approver", yellow, notice(event)) })
	case isAlert(event):
		if a.writing { // An alert is worth breaking into the person's line for.
			fmt.Println()
			say("%s", alert(event))
		}
		return a.interject(func(s *sheet) { s.field("alert", red, alert(event)) })
	case event.Type == wire.EventCardRaised && event.CardKind == wire.CardNotice:
		a.unread = append(a.unread, event.Card)
	case event.Type == wire.EventCardRaised:
		a.waiting = append(a.waiting, waitingCard{event.Card, event.Workspace})
	case a.card != nil && a.card.ID == event.Card:
		return a.withdraw(ctx)
	default:
		a.waiting, a.skipped = slices.DeleteFunc(a.waiting, isIt), slices.DeleteFunc(a.skipped, isIt)
	}
	if a.asking { // Its count of waiting cards has changed.
		return a.interject(func(*sheet) {})
	}
	return nil
}

// takeNext lets workspaces take turns, so that nobody has to get through one's flood to reach another's card.
func (a *approver) takeNext() (id string) {
	next := slices.MinFunc(a.waiting, func(x, y waitingCard) int { return a.lastTurn[x.workspace] - a.lastTurn[y.workspace] })
	a.waiting = slices.DeleteFunc(a.waiting, func(c waitingCard) bool { return c == next })
	a.turns++
	a.lastTurn[next.workspace] = a.turns
	return next.id
}

func (a *approver) showNext(ctx context.Context) error {
	card, err := a.controller.Card(ctx, a.takeNext())
	if err != nil || card.State != wire.CardPending {
		return err
	}
	s := newSheet()
	s.line(plain, "")
	rows := s.action(card)
	if trialIsRunning(card) {
		arrived := make(chan wire.Trial, 1)
		a.trial = arrived
		go func() {
			// The end of the card, or of the controller, is news of its own.
			if tried, err := afterTrial(ctx, a.controller, card.ID); err == nil && tried.Trial != nil {
				arrived <- *tried.Trial
			}
		}()
	} else if card.Trial != nil {
		s.trial(*card.Trial, true)
	}
	s.reasons(card, rows)
	s.field("keys", plain, "y  "+meaningOfYes(card))
	for _, offer := range card.Offers {
		s.field("", plain, keyOf(offer)+"  yes, and "+clip(offer.Label, 200))
	}
	s.field("", plain, "n  no    m  no, with a message    s  skip    q  quit")
	// Printing can take long, so this is asked first.
	calm := time.Since(a.stirred) > moment
	a.card, err = &card, s.print()
	if calm {
		a.putQuestion()
	} else {
		a.stir()
	}
	return err
}

func keyOf(offer wire.Offer) string { return string(offer.Answer[:1]) }

// stir puts off the question until the keyboard has been still for a moment.
func (a *approver) stir() {
	a.dropQuestion()
	if a.stirred, a.still = time.Now(), nil; a.card != nil {
		a.still = time.After(moment)
	}
}

func (a *approver) putQuestion() {
	discardTyped()
	a.asking, a.still = true, nil
	a.printQuestion()
}

func (a *approver) printQuestion() {
	keys := []string{"y"}
	for _, offer := range a.card.Offers {
		keys = append(keys, keyOf(offer))
	}
	s, more := newSheet(), ""
	if len(a.waiting) > 0 {
		more = s.paint(dim, fmt.Sprintf("(%d more) ", len(a.waiting)))
	}
	fmt.Print(s.paint(bold, "Allow "+shortID(a.card.ID)+"?") + " [" + strings.Join(keys, "/") + "/n/m/s/q] " + more)
}

func (a *approver) dropQuestion() {
	if a.asking {
		eraseRow()
	}
	a.asking = false
}

func eraseRow() {
	if newSheet().control {
		fmt.Print("\r\x1b[K")
	} else {
		fmt.Println()
	}
}

// interject adds rows above the question, which stays open.
func (a *approver) interject(add func(*sheet)) error {
	if a.writing {
		return nil // The answer is a no already, and the row is the person's.
	}
	if a.asking {
		eraseRow()
		defer a.printQuestion()
	}
	s := newSheet()
	add(s)
	return s.print()
}

func (a *approver) readKeys(ctx context.Context) error {
	typed, err := a.keys.read()
	switch {
	case err != nil:
		return errQuit
	case typed == "":
		return nil
	case a.writing:
		return a.write(ctx, typed)
	}
	// More than one character at once is a paste or an arrow, and no key.
	key := strings.ToLower(strings.TrimRight(typed, "\r\n"))
	switch {
	case key == "q" || key == "\x04":
		return errQuit
	case key == "r" && a.card == nil:
		a.waiting, a.skipped = append(a.waiting, a.skipped...), nil
	case !a.asking:
	case key == "y" && a.card.NeedsValue:
		return a.giveValue(ctx)
	case key == "y":
		return a.answer(ctx, wire.CardDecision{Answer: wire.AnswerAllow})
	case key == "n":
		return a.answer(ctx, wire.CardDecision{Answer: wire.AnswerDeny})
	case key == "m":
		a.dropQuestion()
		a.writing = true
		a.keys.byLine()
		fmt.Print(newSheet().paint(bold, "No, and tell the agent:") + " ")
		return nil
	case key == "s":
		a.skipped = append(a.skipped, waitingCard{a.card.ID, a.card.Workspace})
		a.dropCard()
		return a.interject(func(s *sheet) { s.field("skipped", dim, "when no card is shown, r brings it back") })
	default:
		if i := slices.IndexFunc(a.card.Offers, func(o wire.Offer) bool { return keyOf(o) == key }); i >= 0 {
			return a.answer(ctx, wire.CardDecision{Answer: a.card.Offers[i].Answer})
		}
	}
	a.stir() // The rest of a word that was meant for another window answers nothing.
	return nil
}

func (a *approver) write(ctx context.Context, typed string) error {
	if a.draft += typed; !strings.HasSuffix(a.draft, "\n") {
		return nil
	}
	text := fmt.Sprintf("%.4000s", strings.TrimSpace(a.draft))
	if a.stopWriting(); a.card == nil {
		return nil
	}
	return a.answer(ctx, wire.CardDecision{Answer: wire.AnswerDeny, Message: text})
}

// giveValue hears no news until the value has ended. If the prompt went with a
// card that ends meanwhile, the rest of the value would be taken for keys.
func (a *approver) giveValue(ctx context.Context) error {
	a.dropQuestion()
	value, err := a.keys.readSecret(ctx, a.card.Name)
	a.keys.byKey()
	switch {
	case errors.Is(err, errQuit):
		return err
	case err != nil:
		return a.failed(err)
	}
	return a.answer(ctx, wire.CardDecision{Answer: wire.AnswerAllow, Value: value})
}

// failed puts the question again. If the card no longer waits, or the controller is gone, that is news.
func (a *approver) failed(err error) error {
	a.stir()
	return a.interject(func(s *sheet) { s.field("failed", red, err.Error()) })
}

func (a *approver) stopWriting() {
	a.writing, a.draft, a.stirred = false, "", time.Now()
	a.keys.byKey()
}

func (a *approver) answer(ctx context.Context, decision wire.CardDecision) error {
	card, err := a.controller.Decide(ctx, a.card.ID, decision)
	switch {
	case errors.Is(err, fault.Conflict):
		return a.withdraw(ctx)
	case err != nil:
		return a.failed(err)
	}
	a.dropCard()
	return a.interject(func(s *sheet) { s.outcome(card) })
}

// withdraw says what became of a card that ended without this terminal.
func (a *approver) withdraw(ctx context.Context) error {
	card, err := a.controller.Card(ctx, a.card.ID)
	if a.dropCard(); err != nil {
		return err
	}
	s := newSheet()
	if a.writing {
		s.line(plain, "")
	}
	s.line(yellow, "Card "+shortID(card.ID)+" needs no answer here any more.")
	s.outcome(card)
	if a.writing { // The rest of the message must not be taken for keys.
		s.line(bold, "Press Enter to go on.")
	}
	return s.print()
}

func (a *approver) dropCard() {
	a.card, a.trial = nil, nil
	a.stir()
}
