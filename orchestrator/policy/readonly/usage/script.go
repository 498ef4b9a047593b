package usage

import "strings"

// Effects are what a sed or awk script does besides printing.
type Effects struct {
	// Reads and Writes hold the files that it names. One that it computes is a Hole.
	Reads, Writes []string
	Runs          bool
	// Unclear says that the script is not known, or could not be scanned to its end.
	Unclear bool
}

// Script scans the call's script. It returns false if the call has none in its text.
func (in *Invocation) Script() (effects Effects, found bool) {
	var pieces []string
	var language Role
	for _, args := range [][]Arg{in.Values, in.Operands} {
		for _, arg := range args {
			if arg.Role != Sed && arg.Role != Awk {
				continue
			}
			if !arg.Known() || arg.Glob != "" {
				return Effects{Unclear: true}, true
			}
			pieces, language = append(pieces, arg.Text), arg.Role
		}
	}
	if pieces == nil {
		return effects, false
	}
	s := &scanner{rest: strings.Join(pieces, "\n")}
	if language == Sed {
		s.Unclear = !s.sedScript()
	} else {
		s.Unclear = !s.awkScript()
	}
	return s.Effects, true
}

// A scanner's methods that return a bool return false for text that they do not understand.
type scanner struct {
	Effects
	rest string
}

// next takes one byte, and returns 0 at the end.
func (s *scanner) next() (c byte) {
	if s.rest != "" {
		c, s.rest = s.rest[0], s.rest[1:]
	}
	return c
}

func (s *scanner) take(prefix string) (ok bool) {
	s.rest, ok = strings.CutPrefix(s.rest, prefix)
	return ok
}

func (s *scanner) skip(set string) { s.rest = strings.TrimLeft(s.rest, set) }

// until takes the text before the first byte of the set, or else all of it.
func (s *scanner) until(set string) (text string) {
	end := strings.IndexAny(s.rest, set)
	if end < 0 {
		end = len(s.rest)
	}
	text, s.rest = s.rest[:end], s.rest[end:]
	return text
}

// A quoting says how text is kept from ending at its delimiter.
type quoting uint8

const (
	backslashes quoting = iota
	sedBrackets         // also [...], inside which a backslash is plain
	awkBrackets         // also [...], inside which a backslash still escapes
)

// delimited takes text up to and with the delimiter.
func (s *scanner) delimited(delimiter byte, how quoting) bool {
	for {
		switch c := s.next(); {
		case c == 0 || c == '\n':
			return false
		case c == delimiter:
			return true
		case c == '\\':
			s.next()
		case c == '[' && how != backslashes && !s.bracket(how):
			return false
		}
	}
}

func (s *scanner) bracket(how quoting) bool {
	s.take("^")
	s.take("]")
	for {
		switch c := s.next(); {
		case c == 0 || c == '\n':
			return false
		case c == ']':
			return true
		case c == '\\' && how == awkBrackets:
			s.next()
		case c == '[' && s.take(":"):
			if s.skip("abcdefghijklmnopqrstuvwxyz"); !s.take(":]") {
				return false
			}
		case c == '[' && how == sedBrackets && (s.take(".") || s.take("=")):
			return false // versions of sed differ on where these end
		}
	}
}
