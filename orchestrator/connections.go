package orchestrator

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/netpolicy"
	"github.com/koloni-dev/koloni/netpolicy/hosts"
	"github.com/koloni-dev/koloni/orchestrator/sandbox"
)

// maxQuestions is how many hosts a workspace's connections may wait for at once.
const maxQuestions = 64

// questions are the cards that a link's connections wait for, one for each host and port.
type questions struct {
	mu   sync.Mutex
	open map[hosts.Target]*question
}

type question struct {
	need netpolicy.Need
	// waiting are the actions that need it. It is withdrawn when the last has ended.
	waiting  []*action
	withdraw context.CancelCauseFunc
	done     chan struct{}
}

// Ask implements netpolicy.Owner.
func (l *link) Ask(ctx context.Context, need netpolicy.Need) error {
	fetch, is := need.Fetch.(*action)
	if !is {
		return l.await(ctx, need)
	}
	// While it waits for a card, other fetches need not wait for it.
	fetch.room.free()
	if err := l.await(ctx, need); err != nil {
		return err
	}
	return fetch.room.take(ctx)
}

// await returns once need is allowed, or else with its refusal.
func (l *link) await(ctx context.Context, need netpolicy.Need) error {
	behind := l.actionsBehind(need)
	for !l.allows(need) {
		t := l.turn.Load()
		// A tool that tries again gets the same answer, and raises no second card.
		for _, a := range behind {
			if reason := a.trouble.refusalOf(need, t.id()); reason != nil {
				return &refusal{*reason}
			}
		}
		q, reason := l.join(t, need, behind)
		if q == nil {
			l.tell(behind, setback{need, reason, true, t.id()})
			return &refusal{l.workspace.masker.reason(reason)}
		}
		select {
		case <-q.done:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

func (l *link) allows(need netpolicy.Need) bool {
	policy := l.session.Policy()
	if need.Secret != "" {
		return policy.MaySend(need.Secret, need.Target)
	}
	return policy.Allows(need.Target, need.Access)
}

// join returns the question about need's target, or else why there can be none.
func (l *link) join(t *turn, need netpolicy.Need, behind []*action) (*question, wire.Reason) {
	qs, reason := &l.questions, l.notGranted(need)
	qs.mu.Lock()
	defer qs.mu.Unlock()
	behind = slices.DeleteFunc(slices.Clone(behind), func(a *action) bool { return a.asksNoMore })
	if t == nil || t.token == nil || t.life.ctx.Err() != nil || len(behind) == 0 || l.workspace.errand != nil {
		return nil, reason
	}
	q := qs.open[need.Target]
	if q == nil {
		if len(qs.open) >= maxQuestions || behind[0].trouble.isFull() {
			reason.Why += fmt.Sprintf(", and too many hosts were tried: %d can wait at once, and a command can be refused %d", maxQuestions, maxTroubles)
			return nil, reason
		}
		ctx, withdraw := context.WithCancelCause(context.Background())
		if q = (&question{need: need, withdraw: withdraw, done: make(chan struct{})}); qs.open == nil {
			qs.open = map[hosts.Target]*question{}
		}
		qs.open[need.Target] = q
		go l.put(ctx, t, q, behind[0])
	}
	for _, a := range behind {
		if !slices.Contains(q.waiting, a) {
			q.waiting = append(q.waiting, a)
		}
	}
	return q, reason
}

// put raises the card for q, and leaves a refusal with the actions that waited.
func (l *link) put(ctx context.Context, t *turn, q *question, first *action) {
	need := q.need
	asked := wire.Action{Host: need.Host, Port: int(need.Port), Request: need.Request, Name: need.Secret}
	if info := first.summary(); info.Action == wire.ActionCommand {
		asked.Command, asked.Cwd = fmt.Sprintf("%.4000s", info.Command), info.Cwd
	}
	r := l.o.hostRequest(t, asked, need.Access)
	if need.Secret != "" {
		r = l.o.sendingRequest(t, asked, need.Target)
	}
	ended, err := l.o.put(ctx, t, r)

	qs := &l.questions
	qs.mu.Lock()
	defer qs.mu.Unlock()
	defer close(q.done)
	if qs.open[need.Target] == q {
		delete(qs.open, need.Target)
	}
	if q.withdraw(nil); l.allows(need) {
		return
	}
	reason := l.notGranted(need)
	if ended.Refusal != nil {
		missing := reason
		// Asking ahead is no way past another rule.
		if reason = *ended.Refusal; reason.Rule == missing.Rule {
			reason.Next = strings.TrimSuffix(reason.Next, ".") + ". " + missing.Next
		}
	} else if err != nil {
		reason.Why += ", and no card could be raised: " + err.Error()
	}
	l.tell(q.waiting, setback{need, reason, true, t.id()})
}

// leave withdraws the cards that only a waited for, and tells it of them.
func (l *link) leave(a *action) {
	qs := &l.questions
	qs.mu.Lock()
	defer qs.mu.Unlock()
	a.asksNoMore = true
	for _, q := range qs.open {
		if i := slices.Index(q.waiting, a); i >= 0 {
			reason := l.notGranted(q.need)
			reason.Why += ", and the command ended while the card waited"
			l.tell([]*action{a}, setback{q.need, reason, true, l.turn.Load().id()})
			if q.waiting = slices.Delete(q.waiting, i, i+1); len(q.waiting) == 0 {
				q.withdraw(&sandbox.Stop{Reason: "the command that needed it has ended"})
				delete(qs.open, q.need.Target) // the next command gets a card of its own
			}
		}
	}
}

// withdrawAnswered lets go on the connections that a grant from elsewhere allows by now.
func (l *link) withdrawAnswered() {
	qs := &l.questions
	qs.mu.Lock()
	defer qs.mu.Unlock()
	for _, q := range qs.open {
		if l.allows(q.need) {
			q.withdraw(&sandbox.Stop{Reason: "the host was granted in another way"})
		}
	}
}

// Failed implements netpolicy.Owner.
func (l *link) Failed(need netpolicy.Need, cause netpolicy.Cause, err error) {
	l.tell(l.actionsBehind(need), setback{need, l.explainFailure(need, cause, err), false, l.turn.Load().id()})
}
