package ci

import (
	"fmt"
	"slices"
	"sync"

	"github.com/koloni-dev/koloni/api/wire"
)

// mostRefusals is how many different ones a report lists.
const mostRefusals = 200

// refusals are one turn's, each once. They are safe for concurrent use.
type refusals struct {
	mu       sync.Mutex
	kept     []wire.Refusal
	unlisted int
}

func (r *refusals) add(refusal wire.Refusal) {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch i := slices.IndexFunc(r.kept, func(old wire.Refusal) bool {
		return old.Kind == refusal.Kind && old.Action == refusal.Action && old.Rule == refusal.Rule && old.Allow == refusal.Allow
	}); {
	case i >= 0:
		r.kept[i].Times += refusal.Times
	case len(r.kept) < mostRefusals:
		r.kept = append(r.kept, refusal)
	default:
		r.unlisted++
	}
}

func (r *refusals) list() []wire.Refusal {
	r.mu.Lock()
	defer r.mu.Unlock()
	list := append([]wire.Refusal{}, r.kept...)
	if r.unlisted > 0 {
		why := fmt.Sprintf("a report lists %d different refusals, and the transcript has the rest", mostRefusals)
		list = append(list, wire.Refusal{Kind: "other", Action: "more", Reason: wire.Reason{Rule: "too-many", Why: why}, Times: r.unlisted})
	}
	return list
}
