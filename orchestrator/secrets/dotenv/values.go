package dotenv

import (
	"encoding/base64"
	"encoding/json"
	"net/url"
	"slices"
	"strings"
	"unicode"

	"github.com/koloni-dev/koloni/internal/mask"
)

// maxDepth is how far values are looked for inside values.
const maxDepth = 4

// LikelySecrets returns what is worth masking of a value that has this name, such as a variable's or a header's.
func LikelySecrets(name, value string) []string { return secretsIn(weigh(name), value, 0) }

// DeclaredSecrets is LikelySecrets for a variable that is given in the open. A value does not count
// for its looks alone, since the id of a commit or a build has those too.
func DeclaredSecrets(name, value string) []string {
	return slices.DeleteFunc(LikelySecrets(name, value), func(found string) bool { return weigh(name) == saysNothing && found == strings.TrimSpace(value) })
}

// secretsIn returns what is worth masking of a value, under a key of that weight.
func secretsIn(w weight, value string, depth int) []string {
	value = strings.TrimSpace(value)
	switch {
	case depth > maxDepth, value == "", mask.Ordinary(value), isReference(value), isBlank(value), isDuration(value), isFile(value, w):
		return nil
	case strings.Contains(value, "-----BEGIN "):
		return privateKeyLines(value)
	case isDigits(value) && (w != saysSecret || len(value) < 8):
		return nil
	}
	var document any
	if strings.ContainsAny(value[:1], "{[") && json.Unmarshal([]byte(value), &document) == nil {
		return secretsInDocument(w, document, depth+1)
	}
	var found []string
	hasAddress := false
	parts := strings.FieldsFunc(value, func(r rune) bool { return unicode.IsSpace(r) || r == ',' || r == ';' })
	if scheme, _, isURL := strings.Cut(value, "://"); isURL && strings.Count(value, "://") == 1 && !strings.ContainsAny(scheme, " =") {
		found = secretsInLogin(value[len(scheme)+3:]) // a password may hold a comma
	}
	for field := range strings.SplitSeq(value, ";") { // in a connection string it may hold a space
		if key, rest, _ := strings.Cut(field, "="); field != value && isWord(key) && weigh(key) == saysSecret && !strings.Contains(rest, "=") {
			found = append(found, secretsIn(saysSecret, strings.Trim(rest, quotes), depth+1)...)
		}
	}
	for i, part := range parts {
		part = strings.Trim(part, quotes)
		key, rest, _ := strings.Cut(part, "=")
		switch {
		case strings.Contains(key, "://"):
			found, hasAddress = append(found, secretsInURL(part, depth)...), true
		case strings.Trim(rest, "=") != "" && strings.TrimFunc(key, isKeyRune) == "" && !looksRandom(key):
			found, hasAddress = append(found, secretsIn(weigh(key), strings.Trim(rest, quotes), depth+1)...), hasAddress || w != saysSecret
		case isLogin(part):
			found, hasAddress = append(found, secretsInLogin(part)...), hasAddress || w != saysSecret
		case i > 0 && isSecretFlag(parts[i-1]) && !strings.HasPrefix(part, "-"):
			found = append(found, secretsIn(saysSecret, part, depth+1)...)
		case isHost(part), isEmail(part), isPath(part), strings.Contains(part, "@sha256:"):
			hasAddress = hasAddress || w != saysSecret
		case i > 0 && strings.EqualFold(parts[i-1], "basic") && basicPassword(part) != nil:
			found = append(append(found, part), basicPassword(part)...)
		case looksRandom(part), i > 0 && strings.EqualFold(parts[i-1], "bearer") && looksLikePassword(part):
			found = append(found, part)
		}
	}
	isOneWord := !strings.ContainsFunc(value, unicode.IsSpace)
	if !hasAddress && (w == saysSecret || w == hintsAtSecret && looksLikePassword(value) || isOneWord && looksRandom(value)) {
		found = append(found, value)
	}
	if login := basicPassword(value); w != saysNothing && login != nil {
		found = append(append(found, value), login...)
	}
	return found
}

