package report

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/visible"
)

// Totals counts tasks by their outcome.
type Totals struct {
	Passed  int `json:"passed"`
	Failed  int `json:"failed"`
	Blocked int `json:"blocked"`
}

// Add counts one task.
func (t *Totals) Add(outcome wire.Outcome) {
	switch outcome {
	case wire.OutcomePassed:
		t.Passed++
	case wire.OutcomeBlocked:
		t.Blocked++
	default:
		t.Failed++
	}
}

// All is how many were counted.
func (t Totals) All() int { return t.Passed + t.Failed + t.Blocked }

func (t Totals) String() string {
	return fmt.Sprintf("%d passed, %d failed, %d blocked", t.Passed, t.Failed, t.Blocked)
}

// verdict is the outcome in koloni's own words, whatever the report holds.
func verdict(r wire.TaskReport) string {
	switch r.Outcome {
	case wire.OutcomePassed:
		return "passed"
	case wire.OutcomeBlocked:
		return "was blocked"
	default:
		return "failed"
	}
}

// figures holds nothing of an agent's.
func figures(r wire.TaskReport) string {
	took, unit := time.Duration(r.DurationS*float64(time.Second)), time.Second
	if took < time.Minute {
		unit = 10 * time.Millisecond
	}
	verified := "not verified"
	if r.Verified {
		verified = "verified by " + visible.Count(len(r.Checks), "check")
	}
	return fmt.Sprintf("%s in %s, %s changed, %s", visible.Count(r.Commands, "command"), took.Round(unit), visible.Count(len(r.Changed), "file"), verified)
}

// allowances returns the settings that would allow what was refused, each once.
func allowances(refused []wire.Refusal) string {
	var settings []string
	for _, refusal := range refused {
		if allow := strings.TrimSpace(refusal.Allow); allow != "" && !slices.Contains(settings, allow) {
			settings = append(settings, allow)
		}
	}
	return strings.Join(settings, "\n")
}

// first returns the start of a list, and how many it leaves out.
func first[T any](list []T, most int) (shown []T, more int) {
	shown = list[:min(len(list), most)]
	return shown, len(list) - len(shown)
}

// tail keeps the end of a program's output, where it says what went wrong.
func tail(output string) string {
	const mostLines, mostBytes = 20, 4000
	lines := strings.Split(strings.TrimRight(strings.ReplaceAll(output, "\r\n", "\n"), "\n"), "\n")
	end := strings.Join(lines[max(0, len(lines)-mostLines):], "\n")
	if len(end) > mostBytes {
		return "…" + strings.ToValidUTF8(end[len(end)-mostBytes:], "")
	}
	return end
}
