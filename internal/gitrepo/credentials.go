package gitrepo

import (
	"slices"
	"strings"
	"unicode/utf8"
)

// WithoutCredentials returns a configuration file's text with its credentials
// taken out, and whether it had any.
func WithoutCredentials(text string) (cleaned string, had bool) {
	var kept []setting
	for _, s := range parse(text) {
		before := s
		s.subsection, s.value = bareAddresses(s.subsection), s.bareValue()
		if s.isCredential() {
			had = true
			continue
		}
		had = had || s != before
		kept = append(kept, s)
	}
	if !had && !commentHasCredential(text) {
		return text, false
	}
	return format(kept), true
}

// Credentials returns a line "key = value" for each setting that WithoutCredentials
// changes or drops, also in comments.
func Credentials(text string) string {
	var out strings.Builder
	settings := parse(text)
	for line := range strings.Lines(text) {
		if comment := strings.TrimLeft(line, " \t"); strings.IndexAny(comment, "#;") == 0 {
			settings = append(settings, parse(strings.TrimLeft(comment, "#;"))...)
		}
	}
	subsection := ""
	for _, s := range settings {
		if s.subsection != subsection && (bareAddresses(s.subsection) != s.subsection || hasToken(s.subsection)) {
			out.WriteString("url = " + s.subsection + "\n")
		}
		if subsection = s.subsection; s.section == "credential" || isCredentialKey(s.key) || hasToken(s.value) || s.bareValue() != s.value {
			out.WriteString(s.key + " = " + s.value + "\n")
		}
	}
	return out.String()
}

func (s setting) isCredential() bool {
	return s.section == "credential" || isCredentialKey(s.key) || hasToken(s.subsection+" "+s.value)
}

func isCredentialKey(key string) bool {
	return strings.HasSuffix(key, "pass") ||
		containsAny(key, "extraheader", "token", "password", "passwd", "secret", "apikey", "api-key", "accesskey")
}

// commentHasCredential finds settings that were commented out.
func commentHasCredential(text string) bool {
	for line := range strings.Lines(text) {
		if start := strings.IndexAny(line, "#;"); start >= 0 {
			comment := strings.TrimLeft(line[start:], "#;")
			if bareAddresses(comment) != comment || hasToken(comment) ||
				slices.ContainsFunc(parse(comment), func(s setting) bool { return s.value != "" && isCredentialKey(s.key) || s.bareValue() != s.value }) {
				return true
			}
		}
	}
	return false
}

func hasToken(text string) bool {
	return containsAny(text, "ghp_", "gho_", "ghs_", "ghu_", "github_pat_", "glpat-") ||
		containsAny(strings.ToLower(text), "authorization:", "password=", "token=")
}

func (s setting) bareValue() string {
	switch at := strings.LastIndexByte(s.value, '@'); {
	case s.key == "fetch", s.key == "push": // refspecs only look like a login
		return bareURLs(s.value)
	case s.key == "proxy" && at >= 0: // one address, whatever its password holds
		if scheme, _, ok := strings.Cut(s.value[:at], "://"); ok && strings.TrimFunc(scheme, isKeyRune) == "" {
			return scheme + "://" + s.value[at+1:]
		}
		return s.value[at+1:]
	}
	return bareAddresses(s.value)
}

// bareAddresses is bareURLs, and takes user:password@ out of addresses without a scheme too.
func bareAddresses(text string) string {
	var out strings.Builder
	for text = bareURLs(text); text != ""; {
		end := min(strings.IndexAny(text+" ", " \t\n\"'")+1, len(text))
		out.WriteString(withoutLogin(text[:end]))
		text = text[end:]
	}
	return out.String()
}

func withoutLogin(word string) string {
	colon, at := strings.IndexByte(word, ':'), strings.LastIndexByte(word, '@')
	if colon < 0 || at <= colon+1 || at == len(word)-1 || strings.HasPrefix(word[colon:], "://") {
		return word
	}
	if first := rune(word[at+1]); !isKeyRune(first) && first != '[' && first < utf8.RuneSelf {
		return word // no host follows, as in a revision or a format
	}
	return word[:strings.LastIndexByte(word[:colon], '=')+1] + word[at+1:]
}

// bareURLs takes the user, the password and the query out of each address in
// text. The user alone can be a token, except in SSH.
func bareURLs(text string) string {
	var out strings.Builder
	for {
		before, rest, found := strings.Cut(text, "://")
		if out.WriteString(before); !found {
			return out.String()
		}
		address := rest
		if end := strings.IndexAny(rest, " \t\n\"'"); end >= 0 {
			address = rest[:end]
		}
		// A password may hold an @ or a slash that nobody escaped, and one address may hold another.
		authority, _, _ := strings.Cut(address, "/")
		if login, _, _ := strings.Cut(authority, "@"); strings.Contains(login, ":") || strings.Contains(address, "://") {
			authority = address
		}
		text = rest[len(address):]
		if at := strings.LastIndexByte(authority, '@'); at >= 0 && (!strings.HasSuffix(before, "ssh") || strings.Contains(address[:at], ":")) {
			address = address[at+1:]
		}
		address, _, _ = strings.Cut(address, "?")
		out.WriteString("://" + address)
	}
}

func containsAny(text string, parts ...string) bool {
	return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(text, part) })
}
