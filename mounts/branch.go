package mounts

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/internal/nofollow"
	"github.com/koloni-dev/koloni/mounts/pathkind"
)

// An Inset is a mount at a path of the project's, for a command on a branch.
type Inset struct {
	specs.Mount
	Kind InsetKind
}

// An InsetKind says when an Inset is needed.
type InsetKind uint8

// The kinds.
const (
	// Hides is needed only where something else shows the person's file.
	Hides InsetKind = iota
	// Substitutes shows what the person's file can do without: a stand-in, or a link to a file that is shown.
	Substitutes
	// Reveals shows a secret file that was granted.
	Reveals
)

// forBranch drops the grants that a clone has no need of, before the person's links can lead them anywhere.
func (g *Guard) forBranch(access Access) Access {
	if access.OnBranch {
		access.Write = slices.DeleteFunc(slices.Clone(access.Write), func(path string) bool { return pathkind.Within(filepath.Clean(path), g.project) })
	}
	return access
}

// checkOnBranch refuses a grant of the person's git folder, where that lies outside the project.
func (g *Guard) checkOnBranch(typed, path string) error {
	if dir, ok := g.linkedGitFolder(); ok && pathkind.Within(path, dir) && !pathkind.Within(path, g.project) {
		return fault.Refused.Errorf("%q cannot be opened on a branch, because it is in the project's git folder; the workspace has a repository of its own", typed)
	}
	return nil
}

// inClone is true of a path at which a command sees its clone, and not the person's file.
func (s *scope) inClone(path string) bool { return s.clone != "" && pathkind.Within(path, s.clone) }

// narrowToBranch keeps, of the covers in the project, those that show or hide a
// file of the person's. It hides their git folder where a grant would show it.
func (g *Guard) narrowToBranch(s *scope, wanted map[string]cover) {
	for path, c := range wanted {
		if !isBelow(path, s.clone) {
			continue
		}
		isShown := c.kind == secret && !inGit(g.relative(path))
		if e := g.entryAt(s, path); isShown && e.IsLink() {
			target, known := wanted[nofollow.Trace(path).Target]
			isShown, c.isLink = known && target.view != hidden, true
			wanted[path] = c
		}
		// Any other repository may lie in a folder that is shown copy-on-write.
		if !isShown && (c.view < cleaned || c.view == cleaned && isBelow(path, s.clone+"/.git")) {
			delete(wanted, path)
		}
	}
	if dir, ok := g.linkedGitFolder(); ok && !s.inClone(dir) {
		if _, isMounted := s.rootOf(dir); isMounted {
			info, _ := nofollow.Stat(dir)
			wanted[dir] = cover{path: dir, source: g.state.hiddenSource(true), view: hidden, id: info.ID, kind: blocked, rule: "the project's git folder", isDir: true}
		}
	}
}

// isLeftOut is true of a secret file of the person's that a command on a branch simply lacks.
func (s *scope) isLeftOut(c cover) bool {
	return s.inClone(c.path) && c.kind == secret && c.view == hidden && !inDependency(c.path[len(s.clone):])
}

func inDependency(rel string) bool {
	return slices.ContainsFunc(strings.Split(rel, "/"), pathkind.IsDependencyFolder)
}

func (c cover) inset() Inset {
	switch {
	case c.view == hidden, c.view == cleaned && !c.dotenv:
		return Inset{c.mount(), Hides}
	case c.view == cleaned, c.isLink:
		return Inset{c.mount(), Substitutes}
	}
	return Inset{c.mount(), Reveals}
}

// writes reports whether the command can change a folder that the guard looks after.
func (s *scope) writes() bool {
	return s.mode == InPlace && (s.clone == "" || slices.ContainsFunc(s.grants, func(grant grant) bool { return grant.write }))
}
