// Package operands tells which words of a call are paths, and what is done to them.
package operands

import "github.com/koloni-dev/koloni/orchestrator/policy/argv"

// A Use is what a call does to a path.
type Use uint8

const (
	// Read looks at the path.
	Read Use = iota
	// Write writes, creates, deletes or renames the path, or changes its mode.
	Write
	// Unknown is a word that may be a path.
	Unknown
)

// An Operand is a path that a call names.
type Operand struct {
	Path argv.Word
	Use  Use
}

// Of returns the paths that the call names.
func Of(call argv.Call) (all []Operand) {
	for _, word := range call.Args() {
		all = append(all, Operand{word, Unknown})
	}
	return all
}

// GitWrites reports whether the call may change .git.
func GitWrites(call argv.Call) bool { return call.Program() == "git" }
