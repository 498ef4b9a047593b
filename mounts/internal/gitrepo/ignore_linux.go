package gitrepo

import (
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/go-git/go-git/v5/plumbing/format/gitignore"

	"github.com/koloni-dev/koloni/internal/nofollow"
)

// Ignores says which folders git ignores. It is safe for concurrent use.
type Ignores struct {
	Home string

	mu    sync.Mutex
	repos map[string]*repoIgnores
}

type repoIgnores struct {
	patterns []gitignore.Pattern
	index
}

// Folder reports whether git ignores all in dir and tracks none of it, or dir
// is in no repository.
func (ig *Ignores) Folder(dir string) bool {
	top, ok := TopLevel(filepath.Dir(dir), ig.Home)
	if !ok {
		return true
	}
	repo, rel := ig.repo(top), dir[len(top)+1:]
	names := strings.Split(rel, "/")
	patterns := slices.Clone(repo.patterns)
	for depth := range names {
		patterns = appendPatterns(patterns, filepath.Join(top, filepath.Join(names[:depth]...), ".gitignore"), names[:depth])
		if gitignore.NewMatcher(patterns).Match(names[:depth+1], true) {
			return !repo.mayTrack(rel)
		}
	}
	// Virtual environments ignore themselves from within.
	own := read(dir + "/.gitignore")
	return strings.Contains("\n"+own+"\n", "\n*\n") && !strings.Contains(own, "!") && !repo.mayTrack(rel)
}

// Forget drops what was read of each repository, so that changes are seen.
func (ig *Ignores) Forget() {
	ig.mu.Lock()
	defer ig.mu.Unlock()
	ig.repos = nil
}

func (ig *Ignores) repo(top string) *repoIgnores {
	ig.mu.Lock()
	defer ig.mu.Unlock()
	if ig.repos[top] == nil {
		repo := At(top)
		excludes := slices.Concat(UserConfig(ig.Home).ExcludesFiles, repo.Config(ig.Home).ExcludesFiles)
		patterns := appendPatterns(nil, nofollow.From(top, excludes[len(excludes)-1]), nil)
		patterns = appendPatterns(patterns, repo.CommonDir+"/info/exclude", nil)
		if ig.repos == nil {
			ig.repos = map[string]*repoIgnores{}
		}
		ig.repos[top] = &repoIgnores{patterns, readIndex(repo.GitDir)}
	}
	return ig.repos[top]
}

func appendPatterns(patterns []gitignore.Pattern, file string, domain []string) []gitignore.Pattern {
	for line := range strings.Lines(strings.TrimPrefix(read(file), "\ufeff")) {
		if line = strings.TrimRight(line, "\r\n"); strings.TrimSpace(line) != "" && line[0] != '#' {
			patterns = append(patterns, gitignore.ParsePattern(line, domain))
		}
	}
	return patterns
}
