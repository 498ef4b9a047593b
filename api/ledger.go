package api

import (
	"context"
	"maps"
	"net/http"
	"sync"
	"time"

	"github.com/koloni-dev/koloni/internal/fault"
)

const (
	maxKeptReplyBytes = 16 << 20
	maxKeysPerCaller  = 100_000
	// replyOverheadBytes is about what a kept reply takes beside its body.
	replyOverheadBytes = 512
	// leastKeyLife is how long an idempotency key is remembered for, at least.
	// An agent's is remembered for its whole turn.
	leastKeyLife = 24 * time.Hour
)

// A ledger remembers idempotency keys and their replies, in bounded memory.
// When it is full it forgets old replies but refuses new keys, since a
// forgotten key would let a command run twice.
type ledger struct {
	liveTurns         func() map[string]bool
	maxBytes, maxKeys int

	mu        sync.Mutex
	keys      map[owner]map[digest]*attempt
	kept      []*attempt // those with a reply, oldest first
	keptBytes int
}

// An owner is a caller. No other gets its replies, which may hold a key or a token.
type owner struct {
	id   string
	turn string // "" unless it is an agent
}

// An attempt is the first request with some key.
type attempt struct {
	owner        owner
	key, request digest
	began        time.Time

	// These two are guarded by the ledger's lock.
	outcome  *outcome // nil once forgotten
	finished bool
}

// An outcome is held by those who wait for it, so none of them can miss it.
type outcome struct {
	ready chan struct{}
	reply *keptReply
}

func newLedger(liveTurns func() map[string]bool) *ledger {
	return &ledger{liveTurns: liveTurns, maxBytes: maxKeptReplyBytes, maxKeys: maxKeysPerCaller, keys: map[owner]map[digest]*attempt{}}
}

// begin returns the attempt for a key. If it is the first, finish must follow.
func (l *ledger) begin(who owner, key, request digest) (_ *attempt, first bool, _ error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	keys := l.keysOf(who)
	if earlier := keys[key]; earlier != nil {
		if earlier.request != request {
			return nil, false, fault.Conflict.Errorf("this Idempotency-Key was used for a different request. Use a new key for each new request")
		}
		return earlier, false, nil
	}
	if len(keys) >= l.maxKeys && who.turn == "" {
		maps.DeleteFunc(keys, func(_ digest, a *attempt) bool { return a.finished && time.Since(a.began) > leastKeyLife })
	}
	if len(keys) >= l.maxKeys {
		return nil, false, fault.Busy.Errorf("this caller has used %d idempotency keys, the most that are remembered. Start a new turn, or send the request without a key", l.maxKeys)
	}
	keys[key] = &attempt{owner: who, key: key, request: request, began: time.Now(), outcome: &outcome{ready: make(chan struct{})}}
	return keys[key], true, nil
}

// keysOf drops the keys of ended turns, whose tokens can ask for nothing,
// each time that it meets a new caller.
func (l *ledger) keysOf(who owner) map[digest]*attempt {
	if l.keys[who] == nil {
		live := l.liveTurns()
		maps.DeleteFunc(l.keys, func(other owner, _ map[digest]*attempt) bool { return other.turn != "" && !live[other.turn] })
		l.keys[who] = map[digest]*attempt{}
	}
	return l.keys[who]
}

// finish gives an attempt its reply, which is nil if it cannot be repeated.
func (l *ledger) finish(a *attempt, reply *keptReply) {
	l.mu.Lock()
	defer l.mu.Unlock()
	a.finished, a.outcome.reply = true, reply
	close(a.outcome.ready)
	switch {
	case reply == nil:
		a.outcome = nil
	case reply.status == http.StatusTooManyRequests:
		delete(l.keys[a.owner], a.key) // Nothing was done, and the caller was told to try again.
	default:
		l.kept = append(l.kept, a)
		l.keptBytes += cap(reply.body) + replyOverheadBytes
	}
	for l.keptBytes > l.maxBytes && len(l.kept) > 1 {
		oldest := l.kept[0]
		l.keptBytes -= cap(oldest.outcome.reply.body) + replyOverheadBytes
		oldest.outcome, l.kept[0], l.kept = nil, nil, l.kept[1:]
	}
}

// await returns the attempt's reply, once there is one.
func (l *ledger) await(ctx context.Context, a *attempt) (*keptReply, error) {
	l.mu.Lock()
	outcome := a.outcome
	l.mu.Unlock()
	if outcome != nil {
		select {
		case <-outcome.ready:
			if outcome.reply != nil {
				return outcome.reply, nil
			}
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	return nil, fault.Conflict.Errorf("the request with this Idempotency-Key was carried out, but its reply is not kept. Find its command with GET /v1/commands")
}
