package mounts

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"github.com/koloni-dev/koloni/internal/hostos"
	"github.com/koloni-dev/koloni/internal/nofollow"
)

// The system calls that fail when the user's limits are reached.
var (
	inotifyInit     = unix.InotifyInit1
	inotifyAddWatch = unix.InotifyAddWatch
)

func openInotify() (int, error) {
	if hostos.IsMac() {
		return -1, errors.ErrUnsupported
	}
	return inotifyInit(unix.IN_NONBLOCK | unix.IN_CLOEXEC)
}

func addWatch(queue, fd int, mask uint32) (int, error) {
	return inotifyAddWatch(queue, nofollow.ProcPath(fd), mask|unix.IN_MASK_ADD)
}

func removeWatch(queue int, wd int32) {
	_, _ = unix.InotifyRmWatch(queue, uint32(wd)) // a deleted file's is gone already
}

// changesUnseen reports whether another machine may write to a file system,
// which inotify would not report.
func changesUnseen(path string) bool {
	var fs unix.Statfs_t
	if unix.Statfs(path, &fs) != nil {
		return false
	}
	switch uint32(fs.Type) {
	case unix.NFS_SUPER_MAGIC, unix.CIFS_SUPER_MAGIC, unix.SMB2_SUPER_MAGIC, unix.V9FS_MAGIC, unix.CEPH_SUPER_MAGIC, unix.FUSE_SUPER_MAGIC:
		return true
	}
	return false
}

func openMountList() (int, error) {
	fd, err := unix.Open("/proc/self/mountinfo", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return -1, fmt.Errorf("cannot read the list of mounts: %w; koloni needs /proc to be mounted", err)
	}
	return fd, nil
}

func (m *mountTable) hasChanged() bool {
	n, err := unix.Poll([]unix.PollFd{{Fd: int32(m.fd), Events: unix.POLLPRI}}, 0)
	return n > 0 || err != nil
}

func (m *mountTable) read() (all []*mountinfo.Info, err error) {
	var text []byte
	for n := 1; n > 0 && err == nil; {
		text = slices.Grow(text, 4<<10)
		n, err = unix.Pread(m.fd, text[len(text):cap(text)], int64(len(text)))
		text = text[:len(text)+max(n, 0)]
	}
	if err != nil {
		return nil, err
	}
	return mountinfo.GetMountsFromReader(bytes.NewReader(text), nil)
}
