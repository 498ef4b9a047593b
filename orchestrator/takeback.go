package orchestrator

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/mask"
	"github.com/koloni-dev/koloni/orchestrator/secrets"
)

// Bounds on the search for copies, which the end of a turn waits for.
const (
	sweepTime  = 2 * time.Minute
	mostCopies = 100
)

// takeBack ends a turn's loans, once no command that had a value runs any more.
// It returns what the person should hear of copies in their own folders.
func (o *Orchestrator) takeBack(t *turn) (alert string) {
	s, w := &t.secrets, t.workspace
	s.changing.Lock()
	defer s.changing.Unlock()
	loans := s.current()
	if s.returned = true; loans == nil && s.exposure == nil {
		return ""
	}
	if s.exposure != nil {
		_ = t.link.update() // which fails closed: the turn's grants end now, and its values stay guarded
		w.session.Forget(holdsAny(loans))
		ctx, cancel := context.WithTimeout(context.Background(), sweepTime)
		defer cancel()
		var copies []wire.SecretCopy
		var err error
		if view := t.lastView(); view != nil {
			copies, err = s.exposure.End(ctx, view, t.byValue())
		}
		if record, err := o.record(); err == nil && len(copies) > 0 {
			w.logFailure(record.NoteCopies(t.info.ID, copies[:min(len(copies), mostCopies)]), "cannot record the copies of a secret", "turn", t.info.ID)
		}
		alert = w.masker.text(explainCopies(copies, err))
	}
	s.loans.Store(nil)
	o.remask(w.stored.Project)
	return alert
}

// holdsAny returns a test for text with a secret that was given by value.
func holdsAny(loans secrets.Loans) func(string) bool {
	set := mask.New(mask.Values{Held: loans.Values().Held})
	return func(text string) bool { return len(set.Spans([]byte(text))) > 0 }
}

func explainCopies(copies []wire.SecretCopy, failure error) string {
	var notes []string
	if kept := slices.DeleteFunc(slices.Clone(copies), func(c wire.SecretCopy) bool { return c.Removed }); len(kept) > 0 {
		notes = append(notes, "a secret was copied into your files, and koloni no longer masks it there: "+listCopies(kept)+". Take it out before you commit")
	}
	if failure != nil {
		notes = append(notes, fmt.Sprintf("not all files could be searched for copies of this turn's secrets: %.1000v", failure))
	}
	return joinNotes(notes...)
}

func listCopies(copies []wire.SecretCopy) string {
	const mostNamed = 10
	var named []string
	for _, c := range copies[:min(len(copies), mostNamed)] {
		named = append(named, c.Name+" in "+strconv.Quote(c.Path))
	}
	if more := len(copies) - mostNamed; more > 0 {
		named = append(named, fmt.Sprintf("%d more", more))
	}
	return strings.Join(named, ", ")
}
