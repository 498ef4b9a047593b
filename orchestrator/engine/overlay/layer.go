// Package overlay keeps and reads the folders behind copy-on-write views, which
// each engine mounts in its own way.
package overlay

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/koloni-dev/koloni/internal/filelock"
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
func (l *Layer) Release() { filelock.Release(l.used) }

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
		if l.used, err = filelock.Open(filepath.Join(l.Dir, "merged"), filelock.Exclusive); err == nil {
			if l.Mounted, err = awaitUnmounted(l.Dir); err == nil {
				return l, nil
			}
			l.Release()
		}
		if !errors.Is(err, filelock.ErrHeld) && !errors.Is(err, context.DeadlineExceeded) {
			return nil, err
		}
	}
}

func awaitUnmounted(dir string) (*os.File, error) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	return filelock.Await(ctx, dir, filelock.Exclusive)
}
