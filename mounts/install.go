package mounts

import (
	"context"
	"fmt"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/internal/nofollow"
	"github.com/koloni-dev/koloni/mounts/pathkind"
)

// Installed is a file that was just put in place.
type Installed struct {
	// Info is the file before any command could see it.
	nofollow.Info
	// Folders are those that were made for it.
	Folders []string
}

// An Installation is a write that has its permission. Its functions are called
// under the Guard's lock, and must not call the Guard.
type Installation struct {
	Access Access
	// Path is resolved.
	Path    string
	Content []byte
	// Check is told what the path is at the moment of the write, and may forbid it.
	Check func(now Place) error
	// Put writes the file. With keepFile, one that exists must be overwritten, since
	// a rename would take its mount away from the commands that run.
	Put func(keepFile bool) (Installed, error)
}

// Install writes a file so that it is not held, and no change that a command
// makes to it stays. Where an exposure would not see to that, the commands that
// could reach the file are stopped first.
func (g *Guard) Install(ctx context.Context, in Installation) error {
	return afterStops(ctx, g.display(in.Path)+" was not written", func() (bool, error) { return g.tryInstall(in) })
}

func (g *Guard) tryInstall(in Installation) (wait bool, err error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if err := g.catchUp(); err != nil {
		return false, err
	}
	now, spot, err := g.place(in.Access, question{path: in.Path, written: true, content: in.Content})
	if err == nil {
		err = in.Check(now)
	}
	if err != nil {
		return false, err
	}
	if now.Kind == Ordinary {
		_, err := in.Put(false)
		return false, err
	}
	if spot.entry != nil {
		e := *spot.entry
		e.inherited = false // the folder above it may have no mount yet
		for _, w := range g.suspects(&e) {
			if !now.Exists && now.Kind != Secret && w.canProtectNew(e.tree, in.Path) {
				continue
			}
			w.stop(fmt.Sprintf("%s is being written as a protected path (%s), and the command could have changed it; run the command again", g.display(in.Path), now.Rule))
			wait = true
		}
	}
	if wait {
		return true, nil
	}
	made, err := g.putAccepted(in)
	g.settle(true)
	if info, _ := nofollow.Stat(in.Path); err == nil && info.ID != made.ID {
		err = fault.Conflict.Errorf("%s was changed or removed just as it was written, perhaps by a running command; see koloni held, and repeat the request", g.display(in.Path))
	}
	return false, err
}

// canProtectNew reports whether one more mount would protect a missing path, in
// a folder that the command cannot rename.
func (w *Watch) canProtectNew(t *tree, path string) bool {
	in, name := t.nearest(path)
	if in == nil || pathkind.RepositoryPart(name) != 0 || !w.guard.isProtectedPath(t, in.child(name)) {
		return false
	}
	info, err := nofollow.Stat(in.path)
	return err == nil && (in == t.top || w.plan.pinned[info.ID])
}

// WouldHold reports whether a new steering file would be held now, since a command could have made it.
func (g *Guard) WouldHold() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	_ = g.recoverOthers() // A dead process's mark stays set if this fails.
	return g.commandsRun()
}

func (g *Guard) commandsRun() bool {
	return len(g.watches) > 0 || len(slices.Collect(g.othersRunning())) > 0
}

// putAccepted leaves the notes by which each koloni process lets the file stay.
func (g *Guard) putAccepted(in Installation) (Installed, error) {
	unlock, err := g.state.lockHeld()
	if err != nil {
		return Installed{}, err
	}
	defer unlock()
	made, err := in.Put(len(g.onlookers) > 0 || g.commandsRun())
	if err != nil || !g.commandsRun() {
		return made, err
	}
	written := snapshot{in.Path: likenessOf(made.Mode, in.Content)}
	for _, dir := range made.Folders {
		written[dir] = likenessOf(unix.S_IFDIR|0o700, nil)
	}
	for path := range written {
		if info, err := nofollow.Stat(path); err == nil {
			_ = g.state.noteAccepted(path, info, written.digest(path)) // without it, the file is only held
		}
	}
	return made, nil
}
