package mounts

import (
	"bytes"
	"encoding/binary"
	"os"
	"slices"
	"strconv"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/koloni-dev/koloni/internal/hostos"
)

// inotify's own numbers, which package unix has only on Linux.
const (
	eventModified       = 0x2
	eventAttributes     = 0x4
	eventClosedByWriter = 0x8
	eventMovedOut       = 0x40
	eventMovedIn        = 0x80
	eventCreated        = 0x100
	eventDeleted        = 0x200
	eventSelfDeleted    = 0x400
	eventSelfMoved      = 0x800
	eventUnmounted      = 0x2000
	eventOverflow       = 0x4000
	eventWatchGone      = 0x8000
	eventOfFolder       = 0x40000000

	eventBytes = 16 // before the name
)

const (
	arrivalEvents = eventCreated | eventMovedIn
	nameEvents    = arrivalEvents | eventDeleted | eventMovedOut
	selfEvents    = eventSelfDeleted | eventSelfMoved | eventUnmounted
	fileEvents    = eventModified | eventClosedByWriter | eventAttributes
	// IN_MODIFY is added only where a protected file lies. There it keeps the
	// kernel from merging two writers' IN_CLOSE_WRITE into one.
	folderEvents = nameEvents | selfEvents | eventClosedByWriter | eventAttributes
)

// A subscriber is the folder or the file that a watch reports on.
type subscriber struct {
	folder *folder
	entry  *entry
	opened *openedFile
}

// An inotify is one kernel queue. Its fd is -1 if the user may have no more, and on macOS.
// Events are read only under its owner's lock, which keeps them in order.
type inotify struct {
	fd          int
	file        *os.File
	subscribers map[int32][]subscriber
	buffer      []byte

	mu       sync.Mutex
	released []int32
}

// watchQuota is how many watches the user may have.
func watchQuota() int {
	text, _ := os.ReadFile("/proc/sys/fs/inotify/max_user_watches")
	if quota, err := strconv.Atoi(string(bytes.TrimSpace(text))); err == nil {
		return quota
	}
	return 8192 // the kernel's least default
}

func newInotify() *inotify {
	in := &inotify{fd: -1, subscribers: map[int32][]subscriber{}}
	if fd, err := openInotify(); err == nil {
		in.fd, in.file = fd, os.NewFile(uintptr(fd), "inotify")
	}
	return in
}

// add watches an open file. It is safe for concurrent use.
func (in *inotify) add(fd int, mask uint32) (wd int32, ok bool) {
	n, err := addWatch(in.fd, fd, mask)
	return int32(max(n, 0)), err == nil
}

func (in *inotify) subscribe(wd int32, s subscriber) {
	if wd != 0 {
		in.subscribers[wd] = append(in.subscribers[wd], s)
	}
}

func (in *inotify) forget(wd int32, s subscriber) {
	if wd != 0 {
		in.subscribers[wd] = slices.DeleteFunc(in.subscribers[wd], func(other subscriber) bool { return other == s })
		in.release(wd)
	}
}

// release marks a watch for prune. It is safe for concurrent use.
func (in *inotify) release(wd int32) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.released = append(in.released, wd)
}

// prune removes the released watches that nothing has taken up again.
func (in *inotify) prune() {
	for _, wd := range in.released {
		if len(in.subscribers[wd]) == 0 {
			delete(in.subscribers, wd)
			removeWatch(in.fd, wd)
		}
	}
	in.released = nil
}

func queuedBytes(fd int) int {
	n, _ := unix.IoctlGetInt(fd, hostos.BytesWaiting)
	return n
}

// read passes on the events queued now, and no later ones, so that a flood
// cannot keep it going.
func (in *inotify) read(handle func(wd int32, mask uint32, name string)) {
	if in.fd < 0 {
		return
	}
	for left := queuedBytes(in.fd); left > 0; {
		if in.buffer == nil {
			in.buffer = make([]byte, 32<<10)
		}
		n, err := unix.Read(in.fd, in.buffer)
		if err != nil {
			handle(-1, eventOverflow, "")
			return
		}
		left -= n
		for rest, order := in.buffer[:n], binary.NativeEndian; len(rest) > 0; {
			end := eventBytes + int(order.Uint32(rest[12:]))
			handle(int32(order.Uint32(rest)), order.Uint32(rest[4:]), string(bytes.TrimRight(rest[eventBytes:end], "\x00")))
			rest = rest[end:]
		}
	}
}

// wait blocks until events are queued. It returns false once the queue is closed.
func (in *inotify) wait() bool {
	conn, err := in.file.SyscallConn()
	return err == nil && conn.Read(func(fd uintptr) bool { return queuedBytes(int(fd)) > 0 }) == nil
}
