package gitignore

import (
	"fmt"
	"strings"
	"unicode/utf8"
)

// translate writes a glob of git's for doublestar, to match what bytewise returns. It is false of one that matches nothing.
func translate(glob string) (string, bool) {
	var out strings.Builder
	for i := 0; i < len(glob); i++ {
		switch c := glob[i]; c {
		case '[':
			set, length := bracket(glob[i+1:])
			if set == "" {
				return "", false
			}
			out.WriteString("[" + set + "]")
			i += length
		case '*':
			rest, stars := strings.TrimLeft(glob[i:], "*"), "*"
			if len(glob[i:])-len(rest) > 1 && (i == 0 || glob[i-1] == '/') && (rest == "" || rest[0] == '/') {
				stars = "**"
			}
			out.WriteString(stars)
			i = len(glob) - len(rest) - 1
		case '\\':
			if i++; i == len(glob) {
				return "", false
			}
			fallthrough
		case '{', '}': // they mean nothing to git
			if glob[i] != '/' {
				out.WriteByte('\\')
			}
			out.WriteRune(rune(glob[i]))
		default:
			out.WriteRune(rune(c))
		}
	}
	return out.String(), true
}

// bracket reads what follows a [, as glob(7) says, and returns its bytes as ranges.
func bracket(text string) (ranges string, length int) {
	var in [256]bool
	rest, negated := text, text != "" && (text[0] == '!' || text[0] == '^')
	if negated {
		rest = rest[1:]
	}
	next := func() (c int) {
		if len(rest) > 1 && rest[0] == '\\' {
			rest = rest[1:]
		}
		c, rest = int(rest[0]), rest[1:]
		return c
	}
	add := func(from, to int) {
		for c := from; c <= to; c++ {
			in[c] = true
		}
	}
	for first := true; rest != "" && (first || rest[0] != ']'); first = false {
		if strings.HasPrefix(rest, "[:") {
			if name, after, closed := strings.Cut(rest[2:], "]"); !closed {
				return "", 0
			} else if strings.HasSuffix(name, ":") {
				ends := classRanges(name[:len(name)-1])
				if ends == "" {
					return "", 0
				}
				for rest = after; ends != ""; ends = ends[2:] {
					add(int(ends[0]), int(ends[1]))
				}
				continue
			}
		}
		from := next()
		if in[from] = true; len(rest) > 1 && rest[0] == '-' && rest[1] != ']' {
			rest = rest[1:]
			add(from, next())
		}
	}
	if rest == "" {
		return "", 0
	}
	in['/'] = negated
	for from := 0; from < len(in); from++ {
		if in[from] != negated {
			to := from
			for to+1 < len(in) && in[to+1] != negated {
				to++
			}
			ranges += fmt.Sprintf(`\%c-\%c`, from, to)
			from = to
		}
	}
	return ranges, len(text) - len(rest) + 1
}

// classRanges returns the first and the last byte of each range in a class, such as digit.
func classRanges(name string) string {
	for _, class := range [...][2]string{
		{"alnum", "09AZaz"}, {"alpha", "AZaz"}, {"blank", "\t\t  "}, {"cntrl", "\x00\x1f\x7f\x7f"}, {"digit", "09"}, {"graph", "!~"},
		{"lower", "az"}, {"print", " ~"}, {"punct", "!/:@[`{~"}, {"space", "\t\n\r\r  "}, {"upper", "AZ"}, {"xdigit", "09AFaf"},
	} {
		if class[0] == name {
			return class[1]
		}
	}
	return ""
}

// bytewise makes a character of each byte, since git's ? and [ ] match one byte.
func bytewise(text string) string {
	if !strings.ContainsFunc(text, func(r rune) bool { return r >= utf8.RuneSelf }) {
		return text
	}
	runes := make([]rune, len(text))
	for i := range runes {
		runes[i] = rune(text[i])
	}
	return string(runes)
}
