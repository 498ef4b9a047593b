package nofollow

import (
	"errors"
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

// Handle is the flag for a descriptor that only holds a file. That has no effect on a pipe
// or a device, and a link at the very end of the path is itself held.
const Handle = unix.O_PATH

// Unnamed is the flag for a new file with no name. Where there can be none, opening fails with EOPNOTSUPP or EISDIR.
const Unnamed = unix.O_TMPFILE

// Open opens a path.
func Open(dir int, path string, flags int) (int, error) { return open(dir, path, flags, 0) }

// OpenHere is Open for one name, and fails with EXDEV at another mount.
func OpenHere(dir int, name string, flags int) (int, error) {
	return open(dir, name, flags, unix.RESOLVE_NO_XDEV)
}

func open(dir int, path string, flags int, resolve uint64) (int, error) {
	how := unix.OpenHow{Flags: uint64(flags | unix.O_CLOEXEC | unix.O_NOFOLLOW), Resolve: unix.RESOLVE_NO_SYMLINKS | resolve}
	for {
		fd, err := unix.Openat2(dir, path, &how)
		if !errors.Is(err, unix.EINTR) {
			return fd, err
		}
	}
}

// ProcPath names an open file, for calls that take no descriptor.
func ProcPath(fd int) string { return "/proc/self/fd/" + strconv.Itoa(fd) }

// PathOf names an open file that no command can move.
func PathOf(fd int) string { return ProcPath(fd) }

// Reopen opens the very file that a descriptor holds.
func Reopen(fd, flags int) (int, error) {
	// Without O_NONBLOCK, a lease on the file would stall this call.
	return unix.Open(ProcPath(fd), flags|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
}

// Chmod sets the mode of the file that a descriptor holds.
func Chmod(fd int, mode uint32) error { return unix.Chmod(ProcPath(fd), mode) }

// ReadLink reads the link that a Handle holds.
func ReadLink(handle int, text []byte) (int, error) { return unix.Readlinkat(handle, "", text) }

// RenameToFree renames, but never over another file. It fails with EINVAL where the file system cannot promise that.
func RenameToFree(from, to Place) error {
	return unix.Renameat2(from.Dir, from.Name, to.Dir, to.Name, unix.RENAME_NOREPLACE)
}

// MakeNode makes an empty file, a pipe or a socket, as the type in mode says.
func MakeNode(at Place, mode uint32) error { return unix.Mknodat(at.Dir, at.Name, mode, 0) }

// HasWriter reports whether some process has the file open for writing, which
// is when the kernel refuses a read lease.
func HasWriter(file *os.File) bool {
	_, err := unix.FcntlInt(file.Fd(), unix.F_SETLEASE, unix.F_RDLCK)
	if err == nil {
		_, _ = unix.FcntlInt(file.Fd(), unix.F_SETLEASE, unix.F_UNLCK)
	}
	return errors.Is(err, unix.EAGAIN)
}

// StatAt describes one name in the folder dir, or dir itself if name is empty.
func StatAt(dir int, name string) (Info, error) {
	var s unix.Statx_t
	const flags = unix.AT_SYMLINK_NOFOLLOW | unix.AT_EMPTY_PATH | unix.AT_NO_AUTOMOUNT
	if err := unix.Statx(dir, name, flags, unix.STATX_BASIC_STATS|unix.STATX_BTIME, &s); err != nil {
		return Info{}, err
	}
	id := ID{Device: unix.Mkdev(s.Dev_major, s.Dev_minor), Inode: s.Ino}
	if s.Mask&unix.STATX_BTIME != 0 {
		id.Born = nanoseconds(s.Btime)
	}
	return Info{id, nanoseconds(s.Ctime), s.Nlink, s.Uid, uint32(s.Mode)}, nil
}

// Stat describes the file at an absolute path.
func Stat(path string) (Info, error) {
	fd, err := Open(unix.AT_FDCWD, path, unix.O_PATH)
	if err != nil {
		return Info{}, err
	}
	defer unix.Close(fd)
	return StatAt(fd, "")
}

func nanoseconds(t unix.StatxTimestamp) int64 { return t.Sec*1e9 + int64(t.Nsec) }

// NextData returns the first stretch of a file, at or after from, that is no hole. It fails with ENXIO if there is none.
func NextData(fd int, from int64) (start, end int64, err error) {
	if start, err = unix.Seek(fd, from, unix.SEEK_DATA); err == nil {
		end, err = unix.Seek(fd, start, unix.SEEK_HOLE)
	}
	return start, end, err
}
