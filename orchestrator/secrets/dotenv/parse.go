package dotenv

import (
	"os"
	"slices"
	"strings"

	"github.com/koloni-dev/koloni/internal/bom"
	"github.com/koloni-dev/koloni/mounts"
)

const (
	maxKeyBytes = 200
	blanks      = " \t\u00a0"
	quotes      = "\"'`"
)

func readText(file mounts.SecretFile) (string, bool) {
	content, ok := file.Read()
	return decode(content), ok
}

// decode gives UTF-8 with plain line ends. Bytes in another code page stay as they are.
func decode(content []byte) string {
	text := bom.Decode(string(content))
	return strings.ReplaceAll(strings.ReplaceAll(text, "\r\n", "\n"), "\r", "\n")
}

// A setting is one assignment. The libraries for .env files each read one
// dialect, give up at a bad line, and do not say how a value was written.
type setting struct {
	key string
	// raw is the value as written, with its quotes and without its comment.
	raw    string
	quoted bool
	// readings are what the dialects make of it, the most usual first.
	readings []string
	// swallows says that it may take in what was meant as other keys or comments.
	swallows bool
}

func (s setting) value() string { return s.readings[0] }

// An envFile is a parsed .env file.
type envFile struct {
	text     string
	settings []setting
	last     map[string]setting // by key
	// others are the lines that set nothing by themselves: comments, stray text and the insides of quotes.
	others []string
}

func parse(text string) *envFile {
	f := &envFile{text: text, last: map[string]setting{}}
	afterStray := false
	for text != "" {
		line, rest, _ := strings.Cut(text, "\n")
		key, value, ok := cutKey(line)
		// A line of base64 can pass for a key, whose name would then be shown.
		if !ok || strings.Trim(value, "="+quotes) == "" && (afterStray && key != strings.ToUpper(key) || looksRandom(key)) {
			f.others, text = append(f.others, line), rest
			line = strings.Trim(line, blanks)
			afterStray = line != "" && line[0] != '#'
			continue
		}
		var s setting
		s, text = parseValue(key, text[len(line)-len(value):])
		f.settings, f.last[key], afterStray = append(f.settings, s), s, s.swallows
		if _, inside, ok := strings.Cut(s.value(), "\n"); ok && s.swallows {
			f.others = append(f.others, strings.Split(inside, "\n")...)
		}
	}
	return f
}

func isKeyRune(r rune) bool { return isAlphanumeric(r) || r == '_' || r == '.' || r == '-' }

// cutKey splits "export KEY = value", or "KEY: value". The value is the end of line.
func cutKey(line string) (key, value string, ok bool) {
	line = strings.TrimLeft(line, blanks+"\ufeff")
	if rest, ok := strings.CutPrefix(line, "export"); ok && strings.IndexAny(rest, blanks) == 0 && strings.IndexAny(strings.TrimLeft(rest, blanks), "=:") != 0 {
		line = strings.TrimLeft(rest, blanks)
	}
	rest := strings.TrimLeftFunc(line, isKeyRune)
	key, rest = line[:len(line)-len(rest)], strings.TrimLeft(rest, blanks)
	if key == "" || len(key) > maxKeyBytes || key[0] == '-' || !strings.HasPrefix(rest, "=") && !strings.HasPrefix(rest, ": ") {
		return "", "", false
	}
	return key, rest[1:], true
}

// parseValue reads from after the equals sign, and returns the lines that follow the value.
func parseValue(key, text string) (s setting, rest string) {
	s.key = key
	line, rest, _ := strings.Cut(text, "\n")
	text = strings.TrimLeft(text, blanks)
	if text != "" && strings.ContainsAny(text[:1], quotes) {
		if end := closingQuote(text); end > 0 {
			body := text[1:end]
			_, rest, _ = strings.Cut(text[end:], "\n")
			s.raw, s.quoted, s.swallows = text[:end+1], true, holdsOtherLines(body)
			s.readings = quotedReadings(text[0], body)
			return s, rest
		}
		s.swallows = true
	}
	s.raw = strings.Trim(withoutComment(line), blanks)
	beforeHash, _, _ := strings.Cut(s.raw, "#") // Node's
	s.readings = []string{s.raw, strings.TrimRight(beforeHash, blanks), unescape(s.raw, "", nil)}
	if s.swallows {
		first, _, _ := strings.Cut(s.raw[1:], s.raw[:1])
		s.readings = append(s.readings, first, strings.ReplaceAll(s.raw, s.raw[:1], ""))
	}
	// A shell takes A=1 B=2 for two keys.
	words := strings.FieldsFunc(s.raw, func(r rune) bool { return r == ' ' || r == '\t' || r == ';' })
	s.swallows = s.swallows || len(words) > 1 && slices.ContainsFunc(words[1:], func(word string) bool {
		key, _, ok := cutKey(word)
		return ok && key == strings.ToUpper(key)
	})
	return s, rest
}

