package mounts

import (
	"golang.org/x/sys/unix"

	"github.com/koloni-dev/koloni/internal/nofollow"
)

// An openedFile is a protected file that a command may write, with no mount
// between it and the ordinary files. The command can give it a second name for a
// moment, by which another command keeps a way to it when the grant has ended.
type openedFile struct {
	location
	id nofollow.ID
	wd int32
	// mayBeShared is set by any event that a new link would raise.
	mayBeShared bool
}

func (w *Watch) followOpenedFiles() {
	g := w.guard
	for _, grant := range w.plan.grants {
		if !grant.write || grant.missing || grant.isDir || w.mounted[grant.path].id != (nofollow.ID{}) {
			continue
		}
		e := g.entryAt(&w.plan.scope, grant.path)
		if e == nil || !e.isProtected() || e.inherited {
			continue
		}
		f := &openedFile{location: location{e.tree, e.path}, id: e.ID}
		if fd, err := nofollow.Open(unix.AT_FDCWD, e.path, nofollow.Handle); err == nil {
			f.wd, _ = g.events.add(fd, eventAttributes)
			unix.Close(fd)
		}
		f.mayBeShared = f.wd == 0
		g.events.subscribe(f.wd, subscriber{opened: f})
		w.opened = append(w.opened, f)
	}
}

// shutOpenedFiles is called once the command is dead and its events are read.
func (w *Watch) shutOpenedFiles() {
	g := w.guard
	for _, f := range w.opened {
		g.events.forget(f.wd, subscriber{opened: f})
		if e := f.tree.entries[f.path]; f.mayBeShared && len(g.watches) > 0 && e != nil && e.ID == f.id {
			g.exposeAsItIs(e)
			g.settle(false)
		}
	}
}
