// Package gitignore matches paths against git's ignore files. A search asks it
// about every file, so most patterns are ruled out by their literal ends.
package gitignore

import (
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// Limits on the ignore files that are in force in one folder, taken together. Past
// them nothing is ignored, since the lines that were left out might take rules back.
const (
	MaxBytes    = 256 << 10
	MaxPatterns = 10_000
)

// Rules are the patterns in force in one folder. Nil ignores nothing.
type Rules struct {
	outer    *Rules
	dir      string
	patterns []pattern // the last line first, since that wins
	// bytes and count include the outer rules'.
	bytes, count int
}

type pattern struct {
	glob, prefix, suffix           string
	negated, onlyFolders, anchored bool
}

// With adds the text of an ignore file for dir, which overrides r.
func (r *Rules) With(dir, text string) *Rules {
	next := &Rules{outer: r, dir: bytewise(dir), bytes: len(text)}
	if r != nil {
		next.bytes, next.count = next.bytes+r.bytes, r.count
	}
	for line := range strings.Lines(strings.TrimPrefix(text, "\ufeff")) {
		if next.bytes > MaxBytes {
			return &Rules{bytes: next.bytes}
		}
		if p, ok := parse(strings.TrimSuffix(strings.TrimSuffix(line, "\n"), "\r")); ok {
			if next.count++; next.count > MaxPatterns {
				return &Rules{bytes: MaxBytes + 1}
			}
			next.patterns = append(next.patterns, p)
		}
	}
	if len(next.patterns) == 0 {
		return r
	}
	slices.Reverse(next.patterns)
	return next
}

func parse(line string) (p pattern, ok bool) {
	line, _, _ = strings.Cut(line, "\x00")
	glob := strings.TrimRight(line, " ")
	if escapes := len(glob) - len(strings.TrimRight(glob, `\`)); escapes%2 == 1 && glob != line {
		glob += " "
	}
	glob, p.negated = strings.CutPrefix(glob, "!")
	glob, p.onlyFolders = strings.CutSuffix(glob, "/")
	p.anchored = strings.Contains(glob, "/")
	glob = strings.TrimPrefix(glob, "/")
	if glob == "" || line[0] == '#' || strings.Contains("/"+glob+"/", "//") {
		return p, false
	}
	if glob, ok = translate(glob); strings.HasSuffix(glob, "/**") {
		glob += "/*" // to git it is not the folder itself
	}
	p.glob, p.prefix = glob, glob
	if first := strings.IndexAny(glob, `*?[\`); first >= 0 {
		p.prefix = glob[:first]
	}
	p.suffix = glob[strings.LastIndexAny(glob, `*?]\/`)+1:]
	return p, ok
}

// Ignore judges a path below the folders that were given to With. It does not
// ask whether a folder above the path is ignored.
func (r *Rules) Ignore(path string, isDir bool) bool {
	path = bytewise(path)
	name := path[strings.LastIndexByte(path, '/')+1:]
	for ; r != nil; r = r.outer {
		for i := range r.patterns {
			p, subject := &r.patterns[i], name
			if p.anchored {
				subject = path[len(r.dir)+1:]
			}
			if (isDir || !p.onlyFolders) && strings.HasSuffix(subject, p.suffix) && strings.HasPrefix(subject, p.prefix) &&
				doublestar.MatchUnvalidated(p.glob, subject) {
				return !p.negated
			}
		}
	}
	return false
}
