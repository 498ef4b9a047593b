package reader

import (
	"slices"
	"strings"

	"github.com/koloni-dev/koloni/orchestrator/policy/argv"
)

// shellOptions splits the arguments of a shell or of set. An option is given
// as "-e", "+e", "--norc" or, for "-o pipefail", as "pipefail".
func shellOptions(args []argv.Word) (options []string, operands []argv.Word) {
	for len(args) > 0 && strings.IndexAny(args[0].Text, "-+") == 0 {
		text := args[0].Text
		args = args[1:]
		takeValue := func() (value string) {
			if len(args) > 0 {
				value, args = args[0].Text, args[1:]
			}
			return value
		}
		switch {
		case text == "-" || text == "--":
			return options, args
		case strings.HasPrefix(text, "--"):
			if options = append(options, text); text == "--rcfile" || text == "--init-file" {
				takeValue()
			}
			continue
		}
		for _, letter := range text[1:] {
			switch letter {
			case 'o':
				options = append(options, takeValue())
			case 'O':
				options = append(options, "-O "+takeValue())
			default:
				options = append(options, text[:1]+string(letter))
			}
		}
	}
	return options, args
}

// changesReading reports whether a shell's option may make it do more than the text shows.
func changesReading(option string) bool {
	switch strings.Replace(option, "+", "-", 1) {
	case "", "-e", "-u", "-x", "-v", "-E", "-T", "-C", "-c", "-s", "-l", "--login", "--norc", "--noprofile", "--verbose",
		"errexit", "nounset", "xtrace", "verbose", "errtrace", "functrace", "noclobber", "pipefail":
		return false
	}
	return true
}

// shell reads a call of a shell that is like bash.
func (r *reader) shell(part Part) Role {
	options, operands := shellOptions(part.Args())
	has := func(names ...string) bool {
		return slices.ContainsFunc(options, func(option string) bool { return slices.Contains(names, option) })
	}
	// These run nothing.
	if len(options) == 1 && (has("--version", "--help") || has("-n") && !slices.ContainsFunc(operands, argv.Word.MayBeOption)) {
		return Program
	}
	name, odd := part.Program(), slices.ContainsFunc(options, changesReading)
	nearBash := name == "bash" || name == "sh" || name == "dash" || name == "ash"
	if odd || !nearBash {
		r.unsure(part.Source, "this shell, with these options, may read its script in another way than bash")
	}
	how := child{otherShell: name != "bash", untracked: odd || !nearBash}
	if !has("-c", "+c", "--command") {
		if has("-s") {
			operands = nil
		}
		if r.scriptFile(part, operands, func(part Part, script argv.Word) { r.childShell(part, script, how) }) {
			return Wrapper
		}
		return Program
	}
	if len(operands) == 0 {
		return Program
	}
	how.arguments = operands[1:]
	if len(how.arguments) == 0 {
		how.arguments = part.Words[:1]
	}
	if r.childShell(part, operands[0], how) == Harmless && !how.untracked && !has("-l", "--login") {
		return Harmless
	}
	return Wrapper
}

// scriptFile follows a shell that runs the file that operands start with, or
// else its input. It reports whether it has read a script.
func (r *reader) scriptFile(part Part, operands []argv.Word, read func(Part, argv.Word)) bool {
	if len(operands) > 0 && !slices.Contains([]string{"/dev/stdin", descriptors + "0", "/proc/self/fd/0"}, operands[0].Text) {
		r.unsure(part.Source, "it runs a script file")
		return false
	}
	// Even known input is not sure to be the script: its commands can read some of it away.
	r.unsure(part.Source, "it runs its input as a script")
	if part.Stdin == nil || part.Stdin.Text == argv.Hole {
		r.line.Known = false
		return false
	}
	script := *part.Stdin
	part.Stdin = unknownWord()
	read(part, script)
	return true
}

// A child is how another shell is started.
type child struct {
	// arguments start with $0. Nil is unknown.
	arguments             []argv.Word
	otherShell, untracked bool
}

// childShell reads the script of a shell that the call in part starts.
func (r *reader) childShell(part Part, script argv.Word, how child) (role Role) {
	if !r.spend(len(part.Env) + len(how.arguments)) {
		return Wrapper
	}
	r.subshell(func() {
		home, _ := r.lookup("HOME")
		r.state = state{variables: startingVariables, dir: part.Dir, untracked: how.untracked}
		if home.Text != homeMark {
			r.set("HOME", *unknownWord())
		}
		if how.arguments != nil {
			r.arguments = &how.arguments
		}
		for _, variable := range part.Env {
			if holdsCode(variable.Name, variable.Value) {
				r.unsure(part.Source, "the shell may run what "+variable.Name+" holds")
			}
			// No value is taken over, since a wrapper may have dropped it. These two matter even so.
			if variable.Name == "HOME" || variable.Name == "CDPATH" {
				r.set(variable.Name, *unknownWord())
			}
		}
		r.otherShell, r.inFunction = how.otherShell, false
		role = r.eval(part, script)
	})
	return role
}
