package orchestrator

import (
	"cmp"
	"fmt"
	"slices"
	"sync"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/netpolicy"
)

// Of the hosts that an action did not reach, maxTroubles are remembered and mostTold are in its result.
const maxTroubles, mostTold = 256, 8

// trouble is what an action has met on the network. It is safe for concurrent use.
type trouble struct {
	mu      sync.Mutex
	met     []setback
	tripped string // why it counts as refused, if it sent the canary
}

type setback struct {
	need   netpolicy.Need
	reason wire.Reason
	// refused is true if a grant was missing, and not if a granted request failed.
	refused bool
	// turn is the one that was live, or "". A refusal holds for no other.
	turn string
}

func (l *link) tell(actions []*action, met setback) {
	met.need, met.reason = netpolicy.Need{Target: met.need.Target, Access: met.need.Access, Secret: met.need.Secret}, l.workspace.masker.reason(met.reason)
	if e := l.workspace.errand; e != nil {
		e.notReached(l, met)
	}
	for _, a := range actions {
		t := &a.trouble
		t.mu.Lock()
		if i := slices.IndexFunc(t.met, func(s setback) bool { return s.need == met.need && s.reason.Rule == met.reason.Rule }); i >= 0 && t.met[i].turn != met.turn {
			t.met[i] = met
		} else if i < 0 && len(t.met) < maxTroubles {
			t.met = append(t.met, met)
		}
		t.mu.Unlock()
	}
}

// refusalOf returns the refusal of need, or of less than it, if there was one.
func (t *trouble) refusalOf(need netpolicy.Need, turn string) *wire.Reason {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, s := range t.met {
		if s.refused && s.turn == turn && s.need.Target == need.Target && s.need.Secret == need.Secret && s.need.Access <= need.Access {
			return &s.reason
		}
	}
	return nil
}

func (t *trouble) isFull() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.met) >= maxTroubles
}

// trip reports whether this is the first time.
func (t *trouble) trip(why string) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	first := t.tripped == ""
	t.tripped = cmp.Or(t.tripped, why)
	return first
}

// canaryRefusal returns nil unless the action sent the canary.
func (t *trouble) canaryRefusal() *refusal {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.tripped == "" {
		return nil
	}
	return &refusal{wire.Reason{Rule: "canary", Why: t.tripped, Next: "The turn has ended. Find out what sent the command's variables, before you run it again."}}
}

// describe adds the hosts that were not reached to a result. The first that was refused is its Refusal.
func (t *trouble) describe(result *wire.Command) {
	t.mu.Lock()
	defer t.mu.Unlock()
	notes := []string{result.Reason}
	for i, s := range t.met {
		if result.Refusal == nil && s.refused {
			result.Refusal = &s.reason
		}
		if i < mostTold && s.refused {
			notes = append(notes, (&refusal{s.reason}).Error())
		} else if i < mostTold {
			notes = append(notes, s.reason.String())
		}
	}
	if more := len(t.met) - mostTold; more > 0 {
		notes = append(notes, fmt.Sprintf("and %d more hosts were not reached", more))
	}
	result.Reason = joinNotes(notes...)
}

// last returns the zero Reason if there was no trouble.
func (t *trouble) last() (reason wire.Reason) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.met) > 0 {
		reason = t.met[len(t.met)-1].reason
	}
	return reason
}

func (m *masker) reason(r wire.Reason) wire.Reason {
	return wire.Reason{Rule: r.Rule, Matched: m.text(r.Matched), Why: m.text(r.Why), Next: m.text(r.Next)}
}
