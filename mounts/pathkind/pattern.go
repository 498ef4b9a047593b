package pathkind

import (
	"fmt"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

const wildcards = `*?[]{}\`

type patterns struct {
	list     []pattern
	anchored bool // some pattern is
}

// A pattern keeps its literal ends, which rule out most names without a match.
type pattern struct {
	text           string // as the person wrote it
	glob           string
	prefix, suffix string
	infix          string // the longest literal run of a simple name pattern
	anchored       bool
}

func compile(texts []string) (patterns, error) {
	var all patterns
	for _, text := range texts {
		glob := strings.TrimSuffix(Fold(text), "/")
		p := pattern{text: text, anchored: strings.Contains(glob, "/")}
		glob = strings.TrimPrefix(strings.TrimPrefix(glob, "./"), "/")
		if name, ok := strings.CutPrefix(glob, "**/"); ok && !strings.Contains(name, "/") {
			glob, p.anchored = name, false
		}
		if glob == "" || !doublestar.ValidatePattern(glob) || strings.Contains("/"+glob+"/", "/../") {
			return all, fmt.Errorf("%q is not a valid path pattern; write a name such as \"*.token\", or a path in the project such as \"config/**/prod.yml\"", text)
		}
		p.glob, p.prefix = glob, glob
		if first := strings.IndexAny(glob, wildcards); first >= 0 {
			// "a/**" matches "a" too.
			p.prefix = strings.TrimSuffix(glob[:first], "/")
		}
		p.suffix = glob[strings.LastIndexAny(glob, wildcards+"/")+1:]
		if !p.anchored && !strings.ContainsAny(glob, `?[{\`) {
			for run := range strings.SplitSeq(glob, "*") {
				if len(run) > len(p.infix) {
					p.infix = run
				}
			}
		}
		all.list = append(all.list, p)
		all.anchored = all.anchored || p.anchored
	}
	return all, nil
}

// match returns the first pattern that matches a folded name, or "".
func (ps patterns) match(in Folder, name string) string {
	for i := range ps.list {
		if p := &ps.list[i]; p.matches(in, name) {
			return p.text
		}
	}
	return ""
}

func (p *pattern) matches(in Folder, name string) bool {
	if !strings.HasSuffix(name, p.suffix) {
		return false
	}
	if !p.anchored {
		return strings.HasPrefix(name, p.prefix) && strings.Contains(name, p.infix) && doublestar.MatchUnvalidated(p.glob, name)
	}
	shared := min(len(in.rel), len(p.prefix))
	return !in.outside && in.rel[:shared] == p.prefix[:shared] && doublestar.MatchUnvalidated(p.glob, in.rel+name)
}
