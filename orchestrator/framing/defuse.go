package framing

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	// keyword is the words that both marks have, folded.
	keyword = "koioniuntrusteddata"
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
	// Only text that was built for it gets here. No mark can start without these.
	return strings.Map(func(r rune) rune {
		if strings.ContainsAny(string(appendFolded(nil, r)), keyword[:1]+`&%\`) {
			return '?'
		}
		return r
	}, text)
}

type span struct{ start, end int }

// forgedMarks returns where the keyword can be read, in order and without overlaps.
func forgedMarks(text string) []span {
	var (
		s search
		// escaped has read an escape as its character, while s reads it letter by letter up to rejoin.
		escaped readings
		rejoin  int
	)
	for i := 0; i < len(text); {
		if rejoin > 0 && i >= rejoin {
			s.join(&escaped)
			rejoin = 0
		}
		if rejoin == 0 && s.plain.live == 0 {
			if i += s.nextOfInterest(text[i:]); i == len(text) {
				break
			}
		}
		if meant, size := unescape(text[i:]); size > 0 && rejoin == 0 {
			literal := s.readings
			for _, r := range meant {
				s.read(text, span{i, i + size}, r)
			}
			s.readings, escaped, rejoin = literal, s.readings, i+size
		}
		r, size := utf8.DecodeRuneInString(text[i:])
		s.read(text, span{i, i + size}, r)
		i += size
	}
	return s.found
}

// progress says which beginnings of the keyword have just been read: bit n of
// live is for the first n+1 letters, and starts[n] is where they started.
type progress struct {
	live   uint32
	starts [len(keyword)]int
}

func (p *progress) add(n, start int) {
	if p.live&(1<<n) == 0 || start > p.starts[n] {
		p.live, p.starts[n] = p.live|1<<n, start
	}
}

func (p *progress) join(other *progress) {
	for n := 0; other.live>>n != 0; n++ {
		if other.live&(1<<n) != 0 {
			p.add(n, other.starts[n])
		}
	}
}

func (p *progress) advance(letter byte, at int) {
	before := p.live
	p.live = 0
	for n := len(keyword) - 1; n > 0 && before != 0; n-- {
		if before&(1<<(n-1)) != 0 && keyword[n] == letter {
			p.add(n, p.starts[n-1])
		}
	}
	if letter == keyword[0] {
		p.add(0, at)
	}
}

// readings are all the ways to read the text so far. Markup may be read or
// passed over, so progress also waits for the end of each kind.
type readings struct {
	plain, tag, comment, address, label progress
	// quote is the one that an attribute's value is open with.
	quote byte
}

func (r *readings) join(other *readings) {
	r.plain.join(&other.plain)
	r.tag.join(&other.tag)
	r.comment.join(&other.comment)
	r.address.join(&other.address)
	r.label.join(&other.label)
}

type search struct {
	readings
	found []span
}

// nextOfInterest passes over what can neither start a mark nor end markup in one.
func (s *search) nextOfInterest(text string) int {
	inMarkup := s.tag.live|s.comment.live|s.address.live|s.label.live != 0
	for i := range len(text) {
		if kind := interest[text[i]]; kind == startsMark || kind == endsMarkup && inMarkup {
			return i
		}
	}
	return len(text)
}

const startsMark, endsMarkup = 1, 2

// interest has the first byte of every character beyond ASCII too.
var interest = [256]byte{
	'k': 1, 'K': 1, '&': 1, '%': 1, '\\': 1, '>': 2, ')': 2, ']': 2, '"': 2, '\'': 2,
	0xc2: 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1,
	0xe0: 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1,
}

// read takes in the character r, which text has at that place.
func (s *search) read(text string, at span, r rune) {
	var buffer [40]byte
	folded := appendFolded(buffer[:0], r)
	// Anything but a letter may be there only to break the word up.
	var passed progress
	if !unicode.IsLetter(r) || unicode.Is(unicode.Lm, r) {
		passed = s.plain
	}
	for _, c := range folded {
		switch letter := standsFor(c); {
		case letter != c:
			before := s.plain
			s.plain.advance(letter, at.start)
			s.plain.join(&before)
		case isLetter(c) || c >= utf8.RuneSelf:
			s.plain.advance(c, at.start)
		default:
			s.followMarkup(text, at, c)
		}
		s.noteFind(at.end)
	}
	s.plain.join(&passed)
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

func (s *search) followMarkup(text string, at span, c byte) {
	before, after := text[:at.start], text[at.end:]
	resume := func(waiting *progress) {
		s.plain.join(waiting)
		waiting.live = 0
	}
	switch {
	case c == '<':
		if s.tag.join(&s.plain); strings.HasPrefix(after, "!--") {
			s.comment.join(&s.plain)
		}
	case c == '>':
		if s.plain.join(&s.tag); s.quote == 0 {
			s.tag.live = 0
		}
		if strings.HasSuffix(before, "--") {
			resume(&s.comment)
		}
	case c == s.quote:
		s.quote = 0
	case (c == '"' || c == '\'') && s.quote == 0 && s.tag.live != 0 && strings.HasSuffix(before, "="):
		s.quote = c
	case c == '(' && strings.HasSuffix(before, "]"):
		s.address.join(&s.plain)
	case c == ')':
		resume(&s.address)
	case c == '[' && (strings.HasSuffix(before, "]") || strings.HasPrefix(after, "^")):
		s.label.join(&s.plain)
	case c == ']':
		resume(&s.label)
	}
}

func (s *search) noteFind(end int) {
	const last = len(keyword) - 1
	if s.plain.live&(1<<last) == 0 {
		return
	}
	s.plain.live &^= 1 << last
	mark := span{s.plain.starts[last], end}
	for n := len(s.found) - 1; n >= 0 && s.found[n].end > mark.start; n-- {
		mark, s.found = span{min(mark.start, s.found[n].start), max(mark.end, s.found[n].end)}, s.found[:n]
	}
	s.found = append(s.found, mark)
}
