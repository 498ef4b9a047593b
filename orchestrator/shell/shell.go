// Package shell makes separate runs of bash, or of sh, feel like one session: the working
// folder and the exported variables pass from each line to the next.
package shell

import (
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/koloni-dev/koloni/orchestrator/engine"
)

// maxStringBytes is the kernel's limit on one argument or variable, less its NUL.
const maxStringBytes = 128<<10 - 1

// maxCarriedBytes keeps the variables, with the longest line, within what exec takes.
const maxCarriedBytes = 512 << 10

// wrapper runs the line that its arguments spell, then reports the exported
// variables, PWD among them. The trap covers "exit", and the ending a line that
// sets its own trap. It is one line, so that bash's messages give the right
// line numbers, and defines no function, which would cost a tenth of bash's start.
const (
	save    = `builtin export -p >|` + engine.ReportPath
	wrapper = `trap '{ [[ $__koloni_line ]] && ` + save + ` || :; } 2>&-' EXIT; ` +
		`printf -v __koloni_line %s "$@"; set --; eval -- "$__koloni_line"; ` +
		`{ __koloni_status=$? __koloni_line=; set +x; ` + save + ` || :; } 2>&-; builtin exit $__koloni_status`
)

// notCarried are variables that bash sets for itself, or that would change how
// the next bash starts and could keep it from ever reporting again.
var notCarried = []string{"_", "PWD", "SHLVL", "SHELLOPTS", "BASHOPTS", "BASH_ENV", "BASH_XTRACEFD", "__koloni_line", "__koloni_status"}

// Args returns the arguments with which the shell at path runs line. One that
// sets nothing, neither the folder nor a variable, needs no wrapper.
func Args(path, line string, setsNothing bool) []string {
	name, around := "bash", wrapper
	if !IsBash(path) {
		name, around = "sh", posixWrapper
	}
	if setsNothing && len(line) <= maxStringBytes {
		return []string{path, "-c", "--", line, name}
	}
	args := []string{path, "-c", around, name}
	for ; len(line) > maxStringBytes; line = line[maxStringBytes:] {
		args = append(args, line[:maxStringBytes])
	}
	return append(args, line)
}

// Variables is an environment.
type Variables map[string]string

// Add sets the variables in a list of NAME=VALUE.
func (v Variables) Add(list []string) {
	for _, variable := range list {
		name, value, _ := strings.Cut(variable, "=")
		v[name] = value
	}
}

// List returns the variables as NAME=VALUE, sorted.
func (v Variables) List() []string {
	list := make([]string, 0, len(v))
	for name, value := range v {
		list = append(list, name+"="+value)
	}
	slices.Sort(list)
	return list
}

// A Session holds what lines have changed. Its zero value is a new session,
// and it is safe for concurrent use. It is never written to disk, since a line
// can export a secret.
type Session struct {
	mu      sync.Mutex
	cwd     string
	changed Changes
}

// Cwd returns the folder that the last line ended in, or "".
func (s *Session) Cwd() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.cwd
}

// Leave forgets cwd, if that is still the session's folder.
func (s *Session) Leave(cwd string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.cwd == cwd {
		s.cwd = ""
	}
}

// Forget drops the variables and the folder for which holds is true.
func (s *Session) Forget(holds func(text string) bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.changed = s.changed.Without(holds); holds(s.cwd) {
		s.cwd = ""
	}
}

// Changes are what lines have done to variables. The value is nil for one that was unset.
type Changes map[string]*string

// Changes returns a copy of the session's.
func (s *Session) Changes() Changes {
	s.mu.Lock()
	defer s.mu.Unlock()
	return maps.Clone(s.changed)
}

// Names lists the variables, but for the one that every cd changes.
func (c Changes) Names() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(c)), func(name string) bool { return name == "OLDPWD" })
}

// Without returns a copy with no variable for whose name or value holds is true.
func (c Changes) Without(holds func(text string) bool) Changes {
	kept := maps.Clone(c)
	maps.DeleteFunc(kept, func(name string, value *string) bool { return holds(name) || value != nil && holds(*value) })
	return kept
}

// Apply makes the changes to variables.
func (c Changes) Apply(variables Variables) {
	for name, value := range c {
		if value == nil {
			delete(variables, name)
		} else {
			variables[name] = *value
		}
	}
}

// Update takes in the report of a line that started in cwd with the variables
// given. Only what that line changed is kept, so that lines which run at the
// same time do not undo each other. It returns the variables too large to keep.
// A change must also pass mayCarry.
func (s *Session) Update(cwd string, given Variables, report []byte, mayCarry func(name, value string) bool) (dropped []string) {
	carries := func(name, value string) bool {
		return !slices.Contains(notCarried, name) && mayCarry(name, value)
	}
	ended, whole := parseExports(string(report))
	if !whole {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if endCwd := ended["PWD"]; endCwd != cwd && filepath.IsAbs(endCwd) && len(endCwd) < 4096 {
		s.cwd = strings.Clone(endCwd)
	}
	if s.changed == nil {
		s.changed = Changes{}
	}
	for name := range given {
		if _, kept := ended[name]; !kept && ValidName(name) && carries(name, "") {
			s.changed[name] = nil
		}
	}
	maps.DeleteFunc(ended, func(name, value string) bool {
		before, had := given[name]
		return had && before == value || !carries(name, value)
	})
	room := maxCarriedBytes
	for name, value := range s.changed {
		if _, replaced := ended[name]; !replaced {
			room -= cost(name, value)
		}
	}
	for name, value := range ended {
		if size := cost(name, &value); size <= min(room, maxStringBytes) {
			s.changed[strings.Clone(name)], room = new(strings.Clone(value)), room-size
		} else {
			delete(s.changed, name)
			dropped = append(dropped, name)
		}
	}
	slices.Sort(dropped)
	return dropped
}

// cost is what a variable takes of the kernel's room, with its pointer.
func cost(name string, value *string) int {
	if value == nil {
		return len(name) + 10
	}
	return len(name) + len(*value) + 10
}
