package config

import (
	"errors"
	"fmt"
	"iter"
	"maps"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/bmatcuk/doublestar/v4"
	"github.com/docker/go-units"
	"github.com/pelletier/go-toml/v2/unstable"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/mounts/pathkind"
)

// ParseBytes reads a size such as "512m", "2g" or "1GiB". Every unit is a
// power of 1024, and a bare number counts bytes.
func ParseBytes(s string) (int64, error) {
	n, err := units.RAMInBytes(strings.TrimSpace(s))
	// A size past int64 comes back as one of its ends.
	if err != nil || n < 0 || n > 1<<60 {
		return 0, fault.Invalid.Errorf("%.100q is not a size; write one like 512m or 2g", s)
	}
	return n, nil
}

// maxTextBytes is the length of the longest path.
const maxTextBytes = 4096

// A reader checks a value from a file, and returns it in its normal form.
type reader[T any] func(*value) (T, error)

func text[T any](read func(string) (T, error)) reader[T] {
	return func(v *value) (none T, err error) {
		switch {
		case v.kind != unstable.String:
			return none, errors.New("must be text in quotes")
		case strings.ContainsRune(v.text, 0):
			return none, errors.New("holds a NUL character; remove it")
		case len(v.text) > maxTextBytes:
			return none, fmt.Errorf("is longer than %d bytes; shorten it", maxTextBytes)
		}
		return read(v.text)
	}
}

func list[T any](read reader[T]) reader[[]T] {
	return func(v *value) (items []T, err error) {
		if v.kind != unstable.Array {
			return nil, errors.New(`must be a list; write it as ["one", "two"]`)
		}
		for _, inner := range v.inner {
			item, err := read(inner)
			if err != nil {
				return nil, inner.blame(err)
			}
			items = append(items, item)
		}
		return items, nil
	}
}

func texts[T any](read func(string) (T, error)) reader[[]T] { return list(text(read)) }

// oneOrMore also takes a text by itself for a list.
func oneOrMore[T any](read func(string) (T, error)) reader[[]T] {
	return func(v *value) ([]T, error) {
		if v.kind == unstable.String {
			v = &value{kind: unstable.Array, inner: []*value{v}}
		}
		return texts(read)(v)
	}
}

func boolean(v *value) (bool, error) {
	if v.kind != unstable.Bool {
		return false, errors.New("must be true or false, without quotes")
	}
	return v.text == "true", nil
}

func (v *value) integer() (n int64, ok bool) {
	n, err := strconv.ParseInt(v.text, 0, 64)
	return n, err == nil && v.kind == unstable.Integer
}

func number[T int | int64](least, most int64) reader[T] {
	return func(v *value) (T, error) {
		n, ok := v.integer()
		if !ok || n < least || n > most {
			return 0, fmt.Errorf("must be a whole number from %d to %d, without quotes", least, most)
		}
		return T(n), nil
	}
}

func duration(v *value) (time.Duration, error) {
	d, err := time.ParseDuration(strings.TrimSpace(v.text))
	if err != nil || d <= 0 || d > wire.LongestTime {
		return 0, errors.New(`must be a time above zero and up to a year, in quotes and with a unit, like "30s", "10m" or "1h30m"`)
	}
	return d, nil
}

const day = 24 * time.Hour

// age reads whole days.
func age(v *value) (time.Duration, error) {
	const most = 10_000
	count, isDays := strings.CutSuffix(strings.TrimSpace(v.text), "d")
	days, err := strconv.Atoi(count)
	if !isDays || err != nil || days < 1 || days > most {
		return 0, fmt.Errorf(`must be a number of days from 1 to %d, in quotes, like "90d"`, most)
	}
	return time.Duration(days) * day, nil
}

// size has a floor because a tiny size is nearly always a forgotten unit.
func size(least, most int64, zeroAllowed bool) reader[int64] {
	return func(v *value) (n int64, err error) {
		n, isInteger := v.integer()
		if !isInteger {
			n, err = ParseBytes(v.text)
		}
		switch {
		case err != nil:
			return 0, err
		case n > most:
			return 0, fmt.Errorf("must be at most %s", units.BytesSize(float64(most)))
		case n < least && (n != 0 || !zeroAllowed):
			return 0, fmt.Errorf(`%d bytes is less than %s; write a size with its unit, like "512m"`, n, units.BytesSize(float64(least)))
		}
		return n, nil
	}
}

func oneOf[T ~string](choices ...T) func(string) (T, error) {
	return func(s string) (T, error) {
		if slices.Contains(choices, T(s)) {
			return T(s), nil
		}
		names := make([]string, len(choices))
		for i, choice := range choices {
			names[i] = string(choice)
		}
		meant := slices.MinFunc(names, func(a, b string) int { return distance(s, a) - distance(s, b) })
		return "", fmt.Errorf("%.100q is not known; did you mean %q? The choices are: %s", s, meant, strings.Join(names, ", "))
	}
}

func deletesAllowed(s string) (bool, error) {
	choice, err := oneOf("ask", "allow")(s)
	return choice == "allow", err
}

func notEmpty(s string) (string, error) {
	if strings.TrimSpace(s) == "" {
		return "", errors.New("is empty; fill it in")
	}
	return s, nil
}

