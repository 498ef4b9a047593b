package triggers

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/koloni-dev/koloni/internal/gitignore"
	"github.com/koloni-dev/koloni/internal/gitrepo"
	"github.com/koloni-dev/koloni/internal/nofollow"
	"github.com/koloni-dev/koloni/internal/visible"
	"github.com/koloni-dev/koloni/mounts/pathkind"
)

const (
	// maxWatched is how many files and folders one trigger may watch.
	maxWatched = 100_000
	// maxNames of changed files are given to one run.
	maxNames = 1000
)

// A tree is what a trigger watches, as it was at one time. Its paths are absolute.
type tree struct {
	top      string
	patterns []string
	own      []string // koloni's folders, which may lie in the project
	tracks   func(path string) bool
	folders  map[string]folder
	files    map[string]stamp
}

type folder struct {
	rules *gitignore.Rules
	// ignored is for one that is looked into only for the files that git tracks there.
	ignored bool
}

type stamp struct{ size, modified int64 }

// scan gives watch each folder before it reads it, so that no change falls between the two.
func scan(ctx context.Context, top string, patterns, own []string, watch func(dir string) error) (*tree, error) {
	rules, tracks := gitrepo.ProjectIgnores(top, os.Getenv("HOME"))
	t := &tree{top: top, patterns: patterns, own: own, tracks: tracks, folders: map[string]folder{}, files: map[string]stamp{}}
	return t, filepath.WalkDir(top, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case len(t.files)+len(t.folders) > maxWatched:
			return fmt.Errorf("its paths cover more than %d files and folders; name fewer, or have git ignore some", maxWatched)
		case err != nil && path == top:
			return err
		case err != nil:
			return nil //nolint:nilerr // It is gone, or closed to the person.
		case !entry.IsDir() && t.covers(path, false):
			if info, err := entry.Info(); err == nil {
				t.files[path] = stamp{info.Size(), info.ModTime().UnixNano()}
			}
			return nil
		case !entry.IsDir():
			return nil
		case path != top && !t.covers(path, true):
			return fs.SkipDir
		}
		if err := watch(path); err != nil && !nofollow.Gone(err) && !errors.Is(err, fs.ErrPermission) {
			return cannotWatch(path, err)
		}
		f := folder{rules: rules}
		if path != top {
			f = folder{t.folders[filepath.Dir(path)].rules, t.ignores(path, true)}
		}
		text, _ := nofollow.Read(path+"/.gitignore", gitignore.MaxBytes+1) // Most have none.
		t.folders[path] = folder{f.rules.With(path, string(text)), f.ignored}
		return nil
	})
}

func (t *tree) ignores(path string, isDir bool) bool {
	outer := t.folders[filepath.Dir(path)]
	return outer.ignored || outer.rules.Ignore(path, isDir)
}

// covers reports whether a file is watched, or a folder may hold one that is.
func (t *tree) covers(path string, isDir bool) bool {
	name, relative := filepath.Base(path), pathkind.Relative(t.top, path)
	if name == ".git" || slices.Contains(t.own, path) || !isDir && isEditors(name) {
		return false
	}
	return slices.ContainsFunc(t.patterns, func(pattern string) bool {
		if isDir {
			base, _ := doublestar.SplitPattern(pattern + "/**")
			return base == "." || pathkind.Within(relative, base) || pathkind.Within(base, relative)
		}
		return doublestar.MatchUnvalidated(pattern, relative) || doublestar.MatchUnvalidated(pattern+"/**", filepath.Dir(relative))
	}) && (!t.ignores(path, isDir) || t.tracks(path))
}

// isEditors is true of the backups, swap files and locks that editors keep beside a file.
func isEditors(name string) bool {
	return doublestar.MatchUnvalidated("{*~,.*.sw[a-p],.#*,#*#}", name)
}

// concerns reports whether an event for path may mean that a new scan would differ.
func (t *tree) concerns(path string) bool {
	if _, wasFolder := t.folders[path]; wasFolder || filepath.Base(path) == ".gitignore" || t.covers(path, false) {
		return true
	}
	info, err := os.Lstat(path)
	return err == nil && info.IsDir() && t.covers(path, true)
}

// since returns the files that were made, changed or removed. A first scan has none.
func (t *tree) since(before *tree) changes {
	changed := changes{}
	if before == nil {
		return changed
	}
	for path, now := range t.files {
		if then, was := before.files[path]; !was || now != then {
			changed[pathkind.Relative(t.top, path)] = true
		}
	}
	for path := range before.files {
		if _, is := t.files[path]; is {
			continue
		}
		if info, err := os.Lstat(path); err != nil || info.IsDir() { // and not merely ignored from now on
			changed[pathkind.Relative(before.top, path)] = true
		}
	}
	return changed
}

// changes is a set of paths in the project.
type changes map[string]bool

func (c changes) with(more changes) changes {
	if c == nil {
		return more
	}
	if len(c) <= maxWatched {
		maps.Copy(c, more)
	}
	return c
}

// String has a line for each.
func (c changes) String() string {
	names := slices.Sorted(maps.Keys(c))
	names = names[:min(len(names), maxNames)]
	for i, name := range names {
		names[i] = visible.Line(name)
	}
	if more := len(c) - len(names); more > 0 {
		names = append(names, fmt.Sprintf("(and %d more)", more))
	}
	return strings.Join(names, "\n")
}
