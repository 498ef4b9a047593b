package operands

import (
	"slices"
	"strings"

	"github.com/koloni-dev/koloni/orchestrator/policy/argv"
)

// mentions returns the names in a call's variables, its input, and the tests of find.
func mentions(call argv.Call) (found list) {
	for _, variable := range call.Env {
		found.add(variable.Value, Mention)
	}
	var input string
	if call.Stdin != nil {
		input = strings.TrimSuffix(call.Stdin.Text, argv.Hole)
	}
	switch strings.TrimRight(call.Program(), "0123456789.") {
	case "python", "node", "perl", "ruby", "php":
		found.addOpenedBy(input)
	case "xargs":
		found.addTexts(strings.Fields(input), Mention)
	case "find":
		words := call.Words
		for i := 1; i+1 < len(words); i++ {
			leftOut := words[i-1].Text == "!" || words[i-1].Text == "-not" || i+2 < len(words) && words[i+2].Text == "-prune"
			if !leftOut && slices.Contains([]string{"-name", "-iname", "-path", "-ipath", "-wholename"}, words[i].Text) {
				found.addPattern(words[i+1].Text)
			}
		}
	}
	return found
}

// addPattern adds a pattern that the program matches by itself, unless it is one that excludes.
func (l *list) addPattern(text string) {
	word := argv.Word{Text: text}
	if strings.ContainsAny(text, "*?[") {
		word.Glob = text
	}
	if !strings.HasPrefix(text, "!") {
		l.add(word, Mention)
	}
}

// addOpenedBy adds the strings in code that closely follow a word for using a
// file, as in open(".env"). Other strings, such as "app.key", are seldom paths.
func (l *list) addOpenedBy(code string) {
	const reach = 24
	for {
		start := strings.IndexAny(code, `"'`)
		if start < 0 {
			return
		}
		before, quote := strings.ToLower(code[max(0, start-reach):start]), code[start]
		code = code[start+1:]
		end := strings.IndexAny(code, "\"' \n")
		if end < 0 || code[end] != quote {
			continue
		}
		if slices.ContainsFunc([]string{"open", "read", "load", "file", "path", "dotenv"}, func(word string) bool { return strings.Contains(before, word) }) {
			l.add(argv.Word{Text: strings.TrimLeft(code[:end], "<>")}, Mention)
		}
		code = code[end+1:]
	}
}
