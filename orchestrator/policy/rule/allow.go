package rule

import (
	"cmp"
	"slices"
	"strings"

	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/orchestrator/policy/argv"
	"github.com/koloni-dev/koloni/orchestrator/policy/harm"
	"github.com/koloni-dev/koloni/orchestrator/policy/tool"
)

// For returns the pattern that "always" makes of a plain call that is not
// harmful: its program, as it is spelled, and its subcommand. It returns nil
// and the reason if no rule may cover the call.
func For(call argv.Call) (p Pattern, whyNot string) {
	c := tool.Read(call)
	if whyNot = refusal(c); whyNot != "" {
		return nil, whyNot
	}
	words, whyNot := naming(c)
	if whyNot != "" {
		return nil, whyNot
	}
	for _, word := range words {
		if word.Glob != "" {
			return nil, "a wildcard stands in its program or subcommand"
		}
		p = append(p, word.Text)
	}
	if !p.writable() {
		return nil, "its first words cannot be written as a rule"
	}
	return p, ""
}

// Allows reports whether p covers a call: a rule may, and p starts either the
// call's own pattern or its words. Of make and its kind, and of a project's
// script, p must name the very same goals or subcommand.
func (p Pattern) Allows(call argv.Call) bool {
	if len(p) == 0 || p[0] != call.Words[0].Text {
		return false
	}
	own, _ := For(call)
	if wanted := p.command(); wanted.HasGoals() || wanted.IsScript() {
		if same, _ := For(wanted.Call); same != nil && !slices.Equal(same, own) {
			return false
		}
	}
	return own != nil && (p.starts(argv.Words(own...)) || p.starts(call.Words))
}

func (p Pattern) command() tool.Command { return tool.Read(argv.Call{Words: argv.Words(p...)}) }

func (p Pattern) starts(words []argv.Word) bool {
	return len(p) <= len(words) && slices.EqualFunc(p, words[:len(p)], func(text string, word argv.Word) bool { return text == word.Text })
}

// CheckAllow says why p, as an allow rule, would cover nothing.
func (p Pattern) CheckAllow() error {
	if len(p) == 0 {
		return fault.Invalid.Errorf("the allow rule is empty; write the first words of a command, such as \"npm test\"")
	}
	var first string
	// More words may cure it: "npm run" needs a script, and wget must be told to save nothing.
	for _, more := range []string{"", "a", "a a", "--spider"} {
		call := argv.Call{Words: argv.Words(slices.Concat(p, strings.Fields(more))...)}
		_, why := For(call)
		if h, harmful := harm.Of(call); harmful {
			why = h.Why + ", which asks every time"
		}
		if why == "" {
			return nil
		}
		first = cmp.Or(first, why)
	}
	return fault.Invalid.Errorf("no rule can allow %q: %s; remove it, or name a program and subcommand such as \"npm test\" or \"go build\"", p.String(), first)
}