// isSecretFlag is true of --password and --requirepass.
func isSecretFlag(word string) bool {
	return strings.HasPrefix(word, "--") && !strings.Contains(word, "=") && weigh(word) == saysSecret
}

// basicPassword returns the password in the base64 of user:password, as npm and Docker keep it.
func basicPassword(encoded string) []string {
	decoded, err := base64.StdEncoding.DecodeString(encoded)
	_, password, ok := strings.Cut(string(decoded), ":")
	if err != nil || !ok || strings.ContainsFunc(string(decoded), func(r rune) bool { return r < ' ' || r > '~' }) {
		return nil
	}
	return secretsIn(saysSecret, password, maxDepth)
}

// isLogin is true of user:password@host with no scheme.
func isLogin(s string) bool {
	colon, at := strings.IndexByte(s, ':'), strings.LastIndexByte(s, '@')
	if colon < 0 || at <= colon || s[:colon] == "mailto" || strings.Contains(s[:colon], "/") {
		return false
	}
	host, _, _ := strings.Cut(s[at+1:], "/")
	return strings.HasPrefix(host, "tcp(") || isHost(host) || isMadeOf(hostOf(host), lowerCase+"-_")
}

// cutLogin splits what follows a scheme. Unlike net/url, it takes a password that nobody escaped.
func cutLogin(address string) (login, rest string) {
	authority, _, _ := strings.Cut(address, "/")
	if _, port, ok := strings.Cut(authority, ":"); ok && !strings.Contains(authority, "@") && !isDigits(port) && authority[0] != '[' && !strings.HasPrefix(port, "$") {
		authority = address
	}
	at := strings.LastIndexByte(authority, '@')
	return address[:max(at, 0)], address[at+1:]
}

func secretsInLogin(address string) []string {
	login, _ := cutLogin(address)
	user, password, _ := strings.Cut(login, ":")
	var found []string
	if looksRandom(user) && !isReference(user) {
		found = []string{user} // a token often stands there
	}
	if password == user || password == "x-oauth-basic" {
		return found
	}
	return append(found, withUnescaped(saysSecret, password, maxDepth)...)
}

// withUnescaped judges a part of a URL without its escapes, which make any text look random.
func withUnescaped(w weight, value string, depth int) []string {
	plain, err := url.PathUnescape(value)
	if err != nil {
		plain = value
	}
	found := secretsIn(w, plain, depth)
	if plain != value && slices.Contains(found, plain) {
		found = append(found, value)
	}
	return found
}

// secretsInURL finds the login, the tokens in the path, as a webhook has, and those in the query.
func secretsInURL(text string, depth int) []string {
	_, address, _ := strings.Cut(text, "://")
	found := secretsInLogin(address)
	_, address = cutLogin(address)
	address, query, _ := strings.Cut(strings.Replace(address, "#", "?", 1), "?")
	for _, name := range strings.Split(address, "/")[1:] {
		if len(name) >= 16 && looksRandom(name) {
			found = append(found, name)
		}
	}
	for pair := range strings.FieldsFuncSeq(query, func(r rune) bool { return r == '&' || r == '?' }) {
		key, value, _ := strings.Cut(pair, "=")
		found = append(found, withUnescaped(weigh(key), value, depth+1)...)
	}
	return found
}

// privateKeyLines returns the body lines of the private keys in text, whose line breaks may be written \n.
func privateKeyLines(text string) (lines []string) {
	for _, block := range strings.Split(text, "-----BEGIN ")[1:] {
		label, body, _ := strings.Cut(block, "-----")
		if !strings.Contains(label, "PRIVATE KEY") {
			continue
		}
		body, _, _ = strings.Cut(body, "-----END")
		for line := range strings.FieldsSeq(strings.NewReplacer(`\n`, "\n", `\r`, "\n").Replace(body)) {
			// The first line of OpenSSH's format is the same in every key, and a short last one tells nothing.
			if len(line) >= 16 && !strings.ContainsAny(line, ":,") && !strings.HasPrefix(line, "b3BlbnNzaC1rZXktdjEAAAAABG5vbmU") {
				lines = append(lines, line)
			}
		}
	}
	return lines
}
