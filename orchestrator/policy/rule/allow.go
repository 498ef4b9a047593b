package rule

import (
	"slices"

	"github.com/koloni-dev/koloni/orchestrator/policy/argv"
)

// For returns the pattern that "always" makes of a call.
func For(call argv.Call) (p Pattern, whyNot string) {
	for _, word := range call.Words {
		if !word.Known() {
			return nil, "the text does not tell all of its words"
		}
		p = append(p, word.Text)
	}
	return p, ""
}

// Allows reports whether p covers a call.
func (p Pattern) Allows(call argv.Call) bool {
	return len(p) <= len(call.Words) && slices.EqualFunc(p, call.Words[:len(p)], func(text string, word argv.Word) bool { return text == word.Text })
}

// Denies reports whether p may match a call.
func (p Pattern) Denies(call argv.Call) bool { return p.Allows(call) }

// CheckAllow says why p, as an allow rule, could never cover anything.
func (p Pattern) CheckAllow() error { return nil }
