// Package reader reads a shell line as `bash -c` will, and reports what it
// holds. It knows the shell and the programs that run other programs, and
// judges nothing.
package reader

import "github.com/koloni-dev/koloni/orchestrator/policy/argv"

// A Line is all that the text of a shell line tells.
type Line struct {
	// Parts are the simple commands anywhere in the line, in order, a wrapper
	// before what it runs. One in a loop may appear once for each value.
	Parts []Part
	// Redirects are those that open a file.
	Redirects []Redirect
	// Assignments are made in the shell itself.
	Assignments []Assignment
	// Mentions are words that a program may get, though no Part shows them: the
	// elements of arrays, the defaults of expansions, and exported values.
	Mentions []Mention
	// Doubts say that the line, or a script in it, does not parse as bash would
	// parse it, or that a program's base name is not known.
	Doubts []Note
	// Unsure are constructs that could do more than the Parts show.
	Unsure []Note
	// Plain is one simple command alone, with no chain, pipe, redirect,
	// substitution, wrapper, &, ! or Hole. It may have Env.
	Plain bool
	// Known is a line with no Doubts, no Hole in any word, and no script of
	// unknown text given to eval or a shell.
	Known bool
}

// A Part is one simple command.
type Part struct {
	argv.Call
	// Source is its text in the line, or in the script that holds it.
	Source string
	// Dir is the folder it runs in: "" (the start), relative to the start,
	// absolute, "~/…", or with a Hole.
	Dir  string
	Role Role
	// Remote says that it runs on another machine or in another container, so
	// its paths are not the workspace's.
	Remote bool
}

// A Role says how a Part is to be judged.
type Role uint8

const (
	// Program is judged by its name.
	Program Role = iota
	// Harmless is a wrapper or shell whose only effect is to run the Parts after it.
	Harmless
	// Wrapper runs the Parts after it, and does more itself.
	Wrapper
)

// A Redirect opens a file.
type Redirect struct {
	Path        argv.Word
	Write       bool
	Source, Dir string
	// Remote is as for a Part.
	Remote bool
}

// An Assignment sets a variable of the shell.
type Assignment struct {
	argv.Assignment
	// Exported says that it changes the environment: by export, declare -x or unset.
	Exported bool
	Source   string
}

// A Mention is a word, with the folder that the shell was in.
type Mention struct {
	argv.Word
	Dir string
}

// A Note points at some text, and says what is the matter with it.
type Note struct{ Source, Why string }
