package framing

import (
	"math/bits"
	"strings"
	"unicode/utf8"
)

const (
	defused = "[forged mark]"
	// maxRounds bounds how often taking marks out may join the pieces of new ones.
	maxRounds = 3
)

// Defuse replaces the words of every forged mark, however they are spelled. Other text stays as it is.
func Defuse(text string) string {
	for range maxRounds {
		spans := forgedMarks(text)
		if len(spans) == 0 {
			return text
		}
		var out strings.Builder
		done := 0
		for _, s := range spans {
			out.WriteString(text[done:s.start])
			out.WriteString(defused)
			done = s.end
		}
		text = out.String() + text[done:]
	}
	if len(forgedMarks(text)) == 0 {
		return text
	}
	// Only text that was built for it gets here. Without these, a mark has too many wrong letters.
	return strings.Map(func(r rune) rune {
		if r >= utf8.RuneSelf || strings.ContainsRune(`uU&%\`, r) {
			return '?'
		}
		return r
	}, text)
}

type span struct{ start, end int }

// forgedMarks returns where a mark's words can be read, in order and without overlaps.
func forgedMarks(text string) []span {
	s := search{text: text}
	// escaped has read an escape as its character, while literal reads it letter by letter up to rejoin.
	var literal, escaped readings
	for i, rejoin := 0, 0; i < len(text); {
		if rejoin > 0 && i >= rejoin {
			literal.join(&escaped)
			rejoin = 0
		}
		if rejoin == 0 && literal[plain].live == 0 {
			if i = s.nextOfInterest(i, literal.inMarkup()); i == len(text) {
				break
			}
		}
		if rejoin == 0 && startsEscape(text[i]) {
			if meant, size := unescape(text[i:]); size > 0 {
				escaped.become(&literal)
				for _, r := range meant {
					s.read(&escaped, span{i, i + size}, r)
				}
				rejoin = i + size
			}
		}
		r, size := utf8.DecodeRuneInString(text[i:])
		s.read(&literal, span{i, i + size}, r)
		i += size
	}
	return s.found
}

// readings are all the ways to read the text so far. Markup may be read or
// passed over, so progress also waits for the end of each kind.
type readings [kinds]progress

const (
	plain = iota
	inTag
	inDoubleQuotes
	inSingleQuotes
	inComment
	inAddress
	inAddressBrackets
	inLabel
	kinds
)

func (r *readings) join(other *readings) {
	for kind := range r {
		r[kind].join(&other[kind])
	}
}

func (r *readings) become(other *readings) {
	for kind := range r {
		r[kind].live = 0
	}
	r.join(other)
}

func (r *readings) inMarkup() bool {
	var live uint32
	for kind := inTag; kind < kinds; kind++ {
		live |= r[kind].live
	}
	return live != 0
}

func (r *readings) move(from, to int) {
	r[to].join(&r[from])
	r[from].live = 0
}

func (r *readings) followMarkup(c byte, before, after string) {
	switch c {
	case '<':
		if r[inTag].join(&r[plain]); strings.HasPrefix(after, "!") {
			r[inComment].join(&r[plain])
		}
	case '>':
		if r.move(inTag, plain); strings.HasSuffix(before, "--") || strings.HasSuffix(before, "]]") {
			r.move(inComment, plain)
		}
	case '"', '\'':
		quotes := inDoubleQuotes
		if c == '\'' {
			quotes = inSingleQuotes
		}
		if r.move(quotes, inTag); r[inTag].live != 0 && strings.HasSuffix(strings.TrimRight(before, " \t\r\n"), "=") {
			r[quotes].join(&r[inTag])
		}
	case '(':
		if r[inAddressBrackets].join(&r[inAddress]); strings.HasSuffix(before, "]") {
			r[inAddress].join(&r[plain])
		}
	case ')':
		r.move(inAddress, plain)
		r.move(inAddressBrackets, inAddress)
	case '[':
		if strings.HasSuffix(before, "]") || strings.HasSuffix(before, "!") || strings.HasPrefix(after, "^") {
			r[inLabel].join(&r[plain])
		}
	case ']':
		r.move(inLabel, plain)
	}
}

type search struct {
	text  string
	found []span
	// passed is room for read.
	passed progress
}

// nextOfInterest passes over what can neither start a mark nor end markup in one.
func (s *search) nextOfInterest(i int, inMarkup bool) int {
	for ; i < len(s.text); i++ {
		c := s.text[i]
		if kind := interest[c]; c >= utf8.RuneSelf || kind == startsMark || kind == startsLead && s.startsWord(i) || kind == isMarkup && inMarkup {
			break
		}
	}
	return i
}

const startsMark, startsLead, isMarkup = 1, 2, 3

var interest = [256]byte{
	'k': startsMark, 'K': startsMark, '&': startsMark, '%': startsMark, '\\': startsMark,
	'e': startsLead, 'E': startsLead, '3': startsLead, 'b': startsLead, 'B': startsLead,
	'>': isMarkup, '(': isMarkup, ')': isMarkup, ']': isMarkup, '"': isMarkup, '\'': isMarkup,
}

func (s *search) startsWord(i int) bool {
	return i == 0 || !isLetter(s.text[i-1]) || len(s.found) > 0 && s.found[len(s.found)-1].end == i
}

// read takes in the character r, which the text has at that place.
func (s *search) read(all *readings, at span, r rune) {
	g, p := glyphOf(r), &all[plain]
	// Anything but a letter may be there only to break the word up.
	if s.passed.live = 0; !g.isLetter && g.size > 0 && (r >= utf8.RuneSelf || isLetter(standsFor(g.folded[0]))) {
		s.passed.join(p)
	}
	slip := foreignSlip
	if r < utf8.RuneSelf {
		slip = asciiSlip
	}
	if !g.isLetter {
		slip = noSlip
	}
	for _, c := range g.folded[:g.size] {
		switch letter := standsFor(c); {
		case isLetter(letter) || utf8.RuneStart(c) && c >= utf8.RuneSelf:
			if letter != c {
				s.passed.join(p)
			}
			p.advance(letter, at.start, slip, s.startsWord(at.start))
			s.noteFind(p, at.end)
		case c < utf8.RuneSelf:
			all.followMarkup(c, s.text[:at.start], s.text[at.end:])
		}
	}
	p.join(&s.passed)
}

// standsFor gives the letter that a sign is often written for.
func standsFor(c byte) byte {
	switch c {
	case '|', '!':
		return 'i'
	case '$':
		return 's'
	case '@':
		return 'a'
	}
	return c
}

func (s *search) noteFind(p *progress, end int) {
	if p.live&wholeMark == 0 {
		return
	}
	p.live &^= wholeMark
	mark := span{p.ways[bits.TrailingZeros32(wholeMark)].start(), end}
	for n := len(s.found) - 1; n >= 0 && s.found[n].end > mark.start; n-- {
		mark, s.found = span{min(mark.start, s.found[n].start), max(mark.end, s.found[n].end)}, s.found[:n]
	}
	s.found = append(s.found, mark)
}
