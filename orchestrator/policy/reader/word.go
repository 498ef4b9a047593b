package reader

import (
	"slices"
	"strings"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"

	"github.com/koloni-dev/koloni/orchestrator/policy/argv"
)

// A piece is a stretch of a word after expansion.
type piece struct {
	argv.Word
	// bare says that wildcards in it match files.
	bare bool
	// gap ends one field, and has no text.
	gap bool
}

func quotedPiece(text string) piece { return piece{Word: argv.Word{Text: text}} }

func unknownWord() *argv.Word { return &argv.Word{Text: argv.Hole} }

// fields expands words as a command's arguments. They may have marks.
func (r *reader) fields(words []*syntax.Word) []argv.Word {
	fields := make([]argv.Word, 0, len(words))
	for _, word := range words {
		if lit, ok := word.Parts[0].(*syntax.Lit); ok && len(word.Parts) == 1 && isInert(lit.Value) {
			fields = append(fields, argv.Word{Text: lit.Value})
			continue
		}
		variants, whole := r.braces(word)
		for _, variant := range variants {
			pieces := r.pieces(variant.Parts, false)
			if !whole {
				pieces, r.line.Known = []piece{{Word: argv.Word{Text: argv.Hole, Splits: true}}}, false
			}
			for len(pieces) > 0 {
				end := slices.IndexFunc(pieces, func(p piece) bool { return p.gap })
				if end < 0 {
					end = len(pieces)
				}
				if end > 0 {
					fields = append(fields, assemble(pieces[:end]))
				}
				pieces = pieces[min(end+1, len(pieces)):]
			}
		}
	}
	return fields
}

// isInert reports whether unquoted text stands for itself.
func isInert(text string) bool {
	for i := range len(text) {
		switch text[i] {
		case '\\', '*', '?', '[', '{', '~', maskedHole[0], maskedReturn[0]:
			return false
		}
	}
	return text != ""
}

// unsplit expands a word that is neither split nor matched against files, such
// as an assignment's value. It may have marks.
func (r *reader) unsplit(word *syntax.Word) argv.Word {
	if word == nil {
		return argv.Word{}
	}
	return single(r.pieces(word.Parts, true))
}

func single(pieces []piece) argv.Word {
	for i, p := range pieces {
		if p.gap {
			pieces[i].Text = " "
		}
		pieces[i].bare = false
	}
	word := assemble(pieces)
	word.Splits = false
	return word
}

