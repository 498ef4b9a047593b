package usage

import "strings"

const (
	blanks = " \t"
	digits = "0123456789"
)

// sedScript scans commands as GNU sed does.
func (s *scanner) sedScript() bool {
	for s.skip(blanks + "\n;"); s.rest != ""; s.skip(blanks + "\n;") {
		if !s.sedAddress() || s.take(",") && !s.sedAddress() {
			return false
		}
		if s.skip(blanks + "!"); !s.sedCommand() {
			return false
		}
	}
	return true
}

// sedAddress takes an address, if there is one.
func (s *scanner) sedAddress() bool {
	s.skip(blanks)
	switch {
	case s.take("$"):
	case strings.HasPrefix(s.rest, "/") || s.take(`\`):
		if _, ok := s.sedPattern(); !ok {
			return false
		}
		s.skip(blanks + "IM")
	default:
		s.skip(blanks + digits + "~+")
	}
	s.skip(blanks)
	return true
}

// sedPattern takes a delimiter, a regular expression and the delimiter again.
func (s *scanner) sedPattern() (delimiter byte, ok bool) {
	delimiter = s.next()
	return delimiter, isSedDelimiter(delimiter) && s.delimited(delimiter, sedBrackets)
}

func isSedDelimiter(c byte) bool { return c < 0x80 && c != '\n' && c != '\\' && c != '[' }

func (s *scanner) sedCommand() bool {
	switch s.next() {
	case '{':
		return true
	case '}', '=', 'd', 'D', 'F', 'g', 'G', 'h', 'H', 'n', 'N', 'p', 'P', 'x', 'z':
	case 'l', 'q', 'Q':
		s.skip(blanks + digits)
	case ':', 'b', 't', 'T':
		s.skip(blanks)
		s.until(blanks + "\n\r\v\f;#}")
		return true
	case '#':
		s.until("\n")
	case 'a', 'i', 'c':
		for s.until("\\\n"); s.take(`\`); s.until("\\\n") {
			s.next()
		}
	case 'r', 'R':
		s.Reads = append(s.Reads, s.sedFile())
	case 'w', 'W':
		s.Writes = append(s.Writes, s.sedFile())
	case 'e':
		s.Runs = true
		s.until("\n")
	case 'y':
		delimiter := s.next()
		if !isSedDelimiter(delimiter) || !s.delimited(delimiter, backslashes) {
			return false
		}
		return s.delimited(delimiter, backslashes) && s.sedEnd()
	case 's':
		return s.sedSubstitution() && s.sedEnd()
	default:
		return false
	}
	return s.sedEnd()
}

func (s *scanner) sedSubstitution() bool {
	delimiter, ok := s.sedPattern()
	if !ok || !s.delimited(delimiter, backslashes) {
		return false
	}
	const flags = blanks + digits + "gpiImM"
	for s.skip(flags); s.take("e"); s.skip(flags) {
		s.Runs = true
	}
	if s.take("w") {
		s.Writes = append(s.Writes, s.sedFile())
	}
	return true
}

func (s *scanner) sedFile() string {
	s.skip(blanks)
	return s.until("\n")
}

// sedEnd reports whether a command may end here.
func (s *scanner) sedEnd() bool {
	s.skip(blanks)
	return s.rest == "" || strings.ContainsAny(s.rest[:1], "\n;}#")
}
