package config

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/bmatcuk/doublestar/v4"
	"github.com/docker/go-units"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/fault"
)

// ParseBytes reads a size such as "512m", "2g" or "1GiB". Every unit is a
// power of 1024, and a bare number counts bytes.
func ParseBytes(s string) (int64, error) {
	n, err := units.RAMInBytes(strings.TrimSpace(s))
	// A size past int64 comes back as one of its ends.
	if err != nil || n < 0 || n > 1<<60 {
		return 0, fault.Invalid.Errorf("%q is not a size; write one like 512m or 2g", s)
	}
	return n, nil
}

// A textRule checks a string and returns it in its normal form.
type textRule func(string) (string, error)

// An itemError is the fault of one item of a list, which may have its own line.
type itemError struct {
	error
	index int
}

func text(into *string, rule textRule) setter {
	return func(value any) (err error) {
		s, ok := value.(string)
		if !ok {
			return errors.New("must be text in quotes")
		}
		if strings.ContainsRune(s, 0) {
			return errors.New("holds a NUL character; remove it")
		}
		*into, err = rule(s)
		return err
	}
}

func list(into *[]string, rule textRule) setter {
	return func(value any) error {
		items, ok := value.([]any)
		if !ok {
			return errors.New(`must be a list; write it as ["one", "two"]`)
		}
		*into = make([]string, len(items))
		for i, item := range items {
			if err := text(&(*into)[i], rule)(item); err != nil {
				return itemError{err, i}
			}
		}
		return nil
	}
}

func number[T int | int64](into *T, least, most int64) setter {
	return func(value any) error {
		n, ok := value.(int64)
		if !ok || n < least || n > most {
			return fmt.Errorf("must be a whole number from %d to %d, without quotes", least, most)
		}
		*into = T(n)
		return nil
	}
}

func duration(into *time.Duration) setter {
	return func(value any) error {
		s, _ := value.(string)
		d, err := time.ParseDuration(strings.TrimSpace(s))
		if err != nil || d <= 0 || d > wire.LongestTime {
			return errors.New(`must be a time above zero and up to a year, in quotes and with a unit, like "30s", "10m" or "1h30m"`)
		}
		*into = d
		return nil
	}
}

// size has a floor because a tiny size is nearly always a forgotten unit.
func size(into *int64, least, most int64, zeroAllowed bool) setter {
	return func(value any) error {
		n, err := ParseBytes(fmt.Sprint(value))
		switch {
		case err != nil:
			return err
		case n > most:
			return fmt.Errorf("must be at most %s", units.BytesSize(float64(most)))
		case n < least && (n != 0 || !zeroAllowed):
			return fmt.Errorf(`%d bytes is less than %s; write a size with its unit, like "512m"`, n, units.BytesSize(float64(least)))
		}
		*into = n
		return nil
	}
}

func oneOf(choices ...string) textRule {
	return func(s string) (string, error) {
		if !slices.Contains(choices, s) {
			return "", fmt.Errorf("%q is not known; did you mean %q? The choices are: %s", s, nearest(s, choices), strings.Join(choices, ", "))
		}
		return s, nil
	}
}

// variable never quotes the entry in its error, since it may hold a secret.
func variable(entry string) (string, error) {
	name, _, _ := strings.Cut(entry, "=")
	foreign := func(r rune) bool {
		return r != '_' && (r > unicode.MaxASCII || !unicode.In(r, unicode.Letter, unicode.Digit))
	}
	if name == "" || unicode.IsDigit(rune(name[0])) || strings.ContainsFunc(name, foreign) {
		return "", errors.New(`each entry must be "NAME" or "NAME=VALUE", with a name of letters, digits and underscores`)
	}
	return entry, nil
}

func pattern(s string) (string, error) {
	if s == "" || !doublestar.ValidatePattern(s) {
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
