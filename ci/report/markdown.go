package report

import (
	"fmt"
	"html"
	"io"
	"iter"
	"strings"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/visible"
)

// MaxSummaryBytes is the most that GitHub takes as a step's summary. It drops a larger one whole.
const MaxSummaryBytes = 1 << 20

const (
	mostInSummary = 50  // items in a list
	framingBytes  = 300 // is kept free for the totals, and the note of what was left out
)

// Markdown writes a summary of at most room bytes. Tasks that did not pass come first, so it reads reports twice.
//
// An agent's text stands only inside the code and pre elements of an HTML block of one line. No Markdown
// is read there, and GitHub makes no link or mention. Backticks would not do: its parser counts only so many.
func Markdown(w io.Writer, room int, reports iter.Seq[wire.TaskReport]) error {
	if room -= framingBytes; room < 0 {
		return nil
	}
	var (
		body    strings.Builder
		totals  Totals
		leftOut int
	)
	for _, passed := range []bool{false, true} {
		for r := range reports {
			if (r.Outcome == wire.OutcomePassed) != passed {
				continue
			}
			totals.Add(r.Outcome)
			text := section(r, mostInSummary)
			if body.Len()+len(text) > room {
				text = section(r, 0)
			}
			if body.Len()+len(text) > room {
				leftOut++
				continue
			}
			body.WriteString(text)
		}
	}
	heading := "\n\n" // It ends whatever block the file had reached.
	if totals.All() > 1 {
		heading += fmt.Sprintf("## koloni: %s\n\n", totals)
	}
	if leftOut > 0 {
		fmt.Fprintf(&body, "There was no room here for %s. See the JSON reports.\n", visible.Count(leftOut, "task"))
	}
	_, err := io.WriteString(w, heading+body.String())
	return err
}

// section has up to most items of each list.
func section(r wire.TaskReport, most int) string {
	var s blocks
	s.add("<h3>%s %s</h3>", code(r.Name), verdict(r))
	s.add("<p>%s.</p>", figures(r))
	if r.Reason != "" {
		s.add("%s", pre(visible.Clip(r.Reason, mostProseRunes)))
	}
	if r.Branch != "" {
		s.add("<p>The work is on the branch %s.</p>", code(r.Branch))
	}
	if r.PullRequest != "" {
		s.add("<p>Its pull request is %s.</p>", code(r.PullRequest))
	}
	table(&s, "Findings", []string{"rule", "where", "what"}, r.Findings, most, func(f wire.Finding) []string {
		return []string{code(f.Rule), code(place(f)), code(f.Why)}
	})
	table(&s, "Checks", []string{"check", "exit code", "output"}, r.Checks, most, func(c wire.CheckRun) []string {
		return []string{code(c.Command), fmt.Sprint(c.ExitCode), pre(tail(c.Output))}
	})
	table(&s, "Refused", []string{"kind", "action", "times", "why"}, r.Refused, most, func(f wire.Refusal) []string {
		return []string{code(f.Kind), code(f.Action), fmt.Sprint(f.Times), code(f.Why + " (rule: " + f.Rule + ")")}
	})
	refused, _ := first(r.Refused, most)
	if settings := allowances(refused); settings != "" {
		s.add("<p>These settings would allow that, in the <code>.koloni/config.toml</code> of the commit that <code>--base</code> names:</p>")
		s.add("%s", pre(visible.Clip(settings, most*mostTextRunes)))
	}
	if changed, more := first(r.Changed, most); len(changed) > 0 {
		var list strings.Builder
		for _, path := range changed {
			list.WriteString(brief(path) + "\n")
		}
		s.add("<details><summary>Changed files</summary>%s%s</details>", pre(list.String()), andMore(more))
	}
	return s.String()
}

type blocks struct{ strings.Builder }

func (s *blocks) add(format string, args ...any) { fmt.Fprintf(s, format+"\n\n", args...) }

func table[T any](s *blocks, title string, columns []string, items []T, most int, cells func(T) []string) {
	shown, more := first(items, most)
	if len(shown) == 0 {
		if more > 0 {
			s.add("<p>%s: %d. See the JSON report.</p>", title, more)
		}
		return
	}
	var rows strings.Builder
	for _, item := range shown {
		rows.WriteString("<tr><td>" + strings.Join(cells(item), "</td><td>") + "</td></tr>")
	}
	s.add("<h4>%s</h4>", title)
	s.add("<table><tr><th>%s</th></tr>%s</table>%s", strings.Join(columns, "</th><th>"), rows.String(), andMore(more))
}

func andMore(n int) string {
	if n == 0 {
		return ""
	}
	return fmt.Sprintf("<p>And %d more, which the JSON report lists.</p>", n)
}

func code(text string) string {
	if text == "" {
		return ""
	}
	return "<code>" + html.EscapeString(brief(text)) + "</code>"
}

func pre(text string) string {
	if text == "" {
		return ""
	}
	return "<pre><code>" + strings.ReplaceAll(html.EscapeString(visible.Text(text)), "\n", "&#10;") + "</code></pre>"
}
