package gitrepo

import (
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/koloni-dev/koloni/internal/gitignore"
	"github.com/koloni-dev/koloni/internal/nofollow"
)

// Ignores says which folders git ignores. It is safe for concurrent use.
type Ignores struct {
	Home string

	mu    sync.Mutex
	repos map[string]*repoIgnores
}

type repoIgnores struct {
	rules *gitignore.Rules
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
	rules, at := repo.rules, top
	for name := range strings.SplitSeq(rel, "/") {
		rules = rules.With(at, readIgnoreFile(at))
		if at += "/" + name; rules.Ignore(at, true) {
			return !repo.mayTrack(rel)
		}
	}
	// Virtual environments ignore themselves from within.
	own := readIgnoreFile(dir)
	return strings.Contains("\n"+own+"\n", "\n*\n") && !strings.Contains(own, "!") && !repo.mayTrack(rel)
}

// readIgnoreFile follows no link, since git follows none to a .gitignore.
func readIgnoreFile(dir string) string {
	content, _ := nofollow.Read(dir+"/.gitignore", maxFileBytes)
	return string(content)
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
		var rules *gitignore.Rules
		rules = rules.With(top, read(nofollow.From(top, excludes[len(excludes)-1]))).With(top, read(repo.CommonDir+"/info/exclude"))
		if ig.repos == nil {
			ig.repos = map[string]*repoIgnores{}
		}
		ig.repos[top] = &repoIgnores{rules, readIndex(repo.GitDir)}
	}
	return ig.repos[top]
}

// MayTrack reports whether the repository at top tracks a path below it, or something in that path.
func (ig *Ignores) MayTrack(top, path string) bool { return ig.repo(top).mayTrack(path[len(top)+1:]) }