func withoutComment(line string) string {
	for i := 1; i < len(line); i++ {
		if line[i] == '#' && (line[i-1] == ' ' || line[i-1] == '\t') {
			return line[:i]
		}
	}
	return line
}

// closingQuote returns where the quote that text starts with ends, or 0 if it
// does not, or if more than a comment follows it.
func closingQuote(text string) int {
	endsLine := func(at int) bool {
		after := strings.TrimLeft(text[at+1:], blanks)
		return after == "" || after[0] == '\n' || after[0] == '#'
	}
	quote := text[0]
	for i := 1; i < len(text); i++ {
		switch {
		case text[i] == quote && endsLine(i):
			return i
		case text[i] == quote:
			return 0
		case text[i] != '\\' || i+1 == len(text):
		case quote == '"' || text[i+1] == quote && !endsLine(i+1):
			i++
		}
	}
	return 0
}

func holdsOtherLines(body string) bool {
	_, later, _ := strings.Cut(body, "\n")
	for line := range strings.Lines(later) {
		line = strings.TrimSpace(line)
		if _, value, ok := cutKey(line); ok && strings.Trim(value, "=") != "" || strings.HasPrefix(line, "#") {
			return true
		}
	}
	return false
}

func quotedReadings(quote byte, body string) []string {
	first, _, _ := strings.Cut(body, string(quote)) // Node's --env-file knows no escaped quote
	if quote != '"' {
		return []string{body, unescape(body, `\'`, nil), first}
	}
	controls := strings.NewReplacer("n", "\n", "r", "\r", "t", "\t")
	return []string{
		unescape(body, `\"$nrt`, controls),                            // python-dotenv
		unescape(body, `nr`, controls),                                // dotenv
		unescape(body, "\\\"$`", nil),                                 // a shell
		unescape(body, "", strings.NewReplacer("n", "\n", "r", "\r")), // godotenv
		body, first,
	}
}

// unescape drops the backslash before each of the characters, or before any if
// there are none, and passes that character through meaning.
func unescape(text, characters string, meaning *strings.Replacer) string {
	var out strings.Builder
	for {
		before, after, _ := strings.Cut(text, `\`)
		if after == "" {
			return out.String() + text
		}
		next := after[:1]
		if characters != "" && !strings.Contains(characters, next) {
			next = `\` + next
		} else if meaning != nil {
			next = meaning.Replace(next)
		}
		out.WriteString(before + next)
		text = after[1:]
	}
}

// secrets returns the values in the file that are worth masking, whatever the marks.
func (f *envFile) secrets() []string {
	var found []string
	values, names := map[string]string{}, map[string]bool{}
	for _, s := range f.settings {
		expanded := expand(s, values)
		values[s.key], s.readings = expanded, append(slices.Clip(s.readings), expanded)
		found = append(found, s.secrets()...)
		words := keyWords(s.key)
		for _, word := range words {
			names[word] = true
		}
		if len(words) > 0 && slices.Contains([]string{"user", "username", "name", "db", "database"}, words[len(words)-1]) {
			names[s.value()] = !looksRandom(s.value())
		}
	}
	for _, line := range f.others {
		found = append(found, secretsInLine(line)...)
	}
	// A development database often has its name, its user or its product for a password.
	return append(slices.DeleteFunc(found, func(value string) bool { return names[value] }), privateKeyLines(f.text)...)
}

// expand returns a value with those of earlier keys put in, while it stays short enough to be masked.
func expand(s setting, values map[string]string) string {
	if strings.HasPrefix(s.raw, "'") || len(s.value()) > MaxValueBytes {
		return s.value()
	}
	room := MaxValueBytes
	return os.Expand(s.value(), func(name string) string {
		name, otherwise, _ := strings.Cut(name, ":-")
		value := values[name]
		if value == "" {
			value = otherwise
		}
		if room -= len(value); room < 0 {
			return ""
		}
		return value
	})
}

func (s setting) secrets() []string {
	words := keyWords(s.key)
	if len(words) > 0 && slices.Contains([]string{"commit", "sha", "revision"}, words[len(words)-1]) && weigh(s.key) == saysNothing && isHex(s.value()) {
		return nil // git prints it
	}
	return s.secretsAs(weigh(s.key))
}

func (s setting) secretsAs(w weight) (found []string) {
	for i, reading := range s.readings {
		// One dialect's stump of a passphrase is only a word.
		isStump := i > 0 && len(reading) < 8 && isWord(strings.Trim(reading, ` \`))
		if !isStump && !slices.Contains(s.readings[:i], reading) {
			found = append(found, secretsIn(w, reading, 0)...)
		}
	}
	return found
}
