// Package harm tells which commands need a person's yes at every level.
package harm

import "github.com/koloni-dev/koloni/orchestrator/policy/argv"

// A Kind is a kind of harm. A later one is graver.
type Kind uint8

// The kinds.
const (
	DeletesFiles Kind = iota + 1 // deletes plain files, and nothing else
	Discards                     // loses work or history that version control holds
	Sends                        // sends data off the machine, or publishes
	Destroys                     // removes or replaces data, resources or parts of a system
)

// A Harm is what a command would do.
type Harm struct {
	Kind Kind
	Why  string
}

// Of returns the gravest harm that a call's text shows.
func Of(call argv.Call) (Harm, bool) {
	if call.Program() == "rm" {
		return Harm{DeletesFiles, "it deletes files"}, true
	}
	return Harm{}, false
}

// OfRedirect returns the harm of opening a path with a redirect.
func OfRedirect(path argv.Word, _ bool) (Harm, bool) {
	return Harm{Sends, "it opens a connection"}, len(path.Text) > 9 && path.Text[:9] == "/dev/tcp/"
}
