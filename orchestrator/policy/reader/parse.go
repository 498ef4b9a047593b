package reader

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"sync"
	"unicode/utf8"

	"mvdan.cc/sh/v3/syntax"

	"github.com/koloni-dev/koloni/orchestrator/policy/argv"
)

// The parser drops NUL, takes a carriage return for a space and stops at
// invalid UTF-8. It is given these bytes instead, which keep every offset.
const (
	maskedHole   = "\x01"
	maskedReturn = "\x02"
)

// maxSalvaged limits the pieces of an unparsed script that are searched for Parts.
const maxSalvaged = 1000

var (
	strictParsers  = sync.Pool{New: func() any { return syntax.NewParser() }}
	lenientParsers = sync.Pool{New: func() any { return syntax.NewParser(syntax.RecoverErrors(4)) }}
)

// script reads text in the current shell, and returns its statements. Where
// origin is not "", it is shown for all that the text holds.
func (r *reader) script(text, origin string) []*syntax.Stmt {
	if !r.spend(len(text)) {
		return nil
	}
	outer := r.scope
	defer func() { r.text, r.origin = outer.text, outer.origin }()
	r.text, r.origin = text, origin
	shown := cmp.Or(origin, text)
	masked := r.mask(text, shown)
	stmts, err := parse(&strictParsers, masked)
	if splitsOperator(text) && splitsOperator(withoutVerbatim(text, stmts)) {
		r.doubt(shown, "a backslash splits an operator over two lines")
	}
	for {
		read := r.topLevel(stmts)
		if err == nil {
			return stmts
		}
		stop, _ := errors.AsType[syntax.ParseError](err)
		if !strings.HasPrefix(stop.Text, "nesting is deeper") {
			r.doubt(shown, "it does not parse: "+err.Error())
			r.salvage(r.text[read:], masked[read:])
			return nil
		}
		// The parser counts a chain's links as nesting, so a long one is cut in two.
		r.text, masked = r.text[read:], masked[read:]
		stmts, read = parseChainStart(masked[:max(0, min(int(stop.Pos.Offset())-read, len(masked)))])
		if stmts == nil {
			r.refuse("it is nested more than %d levels deep, or has a chain of over %d links inside another command", MaxDepth, MaxLinks)
			return nil
		}
		r.topLevel(stmts)
		if r.err != nil {
			return nil
		}
		r.lose()
		r.stdin = unknownWord()
		r.text, masked = r.text[read:], masked[read:]
		stmts, err = parse(&strictParsers, masked)
	}
}

// parse returns the statements before any error, which bash would run.
func parse(parsers *sync.Pool, text string) (stmts []*syntax.Stmt, err error) {
	parser := parsers.Get().(*syntax.Parser)
	defer func() {
		if failure := recover(); failure != nil {
			err = fmt.Errorf("the parser failed: %v", failure)
		} else {
			parsers.Put(parser)
		}
	}()
	for stmt, err := range parser.StmtsSeq(strings.NewReader(text)) {
		if err != nil {
			return stmts, err
		}
		stmts = append(stmts, stmt)
	}
	return stmts, nil
}

// parseChainStart parses text up to one of its last chain operators, and says
// where the rest begins. It returns nil if they all lie inside something.
func parseChainStart(text string) (stmts []*syntax.Stmt, rest int) {
	const tries = 8
	for range tries {
		last := max(strings.LastIndex(text, "&&"), strings.LastIndex(text, "|"))
		if last < 0 {
			break
		}
		rest = len(text) - len(strings.TrimLeft(text[last:], "&|"))
		text = strings.TrimSuffix(text[:last], "|")
		// The operator is no part of a word, comment or here-document if what follows it is a command.
		stmts, err := parse(&strictParsers, text+"&& :")
		if err != nil || len(stmts) == 0 {
			continue
		}
		final := stmts[len(stmts)-1]
		if chain, ok := final.Cmd.(*syntax.BinaryCmd); ok && int(chain.OpPos.Offset()) == len(text) && !strings.Contains(text, "<<") {
			stmts[len(stmts)-1] = chain.X
			return stmts, rest
		}
	}
	return nil, 0
}

