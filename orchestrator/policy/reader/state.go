package reader

import (
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/koloni-dev/koloni/orchestrator/policy/argv"
)

// A state is what is certain about the shell at one point of a line. What it
// refers to is never changed, so a copy is cheap.
type state struct {
	// variables have values with marks. All others are unknown.
	variables []*variable
	// arguments are $0, $1 and so on, or nil if they are unknown.
	arguments *[]argv.Word
	dir       string
	// previous is where "cd -" leads, and pushed where popd does. Nil is unknown.
	previous, pushed *folder
	// oddIFS says that IFS may have been changed.
	oddIFS bool
	// untracked says that an assignment may not give the value that it shows.
	untracked bool
	// ended says that no run gets here.
	ended bool
}

type variable struct {
	name  string
	value argv.Word
}

// exits are the states in which a run may have left the usual order.
type exits struct {
	// jumped is by break, continue or return, and aborted by a failed expansion.
	jumped, aborted *state
}

var startingVariables = []*variable{{"HOME", argv.Word{Text: homeMark}}, {"PWD", argv.Word{Text: hereMark}}}

// join returns what is certain when a run may come from either state.
func join(a, b state) state {
	if a.ended != b.ended {
		if a.ended {
			return b
		}
		return a
	}
	if !slices.Equal(a.variables, b.variables) {
		var shared []*variable
		for _, v := range a.variables {
			switch other, ok := b.lookup(v.name); {
			case !ok:
			case other == v.value:
				shared = append(shared, v)
			case isNumber(other.Text) && isNumber(v.value.Text):
				shared = append(shared, &variable{v.name, argv.Word{Text: numberMark}})
			}
		}
		a.variables = shared
	}
	if a.dir != b.dir {
		a.dir = argv.Hole
	}
	a.arguments, a.previous, a.pushed = ifSame(a.arguments, b.arguments), ifSame(a.previous, b.previous), ifSame(a.pushed, b.pushed)
	a.oddIFS, a.untracked = a.oddIFS || b.oddIFS, a.untracked || b.untracked
	return a
}

func ifSame[T any](a, b *T) *T {
	if a != b {
		return nil
	}
	return a
}

// joined is join for a state that may be missing.
func joined(a *state, b state) *state {
	if a != nil {
		b = join(*a, b)
	}
	return &b
}

func (s *state) equal(other state) bool {
	return s.dir == other.dir && s.arguments == other.arguments && s.previous == other.previous && s.pushed == other.pushed &&
		s.oddIFS == other.oddIFS && s.untracked == other.untracked &&
		slices.EqualFunc(s.variables, other.variables, func(a, b *variable) bool { return *a == *b })
}

func (s *state) lookup(name string) (argv.Word, bool) {
	for _, v := range s.variables {
		if v.name == name {
			return v.value, true
		}
	}
	return argv.Word{}, false
}

func (s *state) set(name string, value argv.Word) {
	s.drop(func(v *variable) bool { return v.name == name })
	s.oddIFS = s.oddIFS || name == "IFS"
	// CDPATH counts even when its value is unknown.
	if name == "CDPATH" || value.Text != argv.Hole && !s.untracked && len(s.variables) < maxVariables && !setByBash(name) {
		s.variables = append(slices.Clip(s.variables), &variable{name, value})
	}
	if name == "OLDPWD" {
		s.previous = nil
	}
}

func (s *state) drop(unknown func(*variable) bool) {
	if slices.ContainsFunc(s.variables, unknown) {
		s.variables = slices.DeleteFunc(slices.Clone(s.variables), unknown)
	}
}

// forget follows code that was not seen, which has made the line Unsure. Such
// code seldom moves the shell or its home, and paths say more if they stay.
func (s *state) forget() {
	s.drop(func(v *variable) bool { return v.value.Text != homeMark && v.value.Text != hereMark })
	s.arguments = nil
}

// lose leaves nothing certain.
func (s *state) lose() {
	*s = state{dir: argv.Hole, oddIFS: true, untracked: s.untracked, ended: s.ended}
}

// untrack follows what may change variables from now on without being seen.
func (s *state) untrack() {
	s.forget()
	s.untracked = true
}

// setByBash reports whether the variable may change with no assignment in the text.
func setByBash(name string) bool {
	switch name {
	case "_", "REPLY", "OPTARG", "MAPFILE", "OLDPWD", "PIPESTATUS", "FUNCNAME", "GROUPS", "DIRSTACK", "COPROC", "SHELLOPTS", "COLUMNS", "LINES":
		return true
	}
	return holdsNumber(name) || strings.HasPrefix(name, "BASH") || strings.HasPrefix(name, "EPOCH")
}

// holdsNumber reports whether bash keeps a number in the variable.
func holdsNumber(name string) bool {
	switch name {
	case "RANDOM", "SRANDOM", "SECONDS", "LINENO", "OPTIND", "HISTCMD", "BASHPID", "PPID", "UID", "EUID":
		return true
	}
	return false
}

// holdsCode reports whether a shell may run what is assigned to the variable.
func holdsCode(name string, value argv.Word) bool {
	switch name {
	case "PS4", "ENV", "SHELLOPTS", "POSIXLY_CORRECT", "PROMPT_COMMAND", "MAILCHECK":
		return true
	}
	return strings.HasPrefix(name, "BASH") || holdsNumber(name) && !isNumber(value.Text)
}

// assign records an assignment in the shell itself. The value may have marks.
func (r *reader) assign(name string, value argv.Word, exported bool, source string) {
	if !syntax.ValidName(name) {
		r.unsure(source, "it sets a variable whose name is not plain, and a subscript can run commands")
		r.forget()
		return
	}
	if holdsCode(name, value) {
		r.unsure(source, "the shell may run what "+name+" holds")
	}
	value.Splits = false
	r.set(name, value)
	if exported {
		r.mention(value)
	}
	r.line.Assignments = append(r.line.Assignments, Assignment{argv.Assignment{Name: name, Value: settle(value)}, exported, source})
}

// perhaps reads something that a run may skip.
func (r *reader) perhaps(read func()) {
	before := r.state
	read()
	r.state = join(before, r.state)
}

// subshell reads something whose changes to the shell do not last.
func (r *reader) subshell(read func()) {
	state, scope, exits := r.state, r.scope, r.exits
	r.jumped, r.aborted = nil, nil
	read()
	r.state, r.scope, r.exits = state, scope, exits
}

// mayAbort notes that bash may give up the rest of the line here.
func (r *reader) mayAbort() { r.aborted = joined(r.aborted, r.state) }