// madeOf reports whether s is ASCII letters, digits and the given marks, and not empty.
func madeOf(s, marks string) bool {
	return s != "" && !strings.ContainsFunc(s, func(r rune) bool {
		return !strings.ContainsRune(marks, r) && (r > unicode.MaxASCII || !unicode.In(r, unicode.Letter, unicode.Digit))
	})
}

// ImageName returns s if it could name an image. The store of images has the last word.
func ImageName(s string) (string, error) {
	const mostBytes = 512
	if len(s) > mostBytes || !madeOf(s, "._-/:@[]") {
		return "", fmt.Errorf("%.100q is no name of an image; write host, NAME[:TAG] or NAME@sha256:DIGEST", s)
	}
	return s, nil
}

func isVariableName(s string) bool { return madeOf(s, "_") && !unicode.IsDigit(rune(s[0])) }

// The errors of the next four never quote the text, since it may hold a secret.

func variable(entry string) (string, error) {
	if name, _, _ := strings.Cut(entry, "="); !isVariableName(name) {
		return "", errors.New(`each entry must be "NAME" or "NAME=VALUE", with a name of letters, digits and underscores`)
	}
	return entry, nil
}

func variableName(s string) (string, error) {
	if !isVariableName(s) {
		return "", errors.New(`must be the name of a variable, like "MY_TOKEN", with no $ and not its value`)
	}
	return s, nil
}

func topic(s string) (string, error) {
	if !madeOf(s, "-_") || len(s) > 64 {
		return "", errors.New("must be 1 to 64 letters, digits, - and _, without the server's address")
	}
	return s, nil
}

// baseURL refuses plain http, over which others could read cards and answer them.
func baseURL(s string) (string, error) {
	u, err := url.Parse(strings.TrimSpace(s))
	if err != nil || u.Hostname() == "" || u.Scheme != "https" && u.Scheme != "http" {
		return "", errors.New("must be an address that starts with https://")
	}
	if u.User != nil || strings.ContainsAny(s, "?#") {
		return "", errors.New("must have no password, ? or #; a token or key goes in a variable")
	}
	if ip, _ := netip.ParseAddr(u.Hostname()); u.Scheme == "http" && !ip.IsLoopback() && !strings.EqualFold(u.Hostname(), "localhost") {
		return "", errors.New("must start with https://, since http:// is safe only on this machine's loopback")
	}
	return strings.TrimRight(u.String(), "/"), nil
}

// The time of a match multiplies with each pair of braces.
const (
	maxPatternBytes = 256
	maxBraces       = 3
)

func pattern(s string) (string, error) {
	switch {
	case len(s) > maxPatternBytes || strings.Count(s, "{") > maxBraces:
		return "", fmt.Errorf("%.100q has more than %d bytes or %d pairs of braces; write several simpler patterns", s, maxPatternBytes, maxBraces)
	case strings.Trim(s, "./") == "" || strings.Contains("/"+s+"/", "/../") || strings.HasPrefix(s, "~/"):
		return "", fmt.Errorf(`%q names nothing in a project; write a name like "*.token", or a path like "config/prod.yml"`, s)
	case !doublestar.ValidatePattern(s):
		return "", fmt.Errorf(`%q is not a pattern; write one like "**/*.token", and close every [ and {`, s)
	}
	return s, nil
}

func anyPath(s string) (string, error) {
	if s == "" {
		return "", errors.New("holds an empty path; remove it")
	}
	if strings.HasPrefix(s, "$") {
		return "", fmt.Errorf("%q starts with a variable, and those are not expanded; write ~ for your home, or the whole path", s)
	}
	path, err := expandHome(s)
	return filepath.Clean(path), err
}

func projectPath(s string) (string, error) {
	path, err := anyPath(s)
	if err == nil && (!filepath.IsLocal(path) || path == "." || slices.Contains(strings.Split(pathkind.Fold(path), "/"), ".git")) {
		return "", fmt.Errorf(`%q is not among the project's files; write a path from its top folder, like "build/generated"`, s)
	}
	return path, err
}

func absolutePath(s string) (string, error) {
	path, err := anyPath(s)
	if err == nil && !filepath.IsAbs(path) {
		return "", fmt.Errorf("%q is relative; start it with / or ~/", s)
	}
	return path, err
}

func expandHome(path string) (string, error) {
	rest, ok := strings.CutPrefix(path, "~")
	if !ok {
		return path, nil
	}
	if rest != "" && rest[0] != '/' {
		return "", fmt.Errorf("%q names another user's home; write the whole path", path)
	}
	home := os.Getenv("HOME")
	if !filepath.IsAbs(home) {
		return "", fmt.Errorf("%q needs HOME, which is not an absolute path; set it, or write the whole path", path)
	}
	return filepath.Join(home, rest), nil
}

// Variables reads the entries of a setting env. lookUp, if not nil, gives the value of one that is only a name.
func Variables(entries []string, lookUp func(string) (string, bool)) iter.Seq2[string, string] {
	return func(yield func(name, value string) bool) {
		for _, entry := range entries {
			name, value, has := strings.Cut(entry, "=")
			if !has && lookUp != nil {
				value, has = lookUp(name)
			}
			if has && !yield(name, value) {
				return
			}
		}
	}
}

// AddVariables puts those in a map, where the last of a name wins.
func AddVariables(variables map[string]string, entries []string, lookUp func(string) (string, bool)) {
	maps.Insert(variables, Variables(entries, lookUp))
}