// assemble joins the pieces of one field.
func assemble(pieces []piece) (word argv.Word) {
	var text strings.Builder
	var matches, opened bool
	for _, p := range pieces {
		if len(pieces) == 1 {
			word.Text = p.Text
		} else {
			text.WriteString(p.Text)
			word.Text = text.String()
		}
		word.Splits = word.Splits || p.Splits
		matches = matches || p.Glob != ""
		if p.bare {
			_, rest, opens := strings.Cut(p.Text, "[")
			matches = matches || strings.ContainsAny(p.Text, "*?") || strings.Contains(rest, "]") || opened && strings.Contains(p.Text, "]")
			opened = opened || opens
		}
	}
	if !matches {
		return word
	}
	var glob []byte
	for _, p := range pieces {
		switch {
		case p.Glob != "":
			glob = append(glob, p.Glob...)
		case p.bare:
			glob = append(glob, p.Text...)
		default:
			for _, c := range []byte(p.Text) {
				if strings.IndexByte(`*?[]\`, c) >= 0 {
					glob = append(glob, '\\')
				}
				glob = append(glob, c)
			}
		}
	}
	word.Glob = string(glob)
	return word
}

// braces expands a word's braces. If that gives too much, it returns the word itself and false.
func (r *reader) braces(word *syntax.Word) (variants []*syntax.Word, whole bool) {
	split := *word
	if !syntax.SplitBraces(&split) {
		return []*syntax.Word{word}, true
	}
	r.bashOnly(word)
	size := r.size(word)
	for variant, err := range expand.BracesSeq(nil, &split) {
		if err != nil || len(variants) == maxBraceWords || !r.afford(size) {
			return []*syntax.Word{word}, false
		}
		variant.Parts = r.rejoin(variant.Parts, word)
		variants = append(variants, variant)
	}
	return variants, true
}

// rejoin mends the seams of a brace expansion, which bash reads only afterwards.
func (r *reader) rejoin(parts []syntax.WordPart, word *syntax.Word) (whole []syntax.WordPart) {
	for i := 0; i < len(parts); {
		var run strings.Builder
		for ; i < len(parts); i++ {
			lit, ok := parts[i].(*syntax.Lit)
			if !ok {
				break
			}
			if lit.Value == "`" || lit.Value == `\` || lit.Value == "$" {
				r.doubt(r.source(word), "its braces make shell syntax")
			}
			run.WriteString(lit.Value)
		}
		if text := run.String(); text != "" {
			// $a{b,c} reads the variables ab and ac.
			if last := len(whole) - 1; last >= 0 && syntax.ValidName("_"+text[:1]) {
				if param, ok := whole[last].(*syntax.ParamExp); ok && param.Short {
					whole[last], text = &syntax.Lit{Value: maskedHole}, ""
				}
			}
			whole = append(whole, &syntax.Lit{Value: text})
		}
		if i < len(parts) {
			whole = append(whole, parts[i])
			i++
		}
	}
	return whole
}

// pieces expands what is outside quotes. Where whole is set, values are not split.
func (r *reader) pieces(parts []syntax.WordPart, whole bool) []piece {
	pieces := make([]piece, 0, len(parts))
	for i, part := range parts {
		switch part := part.(type) {
		case *syntax.Lit:
			text := part.Value
			if i == 0 {
				pieces, text = r.tilde(pieces, text, len(parts) == 1)
			}
			pieces = r.literal(pieces, text)
		case *syntax.SglQuoted:
			pieces = append(pieces, quotedPiece(r.singleQuoted(part)))
		case *syntax.DblQuoted:
			if part.Dollar {
				r.bashOnly(part)
			}
			if len(part.Parts) == 0 {
				pieces = append(pieces, piece{})
			}
			pieces = r.doubleQuoted(pieces, part.Parts, "$`\\\"")
		case *syntax.ExtGlob:
			pieces = append(pieces, r.extendedGlob(part))
		case *syntax.ProcSubst:
			r.processSubstitution(part)
			pieces, r.line.Known = append(pieces, quotedPiece(descriptors+argv.Hole)), false
		default:
			pieces = r.expansion(pieces, part, whole, false)
		}
	}
	return pieces
}

// tilde expands the start of a word, and returns the rest of text.
func (r *reader) tilde(pieces []piece, text string, isAll bool) ([]piece, string) {
	if !strings.HasPrefix(text, "~") {
		return pieces, text
	}
	prefix, _, hasSlash := strings.Cut(text, "/")
	prefix, _, hasColon := strings.Cut(prefix, ":")
	if !hasSlash && !hasColon && !isAll || strings.ContainsAny(prefix, `\*?[`) {
		return pieces, text
	}
	value := argv.Word{Text: argv.Hole}
	switch prefix {
	case "~":
		value = r.value("HOME")
	case "~+":
		value = r.value("PWD")
	}
	r.line.Known = r.line.Known && value.Known()
	return append(pieces, piece{Word: value}), text[len(prefix):]
}

// literal adds unquoted text, in which a backslash quotes the next byte.
func (r *reader) literal(pieces []piece, text string) []piece {
	text = unmask(text)
	splits := strings.Contains(text, argv.Hole)
	r.line.Known = r.line.Known && !splits
	for text != "" {
		before, after, escapes := strings.Cut(text, `\`)
		if before != "" {
			pieces = append(pieces, piece{Word: argv.Word{Text: before, Splits: splits}, bare: true})
		}
		switch {
		case !escapes:
		case after == "":
			pieces = append(pieces, quotedPiece(`\`))
		case after[0] == '\n':
			after = after[1:]
		default:
			pieces, after = append(pieces, quotedPiece(after[:1])), after[1:]
		}
		text = after
	}
	return pieces
}

func (r *reader) singleQuoted(part *syntax.SglQuoted) string {
	if !part.Dollar {
		return unmask(part.Value)
	}
	r.bashOnly(part)
	text, err := expand.Literal(nil, &syntax.Word{Parts: []syntax.WordPart{part}})
	if err != nil || strings.Contains(part.Value, maskedReturn) {
		return argv.Hole
	}
	return strings.ToValidUTF8(strings.ReplaceAll(text, maskedHole, argv.Hole), argv.Hole)
}

// doubleQuoted adds parts in which a backslash quotes only the escapable bytes.
func (r *reader) doubleQuoted(pieces []piece, parts []syntax.WordPart, escapable string) []piece {
	for _, part := range parts {
		if lit, ok := part.(*syntax.Lit); ok {
			pieces = append(pieces, quotedPiece(unescape(unmask(lit.Value), escapable)))
		} else {
			pieces = r.expansion(pieces, part, true, true)
		}
	}
	return pieces
}

// unescape drops line continuations, and each backslash before an escapable byte.
func unescape(text, escapable string) string {
	if !strings.Contains(text, `\`) {
		return text
	}
	plain := make([]byte, 0, len(text))
	for i := 0; i < len(text); i++ {
		if text[i] == '\\' && i+1 < len(text) {
			if text[i+1] == '\n' {
				i++
				continue
			}
			if strings.IndexByte(escapable, text[i+1]) >= 0 {
				i++
			}
		}
		plain = append(plain, text[i])
	}
	return string(plain)
}

// extendedGlob reads @(a|b) and its kind, which only [[ ]] has by default.
func (r *reader) extendedGlob(glob *syntax.ExtGlob) piece {
	source, pattern := r.source(glob), unmask(glob.Pattern.Value)
	if !r.inTest && !r.extendedGlobs || strings.ContainsAny(pattern, "$`'\"\\<>") {
		r.doubt(source, "bash does not read it as an extended pattern")
		// As a command, !(x) runs x.
		if glob.Op == syntax.GlobExcept {
			r.nested(func() { r.subshell(func() { r.script(pattern, source) }) })
		}
	}
	return quotedPiece(argv.Hole)
}
