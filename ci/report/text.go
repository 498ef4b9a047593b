package report

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/visible"
)

// Text's limits. The JSON report has everything.
const (
	mostInText     = 20 // items in a list
	mostTextRunes  = 300
	mostProseRunes = 2000
)

// Text writes a short account for standard error, which ends with the outcome.
func Text(w io.Writer, r wire.TaskReport) error {
	return text(w, r, "in the .koloni/config.toml of the commit that --base names")
}

// TriggerText is Text for a run of the trigger with this name.
func TriggerText(w io.Writer, trigger string, r wire.TaskReport) error {
	return text(w, r, "in the .koloni/config.toml of its base or, for a grant, under [triggers."+trigger+"]")
}

func text(w io.Writer, r wire.TaskReport, whereSettingsGo string) error {
	var t account
	refused, more := first(r.Refused, mostInText)
	for _, refusal := range refused {
		times := ""
		if refusal.Times > 1 {
			times = fmt.Sprintf(", %d times", refusal.Times)
		}
		t.say("refused (%s%s): %s", brief(refusal.Kind), times, brief(refusal.Action))
		t.indented(fmt.Sprintf("%s (rule: %s)", brief(refusal.Why), brief(refusal.Rule)))
	}
	t.more(more)
	if settings := allowances(refused); settings != "" {
		t.say("these settings would allow that, %s:", whereSettingsGo)
		t.indented(visible.Clip(settings, mostInText*mostTextRunes))
	}
	findings, more := first(r.Findings, mostInText)
	for _, finding := range findings {
		t.say("found%s: %s (rule: %s)", in(place(finding)), brief(finding.Why), brief(finding.Rule))
	}
	t.more(more)
	checks, _ := first(r.Checks, mostInText)
	for _, check := range checks {
		if check.ExitCode != 0 {
			t.say("the check exited with %d: %s", check.ExitCode, brief(check.Command))
			t.indented(tail(check.Output))
		}
	}
	t.say("%s %s: %s", brief(r.Name), verdict(r), figures(r))
	t.indented(visible.Clip(r.Reason, mostProseRunes))
	if r.Branch != "" {
		t.say("the work is on the branch %s", brief(r.Branch))
	}
	if r.PullRequest != "" {
		t.say("its pull request is %s", brief(r.PullRequest))
	}
	return t.writeTo(w)
}

// Progress writes one line for a task of a batch: the done'th of all.
func Progress(w io.Writer, done, all int, r wire.TaskReport) error {
	var t account
	detail := figures(r)
	if r.Reason != "" {
		detail = brief(r.Reason)
	}
	t.say("[%d/%d] %s %s: %s", done, all, brief(r.Name), verdict(r), detail)
	return t.writeTo(w)
}

// An account is lines of koloni's own.
type account struct{ strings.Builder }

func (t *account) say(format string, args ...any) {
	fmt.Fprintf(t, "koloni: "+format+"\n", args...)
}

func (t *account) indented(text string) {
	for line := range strings.Lines(visible.Text(text)) {
		t.say("    %s", strings.TrimSuffix(line, "\n"))
	}
}

func (t *account) more(n int) {
	if n > 0 {
		t.say("and %d more, which the JSON report lists", n)
	}
}

func (t *account) writeTo(w io.Writer) error {
	log := Log(w)
	_, err := io.WriteString(log, t.String())
	return errors.Join(err, log.Close())
}

func brief(text string) string { return visible.Line(visible.Clip(text, mostTextRunes)) }

func in(path string) string {
	if path == "" {
		return ""
	}
	return " in " + brief(path)
}

// place is a finding's path, with its line if it has one, or else its commit. Its next step is never
// shown, since that is for a workspace that still exists.
func place(finding wire.Finding) string { return cmp.Or(finding.Matched, finding.Path) }
