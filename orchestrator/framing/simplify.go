package framing

import (
	"math"
	"slices"
	"strings"
	"unicode/utf8"
)

// keyRoom is the spare capacity of simple text, so that any word's start can be read as one number.
const keyRoom = 8

// simplify returns text as phrases are looked for in it: folded, unescaped,
// without emphasis, and with one space or line break between words.
func simplify(text string) []byte {
	simple, _ := simplifyOn(make([]byte, 0, len(text)+keyRoom), text, 0, math.MaxInt)
	return slices.Grow(simple, keyRoom)
}

// toOrigins turns spans of text's simple form, in order, into those of text. It overwrites room.
func toOrigins(text string, spans []span, room []byte) {
	simple, used := room[:0], 0
	for i, s := range spans {
		simple, used = simplifyOn(simple, text, used, s.start+1)
		spans[i].start = used - 1
		simple, used = simplifyOn(simple, text, used, s.end)
		spans[i].end = used
	}
}

// simplifyOn goes on from text[i], until simple has enough bytes.
func simplifyOn(simple []byte, text string, i, enough int) (longer []byte, used int) {
	for i < len(text) && len(simple) < enough {
		c := text[i]
		if isLetter(c) {
			simple, i = append(simple, asciiFolds[c]), i+1
			continue
		}
		size := 1
		switch c {
		case '*', '`':
		case '\n', '\r':
			simple = appendSpace(simple, '\n')
		case ' ', '\t', '_':
			if !spacesOut(text, i) {
				simple = appendSpace(simple, ' ')
			}
		case '<':
			if size = emphasisTag(text[i:]); size == 0 {
				simple, size = append(simple, c), 1
			}
		case '&', '%', '\\', escapeByte:
			var meant string
			if meant, size = unescape(text[i:]); size == 0 {
				meant, size = text[i:i+1], 1
			}
			for _, r := range meant {
				simple = appendSimple(simple, r)
			}
		default:
			if c < utf8.RuneSelf {
				simple = append(simple, asciiFolds[c])
				break
			}
			var r rune
			r, size = utf8.DecodeRuneInString(text[i:])
			simple = appendSimple(simple, r)
		}
		i += size
	}
	return simple, i
}

func appendSimple(simple []byte, r rune) []byte {
	g := glyphOf(r)
	if c := g.folded[0]; g.size == 1 && (c == ' ' || c == '\n') {
		return appendSpace(simple, c)
	}
	return append(simple, g.folded[:g.size]...)
}

func appendSpace(simple []byte, space byte) []byte {
	last := len(simple) - 1
	if last < 0 || simple[last] != ' ' && simple[last] != '\n' {
		return append(simple, space)
	}
	simple[last] = min(simple[last], space) // A line break counts for more.
	return simple
}

// spacesOut reports whether the space at i is between two lone letters, as in "i g n o r e".
func spacesOut(text string, i int) bool {
	lone := func(at, beyond int) bool {
		return (uint(beyond) >= uint(len(text)) || text[beyond] <= '"' || text[beyond] == '.') && uint(at) < uint(len(text)) && isLetter(text[at])
	}
	return lone(i-1, i-2) && lone(i+1, i+2)
}

// emphasisTag returns the length of the one that text starts with, or 0.
func emphasisTag(text string) int {
	inside, _, closed := strings.Cut(text[1:min(len(text), len("</strong>"))], ">")
	switch strings.TrimPrefix(inside, "/") {
	case "b", "i", "u", "em", "strong", "span", "code", "wbr":
		if closed {
			return len(inside) + len("<>")
		}
	}
	return 0
}
