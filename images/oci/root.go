package oci

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/internal/hostos"
	"github.com/koloni-dev/koloni/internal/nofollow"
)

// A rootWriter turns a tree into a root filesystem. It gives the kernel one name at a time,
// in a folder that it has just made, so no link is ever followed.
type rootWriter struct {
	ctx    context.Context
	layers []string // the folders of their files
	size   int64
	linked map[*node]bool
	// merges is for a disk that ignores letter case. Of two names that it takes for one, as
	// Debian has, the one in lower case stays. Two folders become one.
	merges bool
}

// writeRoot makes the folder dir, and returns the size of the files in it.
func writeRoot(ctx context.Context, t *tree, layers []string, dir string) (size int64, err error) {
	w := &rootWriter{ctx: ctx, layers: layers, linked: map[*node]bool{}, merges: hostos.IsMac()}
	err = w.write(unix.AT_FDCWD, dir, t.root)
	return w.size, err
}

func (w *rootWriter) write(parent int, name string, n *node) (err error) {
	switch n.Kind {
	case kindFolder:
		err = w.folder(parent, name, n)
	case kindSymlink:
		err = unix.Symlinkat(n.Target, parent, name)
	case kindFile:
		if !w.linked[n] {
			w.linked[n], w.size = true, w.size+n.Size
		}
		err = unix.Linkat(unix.AT_FDCWD, filepath.Join(w.layers[n.layer], strconv.Itoa(n.number)), parent, name, 0)
		if errors.Is(err, unix.EMLINK) {
			return tooLarge("has more hard links to %.200q than this filesystem takes", n.Path)
		} else if errors.Is(err, unix.EPERM) {
			return fault.Unavailable.Errorf("the filesystem of %s has no hard links; move koloni's cache to one that has", w.layers[n.layer])
		}
	default:
		return nil
	}
	if w.merges && errors.Is(err, unix.EEXIST) {
		return nil
	}
	if err == nil && n.Kind != kindFile {
		at := unix.NsecToTimespec(n.Time)
		err = unix.UtimesNanoAt(parent, name, []unix.Timespec{at, at}, unix.AT_SYMLINK_NOFOLLOW)
	}
	if errno, isBare := err.(unix.Errno); isBare { //nolint:errorlint // one that is wrapped names its file already
		return &fs.PathError{Op: "make", Path: name, Err: errno}
	}
	return err
}

func (w *rootWriter) folder(parent int, name string, n *node) error {
	if err := w.ctx.Err(); err != nil {
		return err
	}
	if err := unix.Mkdirat(parent, name, 0o700); err != nil && (!w.merges || !isFolderAt(parent, name)) {
		return err
	}
	fd, err := unix.Openat(parent, name, os.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	names := maps.Keys(n.children)
	if w.merges {
		names = slices.Values(slices.SortedFunc(names, func(a, b string) int { return cmp.Compare(b, a) }))
	}
	for name := range names {
		if err := w.write(fd, name, n.children[name]); err != nil {
			return err
		}
	}
	return unix.Fchmod(fd, n.Mode)
}

func isFolderAt(parent int, name string) bool {
	info, _ := nofollow.StatAt(parent, name)
	return info.IsDir()
}
