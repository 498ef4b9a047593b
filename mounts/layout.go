package mounts

import (
	"maps"
	"path/filepath"
	"slices"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/koloni-dev/koloni/internal/bind"
	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/internal/nofollow"
	"github.com/koloni-dev/koloni/mounts/pathkind"
)

// A view is how much of a path a command has. A greater one is less.
type view uint8

const (
	writable view = iota
	readOnly
	cleaned // a copy: without credentials, a stand-in, or a gitView
	hidden
)

// A cover is one mount, and the file that it was planned for.
type cover struct {
	path, source string
	view         view
	id           nofollow.ID
	serial       uint64
	// The rest is empty for a root or a grant.
	kind   kind
	rule   string
	isDir  bool
	isLink bool // set only for an Inset
	forGit bool // it is a gitView
	dotenv bool // it is a .env file's stand-in, or hides one that could have one
}

func (c cover) mount() specs.Mount {
	switch c.view {
	case writable:
		return bind.Writable(c.path, c.path)
	case readOnly:
		return bind.ReadOnly(c.path, c.path)
	}
	return bind.Cover(c.source, c.path)
}

// A scope is what one command was given.
type scope struct {
	mode Mode
	// clone is the project's path if the command sees a branch there, or "".
	clone  string
	roots  []root
	grants []grant
	// ajar holds the protected folders that a grant must pass through to a path
	// that cannot be mounted: it is missing, is one of Access.Files, or lies in a
	// hidden folder. All else in such a folder is protected one by one.
	ajar map[string]bool
	// apart holds the outermost of those, unless granted whole. Each is a mount of
	// its own, so that no file which another command can open is moved or linked in.
	apart map[string]nofollow.ID
}

// decides reports whether t has a say about path. The innermost root has, and any
// lent ones directly around it, which may look deeper.
func (s *scope) decides(t *tree, path string) bool {
	for _, r := range slices.Backward(s.roots) {
		if pathkind.Within(path, r.root) && (r.treeKey == t.treeKey || r.role != lentRole) {
			return r.treeKey == t.treeKey
		}
	}
	return false
}

// rootOf returns the innermost root that is not merely lent.
func (s *scope) rootOf(path string) (root, bool) {
	for _, r := range slices.Backward(s.roots) {
		if r.role != lentRole && pathkind.Within(path, r.root) {
			return r, true
		}
	}
	return root{}, false
}

// entryAt returns the entry that decides about path, or nil.
func (g *Guard) entryAt(s *scope, path string) *entry {
	for _, r := range s.roots {
		if e := g.trees[r.treeKey].entries[path]; e != nil && s.decides(e.tree, path) {
			return e
		}
	}
	return nil
}

// opens reports whether the command may write e, and whether it may read it.
func (s *scope) opens(e *entry) (write, read bool) {
	if e.kind > secret || e.isChannel() || e.kind == control && isDotGit(e) {
		return false, false
	}
	if s.ajar[e.path] && e.IsDir() {
		return true, true
	}
	for _, grant := range s.grants {
		if grant.onlyFile && (!e.IsRegular() || isBelow(e.path, grant.path)) {
			continue
		}
		if grant.path == e.path || e.alias && grant.path == e.origin || opensWithin(grant, e) {
			write, read = write || grant.write, true
		}
	}
	return write, read
}

// opensWithin reports whether a grant of a folder reaches e. That must be
// a protected folder, and e no more closely guarded than it. So .git does not
// open its hooks, nor .claude its secret files, nor an ordinary folder anything.
func opensWithin(grant grant, e *entry) bool {
	dir, needed := grant.path, e.kind
	if grant.write && e.hidesReflogs() {
		needed = steering // git moves no branch without appending there
	}
	if !pathkind.Within(e.path, dir) {
		return false
	}
	for ; len(dir) >= len(e.tree.root); dir = filepath.Dir(dir) {
		if folder := e.tree.entries[dir]; folder != nil {
			return folder.kind >= needed && folder.kind <= secret
		}
	}
	return false
}

func (g *Guard) findAjar(s *scope) {
	s.ajar, s.apart = map[string]bool{}, map[string]nofollow.ID{}
	for _, grant := range s.grants {
		r, ok := s.rootOf(grant.path)
		if !ok || grant.outside || grant.missing && !grant.write {
			continue
		}
		t := g.trees[r.treeKey]
		// A file that is a mount of its own cannot be replaced or removed.
		mountable := !grant.missing && !grant.onlyFile
		for dir := filepath.Dir(grant.path); len(dir) >= len(t.root); dir = filepath.Dir(dir) {
			e := t.entries[dir]
			if e != nil && e.kind == secret || !mountable && g.isProtectedPath(t, dir) {
				s.ajar[dir] = true
				if e != nil && e.IsDir() && !e.inherited && grant.write && !s.writesAllOf(t, dir) {
					s.apart[dir] = e.ID
				}
			}
			mountable = mountable || e != nil
		}
	}
}

