package daemon

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/koloni-dev/koloni/internal/nofollow"
	"github.com/koloni-dev/koloni/orchestrator/engine/overlay"
)

// A witness tells whether a name on the way to some path has been given to
// another file, however briefly. A nil one only looks paths up, and macOS has no other: see stamps.
type witness struct {
	fd      int
	names   map[watchedName]bool
	changed bool
	// name is the one that changed, if that is known.
	name string
}

type watchedName struct {
	watch int
	name  string
}

// close does not wait for the kernel, which takes milliseconds over it.
func (w *witness) close() {
	if w != nil {
		go unix.Close(w.fd)
	}
}

// A kind is what a path must remain for a mount to mean the same.
type kind uint8

const (
	missing kind = iota
	folderKind
	fileKind // of any other type
	linkKind
)

func kindOf(info nofollow.Info) kind {
	switch {
	case info.IsDir():
		return folderKind
	case info.IsLink():
		return linkKind
	}
	return fileKind
}

func (w *witness) expectFolder(path string) error {
	found, err := w.look(nil, path)
	if err == nil && found != folderKind {
		return &os.PathError{Op: "open", Path: path, Err: unix.ENOTDIR}
	}
	return err
}

// look follows path, which lies in v unless that is nil, and watches each name
// before it looks it up. It follows no link.
func (w *witness) look(v *view, path string) (found kind, err error) {
	roots, rest := []string{"/"}, path
	if v != nil {
		roots, rest = []string{v.Upper, v.Lower}, path[len(v.source):]
	}
	var dirs []int
	defer func() {
		closeAll(dirs)
		if errors.Is(err, unix.ELOOP) {
			err = fmt.Errorf("a link is on the way to %q: %w", path, err)
		} else if err != nil {
			err = &os.PathError{Op: "open", Path: path, Err: err}
		}
	}()
	for _, root := range roots {
		fd, err := nofollow.Folder(root)
		if err != nil {
			return missing, err
		}
		dirs = append(dirs, fd)
	}
	found = folderKind
	for name := range strings.FieldsFuncSeq(rest, func(r rune) bool { return r == '/' }) {
		switch found {
		case linkKind:
			return missing, unix.ELOOP
		case fileKind:
			return missing, unix.ENOTDIR
		}
		outer := dirs
		dirs, found, err = w.step(outer, name, v != nil)
		if closeAll(outer); err != nil {
			return missing, err
		} else if found == missing {
			return missing, unix.ENOENT
		}
	}
	return found, nil
}

// step looks name up in the layers of one folder, topmost first.
func (w *witness) step(layers []int, name string, inOverlay bool) (inner []int, found kind, err error) {
	for _, dir := range layers {
		if err := w.watch(dir, name); err != nil {
			return inner, missing, err
		}
		fd, err := nofollow.Open(dir, name, nofollow.Handle)
		if errors.Is(err, unix.ENOENT) {
			continue
		} else if err != nil {
			return inner, missing, err
		}
		info, err := nofollow.StatAt(fd, "")
		var whiteout, opaque bool
		if inOverlay {
			whiteout, opaque = overlay.Hides(fd)
		}
		if found == missing && !whiteout {
			found = kindOf(info)
		}
		if err != nil || !info.IsDir() {
			unix.Close(fd)
			return inner, found, err
		}
		if inner = append(inner, fd); opaque {
			break
		}
	}
	return inner, found, nil
}

func closeAll(fds []int) {
	for _, fd := range fds {
		unix.Close(fd)
	}
}
