package mounts

import (
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/koloni-dev/koloni/internal/nofollow"
	"github.com/koloni-dev/koloni/mounts/pathkind"
)

// A Spot is a judged path, from which a walk judges the names below. It uses
// the index where there is one, and elsewhere the code that makes the index.
// All below the zero Spot is ordinary.
type Spot struct {
	Kind PlaceKind
	// StandIn is as in a Place.
	StandIn string

	clone  *cloneFolder // set in place of the rest, for a folder that a Clone judges
	survey *survey
	path   string  // empty for the host's root, and for an ordinary file
	folder *folder // nil if the names below it mean nothing
	entry  *entry  // nil unless it is protected
	view   view
}

// Hidden reports whether a command with the Access cannot read it.
func (s Spot) Hidden() bool { return s.view == hidden }

// Below judges a name in the spot's folder, which is open as dir. A name that
// is no longer the file that was listed is Blocked.
func (s Spot) Below(dir int, name nofollow.Name) Spot {
	if s.clone != nil {
		return s.clone.next(dir, name)
	} else if s.survey == nil {
		return Spot{}
	}
	s.survey.mu.Lock()
	defer s.survey.mu.Unlock()
	swapped := false
	below := s.survey.step(s, name, &question{}, func() (nofollow.Info, error) {
		info, err := nofollow.StatAt(dir, name.Text)
		swapped = err != nil || info.Type() != name.Type
		if first := s.survey.inodes[name.Inode]; first != nil && info.ID.Inode != name.Inode {
			swapped = true
		}
		return info, err
	})
	if swapped {
		return Spot{Kind: Blocked}
	}
	return below
}

// start returns the innermost root that path lies in, or the host's.
func (v *survey) start(path string) Spot {
	if r, ok := v.rootOf(path); ok {
		t := v.trees[r.treeKey]
		if t == nil || t.top == nil {
			return v.shut(r.root, "a folder that cannot be listed")
		}
		return v.spotOf(t.root, finding{t.entries[t.root], t.top})
	}
	host := &tree{treeKey: treeKey{root: "/", role: writableRole}}
	return Spot{survey: v, folder: &folder{tree: host, scope: v.matcher.Outside("/")}}
}

func (v *survey) shut(path, rule string) Spot {
	return v.spotOf(path, finding{entry: &entry{path: path, kind: blocked, rule: rule}})
}

// step judges one name in a spot.
func (v *survey) step(in Spot, name nofollow.Name, q *question, stat func() (nofollow.Info, error)) Spot {
	isDir := name.Type == unix.S_IFDIR
	path := func() string { return in.path + "/" + name.Text }
	if isDir && len(v.persons) > 0 && v.isOffBranch(path()) {
		return v.shut(path(), personsRule)
	}
	if isDir && slices.ContainsFunc(v.roots, func(r root) bool { return filepath.Base(r.root) == name.Text && r.root == path() }) {
		return v.start(path())
	}
	if in.folder == nil {
		return v.spotOf(path(), finding{entry: inheritor(in.entry, path(), name.Type)})
	}
	t := in.folder.tree
	if !t.scanned {
		if _, isBlocked := v.blockedPlace(path()); isBlocked {
			return v.shut(path(), "a blocked place")
		}
	}
	found := finding{in.folder.entries[name.Text], in.folder.folders[name.Text]}
	e := found.entry
	switch {
	case isDir && found.folder != nil:
	case e != nil && e.ID.Inode == name.Inode && e.Type() == name.Type && !t.polled && (!q.written || !e.byContent || !e.IsRegular()):
	case !isDir && name.Type != unix.S_IFREG && name.Type != unix.S_IFLNK:
		// Examining a socket would connect to it.
		found = finding{entry: inheritor(in.entry, path(), name.Type)}
	default:
		found = v.examine(in.folder, name, q, stat)
	}
	if !isDir && found.entry == nil {
		return Spot{survey: v}
	}
	return v.spotOf(path(), found)
}

// inheritor returns the entry of a path that is protected by a folder above it, if one is.
func inheritor(above *entry, path string, fileType uint32) *entry {
	if above == nil {
		return nil
	}
	return &entry{tree: above.tree, path: path, Info: nofollow.Info{Mode: fileType}, kind: above.kind, rule: above.rule, inherited: true}
}

