package reader

import (
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/koloni-dev/koloni/orchestrator/policy/argv"
)

// A sum is one arithmetic expression being read. Bash evaluates a variable's
// value there as an expression too, and a subscript in it can run commands.
type sum struct {
	*reader
	source string
	// partial says that evaluation may have skipped something, or failed.
	partial bool
}

// arithmetic reads an expression, which may be nil, of the node owner.
func (r *reader) arithmetic(owner syntax.Node, expr syntax.ArithmExpr) {
	if expr != nil {
		(&sum{reader: r, source: r.source(owner)}).read(expr)
	}
}

// let reads the builtin, whose arguments are split and matched like any others.
func (r *reader) let(clause *syntax.LetClause) {
	source := r.source(clause)
	if strings.ContainsAny(source, "*?[(#{\n") {
		r.unsure(source, "bash may expand these arguments first")
	}
	if slices.ContainsFunc(clause.Exprs, func(expr syntax.ArithmExpr) bool { _, ok := expr.(*syntax.ParenArithm); return ok }) {
		r.doubt(source, "bash takes no parentheses here unless they are quoted")
	}
	s := sum{reader: r, source: source, partial: true}
	for _, expr := range clause.Exprs {
		s.read(expr)
	}
}

func (s *sum) read(expr syntax.ArithmExpr) {
	// The parser nests a+b+c to the left, as deep as it is long.
	var links []*syntax.BinaryArithm
	for link, ok := expr.(*syntax.BinaryArithm); ok; link, ok = expr.(*syntax.BinaryArithm) {
		links, expr = append(links, link), link.X
	}
	if len(links) == 0 || links[len(links)-1].Op != syntax.Assgn {
		s.term(expr)
	}
	for _, link := range slices.Backward(links) {
		switch link.Op {
		case syntax.AndArit, syntax.OrArit, syntax.TernQuest, syntax.Quo, syntax.Rem, syntax.Pow:
			s.partial = true
		}
		s.read(link.Y)
		switch link.Op {
		case syntax.Assgn, syntax.AddAssgn, syntax.SubAssgn, syntax.MulAssgn, syntax.QuoAssgn, syntax.RemAssgn,
			syntax.AndAssgn, syntax.OrAssgn, syntax.XorAssgn, syntax.ShlAssgn, syntax.ShrAssgn:
			s.store(link.X)
		}
	}
}

func (s *sum) term(expr syntax.ArithmExpr) {
	switch expr := expr.(type) {
	case nil:
	case *syntax.ParenArithm:
		s.nested(func() { s.read(expr.X) })
	case *syntax.UnaryArithm:
		s.read(expr.X)
		if expr.Op == syntax.Inc || expr.Op == syntax.Dec {
			s.store(expr.X)
		}
	case *syntax.Word:
		s.number(s.operand(expr, true), s.source)
	default:
		s.doubt(s.source, "it is not bash's syntax")
	}
}

func (s *sum) store(target syntax.ArithmExpr) {
	name, before := indexText(target), s.state
	if word, ok := target.(*syntax.Word); ok && name == "" {
		s.operand(word, true)
	}
	s.assign(name, argv.Word{Text: numberMark}, false, s.source)
	if s.partial {
		s.state = join(before, s.state)
	}
}

// number checks a value that bash evaluates as arithmetic.
func (r *reader) number(value argv.Word, source string) {
	text := strings.TrimSpace(value.Text)
	if syntax.ValidName(text) {
		text = r.value(text).Text
	}
	// 0x1f and 2#101 are numbers too.
	inBase := text != "" && text[0] >= '0' && text[0] <= '9' && syntax.ValidName("_"+strings.Replace(text, "#", "", 1))
	if !isNumber(text) && !inBase {
		r.unsure(source, "it does arithmetic on a value that may not be a number, which can run commands")
		r.forget()
	}
}

// test reads the inside of [[ ]].
func (r *reader) test(expr syntax.TestExpr, source string) {
	for expr != nil && r.err == nil {
		switch test := expr.(type) {
		case *syntax.Word:
			r.unsplit(test)
			return
		case *syntax.ParenTest:
			r.nested(func() { r.test(test.X, source) })
			return
		case *syntax.UnaryTest:
			if word, ok := test.X.(*syntax.Word); ok && test.Op == syntax.TsVarSet {
				r.variableName(r.unsplit(word), source)
				return
			}
			expr = test.X
		case *syntax.BinaryTest:
			if test.Op != syntax.AndTest && test.Op != syntax.OrTest {
				r.compare(test, source)
				return
			}
			r.perhaps(func() { r.test(test.X, source) })
			expr = test.Y
		default:
			return
		}
	}
}

func (r *reader) compare(test *syntax.BinaryTest, source string) {
	for i, side := range []syntax.TestExpr{test.X, test.Y} {
		word, _ := side.(*syntax.Word)
		r.inTest = i == 1 && (test.Op == syntax.TsMatch || test.Op == syntax.TsMatchShort || test.Op == syntax.TsNoMatch)
		value := r.operand(word, false)
		r.inTest = false
		switch test.Op {
		case syntax.TsEql, syntax.TsNeq, syntax.TsLeq, syntax.TsGeq, syntax.TsLss, syntax.TsGtr:
			r.number(value, source)
		}
	}
}

// variableName checks a word that bash takes for the name of a variable.
func (r *reader) variableName(name argv.Word, source string) {
	if strings.ContainsAny(name.Text, "["+argv.Hole) || name.Glob != "" {
		r.unsure(source, "it names a variable in a way that may hold a subscript, which can run commands")
		r.forget()
	}
}
