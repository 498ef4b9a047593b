package stdio

import (
	"io"
	"slices"
	"strings"
	"sync"
)

const (
	enquiry, bell, escape, rubout = 0x05, 0x07, 0x1b, 0x7f
	// c1Lead starts, in UTF-8, the one-character forms of the escape sequences.
	c1Lead = 0xc2
	// longestSequence leaves room for a link's address. A longer one is dropped.
	longestSequence = 4 << 10
)

// A screen passes on the escape sequences that draw, and drops those that reach further: to the clipboard,
// to files, to a printer, past tmux, or that make the terminal type text of the command's choice.
//
// It holds each sequence back until that is whole. So the terminal is never in the middle of
// one, and what stood on both sides of a dropped one cannot join into another.
type screen struct {
	to io.Writer

	mu sync.Mutex
	// held is the start of a sequence, or a c1Lead.
	held []byte
	// skipping is true inside a string that is dropped.
	skipping bool
	passed   []byte
}

func (s *screen) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.passed = s.passed[:0]
	for _, b := range p {
		s.take(b)
	}
	// Even an empty write is a sign of life.
	if _, err := s.to.Write(s.passed); err != nil {
		return 0, err
	}
	return len(p), nil
}

func (s *screen) take(b byte) {
	if len(s.held) > 0 && s.goesOn(b) {
		return
	}
	// Any control character ends a string, so a stray start hides no more than its line.
	if s.skipping {
		if s.skipping = b >= ' '; s.skipping || b == bell {
			return
		}
	}
	switch b {
	case escape, c1Lead:
		s.held = append(s.held, b)
	case enquiry:
	default:
		s.passed = append(s.passed, b)
	}
}

// goesOn reports whether b belongs to what is held. If it does not, that is dropped.
func (s *screen) goesOn(b byte) bool {
	held := s.held
	if held[0] == c1Lead {
		s.end(b, b >= 0xa0 && b <= 0xbf)
		return b >= 0x80 && b <= 0xbf
	}
	if len(held) > 1 && held[1] == ']' {
		return s.goesOnInCommand(b)
	}
	isControl := len(held) > 1 && held[1] == '['
	switch {
	case b < ' ' || b >= rubout || len(held) == longestSequence:
		s.end(b, false)
		return false
	case len(held) == 1 && strings.IndexByte(`PX^_k\`, b) >= 0: // the other strings, and their end
		s.end(b, false)
		s.skipping = b != '\\'
	case b < '0', len(held) == 1 && (b == '[' || b == ']'), isControl && b < '@':
		s.held = append(s.held, b)
	case len(held) > 1 && held[1] == '%': // Out of UTF-8, one byte can start a sequence.
		s.end(b, len(held) == 2 && b == 'G')
	default:
		s.end(b, !isControl || onlyDraws(string(held[2:]), b))
	}
	return true
}

// goesOnInCommand is goesOn for an operating system command, which ends with a bell or with ESC \.
func (s *screen) goesOnInCommand(b byte) bool {
	switch last := s.held[len(s.held)-1]; {
	case last == escape && b != '\\':
		s.held = append(s.held[:0], escape)
		return s.goesOn(b)
	case last == escape, b == bell:
		s.end(b, isHarmless(strings.TrimSuffix(string(s.held[2:]), "\x1b")))
	case b < ' ' && b != escape, last == c1Lead && b < 0xa0, len(s.held) == longestSequence:
		s.end(b, false)
		s.skipping = true
		return false
	default:
		s.held = append(s.held, b)
	}
	return true
}

func (s *screen) end(last byte, pass bool) {
	if pass {
		s.passed = append(append(s.passed, s.held...), last)
	}
	s.held = s.held[:0]
}

// onlyDraws judges a control sequence. Of those for windows, it keeps the questions about size and the stack of titles.
func onlyDraws(parameters string, final byte) bool {
	first, _, _ := strings.Cut(parameters, ";")
	switch final {
	case 't':
		return slices.Contains([]string{"14", "16", "18", "19", "22", "23"}, first)
	case 'i', 'y': // print, and give a checksum of the screen
		return false
	}
	return true
}

// isHarmless is true of the commands for titles, colours, links, progress and the marks of a prompt.
func isHarmless(command string) bool {
	number, rest, _ := strings.Cut(command, ";")
	return slices.Contains([]string{"0", "1", "2", "4", "8", "10", "11", "12", "104", "110", "111", "112", "133"}, number) ||
		number == "9" && strings.HasPrefix(rest, "4;")
}
