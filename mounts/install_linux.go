package mounts

import (
	"bytes"
	"io"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/internal/nofollow"
	"github.com/koloni-dev/koloni/mounts/pathkind"
)

// Installed is a file that was just put in place.
type Installed struct {
	ID nofollow.ID
	// Folders are those that were made for it.
	Folders []string
}

// Install has put write a file with the person's yes. The file is not held,
// and running commands get it protected. put is told what the resolved path is
// at that moment and whether commands run, and must not call the Guard.
func (g *Guard) Install(access Access, path string, content []byte, put func(now Place, commandsRun bool) (Installed, error)) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if err := g.catchUp(); err != nil {
		return err
	}
	now, _, err := g.place(access, question{path: path, written: true, content: content})
	if err != nil {
		return err
	}
	if now.Kind == Ordinary {
		_, err := put(now, len(g.watches) > 0)
		return err
	}
	made, err := g.putAccepted(path, content, func() (Installed, error) {
		return put(now, len(g.watches) > 0 || len(slices.Collect(g.othersRunning())) > 0)
	})
	if err != nil {
		return err
	}
	exposed := g.adoptInstalled(path, made)
	g.settle(true)
	if exposed == nil || isIntact(path, content, made) {
		return nil
	}
	// A command was quicker than the new mount.
	reason := g.interference(path, "it is not as it was written")
	g.stopAll(reason)
	for _, accepted := range acceptedPaths(path, made) {
		if info, err := nofollow.Stat(accepted); err == nil {
			_ = unix.Unlink(g.state.path(acceptedDir, acceptedNote(accepted, info)))
		}
	}
	if e := exposed.tree.entries[exposed.path]; e != nil && e.isProtected() {
		e.condemned, g.pending = true, append(g.pending, e)
		g.settle(true)
	}
	return fault.Conflict.Errorf("%s", reason)
}

func acceptedPaths(path string, made Installed) []string {
	return append(slices.Clone(made.Folders), path)
}

// putAccepted leaves the notes by which other koloni processes let the file stay.
func (g *Guard) putAccepted(path string, content []byte, put func() (Installed, error)) (Installed, error) {
	unlock, err := g.state.lockHeld()
	if err != nil {
		return Installed{}, err
	}
	defer unlock()
	made, err := put()
	if err != nil {
		return made, err
	}
	if len(slices.Collect(g.othersRunning())) == 0 {
		return made, nil
	}
	for _, accepted := range acceptedPaths(path, made) {
		if info, err := nofollow.Stat(accepted); err == nil && isIntact(path, content, made) {
			_ = g.state.noteAccepted(accepted, info) // without it, the file is only held
		}
	}
	return made, nil
}

// adoptInstalled takes the file, and the protected folders that came with it,
// for the person's. It returns the outermost that a command could have touched.
func (g *Guard) adoptInstalled(path string, made Installed) (exposed *entry) {
	g.applyEvents()
	for _, t := range g.trees {
		if t.polled {
			g.rescan(t, t.root)
		}
	}
	for _, e := range g.pending {
		if !pathkind.Within(path, e.path) || e.kind == candidate || e.kind > secret {
			continue
		}
		if len(g.suspects(e)) > 0 && (exposed == nil || len(e.path) < len(exposed.path)) {
			exposed = e
		}
		if e.path != path || e.ID == made.ID {
			g.adopt(e)
			delete(g.saves, e.path)
		}
	}
	return exposed
}

// isIntact reports whether the file and its new folders are as they were made,
// and nobody is left with a way to write the file.
func isIntact(path string, content []byte, made Installed) bool {
	file, err := nofollow.OpenFile(unix.AT_FDCWD, path)
	if err != nil {
		return false
	}
	defer file.Close()
	info, _ := nofollow.StatAt(int(file.Fd()), "")
	if info.ID != made.ID || info.Links != 1 || nofollow.HasWriter(file) {
		return false
	}
	if now, err := io.ReadAll(io.LimitReader(file, int64(len(content))+1)); err != nil || !bytes.Equal(now, content) {
		return false
	}
	return !slices.ContainsFunc(made.Folders, func(dir string) bool {
		names, err := os.ReadDir(dir)
		return err != nil || len(names) != 1
	})
}