// examine judges a name that the index does not know as it is now.
func (v *survey) examine(in *folder, name nofollow.Name, q *question, stat func() (nofollow.Info, error)) finding {
	s := &scanner{Guard: v.Guard, tree: in.tree, asking: q}
	found := s.examine(in, v.rules[pathkind.Fold(in.path)], name.Text, name.Inode, name.Type, func() (nofollow.Info, error) {
		info, err := stat()
		if first := v.inodes[info.ID.Inode]; first != nil && first.path != in.child(name.Text) {
			info.Links = 2 // even if this name of it has just gone
		}
		return info, err
	})
	if e := found.entry; e != nil && e.ID == (nofollow.ID{}) {
		e.gitConfig = false // it is missing, so there is nothing to clean
	}
	if f := found.folder; f != nil && !q.pastEnd && unix.Faccessat(unix.AT_FDCWD, f.path+"/HEAD", unix.F_OK, unix.AT_SYMLINK_NOFOLLOW) == nil {
		return v.asRepository(found, "")
	}
	return found
}

// asRepository returns a folder as git would take it, once it also holds the name extra.
func (v *survey) asRepository(found finding, extra string) finding {
	fd, err := nofollow.Open(unix.AT_FDCWD, found.folder.path+"/.", unix.O_RDONLY|unix.O_DIRECTORY)
	if err != nil {
		return found
	}
	defer unix.Close(fd)
	buffer := listingBuffers.Get().(*[]byte)
	defer listingBuffers.Put(buffer)
	listing, _ := nofollow.ReadListing(fd, buffer)
	f := *found.folder
	v.newScanner(f.tree).recogniseRepository(&f, func(yield func(nofollow.Name) bool) {
		if yield(nofollow.Name{Text: extra}) {
			nofollow.Names(listing)(yield)
		}
	})
	if !f.repository {
		return found
	}
	if found.entry == nil {
		match := f.scope.Inherited()
		found.entry = &entry{tree: f.tree, path: f.path, Info: nofollow.Info{Mode: unix.S_IFDIR}, kind: kind(match.Kind), rule: match.Rule}
	}
	return finding{found.entry, &f}
}

// withPart returns a spot as it would be with a new name, which may complete a repository.
func (v *survey) withPart(in Spot, name string) Spot {
	if in.folder == nil || in.folder.repository || pathkind.RepositoryPart(name) == 0 {
		return in
	}
	return v.spotOf(in.path, v.asRepository(finding{in.entry, in.folder}, name))
}

func (v *survey) spotOf(path string, found finding) Spot {
	spot := Spot{survey: v, path: path, folder: found.folder}
	e := found.entry
	if e == nil || !e.isProtected() {
		return spot
	}
	spot.entry, spot.view, spot.Kind = e, hidden, Blocked
	if e.kind > secret || e.isChannel() {
		return spot
	}
	c, err := v.coverFor(&v.scope, e)
	switch {
	case e.kind == secret:
		if spot.Kind, spot.view = Secret, c.view; c.view == cleaned {
			spot.StandIn = c.source
		}
	case err != nil || c.source == v.state.hiddenSource(false):
		spot.Kind = Secret // a git config that could not be cleaned
	case v.isInstructions(e):
		spot.Kind, spot.view = Instructions, c.view
	default:
		spot.Kind, spot.view, spot.StandIn = Steering, c.view, c.source
	}
	return spot
}

// isInstructions reports whether nothing but the name of a file of instructions
// makes e steering: its own, or that of each link that leads to it.
func (v *survey) isInstructions(e *entry) bool {
	if e.kind != steering || e.inherited || e.alias || e.IsDir() || !e.derived && !v.hasInstructionsName(e.tree, e.path) {
		return false
	}
	if e.derived && v.matcher.Classify(pathkind.Relative(e.tree.root, e.path), false).Kind != pathkind.Ordinary {
		return false
	}
	folded, led := pathkind.Fold(e.path), false
	for _, l := range v.leads {
		if l.route.Target == "" || !pathkind.Within(folded, pathkind.Fold(l.route.Target)) {
			continue
		}
		if led = true; len(l.route.Target) != len(e.path) || !v.hasInstructionsName(e.tree, l.rule.origin) {
			return false
		}
	}
	if e.IsRegular() && e.Links > 1 && v.hasOtherName(e) {
		return false
	}
	return (led || !e.derived) && !v.liesInProtected(e.tree, e.path)
}

func (v *survey) hasInstructionsName(t *tree, path string) bool {
	return path != "" && pathkind.Within(path, t.root) && v.matcher.Classify(pathkind.Relative(t.root, path), false).Instructions && !v.liesInProtected(t, path)
}

// liesInProtected finds the folders that are protected for more than their names.
func (v *survey) liesInProtected(t *tree, path string) bool {
	in, _ := t.nearest(path)
	return in != nil && in.scope.Inherited().Kind != pathkind.Ordinary
}

// hasOtherName reports whether a file is also one that steers by more than instructions.
func (v *survey) hasOtherName(e *entry) bool {
	for _, other := range v.influential {
		if other.ID == e.ID && !other.alias && !v.hasInstructionsName(other.tree, other.path) {
			return true
		}
	}
	return false
}
