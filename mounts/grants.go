package mounts

import (
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/internal/gitrepo"
	"github.com/koloni-dev/koloni/internal/hostos"
	"github.com/koloni-dev/koloni/internal/nofollow"
	"github.com/koloni-dev/koloni/mounts/pathkind"
)

// A grant is a Read or Write path, resolved.
type grant struct {
	path  string
	write bool
	// outside grants are mounted for their own sake. The others open something
	// in a folder that is mounted anyway.
	outside bool
	missing bool
	isDir   bool
	// onlyFile grants open no folder or link that is put at the path.
	onlyFile bool
	// id is set for a single file outside, which no tree follows.
	id nofollow.ID
}

// resolveGrants checks the Read and Write paths, and returns them parents first.
func (g *Guard) resolveGrants(access Access) ([]grant, error) {
	type request struct {
		grant
		typed string
		links []string
	}
	var requests []request
	access = g.forBranch(access)
	for i, typed := range slices.Concat(access.Write, access.Read) {
		if !filepath.IsAbs(typed) {
			return nil, fault.Invalid.Errorf("the path %q is not absolute; write it in full", typed)
		}
		route := nofollow.Trace(typed)
		if route.TooLong {
			return nil, fault.TooLarge.Errorf("cannot open %s: %w", g.display(typed), tooLong())
		}
		if len(route.Links) > 0 && slices.Contains(access.Judged, typed) {
			return nil, fault.Refused.Errorf("%s was to be opened, but %s has become a link; if you mean its target, name that", g.display(typed), g.display(route.Links[0]))
		}
		write := i < len(access.Write)
		if access.OnBranch {
			if err := g.checkOnBranch(typed, route.Target); err != nil {
				return nil, err
			} else if write && pathkind.Within(route.Target, g.project) {
				continue
			}
		}
		requests = append(requests, request{grant{path: route.Target, write: write, onlyFile: slices.Contains(access.Files, typed)}, typed, route.Links})
	}
	slices.SortStableFunc(requests, func(a, b request) int { return comparePaths(a.path, b.path) })

	// A command may have planted links wherever it can write.
	writable := []string{g.project}
	for _, r := range requests {
		if r.write {
			writable = append(writable, r.path)
		}
	}
	var grants []grant
	for _, r := range requests {
		if err := g.checkGrant(r.typed, r.path); err != nil {
			return nil, err
		}
		if err := g.checkLinks(r.typed, r.path, r.links, writable); err != nil {
			return nil, err
		}
		info, err := nofollow.Stat(r.path)
		r.missing, r.isDir = err != nil, info.IsDir()
		r.outside = !pathkind.Within(r.path, g.project) && !slices.ContainsFunc(grants, func(above grant) bool {
			return above.outside && pathkind.Within(r.path, above.path) && (above.write || !r.write)
		})
		switch {
		case r.outside && hostos.IsMac():
			return nil, fault.Unavailable.Errorf("%q is outside the project, and on macOS no such path is opened, since what is secret in it could not be hidden; copy what the command needs into the project", r.typed)
		case err != nil && (r.outside || !nofollow.Gone(err)):
			return nil, fault.Invalid.Errorf("cannot open %q: %w; make it first, or correct the path", r.typed, err)
		case err == nil && !info.IsDir() && !info.IsRegular():
			return nil, fault.Refused.Errorf("%q is a socket, pipe or device of the host, and those are never opened; name a file or a folder", r.typed)
		case r.onlyFile && r.isDir:
			return nil, fault.Refused.Errorf("%s was to be opened as a file, but has become a folder; ask again", g.display(r.path))
		case r.outside && access.Mode == OnCopy && (g.mayHoldSecret(r.path, r.isDir) || g.mayHoldSecret(r.typed, r.isDir)):
			continue // no tree would hide it
		case r.outside && !r.isDir:
			r.id = info.ID
		}
		grants = append(grants, r.grant)
	}
	return withoutNewRepositories(grants), nil
}

// mayHoldSecret goes by the name of a path outside the project. Git's config can hold credentials.
func (g *Guard) mayHoldSecret(path string, isDir bool) bool {
	return kind(g.matcher.Classify(filepath.Clean(path)[1:], isDir).Kind) >= control
}

// withoutNewRepositories drops a grant of a missing .git, unless a path in it is
// granted too. Its config would be held, and half a repository left behind.
func withoutNewRepositories(grants []grant) []grant {
	return slices.DeleteFunc(slices.Clone(grants), func(dir grant) bool {
		return dir.missing && filepath.Base(dir.path) == ".git" &&
			!slices.ContainsFunc(grants, func(other grant) bool { return isBelow(other.path, dir.path) })
	})
}

