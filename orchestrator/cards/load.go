package cards

import (
	"crypto/sha256"
	"encoding/json"

	"github.com/koloni-dev/koloni/internal/fault"
)

const (
	// mostBytes is how much text one asker may have waiting.
	mostBytes = 128 << 20
	// mostAlike leaves room for a retry that overtakes the end of its first try.
	// They cannot share a card, since one yes must not run a command twice.
	mostAlike = 3
)

// A burden is what one card adds to its asker's load. It is nil for one that is not counted.
type burden struct {
	asker       string
	most, bytes int
	question    [sha256.Size]byte
}

func burdenOf(q Question) *burden {
	if q.Most == 0 {
		return nil
	}
	asked := q.Card.Action
	asked.Reason = ""                                                     // Other words make no other question.
	text, _ := json.Marshal([]any{q.Card.Workspace, asked, q.Card.Opens}) // These always encode.
	return &burden{asker: q.Asker, most: q.Most, bytes: len(text), question: sha256.Sum256(text)}
}

// loads keep any one asker from burying the others' cards.
type loads map[string]*load

type load struct {
	cards, bytes int
	alike        map[[sha256.Size]byte]int
}

func (all loads) add(b *burden) error {
	if b == nil {
		return nil
	}
	l := all[b.asker]
	switch {
	case l == nil:
		l = &load{alike: map[[sha256.Size]byte]int{}}
		all[b.asker] = l
	case l.alike[b.question] >= mostAlike:
		return fault.Busy.Errorf("the same question is on %d cards that wait already; wait for their answers", mostAlike)
	case l.cards >= b.most || l.bytes+b.bytes > mostBytes:
		return fault.Busy.Errorf("this workspace has %d cards waiting, and the limit is %d (the setting load.cards), or %d MiB; wait for some to be answered", l.cards, b.most, mostBytes>>20)
	}
	l.cards, l.bytes = l.cards+1, l.bytes+b.bytes
	l.alike[b.question]++
	return nil
}

func (all loads) remove(b *burden) {
	if b == nil {
		return
	}
	l := all[b.asker]
	if l.alike[b.question]--; l.alike[b.question] == 0 {
		delete(l.alike, b.question)
	}
	if l.cards, l.bytes = l.cards-1, l.bytes-b.bytes; l.cards == 0 {
		delete(all, b.asker)
	}
}