// topLevel reads a script's own statements, and returns where they end.
func (r *reader) topLevel(stmts []*syntax.Stmt) (end int) {
	for i, stmt := range stmts {
		r.stmt(stmt)
		// After a failed expansion, bash goes on with the next line.
		if r.aborted != nil && (i+1 == len(stmts) || strings.Contains(r.between(stmt.Pos(), stmts[i+1].Pos()), "\n")) {
			r.state = join(r.state, *r.aborted)
		}
	}
	if len(stmts) > 0 {
		end = min(int(stmts[len(stmts)-1].End().Offset()), len(r.text))
	}
	return end
}

// salvage looks for Parts in text that does not parse, by cutting it at every
// operator. Bash may accept the text, and a deny rule should see into it.
func (r *reader) salvage(text, masked string) {
	doubts := len(r.line.Doubts)
	r.forget()
	for range maxSalvaged {
		start := len(masked) - len(strings.TrimLeft(masked, " \t\n;&|()`"))
		text, masked = text[start:], masked[start:]
		end := strings.IndexAny(masked, "\n;&|()`")
		if end < 0 {
			end = len(masked)
		}
		if end == 0 {
			break
		}
		if first, _, _ := strings.Cut(masked[:end], " "); syntax.IsKeyword(first) {
			end = len(first)
		} else if stmts, err := parse(&lenientParsers, masked[:end]); err == nil {
			r.text = text[:end]
			r.stmts(stmts)
		}
		text, masked = text[end:], masked[end:]
	}
	r.line.Doubts = r.line.Doubts[:doubts]
}

func (r *reader) mask(text, shown string) string {
	if utf8.ValidString(text) && !strings.ContainsAny(text, argv.Hole+"\r"+maskedHole+maskedReturn+"\x7f") {
		return text
	}
	masked := []byte(text)
	var odd bool
	for i, c := range text {
		switch {
		case c == '\r':
			masked[i] = maskedReturn[0]
		case c == 0:
			masked[i] = maskedHole[0]
		// Bash uses \x01 and \x7f for its own quoting, and does not always keep them apart.
		case c == 1, c == 2, c == 0x7f, c == utf8.RuneError && !strings.HasPrefix(text[i:], string(utf8.RuneError)):
			masked[i], odd = maskedHole[0], true
		}
	}
	if odd {
		r.doubt(shown, "it holds a control character or invalid UTF-8")
	}
	return string(masked)
}

func unmask(text string) string {
	return strings.ReplaceAll(strings.ReplaceAll(text, maskedHole, argv.Hole), maskedReturn, "\r")
}

// withoutVerbatim blanks what is in single quotes and quoted here-documents, where bash joins no lines.
func withoutVerbatim(text string, stmts []*syntax.Stmt) string {
	rest := []byte(text)
	blank := func(node syntax.Node, margin int) {
		for i := int(node.Pos().Offset()) + margin; i < min(int(node.End().Offset()), len(rest)); i++ {
			rest[i] = ' '
		}
	}
	for node := range syntax.Preorder(&syntax.File{Stmts: stmts}) {
		switch node := node.(type) {
		case *syntax.SglQuoted:
			blank(node, len("'"))
		case *syntax.Redirect:
			if node.Hdoc != nil && node.Word.Lit() == "" {
				blank(node.Hdoc, 0)
			}
		}
	}
	return string(rest)
}

// splitsOperator reports whether a line continuation lies inside an operator
// or just after a "$". Bash joins the halves, and the parser does not.
func splitsOperator(text string) bool {
	const continuation = "\\\n"
	for {
		before, after, found := strings.Cut(text, continuation)
		if !found {
			return false
		}
		for strings.HasPrefix(after, continuation) {
			after = after[len(continuation):]
		}
		if text = after; before == "" || after == "" {
			continue
		}
		switch pair := before[len(before)-1:] + after[:1]; pair {
		case "&&", "||", "<<", ">>", "<&", ">&", "<>", ">|", "&>", "|&", ";;", ";&", "((", "<(", ">(", "<-":
			return true
		default:
			if pair[0] == '$' && pair[1] > ' ' {
				return true
			}
		}
	}
}
