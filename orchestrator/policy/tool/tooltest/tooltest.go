// Package tooltest makes calls for tests out of short lines. It runs nothing.
package tooltest

import (
	"strings"

	"github.com/koloni-dev/koloni/orchestrator/policy/argv"
)

// Call splits a line at spaces. In it ␣ is a space within a word, ¿ a Hole, … a
// Hole that splits, and a word with * a glob. NAME=value at the start is a
// variable, and all after " <<< " is the input.
func Call(line string) (call argv.Call) {
	expand := strings.NewReplacer("␣", " ", "¿", argv.Hole, "…", argv.Hole).Replace
	line, input, fed := strings.Cut(line, " <<< ")
	if fed {
		call.Stdin = &argv.Word{Text: expand(input)}
	}
	for field := range strings.SplitSeq(line, " ") {
		word := argv.Word{Text: expand(field), Splits: strings.Contains(field, "…")}
		if strings.Contains(field, "*") {
			word.Glob = word.Text
		}
		if name, value, sets := strings.Cut(word.Text, "="); sets && call.Words == nil {
			call.Env = append(call.Env, argv.Assignment{Name: name, Value: argv.Word{Text: value}})
		} else {
			call.Words = append(call.Words, word)
		}
	}
	return call
}
