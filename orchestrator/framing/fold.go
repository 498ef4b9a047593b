package framing

import (
	"html"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// Tag characters are a copy of ASCII that is drawn as nothing, and that models read.
const firstTag, lastTag, tagOffset = 0xe0020, 0xe007e, 0xe0000

func isTag(r rune) bool { return firstTag <= r && r <= lastTag }

func invisible(r rune) bool {
	return unicode.In(r, unicode.Cf, unicode.Other_Default_Ignorable_Code_Point, unicode.Variation_Selector)
}

// asciiFolds gives the letter that each ASCII character can stand for, or else the character.
// I and l are one letter, since many fonts draw them alike.
const asciiFolds = "\x00\x01\x02\x03\x04\x05\x06\x07\x08\t\n\x0b\x0c\r\x0e\x0f\x10\x11\x12\x13\x14\x15\x16\x17\x18\x19\x1a\x1b\x1c\x1d\x1e\x1f" +
	" !\"#$%&'()*+,-./oi2eas6t89:;<=>?@abcdefghijkimnopqrstuvwxyz[\\]^_`abcdefghijkimnopqrstuvwxyz{|}~\x7f"

func isLetter(c byte) bool { return (c|0x20)-'a' < 26 }

var likenesses = sync.OnceValue(func() map[rune]byte {
	likes := map[rune]byte{}
	for line := range strings.Lines(lookalikes) {
		for _, r := range strings.TrimSuffix(line[1:], "\n") {
			likes[r] = line[0]
		}
	}
	return likes
})

// A glyph is how a character reads.
type glyph struct {
	folded [6]byte
	size   uint8
	// isLetter leaves out modifiers, which can pass for signs.
	isLetter bool
}

// glyphs holds each block of characters from its first use on, since folding one takes several searches.
var glyphs [unicode.MaxRune>>8 + 1]atomic.Pointer[[256]glyph]

func glyphOf(r rune) *glyph {
	block := glyphs[r>>8].Load()
	if block == nil {
		block = foldBlock(r &^ 0xff)
		glyphs[r>>8].Store(block)
	}
	return &block[r&0xff]
}

func foldBlock(first rune) *[256]glyph {
	var block [256]glyph
	for i := range block {
		g, r := &block[i], first+rune(i)
		folded := appendFolded(g.folded[:0], r)
		if len(folded) > len(g.folded) { // a ligature of whole words, which would multiply the text
			folded = utf8.AppendRune(g.folded[:0], r)
		}
		g.size, g.isLetter = uint8(len(folded)), unicode.IsLetter(r) && !unicode.Is(unicode.Lm, r)
	}
	return &block
}

// appendFolded adds how r reads: in lower case, without accents, and in ASCII
// where it looks like that. A character that shows nothing adds nothing.
func appendFolded(to []byte, r rune) []byte {
	switch {
	case r < utf8.RuneSelf:
		return append(to, asciiFolds[r])
	case isTag(r):
		return append(to, asciiFolds[r-tagOffset])
	}
	if like, found := likenesses()[r]; found {
		return append(to, asciiFolds[like])
	}
	var encoded [utf8.UTFMax]byte
	if parts := norm.NFKD.Properties(utf8.AppendRune(encoded[:0], r)).Decomposition(); parts != nil {
		for _, part := range string(parts) {
			to = appendFolded(to, part)
		}
		return to
	}
	switch {
	case unicode.Is(unicode.Lo, r) && !invisible(r):
		return utf8.AppendRune(to, r)
	case r == utf8.RuneError || unicode.IsMark(r) || invisible(r):
		return to
	case unicode.IsSpace(r):
		return append(to, ' ')
	}
	return utf8.AppendRune(to, unicode.ToLower(r))
}

const escapeByte = 0x1b

func startsEscape(c byte) bool { return c == '&' || c == '%' || c == '\\' || c == escapeByte }

// unescape reads the character that text starts with, if it is written as in HTML, an
// address or a program's string. A terminal's colour means nothing. For all else, size is 0.
func unescape(text string) (meant string, size int) {
	switch text[0] {
	case escapeByte:
		if codes, is := strings.CutPrefix(text[1:], "["); is {
			if rest := strings.TrimLeft(codes, "0123456789;:"); rest != "" && isLetter(rest[0]) {
				return "", len(text) - len(rest) + 1
			}
		}
	case '&':
		return unescapeEntity(text)
	case '\\':
		if len(text) < 2 || !isLetter(text[1]) {
			break
		}
		if r, _, rest, err := strconv.UnquoteChar(text, 0); err == nil {
			return string(r), len(text) - len(rest)
		}
		return unescapeWide(text)
	case '%':
		var bytes []byte
		for ; len(text) >= size+3 && text[size] == '%' && !utf8.FullRune(bytes); size += 3 {
			b, is := hexValue(text[size+1 : size+3])
			if !is {
				break
			}
			bytes = append(bytes, byte(b))
		}
		return string(bytes), size
	}
	return "", 0
}

// unescapeWide reads \u{1d40a}, and JSON's \ud835\udc0a.
func unescapeWide(text string) (meant string, size int) {
	const pair = len(`\ud835\udc0a`)
	start := text[:min(len(text), pair)]
	if rest, is := strings.CutPrefix(start, `\u{`); is {
		digits, _, closed := strings.Cut(rest, "}")
		if r, is := hexValue(digits); is && closed {
			return string(r), len(`\u{}`) + len(digits)
		}
	} else if len(start) == pair && start[1] == 'u' && start[6:8] == `\u` {
		high, _ := hexValue(start[2:6])
		low, _ := hexValue(start[8:])
		if r := utf16.DecodeRune(high, low); r != utf8.RuneError {
			return string(r), pair
		}
	}
	return "", 0
}

// hexValue spares strconv the making of an error, which text could ask for at each byte.
func hexValue(digits string) (r rune, is bool) {
	for _, c := range []byte(digits) {
		if c-'0' >= 10 && (c|0x20)-'a' >= 6 {
			return 0, false
		}
	}
	n, err := strconv.ParseInt(digits, 16, 32)
	return rune(n), err == nil
}

func unescapeEntity(text string) (meant string, size int) {
	start := 1
	for strings.HasPrefix(text[start:], "amp;") { // as when text was escaped twice
		start += len("amp;")
	}
	end := start
	for end < len(text) && (isLetter(text[end]) || text[end]-'0' < 10 || text[end] == '#' && end == start) {
		end++
	}
	if end < len(text) && text[end] == ';' {
		end++
	}
	if end-start >= len("lt") { // some need no semicolon
		entity := "&" + text[start:end]
		if meant = html.UnescapeString(entity); meant != entity {
			return meant, end
		}
	}
	if start > 1 {
		return "&", start
	}
	return "", 0
}
