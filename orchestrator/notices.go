package orchestrator

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/orchestrator/cards"
)

const (
	noticeTime = 24 * time.Hour
	// maxNotices may wait in one workspace, and maxTold passages are remembered.
	maxNotices = 10
	maxTold    = 10_000
	// scanRoom is how many bytes of one workspace's text may wait to be scanned.
	scanRoom = 16 << 20
	// leastScan is what one scan costs in memory, however short its text.
	leastScan = 16 << 10
)

// notices are what the person has been told of one workspace's reading.
type notices struct {
	looking sync.Mutex

	mu       sync.Mutex
	told     map[[sha256.Size]byte]bool
	waiting  []*cards.Ticket
	scanning int
}

// A reading is masked text that an agent was given, with where it came from.
type reading struct {
	source, text string
	// markup is the HTML that text was made of, which also has what a page does not show.
	markup string
	// mayBeSecret keeps the passages off the card.
	mayBeSecret bool
}

func fingerprint(passage string) [sha256.Size]byte { return sha256.Sum256([]byte(passage)) }

func (n *notices) wasTold(passage string) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.told[fingerprint(passage)]
}

// look raises a notice if r has passages that are news, however many old ones come before them.
// It returns the card's id, or "". about has the turn and the action, if there are any.
func (o *Orchestrator) look(w *workspace, about wire.Card, r reading) string {
	if o.desk == nil {
		return ""
	}
	// One at a time, so that a workspace's scans take one processor at most.
	w.notices.looking.Lock()
	defer w.notices.looking.Unlock()
	for _, text := range []string{r.text, r.markup} {
		if text == "" || w.life.ctx.Err() != nil {
			continue
		}
		if passages := w.masker.passages(text, w.notices.wasTold); passages != nil {
			return o.raiseNotice(w, about, r, passages)
		}
	}
	return ""
}

func (o *Orchestrator) raiseNotice(w *workspace, card wire.Card, r reading, passages []string) string {
	n := &w.notices
	n.mu.Lock()
	defer n.mu.Unlock()
	n.waiting = slices.DeleteFunc(n.waiting, func(t *cards.Ticket) bool { return t.Card().State != wire.CardPending })
	if len(n.waiting) >= maxNotices {
		return ""
	}
	life, stop := w.life.begin()
	if stop != nil {
		return ""
	}
	card.ID, card.Kind, card.Project, card.Workspace = newID(cardPrefix), wire.CardNotice, w.stored.Project, w.stored.ID
	card.Action = wire.Action{Action: wire.ActionNotice, Source: fmt.Sprintf("%.1000s", w.masker.text(r.source)), Passage: strings.Join(passages, "\n…\n")}
	if r.mayBeSecret {
		card.Passage = "(not shown, since it may be from a secret file)"
	}
	card.Reasons = []wire.Reason{{Rule: "orders", Why: "the agent was given text that seems to give it orders. Nothing was held back, so check what it does next"}}
	if len(n.waiting) == maxNotices-1 {
		card.Reasons = append(card.Reasons, wire.Reason{Rule: "notice-limit", Why: fmt.Sprintf("this workspace has %d notices, and raises no more until one is put away", maxNotices)})
	}
	// It goes to no approver that could put it away unread.
	ticket, err := o.desk.Raise(life.ctx, cards.Question{Card: card, Timeout: noticeTime, Mask: w.masker.set})
	if err != nil { // The next reading of the text tries again.
		life.end(nil)
		return ""
	}
	go func() {
		ticket.Wait()
		life.end(nil)
	}()
	if n.waiting = append(n.waiting, ticket); n.told == nil || len(n.told) >= maxTold {
		n.told = map[[sha256.Size]byte]bool{}
	}
	for _, passage := range passages {
		n.told[fingerprint(passage)] = true
	}
	return card.ID
}

// aboutText and aboutAction start a notice's card.
func (o *Orchestrator) aboutText(w *workspace) wire.Card {
	o.mu.Lock()
	defer o.mu.Unlock()
	return wire.Card{Turn: w.describe().Turn}
}

func aboutAction(a *action) wire.Card { return wire.Card{Turn: a.turn.info.ID, ActionID: a.info.ID} }

// scanLater looks for orders in masked text, off the reply's path. Only an agent that reads
// faster than that waits for it, so that a flood neither fills the memory nor hides anything.
func (o *Orchestrator) scanLater(w *workspace, about wire.Card, readings ...reading) {
	size := leastScan
	for _, r := range readings {
		size += len(r.text) + len(r.markup)
	}
	if size == leastScan || o.desk == nil {
		return
	}
	life, stop := w.life.begin()
	if stop != nil {
		return
	}
	reserve := func(bytes int) (fits bool) {
		w.notices.mu.Lock()
		defer w.notices.mu.Unlock()
		w.notices.scanning += bytes
		return w.notices.scanning <= scanRoom
	}
	scan := func() {
		defer life.end(nil)
		defer reserve(-size)
		for _, r := range readings {
			o.look(w, about, r)
		}
	}
	if reserve(size) {
		go scan()
	} else {
		scan()
	}
}

func (o *Orchestrator) scanOutput(a *action, result wire.Command) {
	if result.Stdout == "" && result.Stderr == "" || a.personal() {
		return
	}
	stdout := reading{source: fmt.Sprintf("the output of %.200s", result.Command), text: result.Stdout, mayBeSecret: a.verdict.NamesSecretFile}
	stderr := stdout
	stderr.text = result.Stderr
	o.scanLater(a.turn.workspace, aboutAction(a), stdout, stderr)
}

// scanFiles takes the result of any file action. The search of an ordinary folder has nothing of secret files.
func (o *Orchestrator) scanFiles(a *action, result any) {
	switch result := result.(type) {
	case *wire.FileContent:
		if result.Encoding == "" {
			o.scanLater(a.turn.workspace, aboutAction(a), reading{source: a.info.Command, text: result.Content})
		}
	case *wire.FileMatches:
		o.scanLater(a.turn.workspace, aboutAction(a), byFile(result.Matches)...)
	}
}

func byFile(matches []wire.FileMatch) (readings []reading) {
	var lines []string
	for i, match := range matches {
		lines = append(append(append(lines, match.Before...), match.Text), match.After...)
		if i+1 == len(matches) || matches[i+1].Path != match.Path {
			readings, lines = append(readings, reading{source: match.Path, text: strings.Join(lines, "\n")}), lines[:0]
		}
	}
	return readings
}
