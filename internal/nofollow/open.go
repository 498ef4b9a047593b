// Package nofollow works on files that a hostile process may swap for links at
// any moment. Nothing here follows a link, in any part of a path.
package nofollow

import (
	"errors"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// Folder returns a handle on a folder, to use as the start of other paths.
func Folder(path string) (int, error) {
	return Open(unix.AT_FDCWD, path, Handle|unix.O_DIRECTORY)
}

// Gone reports whether err means that a path no longer leads where it did.
func Gone(err error) bool {
	return errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP)
}

// OpenFile opens a regular file for reading. It looks before it opens, since
// merely opening a device or a pipe has effects.
func OpenFile(dir int, path string) (*os.File, error) {
	handle, err := Open(dir, path, Handle)
	if err != nil {
		return nil, err
	}
	defer unix.Close(handle)
	if info, err := StatAt(handle, ""); err != nil || !info.IsRegular() {
		return nil, errors.Join(err, unix.EINVAL)
	}
	return ReopenFile(handle, unix.O_RDONLY, path)
}

// ReopenFile is Reopen for a File, which gets this name.
func ReopenFile(fd, flags int, name string) (*os.File, error) {
	again, err := Reopen(fd, flags)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(again), name), nil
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
