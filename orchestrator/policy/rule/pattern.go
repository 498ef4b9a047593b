// Package rule makes and matches the patterns of allow and deny rules. An allow
// rule is matched narrowly and a deny rule generously, so that a doubt asks.
package rule

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"mvdan.cc/sh/v3/syntax"

	"github.com/koloni-dev/koloni/internal/fault"
)

// MaxBytes is the longest pattern, as it is written.
const MaxBytes = 1024

// A Pattern is the first words of a command.
type Pattern []string

// Parse reads a pattern as people write it in settings: words with a shell's
// quoting. A " *" or ":*" at the end says nothing more, and is dropped.
func Parse(text string) (Pattern, error) {
	if len(text) > MaxBytes {
		return nil, fault.TooLarge.Errorf("a rule has at most %d bytes; write only the first words of a command, such as \"npm test\"", MaxBytes)
	}
	p, problem := parse(strings.TrimSpace(text))
	if problem != "" {
		return nil, fault.Invalid.Errorf("the rule %q %s; write the first words of one command, such as \"npm test\", which also matches \"npm test --watch\"", text, problem)
	}
	return p, nil
}

func parse(text string) (p Pattern, problem string) {
	if !printable(strings.ReplaceAll(text, "\t", " ")) {
		return nil, "has a line break or an invisible character"
	}
	if strings.HasSuffix(text, " *") || strings.HasSuffix(text, ":*") {
		text = text[:len(text)-2]
	}
	for word, err := range syntax.NewParser().WordsSeq(strings.NewReader(text)) {
		if err != nil {
			return nil, "has an operator, a redirect, a bracket or an open quote"
		}
		literal, problem := unquote(word.Parts, false)
		if problem != "" {
			return nil, problem
		}
		p = append(p, literal)
	}
	switch {
	case len(p) == 0 || p[0] == "":
		return nil, "names no program"
	case strings.Contains(p[0], "="):
		return nil, "starts with a variable"
	case !p.writable():
		return nil, "has an invisible character, or is too long"
	}
	return p, ""
}

func unquote(parts []syntax.WordPart, quoted bool) (text, problem string) {
	var out strings.Builder
	for _, part := range parts {
		switch part := part.(type) {
		case *syntax.Lit:
			text, problem = unescape(part.Value, quoted)
		case *syntax.DblQuoted:
			text, problem = unquote(part.Parts, true)
		case *syntax.SglQuoted:
			if text = part.Value; part.Dollar {
				problem = "has $'…' quotes"
			}
		default:
			problem = "has a variable or a substitution"
		}
		if problem != "" {
			return "", problem
		}
		out.WriteString(text)
	}
	return out.String(), ""
}

func unescape(literal string, quoted bool) (text, problem string) {
	var out strings.Builder
	for i := 0; i < len(literal); i++ {
		if literal[i] == '\\' && i+1 < len(literal) && (!quoted || strings.IndexByte("$`\"\\", literal[i+1]) >= 0) {
			i++
		} else if !quoted && strings.IndexByte("*?[{", literal[i]) >= 0 {
			return "", "has a wildcard other than one * at its end"
		}
		out.WriteByte(literal[i])
	}
	return out.String(), ""
}

// String writes p so that Parse reads it back.
func (p Pattern) String() string {
	words := make([]string, len(p))
	for i, word := range p {
		if words[i] = word; word == "" || strings.ContainsAny(word, " !\"#$&'()*;<>?[\\]`{|}") {
			words[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(words, " ")
}

// writable reports whether a person could read p, and Parse could read it back.
func (p Pattern) writable() bool {
	text := p.String()
	return len(text) <= MaxBytes && printable(text) && p[0] != "" && !strings.Contains(p[0], "=")
}

func printable(text string) bool {
	return utf8.ValidString(text) && !strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) })
}
