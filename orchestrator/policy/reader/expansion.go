package reader

import (
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/koloni-dev/koloni/orchestrator/policy/argv"
)

// descriptors is the folder of the paths that process substitutions give.
const descriptors = "/dev/fd/"

// expansion adds the value of something that starts with "$" or a backquote.
// Where whole is set it is not split, and quoted says that it is in double quotes.
func (r *reader) expansion(pieces []piece, part syntax.WordPart, whole, quoted bool) []piece {
	value := argv.Word{Text: argv.Hole}
	switch part := part.(type) {
	case *syntax.ParamExp:
		if isBare(part) && part.Param.Value == "@" && quoted {
			for i, argument := range r.allArguments() {
				if i > 0 {
					pieces = append(pieces, piece{gap: true})
				}
				pieces = append(pieces, piece{Word: argument})
			}
			return pieces
		}
		value = r.parameter(part, quoted)
	case *syntax.CmdSubst:
		r.nested(func() { value = r.commandSubstitution(part, quoted) })
	case *syntax.ArithmExp:
		if part.Bracket {
			r.bashOnly(part)
		}
		r.mayAbort()
		r.nested(func() { r.arithmetic(part, part.X) })
		value.Text = numberMark
	default:
		r.doubt(r.source(part), "it is not bash's syntax")
	}
	if !whole && r.oddIFS {
		value = argv.Word{Text: argv.Hole}
	}
	r.line.Known = r.line.Known && value.Known() && !strings.Contains(value.Text, numberMark)
	if whole {
		return append(pieces, piece{Word: value})
	}
	// A file's name may hold spaces.
	splits := !value.Known() || value.Glob != ""
	for text := value.Text; text != ""; {
		end := strings.IndexAny(text, " \t\n")
		if end == 0 {
			pieces, text = append(pieces, piece{gap: true}), text[1:]
			continue
		}
		if end < 0 {
			end = len(text)
		}
		pieces, text = append(pieces, piece{Word: argv.Word{Text: text[:end], Splits: splits}, bare: true}), text[end:]
	}
	return pieces
}

// isBare reports whether the expansion is $x or ${x}.
func isBare(p *syntax.ParamExp) bool {
	return p.Param != nil && !p.Excl && !p.Length && p.Index == nil && p.Slice == nil && p.Repl == nil && p.Exp == nil
}

// value returns a parameter's value, which may have marks.
func (r *reader) value(name string) argv.Word {
	value, known := r.lookup(name)
	switch {
	case name == "?" || name == "#" || name == "$" || holdsNumber(name):
		return argv.Word{Text: numberMark}
	case name == "@":
		return argv.Word{Text: argv.Hole, Splits: true}
	case name != "" && name[0] <= '9':
		value, known = r.argument(name)
	}
	if !known || !r.afford(len(value.Text)) {
		return argv.Word{Text: argv.Hole}
	}
	return value
}

func (r *reader) argument(number string) (argv.Word, bool) {
	n, err := strconv.Atoi(number)
	if err != nil || r.arguments == nil || n >= len(*r.arguments) || !r.afford(n) {
		return argv.Word{}, false
	}
	for _, word := range (*r.arguments)[:n+1] {
		if word.Splits || word.Glob != "" {
			return argv.Word{}, false
		}
	}
	return unsettle((*r.arguments)[n]), true
}

// allArguments returns the words of "$@".
func (r *reader) allArguments() (words []argv.Word) {
	if r.arguments != nil {
		all := (*r.arguments)[1:]
		for _, word := range all {
			if !r.afford(1 + len(word.Text)) {
				break
			}
			words = append(words, unsettle(word))
		}
		if len(words) == len(all) {
			return words
		}
	}
	r.line.Known = false
	return []argv.Word{{Text: argv.Hole, Splits: true}}
}

func (r *reader) parameter(p *syntax.ParamExp, quoted bool) argv.Word {
	if isBare(p) {
		return r.value(p.Param.Value)
	}
	r.mayAbort()
	r.nested(func() { r.perhaps(func() { r.operators(p, quoted) }) })
	if p.Length {
		return argv.Word{Text: numberMark}
	}
	many := p.Param != nil && p.Param.Value == "@" || p.Excl || indexText(p.Index) == "@" || p.Exp != nil && mayGiveMany(p.Exp.Word)
	return argv.Word{Text: argv.Hole, Splits: many}
}

// mayGiveMany reports whether a default such as that of "${x:-$@}" may be several words.
func mayGiveMany(word *syntax.Word) bool {
	if word == nil {
		return false
	}
	for _, part := range word.Parts {
		switch part := part.(type) {
		case *syntax.DblQuoted:
			return true
		case *syntax.ParamExp:
			if !isBare(part) || part.Param.Value == "@" {
				return true
			}
		}
	}
	return false
}

