package clone

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/internal/gitignore"
	"github.com/koloni-dev/koloni/internal/nofollow"
	"github.com/koloni-dev/koloni/mounts"
	"github.com/koloni-dev/koloni/mounts/pathkind"
)

// maxDependencies bounds the mounts that each command costs.
const maxDependencies = 2000

// A walk copies the person's files into a repo, and finds its dependencies. It
// reads ignore files itself, since git would wait at a pipe of that name.
type walk struct {
	*repo
	group *errgroup.Group
	// tracking holds the folders that have tracked files in them.
	tracking map[string]bool
	// added are the untracked files.
	added []*file
}

// A folder is one of the person's, and its copy.
type folder struct {
	// path is empty or starts with a slash, and is relative to the repo.
	path     string
	from, to int
	spot     mounts.Spot
	rules    *gitignore.Rules
	// ignored and included hold for all below it.
	ignored, included bool
}

func cleanIncludes(patterns []string) (clean []string, err error) {
	for _, pattern := range patterns {
		if !filepath.IsLocal(pattern) || path.Clean(pattern) == "." || !doublestar.ValidatePattern(pattern) {
			return nil, fault.Invalid.Errorf("workspace.include has %q, which is no path or pattern within the project; write it as in build/generated", pattern)
		}
		clean = append(clean, path.Clean(pattern))
	}
	return clean, nil
}

// copyFiles starts at the spot of the repo's own folder in the project.
func (r *repo) copyFiles(ctx context.Context, spot mounts.Spot) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(2 * runtime.GOMAXPROCS(0))
	w := &walk{repo: r, group: group, tracking: map[string]bool{"": true}}
	for path := range r.files {
		for end := strings.LastIndexByte(path, '/'); end > 0 && !w.tracking[path[:end]]; end = strings.LastIndexByte(path[:end], '/') {
			w.tracking[path[:end]] = true
		}
	}
	top := folder{spot: spot, rules: (*gitignore.Rules)(nil).With("", r.excludes(r.personsFile))}
	group.Go(func() error { return w.visit(ctx, top) })
	if err := group.Wait(); err != nil {
		return err
	}
	for _, f := range w.added {
		r.files[f.Path] = f
	}
	if len(r.branch.Dependencies) > maxDependencies {
		return fault.TooLarge.Errorf("the project has more than %d folders of dependencies; delete those that it no longer needs", maxDependencies)
	}
	return nil
}

func (f *folder) rel() string { return strings.TrimPrefix(f.path, "/") }

// visit opens by the whole path, so that a deep tree holds few descriptors for long.
func (w *walk) visit(ctx context.Context, f folder) (err error) {
	if err := context.Cause(ctx); err != nil {
		return err
	}
	f.from, err = nofollow.Open(unix.AT_FDCWD, path.Join(w.Project, w.prefix, f.path), unix.O_RDONLY|unix.O_DIRECTORY)
	if nofollow.Gone(err) && f.path != "" {
		return nil
	} else if err != nil {
		return w.unreadable(f.rel(), err)
	}
	below, err := w.copyFolder(ctx, f)
	unix.Close(f.from)
	if err != nil {
		return err
	}
	for _, f := range below {
		if !w.group.TryGo(func() error { return w.visit(ctx, f) }) {
			if err := w.visit(ctx, f); err != nil {
				return err
			}
		}
	}
	return nil
}

