package daemon

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/internal/nofollow"
	"github.com/koloni-dev/koloni/orchestrator/engine/overlay"
)

// A witness tells whether a name on the way to some path has been given to
// another file, however briefly. A nil one only looks paths up.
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

func newWitness() (*witness, error) {
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	if err != nil {
		return nil, noInotify(err)
	}
	return &witness{fd: fd, names: map[watchedName]bool{}}, nil
}

func noInotify(err error) error {
	return fault.Busy.Errorf("cannot watch the paths of a container's mounts (%w): run fewer commands at once, or raise the sysctls fs.inotify.max_user_instances and max_user_watches", err)
}

// close does not wait for the kernel, which takes milliseconds over it.
func (w *witness) close() { go unix.Close(w.fd) }

func (w *witness) watch(dir int, name string) error {
	if w == nil {
		return nil
	}
	watch, err := unix.InotifyAddWatch(w.fd, nofollow.ProcPath(dir), unix.IN_CREATE|unix.IN_DELETE|unix.IN_MOVE)
	switch {
	case err == nil:
		w.names[watchedName{watch, name}] = true
	case !errors.Is(err, unix.EACCES):
		return noInotify(err)
	default:
		// A folder such as /home may be closed to listing. It matters only if a command could change it.
		if info, statErr := nofollow.StatAt(dir, ""); statErr != nil || info.IsMine() || unix.Access(nofollow.ProcPath(dir), unix.W_OK) == nil {
			return err
		}
	}
	return nil
}

// sawChange reads the events so far. A change is queued before the next in its folder
// can begin, so one that a look at the path has missed is here.
func (w *witness) sawChange() bool {
	buffer := make([]byte, 16<<10)
	for !w.changed {
		n, err := unix.Read(w.fd, buffer)
		if errors.Is(err, unix.EAGAIN) {
			break
		}
		w.changed = err != nil
		for events := buffer[:max(n, 0)]; len(events) > 0; {
			watch, mask := int32(binary.NativeEndian.Uint32(events)), binary.NativeEndian.Uint32(events[4:])
			end := unix.SizeofInotifyEvent + binary.NativeEndian.Uint32(events[12:])
			name := string(bytes.TrimRight(events[unix.SizeofInotifyEvent:end], "\x00"))
			if mask&unix.IN_Q_OVERFLOW != 0 || w.names[watchedName{int(watch), name}] {
				w.changed, w.name = true, name
			}
			events = events[end:]
		}
	}
	return w.changed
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
		fd, err := nofollow.Open(dir, name, unix.O_PATH)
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
