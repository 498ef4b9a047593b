package tool

import (
	"slices"
	"strings"
	"sync"

	"github.com/koloni-dev/koloni/orchestrator/policy/argv"
)

// A Row says something of the commands that have one of its programs and one of its forms.
//
// Commas separate forms, and spaces the terms of a form. A form of no terms
// fits every command of its programs.
//
//	stash drop|clear   the first operands, in any letter case; | separates choices
//	delete-* *:drop    a * at either end stands for any text
//	... delete         any operands may come first
//	-f|--force         an option anywhere, as Command.Has finds it
//	!--cached          this option, spelled in full, is absent
type Row[T any] struct {
	Programs string
	Forms    string
	Says     T
}

// A Table looks commands up in rows.
type Table[T any] struct {
	Rows []Row[T]

	once      sync.Once
	byProgram map[string][]entry[T]
}

type entry[T any] struct {
	forms []form
	says  T
}

type form struct {
	operands, options [][]string
	absent            []string
	anywhere          bool
}

func (t *Table[T]) entries(program string) []entry[T] {
	t.once.Do(func() {
		t.byProgram = map[string][]entry[T]{}
		for _, row := range t.Rows {
			e := entry[T]{says: row.Says}
			for text := range strings.SplitSeq(row.Forms, ",") {
				e.forms = append(e.forms, parseForm(text))
			}
			for name := range strings.FieldsSeq(row.Programs) {
				t.byProgram[name] = append(t.byProgram[name], e)
			}
		}
	})
	return t.byProgram[program]
}

func parseForm(text string) (f form) {
	for term := range strings.FieldsSeq(text) {
		switch {
		case term == "...":
			f.anywhere = true
		case term[0] == '!':
			f.absent = append(f.absent, strings.Split(term[1:], "|")...)
		case term[0] == '-':
			f.options = append(f.options, strings.Split(term, "|"))
		default:
			f.operands = append(f.operands, strings.Split(term, "|"))
		}
	}
	return f
}

// Knows reports whether any row names c's program.
func (t *Table[T]) Knows(c Command) bool { return t.entries(c.Name) != nil }

// Find returns what the first row that fits c says.
func (t *Table[T]) Find(c Command) (says T, found bool) {
	for _, e := range t.entries(c.Name) {
		if slices.ContainsFunc(e.forms, c.fits) {
			return e.says, true
		}
	}
	return says, false
}

func (c Command) fits(f form) bool {
	return c.Starts(len(f.operands), f.anywhere, func(i int, word argv.Word) bool {
		return slices.ContainsFunc(f.operands[i], func(choice string) bool { return like(word.Text, choice) })
	}) &&
		!slices.ContainsFunc(f.options, func(choices []string) bool { return !c.Has(choices...) }) &&
		!slices.ContainsFunc(f.absent, c.HasExactly)
}

func like(text, choice string) bool {
	if start, open := strings.CutSuffix(choice, "*"); open {
		choice, text = start, text[:min(len(text), len(start))]
	} else if end, open := strings.CutPrefix(choice, "*"); open {
		choice, text = end, text[max(0, len(text)-len(end)):]
	}
	return len(text) == len(choice) && strings.EqualFold(text, choice)
}

// MaxStart is the most operands that Starts compares.
const MaxStart = 63

// Starts reports whether c's first n operands may be those that fit accepts. It
// tries each doubtful operand both as one and as an option's value, and a Hole
// as options too. With anywhere, any operand may be passed over.
func (c Command) Starts(n int, anywhere bool, fit func(i int, word argv.Word) bool) bool {
	n = min(n, MaxStart)
	reached := uint64(1) // bit i: some reading has matched i operands
	for _, operand := range c.Operands {
		if reached == 0 || reached>>n != 0 {
			break
		}
		before := reached
		if !anywhere && !operand.Doubtful && !strings.HasPrefix(operand.Text, argv.Hole) {
			reached = 0
		}
		for i := range n {
			// One word that splits can stand for several in a row.
			if (before>>i&1 != 0 || operand.Splits && reached>>i&1 != 0) && fit(i, operand.Word) {
				reached |= 2 << i
			}
		}
	}
	return reached>>n != 0
}

// Has reports whether any word may be one of the options. It finds -f among
// combined letters, --force when abbreviated or with a value, and -force with
// one dash or two. It looks past "--", which may be an option's value.
func (c Command) Has(options ...string) bool {
	return slices.ContainsFunc(c.Args(), func(word argv.Word) bool {
		if !IsOption(word) {
			return false
		}
		given, _, _ := strings.Cut(word.Text, "=")
		return slices.ContainsFunc(options, func(option string) bool {
			switch {
			case strings.HasPrefix(option, "--"):
				return argv.Option{Name: given}.Is(option)
			case len(option) > 2:
				return strings.EqualFold(strings.TrimPrefix(given[1:], "-"), option[1:])
			case given[1] == '-':
				return false
			case c.HasWordOptions():
				return given == option
			}
			return c.hasLetter(given[1:], option[1])
		})
	})
}

// hasLetter looks among combined letters, up to where a value must have begun.
func (c Command) hasLetter(letters string, wanted byte) bool {
	valued := globalsOf(c.Name).valued
	for i := range len(letters) {
		if letters[i] == wanted {
			return true
		}
		if strings.IndexByte(" ./:,_-", letters[i]) >= 0 || c.Name != "git" && In(valued, "-"+letters[i:i+1]) {
			break
		}
	}
	return false
}

// HasExactly reports whether an option is certainly given: in full, and before any "--".
func (c Command) HasExactly(option string) bool {
	for _, word := range c.Args() {
		if word.Text == option || word.Text == "--" {
			return word.Text == option
		}
	}
	return false
}
