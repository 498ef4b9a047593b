package gitrepo

import (
	"maps"
	"slices"
	"strings"
)

// A setting is one variable of a git configuration file.
type setting struct {
	section, key string // in lower case
	subsection   string
	value        string
	valueless    bool // which means true
}

func (s setting) is(section, key string) bool { return s.section == section && s.key == key }

// parse reads git's configuration syntax, and skips the lines that are not in
// it. The Go libraries for this reject or panic on files that git accepts, and
// what koloni fails to read here it fails to protect.
func parse(text string) []setting {
	text = strings.ReplaceAll(strings.TrimPrefix(text, "\ufeff"), "\r\n", "\n")
	var settings []setting
	var current setting
	for {
		text = strings.TrimLeft(text, " \t\r\n")
		key := text[:len(text)-len(strings.TrimLeftFunc(text, isKeyRune))]
		switch {
		case text == "":
			return settings
		case text[0] == '[':
			current.section, current.subsection, text = parseHeader(text[1:])
		case key == "":
			_, text, _ = strings.Cut(text, "\n")
		default:
			s := current
			s.key = strings.ToLower(key)
			var hasValue bool
			if text, hasValue = strings.CutPrefix(strings.TrimLeft(text[len(key):], " \t"), "="); hasValue {
				s.value, text = parseValue(text)
			} else {
				_, text, _ = strings.Cut(text, "\n")
			}
			s.valueless = !hasValue
			settings = append(settings, s.untilNUL())
		}
	}
}

// EachSetting calls visit for each variable in a configuration file's text, in order. Section and key are in lower case.
func EachSetting(text string, visit func(section, subsection, key, value string)) {
	for _, s := range parse(text) {
		visit(s.section, s.subsection, s.key, s.value)
	}
}

// untilNUL cuts it as git's strings do. So [core "hookspath\0"] makes any key core.hookspath.
func (s setting) untilNUL() setting {
	s.value, _, _ = strings.Cut(s.value, "\x00")
	if name, _, cut := strings.Cut(s.subsection, "\x00"); cut {
		dot := strings.LastIndexByte(name, '.')
		s.subsection, s.key = name[:max(dot, 0)], name[dot+1:]
	}
	return s
}

func isKeyRune(r rune) bool {
	return r == '-' || '0' <= r && r <= '9' || 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z'
}

func parseHeader(text string) (section, subsection, rest string) {
	rest = strings.TrimLeftFunc(text, func(r rune) bool { return r == '.' || isKeyRune(r) })
	section, subsection, _ = strings.Cut(strings.ToLower(text[:len(text)-len(rest)]), ".")
	if quoted, ok := strings.CutPrefix(strings.TrimLeft(rest, " \t"), `"`); ok {
		var name []byte
		for rest = quoted; rest != "" && rest[0] != '"' && rest[0] != '\n'; rest = rest[1:] {
			if rest[0] == '\\' && len(rest) > 1 {
				rest = rest[1:]
			}
			name = append(name, rest[0])
		}
		if subsection != "" {
			subsection += "."
		}
		subsection, rest = subsection+string(name), strings.TrimPrefix(rest, `"`)
	}
	return section, subsection, strings.TrimPrefix(rest, "]")
}

func parseValue(text string) (value, rest string) {
	var out []byte
	kept, quoted := 0, false // what follows out[:kept] is trailing space
	for ; text != "" && text[0] != '\n'; text = text[1:] {
		switch c := text[0]; {
		case !quoted && (c == '#' || c == ';'):
			_, text, _ = strings.Cut(text, "\n")
			return string(out[:kept]), text
		case !quoted && (c == ' ' || c == '\t' || c == '\r'):
			if len(out) > 0 {
				out = append(out, c)
			}
			continue
		case c == '"':
			quoted = !quoted
		case text == `\`: // the file's end counts as a line's
		case c == '\\':
			text = text[1:]
			if escape := strings.IndexByte(`ntb\"`, text[0]); escape >= 0 {
				out = append(out, "\n\t\b\\\""[escape])
			}
		default:
			out = append(out, c)
		}
		kept = len(out)
	}
	return string(out[:kept]), text
}

// FormatConfig returns a configuration file that sets each name, such as core.bare, to its value.
func FormatConfig(values map[string]string) string {
	var settings []setting
	for _, name := range slices.Sorted(maps.Keys(values)) {
		first, last := strings.IndexByte(name, '.'), strings.LastIndexByte(name, '.')
		settings = append(settings, setting{section: name[:first], subsection: name[min(first+1, last):last], key: name[last+1:], value: values[name]})
	}
	return format(settings)
}

func format(settings []setting) string {
	escape := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)
	var out strings.Builder
	var previous setting
	for _, s := range settings {
		if s.section != previous.section || s.subsection != previous.subsection {
			out.WriteString("[" + s.section)
			if s.subsection != "" {
				out.WriteString(` "` + escape.Replace(s.subsection) + `"`)
			}
			out.WriteString("]\n")
		}
		out.WriteString("\t" + s.key)
		if !s.valueless {
			out.WriteString(` = "` + escape.Replace(s.value) + `"`)
		}
		out.WriteString("\n")
		previous = s
	}
	return out.String()
}
