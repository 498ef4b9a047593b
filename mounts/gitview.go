package mounts

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/koloni-dev/koloni/internal/gitrepo"
	"github.com/koloni-dev/koloni/internal/nofollow"
	"github.com/koloni-dev/koloni/mounts/pathkind"
)

// A gitView is a copy of git's index or exclude file that keeps git from
// opening hidden files, which it would fail on. It protects nothing, so one
// that cannot be made or mounted is left out.
type gitView struct {
	hidden string // the paths that it was made for
	source string // empty if the file will do as it is
}

// gitFiles are the resolved files of a worktree that may get a view.
type gitFiles struct{ index, exclude string }

func gitFilesOf(repo gitrepo.Repo) gitFiles {
	return gitFiles{nofollow.Trace(repo.GitDir).Target + "/index", nofollow.Trace(repo.CommonDir).Target + "/info/exclude"}
}

// addGitViews covers an index that the command can only read, and the exclude
// file of a git folder that it can write.
func (g *Guard) addGitViews(s *scope, wanted map[string]cover) {
	indexes, excludes := map[string][]string{}, map[string][]string{}
	for _, c := range wanted {
		if c.view != hidden && !c.dotenv || c.kind.isChannel() || c.rule == reflogsRule || s.inClone(c.path) {
			continue
		}
		for dir := filepath.Dir(c.path); dir != "/"; dir = filepath.Dir(dir) {
			if files, ok := g.worktrees[dir]; ok {
				rel := pathkind.Relative(dir, c.path)
				indexes[files.index], excludes[files.exclude] = append(indexes[files.index], rel), append(excludes[files.exclude], rel)
				break
			}
		}
	}
	add := func(files map[string][]string, from view, rewrite func([]byte, []string) []byte) {
		for path, hidden := range files {
			e := g.entryAt(s, path)
			if e == nil || !e.IsRegular() || e.kind != steering || slices.ContainsFunc(s.grants, func(grant grant) bool { return grant.path == path }) {
				continue
			}
			slices.Sort(hidden)
			if c, err := g.coverFor(s, e); err == nil && c.view == from {
				if c.source = g.gitViewOf(e, hidden, rewrite); c.source != "" {
					c.view, c.forGit = cleaned, true
					wanted[path] = c
				}
			}
		}
	}
	add(indexes, readOnly, gitrepo.AssumingUnchanged)
	add(excludes, writable, gitrepo.Excluding)
}

func (g *Guard) gitViewOf(e *entry, hidden []string, rewrite func([]byte, []string) []byte) string {
	if key := strings.Join(hidden, "\x00"); e.gitView == nil || e.gitView.hidden != key {
		source, _ := g.writeGitView(e.path, key, func(content []byte) []byte { return rewrite(content, hidden) })
		e.gitView = &gitView{key, source}
	}
	return e.gitView.source
}

// writeGitView makes each view once for all processes. An empty file records
// that none is needed.
func (g *Guard) writeGitView(path, key string, rewrite func([]byte) []byte) (string, error) {
	file, err := nofollow.OpenFile(unix.AT_FDCWD, path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	info, _ := nofollow.StatAt(int(file.Fd()), "")
	stat, err := file.Stat()
	if err != nil || stat.Size() > gitrepo.MaxIndexBytes {
		return "", err
	}
	// An index ends in its checksum, which tells apart two of the same instant.
	end := make([]byte, min(stat.Size(), 32))
	_, _ = file.ReadAt(end, stat.Size()-int64(len(end)))
	name := viewPrefix(path, info.ID, stat) + digest(fmt.Sprintf("%d %x %s", stat.Size(), end, key))
	source := g.state.path(gitViewsDir, name)

	if !g.state.has(gitViewsDir, name) {
		content := make([]byte, stat.Size())
		if _, err := io.ReadFull(file, content); err != nil {
			return "", err
		}
		if err := g.state.write(gitViewsDir, name, rewrite(content)); err != nil {
			return "", err
		}
		// Git looks again at the files that are no older than its index.
		if err := os.Chtimes(source, stat.ModTime(), stat.ModTime()); err != nil {
			return "", err
		}
		g.pruneGitViews(path)
	}
	if made, err := os.Stat(source); err != nil || made.Size() == 0 {
		return "", err
	}
	return source, nil
}

// viewPrefix leaves out the ctime, which a new hard link changes without an event.
func viewPrefix(path string, id nofollow.ID, stat os.FileInfo) string {
	return fmt.Sprintf("%s-%s-%x-", digest(path), id, stat.ModTime().UnixNano())
}

// pruneGitViews removes the views of a file's earlier versions. It lists them
// first, so that it never takes one that is newer than what it knows.
func (g *Guard) pruneGitViews(path string) {
	views, _ := os.ReadDir(g.state.path(gitViewsDir))
	info, err := nofollow.Stat(path)
	stat, statErr := os.Lstat(path)
	if err != nil || statErr != nil {
		return
	}
	ofPath, keep := digest(path), viewPrefix(path, info.ID, stat)
	if len(g.watches)+len(g.onlookers) > 0 {
		// The same file may still have its mount, and nothing can be mounted over a deleted one.
		keep = fmt.Sprintf("%s-%s-", ofPath, info.ID)
	}
	for _, view := range views {
		if name := view.Name(); strings.HasPrefix(name, ofPath) && !strings.HasPrefix(name, keep) {
			_ = os.Remove(g.state.path(gitViewsDir, name))
		}
	}
}
