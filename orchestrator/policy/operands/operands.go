// Package operands tells which words of a call are paths, and what is done to them.
package operands

import (
	"slices"
	"strings"

	"github.com/koloni-dev/koloni/orchestrator/policy/argv"
	"github.com/koloni-dev/koloni/orchestrator/policy/readonly"
	"github.com/koloni-dev/koloni/orchestrator/policy/readonly/usage"
)

// A Use is what a call does to a path.
type Use uint8

const (
	// Read looks at the path.
	Read Use = iota
	// Write writes, creates, deletes or renames the path, or changes its mode.
	Write
	// Unknown is a word that may be a path.
	Unknown
	// Mention is mostly text, and counts only if it is the name of a secret file.
	Mention
)

// An Operand is a path that a call names.
type Operand struct {
	Path argv.Word
	Use  Use
	// IfInFolder marks the b/a of "cp a b", which is a path only if b is a folder.
	IfInFolder bool
}

// maxLaunchers is how many launchers, such as npx, are looked through. Past
// them, the words are those of an unknown program.
const maxLaunchers = 3

// Of returns the paths that the call names, from the folder that it runs in. It
// leaves out words known to be mere text, and the command that a wrapper such
// as sudo or xargs runs, which is a call of its own.
func Of(call argv.Call) []Operand { return append(ofCall(call, maxLaunchers), mentions(call)...) }

func ofCall(call argv.Call, launchers int) []Operand {
	var found list
	if !readonly.IsSystemProgram(call) {
		found.add(call.Words[0], Read)
	}
	if args := call.Args(); len(args) > 1 && args[0].Text == "-m" && strings.HasPrefix(call.Program(), "python") && launchers > 0 {
		return append(found, ofCall(argv.Call{Words: args[1:]}, launchers-1)...)
	}
	return append(found, ofInvocation(usage.Parse(call), call.Stdin, launchers)...)
}

func ofInvocation(in *usage.Invocation, stdin *argv.Word, launchers int) []Operand {
	var found list
	recast(in)
	found.addCopies(in)
	var rest []argv.Word
	for _, operand := range in.Operands {
		if operand.Role == usage.Args || operand.Role == usage.Command {
			rest = append(rest, operand.Word)
		} else {
			found.addArg(operand)
		}
	}
	switch {
	case rest == nil:
	case in.Operands[0].Role == usage.Command && launchers > 0:
		found = append(found, ofCall(argv.Call{Words: rest}, launchers-1)...)
	default:
		found = append(found, ofInvocation(usage.ParseArgs(rest), nil, 0)...)
	}
	for _, value := range in.Values {
		found.addArg(value)
	}
	for _, option := range in.Options {
		// A value may be attached to the letter, as in -f.env.
		if name := option.Name; option.Has(usage.Unlisted) && len(name) > 2 && name[1] != '-' && strings.ContainsAny(name[2:], "./_@") {
			found.addGuess(argv.Word{Text: name[2:]})
		}
	}
	script, _ := in.Script()
	found.addTexts(script.Reads, Read)
	found.addTexts(script.Writes, Write)
	if slices.Contains(script.Reads, argv.Hole) || slices.Contains(script.Writes, argv.Hole) {
		for _, value := range in.Values { // awk's -v may give the file that the script computes
			if _, file, assigns := strings.Cut(value.Text, "="); assigns && value.Role == usage.Text {
				found.add(argv.Word{Text: file}, Mention)
			}
		}
	}
	found.addDownloads(in)
	found.addPatched(in, stdin)
	return found.within(in)
}

type list []Operand

func (l *list) add(path argv.Word, use Use) {
	if path.Text != "" && path.Text != "-" {
		*l = append(*l, Operand{Path: path, Use: use})
	}
}

func (l *list) addTexts(paths []string, use Use) {
	for _, path := range paths {
		l.add(argv.Word{Text: path}, use)
	}
}

func (l *list) addArg(arg usage.Arg) {
	switch arg.Role {
	case usage.Read:
		l.add(arg.Word, Read)
	case usage.Write:
		l.add(arg.Word, Write)
	case usage.Maybe, usage.Extra, usage.URL: // what looks like an address may be the value of an option that the table lacks
		l.addGuess(arg.Word)
	case usage.Output:
		if strings.Contains(arg.Text, "=") {
			l.addGuess(arg.Word)
		} else {
			l.add(arg.Word, Write)
		}
	case usage.Names:
		l.addPattern(arg.Text)
	case usage.Code:
		l.addOpenedBy(arg.Text)
	case usage.Parts:
		l.addTexts(splitAt(arg.Text, ",:= "), Unknown)
	case usage.At:
		l.addAttachment(arg.Text)
	case usage.Revision:
		l.addRevision(arg.Word)
	}
}

// addGuess adds a word that may be a path, and what follows its = or @.
func (l *list) addGuess(word argv.Word) {
	if strings.Contains(word.Text, "\n") {
		return
	}
	if scheme, address, ok := strings.Cut(word.Text, "://"); ok {
		// To aws, which also has fileb:, the address may be a relative path.
		if strings.HasSuffix(strings.TrimSuffix(strings.ToLower(scheme), "b"), "file") {
			l.add(argv.Word{Text: strings.TrimPrefix(address, "localhost")}, Unknown)
		}
		return
	}
	l.add(word, Unknown)
	if at := strings.LastIndexAny(word.Text, "=@"); at >= 0 {
		l.add(argv.Word{Text: word.Text[at+1:]}, Unknown)
	}
	if strings.ContainsAny(word.Text, ",:") && !strings.Contains(word.Text, " ") {
		l.addTexts(splitAt(word.Text, ",:="), Mention)
	}
}

func splitAt(text, separators string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return strings.ContainsRune(separators, r) })
}

// addAttachment adds the file in curl's @FILE, NAME@FILE, NAME=@FILE;type=T or NAME=<FILE.
func (l *list) addAttachment(text string) {
	at := strings.IndexAny(text, "=@")
	if at < 0 || strings.ContainsAny(text[:at], ` "{:`) {
		return
	}
	if text = strings.TrimPrefix(text[at:], "="); strings.HasPrefix(text, "@") || strings.HasPrefix(text, "<") {
		file, _, _ := strings.Cut(text[1:], ";")
		l.add(argv.Word{Text: strings.Trim(file, `"`)}, Read)
	}
}

// addRevision adds git's PATH, REVISION:PATH or :STAGE:PATH, unless it is a pathspec that excludes.
func (l *list) addRevision(word argv.Word) {
	if slices.ContainsFunc([]string{":!", ":^", ":(exclude"}, func(magic string) bool { return strings.HasPrefix(word.Text, magic) }) {
		return
	}
	if colon := strings.LastIndexByte(word.Text, ':'); colon >= 0 {
		word = argv.Word{Text: word.Text[colon+1:]}
	}
	l.add(word, Read)
}