func (g *Guard) checkGrant(typed, path string) error {
	if path == "" {
		return fault.Invalid.Errorf("cannot open %q: %w; correct the links", typed, unix.ELOOP)
	}
	if place, isBlocked := g.blockedPlace(path); isBlocked {
		return fault.Refused.Errorf("%q cannot be opened, because %q is a blocked place, which no grant opens; copy what the command needs into the project", typed, place)
	}
	if g.matcher.HoldsHome(path) {
		return fault.Refused.Errorf("%q cannot be opened, because it is your home folder or lies above it; name the folder in it that the command needs", typed)
	}
	return nil
}

// checkLinks refuses a path that a planted link would turn into more than the person meant.
func (g *Guard) checkLinks(typed, target string, links, writable []string) error {
	project := g.trees[g.projectKey()]
	for _, link := range links {
		for _, root := range writable {
			if pathkind.Within(link, root) && !pathkind.Within(target, root) {
				return fault.Refused.Errorf("%s is a link that leads out of %q, to %q, and a command may have made it; if you mean that path, name it", g.display(link), root, target)
			}
		}
		if e := project.entries[link]; pathkind.Within(link, g.project) && (e == nil || !e.isProtected()) && g.isProtectedPath(project, target) {
			return fault.Refused.Errorf("%q is a link to the protected path %s, and a command may have made it; if you mean that path, name it", typed, g.display(target))
		}
	}
	return nil
}

// isProtectedPath reports whether a path in t is steering or secret, or would be if it existed.
func (g *Guard) isProtectedPath(t *tree, path string) bool {
	if e := t.entries[path]; e != nil {
		return e.isProtected()
	}
	in, name := t.nearest(path)
	if in == nil {
		return false
	}
	r, _ := g.rules.at(filepath.Dir(path), filepath.Base(path))
	return r.kind != candidate || in.entries[name] != nil && in.entries[name].isProtected() ||
		in.scope.Inherited().Kind != pathkind.Ordinary || g.matcher.Classify(pathkind.Relative(t.root, path), false).Kind != pathkind.Ordinary
}

// A root is a folder that is mounted as a whole.
type root struct {
	treeKey
	writable bool
}

func (g *Guard) scopeFor(access Access, lent []Lent, asked []grant) scope {
	s := scope{mode: access.Mode}
	if s.roots, s.grants = g.rootsFor(lent, asked); access.OnBranch {
		s.clone = g.project
		s.roots = slices.DeleteFunc(s.roots, func(r root) bool { return r.role == gitRole })
		for i, r := range s.roots {
			s.roots[i].writable = r.writable && r.root != g.project
		}
	}
	return s
}

// rootsFor returns the roots for a command, parents first, and its grants with
// one for .git moved to the real git folder.
func (g *Guard) rootsFor(lent []Lent, grants []grant) ([]root, []grant) {
	roots := []root{{g.projectKey(), true}}
	isCovered := func(path string) bool {
		return slices.ContainsFunc(roots, func(r root) bool { return r.role != lentRole && pathkind.Within(path, r.root) })
	}
	for _, grant := range grants {
		if grant.outside && grant.isDir && grant.write {
			roots = append(roots, root{treeKey{root: grant.path, role: writableRole}, true})
		} else if grant.outside && grant.isDir {
			roots = append(roots, root{treeKey: treeKey{root: grant.path, role: readRole}})
		}
	}
	if gitDir, ok := g.linkedGitFolder(); ok {
		opened := slices.ContainsFunc(grants, func(grant grant) bool { return grant.write && grant.path == g.project+"/.git" })
		if opened {
			grants = append(slices.Clone(grants), grant{path: gitDir, write: true, isDir: true})
		}
		if !pathkind.Within(gitDir, g.project) && (opened || !isCovered(gitDir)) {
			roots = append(roots, root{treeKey{root: gitDir, role: gitRole}, opened})
		}
	}
	for _, l := range lent {
		if info, err := nofollow.Stat(l.Path); err == nil && info.IsDir() && !isCovered(l.Path) {
			roots = append(roots, root{treeKey: treeKey{filepath.Clean(l.Path), lentRole, l.Depth}})
		}
	}
	slices.SortStableFunc(roots, func(a, b root) int { return comparePaths(a.root, b.root) })
	return roots, grants
}

// linkedGitFolder returns the repository that the project is a linked worktree
// or a submodule of.
func (g *Guard) linkedGitFolder() (string, bool) {
	if e := g.trees[g.projectKey()].entries[g.project+"/.git"]; e == nil || !e.IsRegular() || e.condemned {
		return "", false
	}
	dir, ok := gitrepo.At(g.project).PointsBack()
	return dir, ok && g.checkGrant(dir, dir) == nil
}
