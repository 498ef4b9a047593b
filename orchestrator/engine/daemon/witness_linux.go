package daemon

import (
	"bytes"
	"encoding/binary"
	"errors"

	"golang.org/x/sys/unix"

	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/internal/hostos"
	"github.com/koloni-dev/koloni/internal/nofollow"
)

func newWitness() (*witness, error) {
	if hostos.IsMac() {
		return nil, nil
	}
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	if err != nil {
		return nil, noInotify(err)
	}
	return &witness{fd: fd, names: map[watchedName]bool{}}, nil
}

func noInotify(err error) error {
	return fault.Busy.Errorf("cannot watch the paths of a container's mounts (%w): run fewer commands at once, or raise the sysctls fs.inotify.max_user_instances and max_user_watches", err)
}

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
	if w == nil {
		return false
	}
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
