// Package nofollow works on files that a hostile process may swap for links at
// any moment. Nothing here follows a link, in any part of a path.
package nofollow

import (
	"errors"
	"io"
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

// Open opens a path. With O_PATH, a link at the very end is itself opened.
func Open(dir int, path string, flags int) (int, error) {
	how := unix.OpenHow{Flags: uint64(flags | unix.O_CLOEXEC | unix.O_NOFOLLOW), Resolve: unix.RESOLVE_NO_SYMLINKS}
	for {
		fd, err := unix.Openat2(dir, path, &how)
		if !errors.Is(err, unix.EINTR) {
			return fd, err
		}
	}
}

// Folder returns a handle on a folder, to use as the start of other paths.
func Folder(path string) (int, error) {
	return Open(unix.AT_FDCWD, path, unix.O_PATH|unix.O_DIRECTORY)
}

// Gone reports whether err means that a path no longer leads where it did.
func Gone(err error) bool {
	return errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP)
}

// ProcPath names an open file, for calls that take no descriptor.
func ProcPath(fd int) string { return "/proc/self/fd/" + strconv.Itoa(fd) }

// OpenFile opens a regular file for reading. It looks before it opens, since
// merely opening a device or a pipe has effects.
func OpenFile(dir int, path string) (*os.File, error) {
	handle, err := Open(dir, path, unix.O_PATH)
	if err != nil {
		return nil, err
	}
	defer unix.Close(handle)
	if info, err := StatAt(handle, ""); err != nil || !info.IsRegular() {
		return nil, errors.Join(err, unix.EINVAL)
	}
	// Without O_NONBLOCK, a lease on the file would stall this call.
	fd, err := unix.Open(ProcPath(handle), unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), path), nil
}

// Read returns at most limit bytes from the start of a regular file.
func Read(path string, limit int64) ([]byte, error) {
	file, err := OpenFile(unix.AT_FDCWD, path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, limit))
}

// HasWriter reports whether some process has the file open for writing, which
// is when the kernel refuses a read lease.
func HasWriter(file *os.File) bool {
	_, err := unix.FcntlInt(file.Fd(), unix.F_SETLEASE, unix.F_RDLCK)
	if err == nil {
		_, _ = unix.FcntlInt(file.Fd(), unix.F_SETLEASE, unix.F_UNLCK)
	}
	return errors.Is(err, unix.EAGAIN)
}