func (s *scope) writesAllOf(t *tree, dir string) bool {
	return slices.ContainsFunc(s.grants, func(grant grant) bool { return grant.write && opensWithin(grant, t.entries[dir]) })
}

// layout returns the covers for a command, parents first.
func (g *Guard) layout(s *scope) ([]cover, error) {
	wanted := map[string]cover{}
	for _, r := range s.roots {
		if r.role != lentRole {
			c := cover{path: r.root, view: readOnly, id: g.trees[r.treeKey].id}
			if r.writable {
				c.view = s.most()
			}
			wanted[r.root] = c
		}
	}
	isRoot := maps.Clone(wanted)
	for _, grant := range s.grants {
		if _, known := wanted[grant.path]; known || grant.missing || !grant.write && !grant.outside {
			continue
		}
		c := cover{path: grant.path, view: readOnly, id: grant.id}
		if grant.write {
			c.view = s.most()
		}
		if wanted[c.path] = c; grant.outside {
			isRoot[c.path] = c
		}
	}
	count := 0
	for _, r := range s.roots {
		for _, e := range g.trees[r.treeKey].entries {
			if !s.protects(e) || !s.decides(e.tree, e.path) || !s.singlesOut(e) {
				continue
			}
			if count++; count > MaxProtectedPaths {
				return nil, fault.TooLarge.Errorf("%q has more than %d secret or steering files, such as %s; make git ignore the folders of installed packages, or list harmless files in the setting paths.exempt", r.root, MaxProtectedPaths, g.display(e.path))
			}
			c, err := g.coverFor(s, e)
			if err != nil {
				return nil, err
			}
			wanted[e.path] = c
		}
	}
	if g.addGitViews(s, wanted); s.clone != "" {
		g.narrowToBranch(s, wanted)
	}

	var covers, above []cover
	for _, c := range slices.SortedFunc(maps.Values(wanted), func(a, b cover) int { return comparePaths(a.path, b.path) }) {
		for len(above) > 0 && !pathkind.Within(c.path, above[len(above)-1].path) {
			above = above[:len(above)-1]
		}
		around := readOnly // as a lent path is
		if len(above) > 0 {
			around = above[len(above)-1].view
		}
		onClone := len(above) > 0 && above[len(above)-1].path == s.clone
		if _, needed := isRoot[c.path]; needed || onClone || around != hidden && (around != c.view || c.isDir && s.apart[c.path] == c.id) {
			covers, above = append(covers, c), append(above, c)
		}
	}
	return covers, nil
}

// most is the view of what the command was given to write.
func (s *scope) most() view {
	if s.mode == ReadOnly {
		return readOnly
	}
	return writable
}

// protects takes in other commands' pipes, which a read-only mount would leave open.
func (s *scope) protects(e *entry) bool {
	return e.isProtected() || s.mode == ReadOnly && e.kind == pipe
}

// singlesOut is false of an entry that simply shares its folder's view.
func (s *scope) singlesOut(e *entry) bool {
	return !e.inherited || e.gitConfig || s.ajar[e.path] || s.ajar[filepath.Dir(e.path)] ||
		slices.ContainsFunc(s.grants, func(grant grant) bool { return grant.path == e.path })
}

func (g *Guard) coverFor(s *scope, e *entry) (cover, error) {
	c := cover{path: e.path, view: readOnly, id: e.ID, serial: e.serial, kind: e.kind, rule: e.rule, isDir: e.IsDir()}
	write, read := s.opens(e)
	if s.ajar[e.path] {
		write = slices.ContainsFunc(s.grants, func(grant grant) bool { return grant.write && pathkind.Within(grant.path, e.path) })
	}
	isNamed := slices.ContainsFunc(s.grants, func(grant grant) bool { return grant.path == e.path })
	if s.mode == OnCopy && (e.kind == secret || e.gitConfig) {
		write, read, isNamed = false, false, false
	}
	r, _ := s.rootOf(e.path)
	var err error
	switch {
	case write && (r.writable || !e.IsDir()):
		c.view = s.most()
	case e.isHidden() && !read:
		c.view, c.source = hidden, g.state.hiddenSource(e.IsDir())
		if e.kind == secret {
			err = g.coverSecret(s, e, &c)
		}
	case e.gitConfig && !isNamed:
		if c.source, err = g.cleanedCopy(e); c.source != "" {
			c.view = cleaned
		}
	}
	return c, err
}

// pinsFor returns the folders that must keep their names for c to keep its meaning.
func pinsFor(c cover, covers map[string]cover) []string {
	var pins []string
	for dir := filepath.Dir(c.path); dir != "/"; dir = filepath.Dir(dir) {
		if around, ok := covers[dir]; ok && around.view == writable {
			return pins
		} else if ok {
			break
		}
		pins = append(pins, dir)
	}
	return nil
}

func byPath(covers []cover) map[string]cover {
	index := make(map[string]cover, len(covers))
	for _, c := range covers {
		index[c.path] = c
	}
	return index
}

func isBelow(path, dir string) bool {
	return len(path) > len(dir) && path[len(dir)] == '/' && path[:len(dir)] == dir
}
