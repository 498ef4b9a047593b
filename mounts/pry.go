package mounts

import (
	"errors"
	"path/filepath"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/koloni-dev/koloni/internal/nofollow"
)

// A command can chmod folders to keep the guard out. They belong to the same
// user, so while commands run the guard lets itself in, and then puts each
// mode back.
type priedFolders struct {
	mu   sync.Mutex
	list []priedFolder
}

type priedFolder struct {
	location
	before nofollow.Info
}

// A location is a path in one tree.
type location struct {
	tree *tree
	path string
}

// pryAttempts bounds the contest with a command that keeps shutting a folder.
const pryAttempts = 8

// withAccess calls do, which needs to reach or change the folder dir.
func (s *scanner) withAccess(dir string, do func() error) error {
	err := do()
	for i := 0; i < pryAttempts && errors.Is(err, unix.EACCES) && s.mayPry(dir); i++ {
		s.pry(dir)
		err = do()
	}
	return err
}

// mayPry is false of a folder that was hidden from the commands all along.
func (s *scanner) mayPry(dir string) bool {
	if e := s.tree.entries[dir]; e != nil && e.kind == unlistable && !e.unjudged {
		if info, err := nofollow.Stat(dir); err == nil && info.ID == e.ID {
			return false
		}
	}
	return s.tree.role >= gitRole && (len(s.watches) > 0 || s.crashed != nil)
}

func (s *scanner) pry(dir string) {
	if len(dir) > len(s.tree.root) {
		s.pry(filepath.Dir(dir))
	}
	if before, changed := nofollow.Permit(unix.AT_FDCWD, dir, 0o700); changed {
		s.pried.mu.Lock()
		defer s.pried.mu.Unlock()
		s.pried.list = append(s.pried.list, priedFolder{location{s.tree, dir}, before})
	}
}

func (g *Guard) restoreModes() {
	for _, f := range slices.Backward(g.pried.list) {
		nofollow.Restore(f.path, f.before)
		g.modeChanged[f.location] = struct{}{}
	}
	g.pried.list = nil
}

// reopenFolders undoes a command's shutting of a root, or of a folder that holds
// a protected link, hard link or repository. Hiding the folder would not do,
// since the next walk would then not learn what else is to be protected.
func (g *Guard) reopenFolders() {
	if len(g.modeChanged) == 0 || len(g.watches) == 0 && g.crashed == nil {
		return
	}
	for _, t := range g.trees {
		if _, changed := g.modeChanged[location{t, t.root}]; changed && t.role >= gitRole {
			if info, err := nofollow.Stat(t.root); err == nil && info.Mode&0o500 != 0o500 {
				nofollow.Permit(unix.AT_FDCWD, t.root, 0o700)
			}
		}
	}
	var reopen func(t *tree, dir string)
	reopen = func(t *tree, dir string) {
		if len(dir) > len(t.root) {
			reopen(t, filepath.Dir(dir))
			if _, changed := g.modeChanged[location{t, dir}]; changed {
				nofollow.Permit(unix.AT_FDCWD, dir, 0o500)
			}
		}
	}
	for _, e := range g.influential {
		if e.tree.role >= gitRole && e.repository {
			reopen(e.tree, e.path)
		} else if e.tree.role >= gitRole {
			reopen(e.tree, filepath.Dir(e.path))
		}
	}
}

// reviewMode hides a folder that can no longer be listed, and the reverse.
func (g *Guard) reviewMode(at location) {
	e := at.tree.entries[at.path]
	if shut := unix.Faccessat(unix.AT_FDCWD, at.path, unix.R_OK|unix.X_OK, unix.AT_EACCESS) != nil; shut != (e != nil && e.kind == unlistable) {
		g.rescan(at.tree, at.path)
	}
}
