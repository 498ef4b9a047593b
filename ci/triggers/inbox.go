package triggers

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/ci/report"
	"github.com/koloni-dev/koloni/internal/logs"
)

// A trigger has at most one notice for each topic: these two, and each outcome.
// So a run that is fine never takes the place of one that was not.
const (
	topicProblem = "not-armed"
	topicIdle    = "unchanged"
)

const (
	// repeatTime is how long news that was put away is not told again.
	repeatTime = time.Hour
	// maxReportRunes keeps a list of cards small.
	maxReportRunes = 16_000
)

var errReplaced = errors.New("a newer notice of this trigger took its place")

type notice struct {
	gist     string
	raised   time.Time
	withdraw context.CancelCauseFunc
	gone     <-chan struct{}
	// earlier counts the unread ones whose place it took.
	earlier int
}

func (n *notice) isUnread() bool {
	select {
	case <-n.gone:
		return false
	default:
		return true
	}
}

func (t *trigger) withdraw(topic string, why error) {
	if n := t.notices[topic]; n != nil {
		n.withdraw(why)
		delete(t.notices, topic)
	}
}

// tellProblem and tellResult need the lock.
func (m *Manager) tellProblem(t *trigger, a *armed) {
	card := wire.Card{Project: a.Project, Action: wire.Action{Source: t.name + " is not armed", Report: a.problem}}
	card.Reasons = []wire.Reason{{Rule: topicProblem, Why: "nothing sets this trigger off until this is mended"}}
	m.tell(t, a.problem, card)
}

func (m *Manager) tellResult(t *trigger, project string, result wire.TriggerRun) {
	r := result.Report
	if m.ctx.Err() != nil { // The inbox goes with the controller.
		m.log.Log(m.ctx, logs.LevelNotice, fmt.Sprintf("trigger %s, set off by %s, %s", t.name, result.Cause, result.Summary()), "trigger", t.name, logs.Aside(r.Reason))
		return
	}
	topic := string(r.Outcome)
	if r.Outcome == wire.OutcomePassed && r.Branch == "" && len(r.Refused)+len(r.Findings) == 0 {
		topic = topicIdle
	}
	var text strings.Builder
	_ = report.TriggerText(&text, t.name, r) // A Builder never fails.
	lines := strings.ReplaceAll("\n"+text.String(), "\nkoloni: ", "\n")[1:]
	card := wire.Card{Project: project, Action: wire.Action{
		Source: t.name + " " + result.Summary(),
		Report: fmt.Sprintf("%.*s\nIts files are in %s", maxReportRunes, strings.TrimSpace(lines), result.Folder),
	}}
	card.Reasons = []wire.Reason{{Rule: topic, Why: "this run was set off by " + result.Cause}}
	gist := r.Branch + strings.ReplaceAll(fmt.Sprint(r.Reason, r.Findings, r.Refused), r.Name, "")
	m.tell(t, gist, card)
}

// tell raises a notice, unless one with the same gist waits or was raised lately. Its topic is the rule of its reason.
func (m *Manager) tell(t *trigger, gist string, card wire.Card) {
	topic, n := card.Reasons[0].Rule, &notice{gist: gist, raised: m.now()}
	switch old := t.notices[topic]; {
	case old == nil:
	case old.gist == gist && (old.isUnread() || n.raised.Sub(old.raised) < repeatTime):
		return
	case old.isUnread() && topic != topicProblem:
		n.earlier = old.earlier + 1
		card.Reasons = append(card.Reasons, wire.Reason{Rule: "earlier", Why: fmt.Sprintf("it takes the place of unread notices: %d. See those with koloni cards --all", n.earlier)})
	}
	t.withdraw(topic, errReplaced)
	ctx, withdraw := context.WithCancelCause(m.ctx)
	card.Trigger = t.name
	gone, err := m.host.Notify(ctx, card)
	if err != nil {
		withdraw(nil)
		m.log.Error("trigger "+card.Source+"; the inbox cannot take this", "error", err)
		return
	}
	n.withdraw, n.gone, t.notices[topic] = withdraw, gone, n
	m.work.Go(func() { <-gone }) // so that its end is recorded before the record closes
}