func indexText(index syntax.ArithmExpr) string {
	if word, ok := index.(*syntax.Word); ok {
		return word.Lit()
	}
	return ""
}

// operators reads all that ${…} holds besides a name.
func (r *reader) operators(p *syntax.ParamExp, quoted bool) {
	source := r.source(p)
	if p.Param == nil {
		r.doubt(source, "it is not bash's syntax")
		return
	}
	all := indexText(p.Index) == "@" || indexText(p.Index) == "*"
	if p.Excl && p.Names == 0 && (!all || p.Exp != nil || p.Repl != nil || p.Slice != nil) {
		r.unsure(source, "it reads a variable that another names, and a subscript there can run commands")
	}
	if !all {
		r.arithmetic(p, p.Index)
	}
	if p.Slice != nil {
		r.arithmetic(p, p.Slice.Offset)
		r.arithmetic(p, p.Slice.Length)
	}
	if p.Repl != nil {
		r.operand(p.Repl.Orig, quoted)
		r.operand(p.Repl.With, quoted)
	}
	if p.Exp == nil {
		return
	}
	word := r.operand(p.Exp.Word, quoted)
	switch p.Exp.Op {
	case syntax.DefaultUnset, syntax.DefaultUnsetOrNull:
		r.mention(word)
	case syntax.AssignUnset, syntax.AssignUnsetOrNull:
		r.mention(word)
		r.assign(p.Param.Value, *unknownWord(), false, source)
	case syntax.OtherParamOps:
		if p.Exp.Word == nil || p.Exp.Word.Lit() == "P" {
			r.unsure(source, "it expands a value as a prompt, which can run commands")
		}
	}
}

// operand reads a word in which bash may expand more than the parser sees.
// Quoted says that bash may not honour single quotes there.
func (r *reader) operand(word *syntax.Word, quoted bool) argv.Word {
	if word == nil {
		return argv.Word{}
	}
	var pieces []piece
	for i, part := range word.Parts {
		var hides bool
		switch part := part.(type) {
		case *syntax.SglQuoted:
			hides = quoted && (strings.ContainsAny(part.Value, "$`\"}") || part.Dollar && strings.ContainsAny(r.singleQuoted(part), "$`\"}'"))
		case *syntax.Lit:
			hides = strings.Contains(part.Value, "<(") || strings.Contains(part.Value, ">(")
		case *syntax.ParamExp:
			// The quotes around this one count for it too.
			pieces = r.expansion(pieces, part, true, quoted)
			continue
		}
		if hides {
			r.doubt(r.source(word), "bash may expand what the parser takes for text")
		}
		pieces = append(pieces, r.pieces(word.Parts[i:i+1], true)...)
	}
	return single(pieces)
}

func (r *reader) commandSubstitution(sub *syntax.CmdSubst, quoted bool) argv.Word {
	if sub.TempFile || sub.ReplyVar {
		r.doubt(r.source(sub), "bash 5.2 has no such substitution")
	}
	printed := &output{}
	r.substitution(func() {
		r.stdout = printed
		if sub.Backquotes {
			r.backquoted(sub, quoted)
		} else {
			r.stmts(sub.Stmts)
		}
	})
	if text := string(printed.text); !printed.blurred && !strings.Contains(text, argv.Hole) {
		return argv.Word{Text: strings.TrimRight(text, "\n")}
	}
	return argv.Word{Text: argv.Hole}
}

// backquoted reads `…` as bash does: it first finds the end, heeding no
// quotes, then drops backslashes, and only then parses.
func (r *reader) backquoted(sub *syntax.CmdSubst, quoted bool) {
	text := r.text[min(int(sub.Left.Offset())+1, len(r.text)):]
	end := 0
	for ; end < len(text) && text[end] != '`'; end++ {
		if text[end] == '\\' {
			end++
		}
	}
	if int(sub.Left.Offset())+1+end != int(sub.Right.Offset()) {
		r.doubt(r.source(sub), "bash ends these backquotes at another place than the parser")
	}
	escapable := "$`\\"
	if quoted {
		escapable += `"`
	}
	if r.inDocument && strings.Contains(text[:min(end, len(text))], `\"`) {
		r.doubt(r.source(sub), "bash may read these quotes in another way than the parser")
	}
	r.inDocument = false
	r.script(unescape(text[:min(end, len(text))], escapable), r.origin)
}

func (r *reader) processSubstitution(sub *syntax.ProcSubst) *argv.Word {
	printed := &output{}
	r.nested(func() {
		r.substitution(func() {
			if r.stdout = printed; sub.Op == syntax.CmdOut {
				r.stdin = unknownWord()
				printed.blur()
			}
			r.stmts(sub.Stmts)
		})
	})
	return printed.asInput()
}

func (r *reader) substitution(read func()) {
	r.substitutes = true
	r.subshell(func() {
		r.ownStdin, r.inSubstitution, r.inTest = nil, true, false
		read()
	})
}
