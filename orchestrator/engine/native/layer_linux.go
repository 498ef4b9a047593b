package native

import (
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

// A layer is the folder that takes a copy-on-write view's changes. Two overlays
// must not share one.
type layer struct {
	dir string
	// used is locked until its Space is closed, and mounted until that Space's
	// keeper has gone, which is a moment later.
	used, mounted *os.File
}

// claimLayer locks the first layer in dir that no open Space uses. It waits for
// a keeper on its way out, or else the changes so far would seem to be lost.
func claimLayer(dir string) (*layer, error) {
	for n := 0; ; n++ {
		l := &layer{dir: filepath.Join(dir, strconv.Itoa(n))}
		for _, part := range []string{"upper", "work", "merged"} {
			if err := os.MkdirAll(filepath.Join(l.dir, part), 0o700); err != nil {
				return nil, err
			}
		}
		var err error
		if l.used, err = lockFolder(filepath.Join(l.dir, "merged"), 0); err == nil {
			if l.mounted, err = lockFolder(l.dir, keeperPatience); err == nil {
				return l, nil
			}
			l.used.Close()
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
