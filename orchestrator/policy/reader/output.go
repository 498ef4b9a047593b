package reader

import (
	"slices"
	"strings"

	"mvdan.cc/sh/v3/expand"

	"github.com/koloni-dev/koloni/orchestrator/policy/argv"
)

// An output collects what commands print into a pipe or a substitution.
type output struct {
	// text may have marks.
	text []byte
	// blurred says that the real output may have more or less than text.
	blurred bool
}

func (o *output) blur() {
	if o != nil {
		o.blurred = true
	}
}

// asInput returns the output for a command that reads it. If it is blurred, it ends in a Hole.
func (o *output) asInput() *argv.Word {
	text := unmark(string(o.text))
	if o.blurred {
		text += argv.Hole
	}
	return &argv.Word{Text: text}
}

// print adds what a call prints, if that matters and the text tells it.
func (r *reader) print(call argv.Call) {
	if r.stdout == nil {
		return
	}
	text, certain := r.printed(call)
	if r.afford(len(text)) {
		r.stdout.text = append(r.stdout.text, text...)
	} else {
		certain = false
	}
	if !certain {
		r.stdout.blur()
	}
}

func (r *reader) printed(call argv.Call) (text string, certain bool) {
	name, args := call.Words[0].Text, call.Args()
	switch {
	case name == "pwd" && len(args) == 0:
		return hereMark + "\n", true
	case name == "cat" && call.Stdin != nil && (len(args) == 0 || len(args) == 1 && args[0].Text == "-"):
		// Another command may have read some of it first.
		if len(call.Stdin.Text) > r.spare {
			return "", false
		}
		return strings.ToValidUTF8(strings.TrimSuffix(call.Stdin.Text, argv.Hole), argv.Hole), call.Stdin.Known() && r.ownStdin == call.Stdin
	case name != "echo" && name != "printf":
		return "", false
	}
	texts := make([]string, len(args))
	for i, arg := range args {
		texts[i] = unsettle(arg).Text
	}
	certain = !slices.ContainsFunc(args, func(w argv.Word) bool { return w.Glob != "" })
	if name == "printf" {
		text, ok := r.formatted(texts)
		return text, certain && ok
	}
	ending, escapes := "\n", false
	for ; len(texts) > 0 && len(texts[0]) > 1 && texts[0][0] == '-' && strings.Trim(texts[0][1:], "neE") == ""; texts = texts[1:] {
		certain = certain && !r.otherShell
		if strings.Contains(texts[0], "n") {
			ending = ""
		}
		if last := strings.LastIndexAny(texts[0], "eE"); last >= 0 {
			escapes = texts[0][last] == 'e'
		}
	}
	text = strings.Join(texts, " ") + ending
	// The echo of sh reads escapes unasked.
	if (escapes || r.otherShell) && strings.Contains(text, `\`) {
		text, _ = r.formatted([]string{"%b", text})
		return text, false
	}
	return text, certain
}

// formatted returns what printf prints, for formats whose result is no longer than their input.
func (r *reader) formatted(args []string) (text string, certain bool) {
	if len(args) > 0 && args[0] == "--" {
		args = args[1:]
	}
	if len(args) == 0 || strings.HasPrefix(args[0], "-") {
		return "", false
	}
	format, args := args[0], args[1:]
	if strings.Count(format, "%") != strings.Count(format, "%s")+strings.Count(format, "%b") {
		return "", false
	}
	// Only the simplest escapes are sure to be read as bash reads them.
	certain = !strings.Contains(format, "%b") && strings.Count(format, `\`) == strings.Count(format, `\n`)+strings.Count(format, `\t`)
	var all strings.Builder
	for r.afford(len(format)) {
		text, used, err := expand.Format(nil, format, args)
		if err != nil {
			break
		}
		all.WriteString(strings.ToValidUTF8(unmark(text), argv.Hole))
		if args = args[used:]; used == 0 || len(args) == 0 {
			return all.String(), certain && !strings.Contains(all.String(), "~")
		}
	}
	return "", false
}
