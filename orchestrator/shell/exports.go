package shell

import (
	"strconv"
	"strings"
)

// ValidName reports whether bash takes name for a variable's.
func ValidName(name string) bool {
	for i, c := range name {
		if c != '_' && (c < 'a' || c > 'z') && (c < 'A' || c > 'Z') && (c < '0' || c > '9' || i == 0) {
			return false
		}
	}
	return name != ""
}

// parseExports reads what a shell's "export -p" prints. The command could have
// written anything in its place, so this expands nothing and does not recurse.
func parseExports(text string) (variables Variables, whole bool) {
	variables = make(Variables, 32)
	if text == "" || strings.ContainsRune(text, 0) {
		return nil, false
	}
	for text != "" {
		end := strings.IndexAny(text, "=\n")
		if end < 0 {
			return nil, false
		}
		name := text[strings.LastIndexByte(text[:end], ' ')+1 : end]
		var value string
		var ok bool
		switch rest := text[end:]; {
		case strings.HasPrefix(rest, `="`):
			value, text, ok = unquote(rest[2:], '"')
		case strings.HasPrefix(rest, `=$'`):
			value, text, ok = unquote(rest[3:], '\'')
		case strings.HasPrefix(rest, `='`):
			value, text, ok = unquotePosix(rest[1:])
		default: // no value, or an array, which no program is given
			_, text, _ = strings.Cut(rest, "\n")
			continue
		}
		if !ok || !ValidName(name) || strings.ContainsRune(value, 0) {
			return nil, false
		}
		variables[name] = value
	}
	return variables, true
}

// unquote reads up to the closing quote and the end of that line.
func unquote(text string, quote byte) (value, rest string, ok bool) {
	var unescaped []byte
	for {
		i := strings.IndexAny(text, string(quote)+`\`)
		switch {
		case i < 0 || i+1 == len(text):
			return "", "", false
		case text[i] == quote:
			return string(unescaped) + text[:i], text[i+2:], text[i+1] == '\n'
		}
		unescaped, text = append(unescaped, text[:i]...), text[i:]
		switch {
		case quote == '"':
			unescaped, text = append(unescaped, text[1]), text[2:]
		case text[1] == 'E':
			unescaped, text = append(unescaped, '\x1b'), text[2:]
		default:
			c, _, tail, err := strconv.UnquoteChar(text, quote)
			if err != nil {
				return "", "", false
			}
			unescaped, text = append(unescaped, byte(c)), tail
		}
	}
}
