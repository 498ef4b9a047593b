// Package pathkind says what kind a path is: a blocked place, a secret file,
// a steering file, or none of these.
//
// It is the only place where those lists are written. It works on resolved
// paths, at any depth, and ignores letter case.
package pathkind

import (
	"fmt"
	"path/filepath"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"
)

// Rules is what the machine and the settings add to the built-in lists.
type Rules struct {
	// Home is the resolved home folder. The credential stores of the account's
	// own home are blocked as well, if that is another folder.
	Home string
	// Own holds koloni's binary and folders.
	Own []string
	// Blocked holds absolute paths.
	Blocked []string
	// Secret, Steering and Exempt hold doublestar patterns. One without a slash
	// matches a name at any depth, and one with a slash is relative to the
	// project. Exempt applies to secret files only.
	Secret, Steering, Exempt []string
}

// A Matcher judges paths. It is safe for concurrent use.
type Matcher struct {
	homes                    []string
	places                   []place
	secret, steering, exempt patterns
}

// New checks the rules, and looks up where blocked places that are links lead.
func New(rules Rules) (*Matcher, error) {
	for _, path := range rules.Blocked {
		if !filepath.IsAbs(path) {
			return nil, fmt.Errorf("the blocked path %q is not absolute; write it in full", path)
		}
	}
	secret, err := compile(rules.Secret)
	if err != nil {
		return nil, err
	}
	steering, err := compile(rules.Steering)
	if err != nil {
		return nil, err
	}
	exempt, err := compile(rules.Exempt)
	if err != nil {
		return nil, err
	}
	homes := homeFolders(rules.Home)
	return &Matcher{homes, blockedPlaces(homes, rules), secret, steering, exempt}, nil
}

// Fold returns the spelling by which names are compared. It joins all names
// that some file system takes for the same. On HFS+ that includes those that differ
// by invisible characters, and with Unicode's full folding those with a ligature.
func Fold(name string) string {
	for i := range len(name) {
		if name[i] >= utf8.RuneSelf {
			return ligatures().Replace(strings.Map(foldRune, name))
		}
	}
	return strings.ToLower(name)
}

var ligatures = sync.OnceValue(func() *strings.Replacer {
	return strings.NewReplacer("ß", "ss", "ﬀ", "ff", "ﬁ", "fi", "ﬂ", "fl", "ﬃ", "ffi", "ﬄ", "ffl", "ﬅ", "st", "ﬆ", "st")
})

func foldRune(r rune) rune {
	if unicode.Is(unicode.Cf, r) {
		return -1
	}
	return unicode.ToLower(unicode.ToUpper(r))
}

// Within reports whether path is dir or lies below it. Both must be clean.
func Within(path, dir string) bool {
	rest, ok := strings.CutPrefix(path, dir)
	return ok && (rest == "" || rest[0] == '/' || dir == "/")
}

// Relative returns a path that lies below dir as seen from there, and any other as it is.
func Relative(dir, path string) string {
	if path != dir && Within(path, dir) {
		return path[len(dir)+1:]
	}
	return path
}
