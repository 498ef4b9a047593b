package mounts

import (
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/koloni-dev/koloni/internal/nofollow"
	"github.com/koloni-dev/koloni/mounts/pathkind"
)

// A touch is one name that events mentioned. The index follows what the name
// is now, not what the events say that it was, so their order cannot mislead it.
type touch struct {
	in   *folder
	name string
}

// applyEvents reads the queue and updates the index. It returns the kinds of
// event that it saw.
func (g *Guard) applyEvents() (seen uint32) {
	var order []touch
	masks := map[touch]uint32{}
	note := func(t touch, mask uint32) {
		if _, known := masks[t]; !known {
			order = append(order, t)
		}
		masks[t] |= mask
	}
	var lostRoots []*tree
	g.events.read(func(wd int32, mask uint32, name string) {
		seen |= mask
		for _, s := range g.events.subscribers[wd] {
			switch f := s.folder; {
			case s.opened != nil:
				s.opened.mayBeShared = s.opened.mayBeShared || mask&eventAttributes != 0
			case f == nil:
				if in, name := s.entry.tree.nearest(s.entry.path); in != nil {
					note(touch{in, name}, mask&fileEvents)
				}
			case name != "":
				g.noteWrite(f, name, mask)
				g.touchExposure(f, name)
				note(touch{f, name}, mask)
			case f == f.tree.top && mask&selfEvents != 0:
				lostRoots = append(lostRoots, f.tree)
			case f == f.tree.top && mask&eventAttributes != 0:
				g.modeChanged[location{f.tree, f.path}] = struct{}{}
			}
		}
	})
	if seen&eventOverflow != 0 {
		g.eventsLost = true
		clear(g.saves)
		g.touchEveryExposure()
		for w := range g.watches {
			for _, f := range w.opened {
				f.mayBeShared = true
			}
		}
		for _, t := range g.trees {
			g.rescan(t, t.root)
		}
		return seen
	}
	for _, t := range lostRoots {
		g.rescanName(t, nil, "", true)
	}
	for _, t := range order {
		if !t.in.removed {
			g.applyTouch(t.in, t.name, masks[t])
		}
	}
	g.rescanTroubled()
	return seen
}

func (g *Guard) applyTouch(in *folder, name string, mask uint32) {
	if affectsIgnores(in, name) {
		g.ignoresStale, g.ignoresUnsettled = true, true
	}
	e := in.entries[name]
	if e != nil && e.kind == secret {
		g.noteEdit(e)
	}
	switch {
	case mask&nameEvents != 0:
		if e != nil && e.kind == pipe && mask&eventDeleted != 0 {
			g.state.forgetPipe(e.ID)
		}
		if mask&arrivalEvents != 0 || e != nil || in.folders[name] != nil {
			g.rescanName(in.tree, in, name, mask&arrivalEvents != 0)
		}
		lostConfig := in.gitData && (name == "config" || name == "commondir") && in.entries[name] == nil
		if lostConfig || pathkind.RepositoryPart(name) != 0 && g.isRepository(in) != in.repository {
			g.rescan(in.tree, in.path)
		}
	case mask&eventOfFolder != 0:
		if at := (location{in.tree, in.child(name)}); e != nil && e.kind == unlistable {
			g.reviewMode(at)
		} else if in.folders[name] != nil {
			g.modeChanged[at] = struct{}{}
		}
	case e != nil && (e.byContent || e.kind == control || e.gitConfig || e.gitView != nil):
		g.rescanName(in.tree, in, name, false)
	}
}

// rescanTroubled rescans the folders in which a name could not be looked at,
// which then either works or marks them as unlistable.
func (g *Guard) rescanTroubled() {
	for len(g.troubled) > 0 {
		at := g.troubled[0]
		g.troubled = g.troubled[1:]
		if in, name := at.tree.nearest(at.path); in == nil || in.folders[name] != nil {
			g.rescanName(at.tree, in, name, false)
		}
	}
}

func affectsIgnores(in *folder, name string) bool {
	return name == ".gitignore" && (in.dependency == nil || in.dependency.path == in.path) ||
		name == ".git" || name == "index" && in.repository || name == "exclude" && filepath.Base(in.path) == "info"
}

// isRepository tells whether a folder has become, or ceased to be, a git folder.
func (g *Guard) isRepository(f *folder) bool {
	s := g.newScanner(f.tree)
	var fd int
	if err := s.withAccess(f.path, func() (err error) {
		fd, err = nofollow.Open(unix.AT_FDCWD, f.path+"/.", unix.O_RDONLY|unix.O_DIRECTORY)
		return err
	}); err != nil {
		return !f.repository // so that it is rescanned
	}
	defer unix.Close(fd)
	buffer := listingBuffers.Get().(*[]byte)
	defer listingBuffers.Put(buffer)
	listing, _ := nofollow.ReadListing(fd, buffer)
	var parts pathkind.RepositoryParts
	for d := range nofollow.Names(listing) {
		parts |= pathkind.RepositoryPart(d.Text)
	}
	return !f.isPastDepth() && s.countsAsRepository(f, parts)
}

// reviewIgnores rescans the dependency folders that git has begun to ignore,
// and if final, those that it has ceased to. Those wait because .gitignore is
// empty for a moment whenever it is rewritten.
func (g *Guard) reviewIgnores(final bool) {
	if !g.ignoresStale && (!final || !g.ignoresUnsettled) {
		return
	}
	g.ignoresStale, g.ignoresUnsettled = false, !final
	for _, t := range g.trees {
		var changed []string
		for d := range t.dependencies {
			if d.asked && (final || !d.ignored) && g.ignores.Folder(d.path) != d.ignored {
				changed = append(changed, d.path)
			}
		}
		for _, path := range changed {
			g.rescan(t, path)
		}
	}
}
