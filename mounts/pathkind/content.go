package pathkind

import (
	"bytes"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"
)

// MaxContent is how much of a file a ContentTest needs. A file that fills it
// is in doubt, and a doubt is a yes.
const MaxContent = 1 << 20

// A ContentTest says whether a file is what its name suggests. It takes the
// first MaxContent bytes. For a file that cannot be read, the answer is yes.
type ContentTest func(content []byte) bool

func lazyRegexp(expr string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(expr) })
}

var (
	tokenSetting = lazyRegexp(`(?:token|_auth|authident|password|secret|api_?key|private_key)\w*["']?[ \t]*[=: ]\s*[=:]?\s*["']?([^\s"']*)`)
	urlUserinfo  = lazyRegexp(`://(?:[^/@\s:]*:)?([^/@\s]+)@`)
	variable     = lazyRegexp(`^\$(?:\{\w+(?:\?|:?-)?\}|\w+)$`)
)

func holdsToken(content []byte) bool {
	if len(content) >= MaxContent || bytes.IndexByte(content, 0) >= 0 {
		return true
	}
	for line := range strings.Lines(strings.ToLower(string(content))) {
		// Prose in a comment is no setting, but a token that was commented out is one.
		isProse := strings.ContainsAny(line[:1], "#;") && !strings.ContainsAny(line, "=:")
		if isProse || !containsAny(line, "token", "auth", "password", "secret", "key", "@") {
			continue
		}
		for _, expr := range []*regexp.Regexp{tokenSetting(), urlUserinfo()} {
			for _, found := range expr.FindAllStringSubmatch(line, -1) {
				if !variable().MatchString(found[1]) {
					return true
				}
			}
		}
	}
	return false
}

func containsAny(s string, parts ...string) bool {
	return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(s, part) })
}

// holdsPrivateKey says no only for what it knows to be public, since a raw key
// looks like anything.
func holdsPrivateKey(content []byte) bool {
	text := string(content)
	const keynote = "PK\x03\x04" // presentations are called *.key too
	switch {
	case strings.TrimSpace(text) == "", strings.HasPrefix(text, keynote):
		return false
	case len(text) >= MaxContent, strings.Contains(text, "PRIVATE KEY"):
		return true
	}
	blocks := strings.Split(text, "-----BEGIN ")[1:]
	for _, block := range blocks {
		label, _, whole := strings.Cut(block, "-----")
		if whole && !containsAny(label, "CERTIFICATE", "PUBLIC KEY", "PARAMETERS", "CRL", "PKCS7", "SIGNATURE") {
			return true
		}
	}
	return len(blocks) == 0 && !hasAnyPrefix(text, "ssh-rsa ", "ssh-ed25519 ", "ecdsa-sha2-")
}

// pthShims are the lines of code that packaging tools put in .pth files.
var pthShims = []string{
	"import _virtualenv",
	"import os; var = 'SETUPTOOLS_USE_DISTUTILS'; enabled = os.environ.get(var, 'local') == 'local'; enabled and __import__('_distutils_hack').add_shim();",
	"import os; var = 'SETUPTOOLS_USE_DISTUTILS'; enabled = os.environ.get(var, 'stdlib') == 'local'; enabled and __import__('_distutils_hack').add_shim();",
}

// runsCode reports whether Python would run anything but a known shim from a
// .pth file. Python runs the lines that start with "import".
func runsCode(content []byte) bool {
	if len(content) >= MaxContent || !utf8.Valid(content) {
		return true
	}
	// Some versions of Python end a line at any of these.
	isBreak := func(r rune) bool { return r != '\t' && unicode.IsControl(r) || r == '\u2028' || r == '\u2029' }
	for line := range strings.FieldsFuncSeq(string(content), isBreak) {
		line = strings.Trim(line, "\ufeff \t")
		if hasAnyPrefix(line, "import ", "import\t") && !isShim(line) {
			return true
		}
	}
	return bytes.IndexByte(content, 0) >= 0
}

func isShim(line string) bool {
	if slices.Contains(pthShims, line) {
		return true
	}
	module, _, _ := strings.Cut(strings.TrimPrefix(line, "import "), ";")
	notInName := func(r rune) bool {
		return r != '_' && (r >= utf8.RuneSelf || !unicode.IsLetter(r) && !unicode.IsDigit(r))
	}
	return strings.HasPrefix(module, "__editable___") && strings.HasSuffix(module, "_finder") &&
		!strings.ContainsFunc(module, notInName) && line == "import "+module+"; "+module+".install()"
}
