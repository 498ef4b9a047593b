package argv

import (
	"slices"
	"strings"
	"unicode/utf8"
)

// A Syntax says which of a program's options take a value, as getopt_long
// needs to be told.
type Syntax struct {
	// Short holds the letters that take the rest of their word, or else the next word.
	Short string
	// Attached holds the letters that take only the rest of their word.
	Attached string
	// Long holds the names, with their dashes, that take the next word if they have no "=".
	Long []string
	// InOrder ends the options at the first operand.
	InOrder bool
}

// An Option is one that was given. Each letter of "-abc" is its own.
type Option struct {
	// Name is as it was typed, such as "-o" or "--out".
	Name  string
	Value *Word
}

// Is reports whether o has one of the names, or abbreviates a long one.
func (o Option) Is(names ...string) bool {
	long := len(o.Name) > 2 && o.Name[1] == '-'
	return slices.ContainsFunc(names, func(name string) bool { return name == o.Name || long && strings.HasPrefix(name, o.Name) })
}

// Options are those of one call, in order.
type Options []Option

// Has reports whether any option Is one of the names.
func (all Options) Has(names ...string) bool {
	return slices.ContainsFunc(all, func(o Option) bool { return o.Is(names...) })
}

// Values returns the values of the options that have one of the names.
func (all Options) Values(names ...string) (values []Word) {
	for _, o := range all {
		if o.Value != nil && o.Is(names...) {
			values = append(values, *o.Value)
		}
	}
	return values
}

// Split tells options from operands. Only a long name in full takes the next
// word, so that no option is ever mistaken for a value.
func (s Syntax) Split(args []Word) (options Options, operands []Word) {
	for i := 0; i < len(args); i++ {
		word := args[i]
		next := func() *Word {
			if i+1 == len(args) {
				return nil
			}
			i++
			return &args[i]
		}
		switch {
		case word.Text == "--":
			return options, append(operands, args[i+1:]...)
		case len(word.Text) < 2 || word.Text[0] != '-':
			if s.InOrder {
				return options, args[i:]
			}
			operands = append(operands, word)
		case word.Text[1] == '-':
			name, value, hasValue := strings.Cut(word.Text, "=")
			option := Option{Name: name}
			if hasValue {
				option.Value = &Word{Text: value, Splits: word.Splits}
			} else if slices.Contains(s.Long, name) {
				option.Value = next()
			}
			options = append(options, option)
		default:
			options = s.splitLetters(options, word, next)
		}
	}
	return options, operands
}

func (s Syntax) splitLetters(options Options, word Word, next func() *Word) Options {
	for rest := word.Text[1:]; rest != ""; {
		letter, size := utf8.DecodeRuneInString(rest)
		option := Option{Name: "-" + rest[:size]}
		rest = rest[size:]
		if valued := strings.ContainsRune(s.Short, letter); rest != "" && (valued || strings.ContainsRune(s.Attached, letter)) {
			option.Value, rest = &Word{Text: rest, Splits: word.Splits}, ""
		} else if valued {
			option.Value = next()
		}
		options = append(options, option)
	}
	return options
}

var gitSyntax = Syntax{
	Short: "Cc", InOrder: true,
	Long: []string{"--git-dir", "--work-tree", "--namespace", "--config-env", "--super-prefix", "--attr-source"},
}

// Git splits git's arguments at its subcommand, which is "" if there is none.
func Git(args []Word) (before Options, subcommand string, rest []Word) {
	before, operands := gitSyntax.Split(args)
	if len(operands) == 0 {
		return before, "", nil
	}
	return before, operands[0].Text, operands[1:]
}
