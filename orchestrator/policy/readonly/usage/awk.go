package usage

import (
	"strings"

	"github.com/koloni-dev/koloni/orchestrator/policy/argv"
)

// What a slash means depends on the token before it.
type slash uint8

const (
	startsPattern slash = iota
	divides
	disputed // versions of awk differ
)

// awkScript scans tokens, and keeps just enough state to tell a regular
// expression from a division and a redirection from a comparison.
func (s *scanner) awkScript() bool {
	var (
		after      slash
		token      string
		parens     []slash // for each open one, what a slash means after it closes
		printDepth = -1    // the number of parens around the print statement being scanned
		getting    bool    // the statement has a getline
	)
	for s.skip(blanks + "\r"); s.rest != ""; s.skip(blanks + "\r") {
		if s.take("\\\n") {
			continue
		}
		previous, before := token, after
		token, after = s.awkToken(), startsPattern
		switch token {
		case "#":
			s.until("\n")
			token, after = previous, before
		case `"`:
			if after = divides; !s.delimited('"', backslashes) {
				return false
			}
		case "/":
			if before == disputed || before == startsPattern && !s.delimited('/', awkBrackets) {
				return false
			}
			if before == startsPattern {
				after = divides
			}
		case "(":
			closed := divides
			if previous == "if" || previous == "while" || previous == "for" {
				closed = disputed
			}
			parens = append(parens, closed)
		case ")":
			if len(parens) == 0 {
				return false
			}
			after, parens = parens[len(parens)-1], parens[:len(parens)-1]
		case "\n":
			if len(parens) == 0 && (before != startsPattern || previous == "print") {
				printDepth, getting = -1, false
			}
		case ";", "}":
			printDepth, getting = -1, false
		case "print", "printf":
			printDepth = len(parens)
		case ">", ">>":
			if printDepth >= len(parens) {
				s.Writes = append(s.Writes, s.awkFile())
			}
		case "getline":
			after, getting = disputed, true
		case "<":
			if getting {
				s.Reads = append(s.Reads, s.awkFile())
			}
		case "|", "system":
			s.Runs = true
		case "@", `\`: // @load, @include, and a call by a name in a variable
			return false
		case "++", "--", "$", "case", "length":
			after = disputed
		case "BEGIN", "END", "do", "else", "exit", "in", "return":
		default:
			if previous == "0" && token[0]|0x20 == 'x' { // only some versions read 0x1 as one number
				return false
			}
			if first := token[0]; first == ']' || first == '.' || isDigit(first) || isLetter(first) {
				after = divides
			}
		}
	}
	return len(parens) == 0
}

func (s *scanner) awkToken() (token string) {
	for _, pair := range []string{"||", "++", "--", ">>", ">=", "<="} {
		if s.take(pair) {
			return pair
		}
	}
	end := 1
	switch first := s.rest[0]; {
	case isDigit(first) || first == '.':
		// A number may touch the name after it, as in 1e3system("x").
		end = len(s.rest) - len(strings.TrimLeft(s.rest, digits+"."))
		if rest := s.rest[end:]; len(rest) > 1 && rest[0]|0x20 == 'e' && isDigit(rest[1]) {
			end++
		}
	case isLetter(first):
		for end < len(s.rest) && (isLetter(s.rest[end]) || isDigit(s.rest[end])) {
			end++
		}
	}
	token, s.rest = s.rest[:end], s.rest[end:]
	return token
}

func isDigit(c byte) bool  { return '0' <= c && c <= '9' }
func isLetter(c byte) bool { return c == '_' || 'a' <= c|0x20 && c|0x20 <= 'z' }

// awkFile returns the file that a redirection names, without taking it.
func (s *scanner) awkFile() string {
	ahead := scanner{rest: s.rest}
	if ahead.skip(blanks); !ahead.take(`"`) {
		return argv.Hole
	}
	name := ahead.until("\"\\\n")
	closed := ahead.take(`"`)
	if ahead.skip(blanks); !closed || ahead.rest != "" && !strings.ContainsAny(ahead.rest[:1], "\n;})") {
		return argv.Hole
	}
	return name
}
