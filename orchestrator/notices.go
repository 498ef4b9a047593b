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
	mu       sync.Mutex
	told     map[[sha256.Size]byte]bool
	waiting  []*cards.Ticket
	scanning int
}

// A reading is text that an agent was given, with where it came from.
type reading struct{ source, text string }

// raiseNotice makes a card of the passages that are news, and returns its id, or "" if it makes none.
// about has the source, and the turn and the action if there are any.
func (o *Orchestrator) raiseNotice(w *workspace, about wire.Card, passages []string) string {
	if len(passages) == 0 || o.desk == nil {
		return ""
	}
	n := &w.notices
	n.mu.Lock()
	defer n.mu.Unlock()
	fingerprint := func(passage string) [sha256.Size]byte { return sha256.Sum256([]byte(passage)) }
	passages = slices.DeleteFunc(slices.Clone(passages), func(passage string) bool { return n.told[fingerprint(passage)] })
	n.waiting = slices.DeleteFunc(n.waiting, func(t *cards.Ticket) bool { return t.Card().State != wire.CardPending })
	if len(passages) == 0 || len(n.waiting) >= maxNotices {
		return ""
	}
	life, stop := w.life.begin()
	if stop != nil {
		return ""
	}
	card := about
	card.ID, card.Kind, card.Project, card.Workspace = newID(cardPrefix), wire.CardNotice, w.stored.Project, w.stored.ID
	card.Action = wire.Action{Action: wire.ActionNotice, Source: fmt.Sprintf("%.1000s", w.masker.text(about.Source)), Passage: strings.Join(passages, "\n…\n")}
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
func (o *Orchestrator) aboutText(w *workspace, source string) wire.Card {
	o.mu.Lock()
	defer o.mu.Unlock()
	return wire.Card{Turn: w.describe().Turn, Action: wire.Action{Source: source}}
}

func aboutAction(a *action, source string) wire.Card {
	return wire.Card{Turn: a.turn.info.ID, ActionID: a.info.ID, Action: wire.Action{Source: source}}
}

// scanLater looks for orders in masked text, off the reply's path. Only an agent that reads
// faster than that waits for it, so that a flood neither fills the memory nor hides anything.
func (o *Orchestrator) scanLater(a *action, readings ...reading) {
	w, size := a.turn.workspace, leastScan
	for _, r := range readings {
		size += len(r.text)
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
	about := aboutAction(a, "")
	look := func() {
		defer life.end(nil)
		defer reserve(-size)
		for _, r := range readings {
			about.Source = r.source
			o.raiseNotice(w, about, w.masker.orders(r.text))
		}
	}
	if reserve(size) {
		go look()
	} else {
		look()
	}
}

// scanOutput leaves out a command that may have printed a secret file.
func (o *Orchestrator) scanOutput(a *action, result wire.Command) {
	if result.Stdout == "" && result.Stderr == "" || a.personal() || a.verdict.NamesSecretFile {
		return
	}
	source := "the output of " + fmt.Sprintf("%.200s", result.Command)
	o.scanLater(a, reading{source, result.Stdout}, reading{source, result.Stderr})
}

// scanFiles takes the result of any file action. The search of an ordinary folder has nothing of secret files.
func (o *Orchestrator) scanFiles(a *action, result any) {
	switch result := result.(type) {
	case *wire.FileContent:
		if result.Encoding == "" {
			o.scanLater(a, reading{a.info.Command, result.Content})
		}
	case *wire.FileMatches:
		o.scanLater(a, byFile(result.Matches)...)
	}
}

func byFile(matches []wire.FileMatch) (readings []reading) {
	var lines []string
	for i, match := range matches {
		lines = append(append(append(lines, match.Before...), match.Text), match.After...)
		if i+1 == len(matches) || matches[i+1].Path != match.Path {
			readings, lines = append(readings, reading{match.Path, strings.Join(lines, "\n")}), lines[:0]
		}
	}
	return readings
}
