// Package grep finds the lines of a file that match a regular expression.
//
// It looks for text that every match must hold, and runs an automaton only on
// the lines that have it. Go's own engine, whose parser and meaning it shares,
// is much slower.
package grep

import (
	"errors"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"

	"github.com/koloni-dev/koloni/internal/fault"
)

// maxInstructions bounds the work for one character.
const maxInstructions = 10_000

// A Pattern is safe for concurrent use.
type Pattern struct {
	program  *syntax.Prog
	alphabet *alphabet
	// needles is empty if no text is worth looking for.
	needles []needle
}

// Compile takes RE2's syntax, or plain text if literal.
func Compile(text string, literal, ignoreCase bool) (*Pattern, error) {
	if strings.Contains(text, "\n") {
		return nil, errLineBreak()
	}
	flags := syntax.Perl
	if ignoreCase {
		flags |= syntax.FoldCase
	}
	if literal {
		text = regexp.QuoteMeta(text)
	}
	parsed, err := syntax.Parse(text, flags)
	if problem, ok := errors.AsType[*syntax.Error](err); ok {
		return nil, fault.Invalid.Errorf("the pattern is not valid: %s in %q; write it in RE2's syntax, which has no lookaround or backreferences, or set literal to look for plain text", problem.Code, problem.Expr)
	} else if err != nil {
		return nil, err
	}
	if hasLineBreak(parsed) {
		return nil, errLineBreak()
	}
	parsed = parsed.Simplify()
	program, err := syntax.Compile(parsed)
	if err != nil || len(program.Inst) > maxInstructions {
		return nil, fault.TooLarge.Errorf("the pattern has more than %d steps once its repeats are written out; use smaller counts", maxInstructions)
	}
	return &Pattern{program, newAlphabet(program), needlesFor(parsed)}, nil
}

func errLineBreak() error {
	return fault.Invalid.Errorf("the pattern holds a line break, but a search looks at one line at a time; search for one line, and ask for context")
}

// hasLineBreak is true of an expression that needs one to match.
func hasLineBreak(re *syntax.Regexp) bool {
	switch re.Op {
	case syntax.OpLiteral:
		return strings.Contains(string(re.Rune), "\n")
	case syntax.OpConcat, syntax.OpCapture, syntax.OpPlus:
		return slices.ContainsFunc(re.Sub, hasLineBreak)
	}
	return false
}
