// Package argv is one run of a program, as far as a shell line's text tells it.
package argv

import "strings"

// Hole stands in a Word for each part that the text does not tell, such as a
// command's output. No argument can hold it.
const Hole = "\x00"

// A Word is one argument, with its quotes removed and its braces expanded.
type Word struct {
	Text string
	// Glob is the word as a pattern, with quoted wildcards escaped by a
	// backslash. It is "" unless the shell would match it against files.
	Glob string
	// Splits says that a Hole may become any number of arguments.
	Splits bool
}

// Known reports whether the word has no Hole.
func (w Word) Known() bool { return !strings.Contains(w.Text, Hole) }

// MayBeOption reports whether a Hole or a wildcard could make an option of the
// word, or add one after it.
func (w Word) MayBeOption() bool {
	return w.Splits || strings.HasPrefix(w.Text, Hole) || w.Glob != "" && strings.ContainsAny(w.Glob[:1], "*?[")
}

// Words makes plain words of texts.
func Words(texts ...string) []Word {
	words := make([]Word, len(texts))
	for i, text := range texts {
		words[i].Text = text
	}
	return words
}

// An Assignment sets a variable.
type Assignment struct {
	Name  string
	Value Word
}

// A Call is a program with its arguments.
type Call struct {
	// Words is never empty.
	Words []Word
	// Env is what the line sets for this call alone.
	Env []Assignment
	// Stdin is nil unless a pipe, file or here-document feeds the call. Its text
	// is a Hole where the line does not tell it.
	Stdin *Word
}

// Program returns the program's name, without its folder.
func (c Call) Program() string {
	name := c.Words[0].Text
	return name[strings.LastIndexByte(name, '/')+1:]
}

// Args returns the words after the program.
func (c Call) Args() []Word { return c.Words[1:] }
