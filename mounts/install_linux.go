package mounts

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/internal/nofollow"
)

// Installed is a file that was just put in place.
type Installed struct {
	ID nofollow.ID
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

const (
	// stopPatience is how long a write waits for the commands that it has stopped.
	stopPatience = 30 * time.Second
	stopPeriod   = 2 * time.Millisecond
)

// Install writes a file so that it is not held, and no command can change it if
// it is protected. Commands that could are stopped first: a mount comes too late
// for one that has entered the new folder, or opened the new file in any way.
func (g *Guard) Install(ctx context.Context, in Installation) error {
	for deadline := time.Now().Add(stopPatience); time.Now().Before(deadline); time.Sleep(stopPeriod) {
		if err := ctx.Err(); err != nil {
			return err
		}
		if wait, err := g.tryInstall(in); !wait {
			return err
		}
	}
	return fault.Conflict.Errorf("%s was not written, since commands that could change it keep running; stop them, and repeat the request", g.display(in.Path))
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
			w.stop(fmt.Sprintf("%s is being written as a protected path (%s), and the command could have changed it; run the command again", g.display(in.Path), now.Rule))
			wait = true
		}
	}
	if wait {
		return true, nil
	}
	err = g.putAccepted(in)
	g.settle(true)
	return false, err
}

// putAccepted leaves the notes by which other koloni processes let the file stay.
func (g *Guard) putAccepted(in Installation) error {
	unlock, err := g.state.lockHeld()
	if err != nil {
		return err
	}
	defer unlock()
	othersRun := func() bool { return len(slices.Collect(g.othersRunning())) > 0 }
	made, err := in.Put(len(g.watches)+len(g.onlookers) > 0 || othersRun())
	if err != nil || !othersRun() {
		return err
	}
	for _, accepted := range append(slices.Clone(made.Folders), in.Path) {
		if info, err := nofollow.Stat(accepted); err == nil && isIntact(in.Path, in.Content, made) {
			_ = g.state.noteAccepted(accepted, info) // without it, the file is only held
		}
	}
	return nil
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