// copyFolder copies the files in a folder, and returns the folders in it that are to be visited.
func (w *walk) copyFolder(ctx context.Context, f folder) (below []folder, err error) {
	names, err := listNames(f.from)
	if err != nil {
		return nil, w.unreadable(f.rel(), err)
	}
	has := func(text string) bool {
		return slices.ContainsFunc(names, func(n nofollow.Name) bool { return n.Text == text })
	}
	if !f.ignored && has(".gitignore") {
		f.rules = f.rules.With(f.path, readIgnoreFile(f.from))
	}
	if !w.tracking[f.rel()] {
		// A rule may name all in a folder in place of the folder, as a virtual environment's own does.
		allIgnored := f.ignored || len(names) > 0 && !slices.ContainsFunc(names, func(n nofollow.Name) bool {
			return !f.rules.Ignore(f.path+"/"+n.Text, n.Type == unix.S_IFDIR)
		})
		switch {
		case allIgnored && (f.included || has("pyvenv.cfg") || pathkind.IsDependencyFolder(path.Base(f.path))):
			w.note(&w.branch.Dependencies, w.prefix+f.rel())
			return nil, w.makeFolder(f.rel())
		case (f.ignored || w.branch.Pinned && !f.included) && !w.leadsToInclude(f.rel()), has(".git"): // to git, a nested repository's files are not this one's
			return nil, nil
		}
	}
	if err := w.makeFolder(f.rel()); err != nil {
		return nil, err
	}
	if f.to, err = unix.Open(w.dir+f.path, nofollow.Handle|unix.O_DIRECTORY|unix.O_CLOEXEC, 0); err != nil {
		return nil, err
	}
	defer unix.Close(f.to)
	for _, name := range names {
		switch {
		case pathkind.Fold(name.Text) == ".git":
		case name.Type != unix.S_IFDIR:
			err = cmp.Or(context.Cause(ctx), w.copyName(&f, name))
		default:
			if sub, isWalked := w.enter(&f, name); isWalked {
				below = append(below, sub)
			}
		}
		if err != nil {
			return nil, err
		}
	}
	return below, nil
}

func (w *walk) enter(in *folder, name nofollow.Name) (f folder, isWalked bool) {
	f = folder{path: in.path + "/" + name.Text, spot: in.spot.Below(in.from, name), rules: in.rules}
	f.ignored, f.included = in.ignored || in.rules.Ignore(f.path, true), in.included || w.includes(f.rel())
	switch tracked := w.files[f.rel()]; {
	case f.spot.Kind >= mounts.Secret:
		w.note(&w.secret, f.rel())
	case tracked != nil && tracked.Mode == modeSubmodule:
		w.mu.Lock()
		defer w.mu.Unlock()
		w.submodules[tracked] = f.spot
	default:
		return f, true
	}
	return f, false
}

func (w *walk) note(list *[]string, path string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	*list = append(*list, path)
}

func (w *walk) includes(rel string) bool {
	return slices.ContainsFunc(w.Include, func(pattern string) bool {
		return pattern == w.prefix+rel || doublestar.MatchUnvalidated(pattern, w.prefix+rel)
	})
}

// leadsToInclude reports whether a pattern may name something in a folder. One
// that starts with ** leads into no ignored folder, as those can be huge.
func (w *walk) leadsToInclude(rel string) bool {
	depth := strings.Count(w.prefix+rel, "/") + 1
	return slices.ContainsFunc(w.Include, func(pattern string) bool {
		parts := strings.Split(pattern, "/")
		if deep := slices.Index(parts, "**"); deep >= 0 && deep < depth {
			return deep > 0 && doublestar.MatchUnvalidated(path.Join(parts[:deep+1]...), w.prefix+rel)
		}
		return len(parts) > depth && doublestar.MatchUnvalidated(path.Join(parts[:depth]...), w.prefix+rel)
	})
}

func (r *repo) unreadable(rel string, err error) error {
	return fmt.Errorf("%q cannot be copied into the workspace: %w; make it readable, or have git ignore it", r.prefix+rel, err)
}

// makeFolder is for a folder whose parent a walk has made.
func (r *repo) makeFolder(rel string) error {
	if err := unix.Mkdir(r.dir+"/"+rel, 0o777); err != nil && rel != "" {
		return fmt.Errorf("make %q in the workspace: %w", r.prefix+rel, err)
	}
	return nil
}

func listNames(dir int) (names []nofollow.Name, err error) {
	buffer := make([]byte, 8<<10)
	listing, err := nofollow.ReadListing(dir, &buffer)
	for name := range nofollow.Names(listing) {
		if name.Type == 0 {
			info, _ := nofollow.StatAt(dir, name.Text)
			name.Type = info.Type()
		}
		names = append(names, name)
	}
	if errors.Is(err, unix.ENOENT) { // it has been deleted
		return nil, nil
	}
	return names, err
}

func readIgnoreFile(dir int) string {
	file, err := nofollow.OpenFile(dir, ".gitignore")
	if err != nil {
		return ""
	}
	defer file.Close()
	text, _ := io.ReadAll(io.LimitReader(file, gitignore.MaxBytes+1))
	return string(text)
}
