// Package overlay keeps and reads the folders behind copy-on-write views, which
// each engine mounts in its own way.
package overlay

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

// patience is how long an earlier mount of a layer may take to go.
const patience = 30 * time.Second

// A Layer is the folder that takes a copy-on-write view's changes. Two overlays
// must not share one.
type Layer struct {
	// Dir holds the folders upper, work and merged.
	Dir string
	// used is locked until Release, and Mounted until the overlay has gone, which
	// may be a moment later.
	used, Mounted *os.File
}

// Release is for when the layer's Space is closed.
func (l *Layer) Release() {
	// Closing alone would leave it locked while a child that is just starting has the descriptor.
	_ = unix.Flock(int(l.used.Fd()), unix.LOCK_UN) // it may have been released before
	l.used.Close()
}

// Claim locks the first of spaceDir's layers for lower that no open Space uses. It waits
// for a mount on its way out, or else the changes so far would seem to be lost.
func Claim(spaceDir, lower string) (*Layer, error) {
	dir := filepath.Join(spaceDir, "views", fmt.Sprintf("%.8x", sha256.Sum256([]byte(lower))))
	for n := 0; ; n++ {
		l := &Layer{Dir: filepath.Join(dir, strconv.Itoa(n))}
		for _, part := range []string{"upper", "work", "merged"} {
			if err := os.MkdirAll(filepath.Join(l.Dir, part), 0o700); err != nil {
				return nil, err
			}
		}
		var err error
		if l.used, err = lockFolder(filepath.Join(l.Dir, "merged"), 0); err == nil {
			if l.Mounted, err = lockFolder(l.Dir, patience); err == nil {
				return l, nil
			}
			l.Release()
		}
		if !errors.Is(err, unix.EWOULDBLOCK) {
			return nil, err
		}
	}
}

func lockFolder(dir string, patience time.Duration) (*os.File, error) {
	folder, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	for deadline := time.Now().Add(patience); ; time.Sleep(time.Millisecond) {
		if err = unix.Flock(int(folder.Fd()), unix.LOCK_EX|unix.LOCK_NB); err == nil {
			return folder, nil
		}
		if !errors.Is(err, unix.EWOULDBLOCK) || time.Now().After(deadline) {
			folder.Close()
			return nil, err
		}
	}
}
