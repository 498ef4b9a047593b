package approvers

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/http"
	"sync"

	"golang.org/x/sync/semaphore"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/orchestrator/config"
)

const (
	maxNotifications  = 10
	maxTopicLength    = 64
	answerTopicSuffix = "-answers"
)

// A phone shows cards as ntfy notifications, whose buttons post a code to a
// second topic. A code is random, and has its meaning only here.
type phone struct {
	config.Phone
	ntfy  *ntfy
	shown *semaphore.Weighted

	mu           sync.Mutex
	codes        map[string]meaning
	subscription *subscription // the latest, which may have ended
}

// A meaning is one answer to one card, which takes only the first that it is sent.
type meaning struct {
	answer wire.Answer
	card   chan<- wire.Answer
}

// A subscription to the answer topic is shared by the cards that wait.
type subscription struct {
	cards int
	open  chan struct{}   // closed once answers are heard
	life  context.Context // ends with the cause of a failure
	end   context.CancelCauseFunc
}

func newPhone(settings config.Phone) *phone {
	return &phone{
		Phone: settings,
		ntfy:  newNtfy(service{settings.Server, settings.TokenEnv}),
		shown: semaphore.NewWeighted(maxNotifications),
		codes: map[string]meaning{},
	}
}

func (p *phone) answerTopic() string {
	return p.Topic[:min(len(p.Topic), maxTopicLength-len(answerTopicSuffix))] + answerTopicSuffix
}

func (p *phone) ask(ctx context.Context, card wire.Card) (wire.CardDecision, error) {
	if err := p.shown.Acquire(ctx, 1); err != nil {
		return wire.CardDecision{}, err
	}
	ctx, finish := context.WithCancelCause(ctx)
	defer finish(nil)
	answers := make(chan wire.Answer, 1)
	note := notification{Topic: p.Topic, SequenceID: rand.Text(), Title: title(card), Priority: highPriority}
	var mayAllow bool
	if note.Message, mayAllow = describe(card); mayAllow {
		note.Actions = append(note.Actions, p.newButton("Allow", meaning{wire.AnswerAllow, answers}))
	}
	note.Actions = append(note.Actions, p.newButton("Deny", meaning{wire.AnswerDeny, answers}))
	sub := p.join()
	defer p.leave(sub, note.Actions)

	// This outlasts the card, so that a slow server delays no answer.
	go func() {
		defer p.shown.Release(1)
		select {
		case <-sub.open:
			p.ntfy.show(ctx, note, finish)
		case <-ctx.Done():
		}
	}()
	const next = "Check approvers.phone in the settings"
	select {
	case answer := <-answers:
		return wire.CardDecision{Answer: answer}, nil
	case <-sub.life.Done():
		return wire.CardDecision{}, fmt.Errorf("the answer topic cannot be read: %w. %s", context.Cause(sub.life), next)
	case <-ctx.Done():
		return wire.CardDecision{}, fmt.Errorf("the notification was not sent: %w. %s", context.Cause(ctx), next)
	}
}

func (p *phone) newButton(label string, m meaning) button {
	code := rand.Text()
	p.mu.Lock()
	defer p.mu.Unlock()
	p.codes[code] = m
	return button{Action: "http", Label: label, Method: http.MethodPost, URL: p.Server + "/" + p.answerTopic(), Body: code, Clear: true}
}

// hear takes any text that was posted to the answer topic.
func (p *phone) hear(code string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if m, known := p.codes[code]; known {
		select {
		case m.card <- m.answer:
		default:
		}
	}
}

func (p *phone) join() *subscription {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.subscription == nil || p.subscription.life.Err() != nil {
		sub := &subscription{open: make(chan struct{})}
		sub.life, sub.end = context.WithCancelCause(context.Background())
		go func() { sub.end(p.ntfy.subscribe(sub.life, p.answerTopic(), sub.open, p.hear)) }()
		p.subscription = sub
	}
	p.subscription.cards++
	return p.subscription
}

// leave voids a card's codes, and ends the subscription with its last card.
func (p *phone) leave(sub *subscription, buttons []button) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, b := range buttons {
		delete(p.codes, b.Body)
	}
	if sub.cards--; sub.cards == 0 {
		sub.end(nil)
	}
}
