package nofollow

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Handle is the flag for a descriptor that only holds a file. A link at the very end of the
// path is itself held. It takes the right to read, and a pipe, socket or device has none.
const Handle = unix.O_EVTONLY

// Unnamed adds nothing, so that opening a folder with it for writing fails with EISDIR.
const Unnamed = 0

// Open opens a path.
func Open(dir int, path string, flags int) (fd int, err error) {
	if flags&Handle == 0 || flags&unix.O_DIRECTORY != 0 {
		return open(dir, path, flags|unix.O_NOFOLLOW_ANY)
	}
	fd = -1
	err = inParent(dir, path, func(parent int, name string) error {
		info, err := StatAt(parent, name)
		if err == nil && !info.IsRegular() && !info.IsDir() && !info.IsLink() {
			err = unix.EOPNOTSUPP
		}
		if err == nil {
			// The kernel refuses O_SYMLINK together with O_NOFOLLOW_ANY.
			fd, err = open(parent, name, flags|unix.O_SYMLINK|unix.O_NONBLOCK|unix.O_NOCTTY)
		}
		return err
	})
	return fd, err
}

// OpenHere is Open for one name, and fails with EXDEV at another mount.
func OpenHere(dir int, name string, flags int) (int, error) {
	fd, err := Open(dir, name, flags)
	if err != nil {
		return -1, err
	}
	above, aboveErr := StatAt(dir, "")
	if found, err := StatAt(fd, ""); err != nil || aboveErr != nil || found.ID.Device != above.ID.Device {
		unix.Close(fd)
		return -1, cmp.Or(err, aboveErr, error(unix.EXDEV))
	}
	return fd, nil
}

func open(dir int, path string, flags int) (int, error) {
	for {
		fd, err := unix.Openat(dir, path, flags|unix.O_CLOEXEC, 0)
		if !errors.Is(err, unix.EINTR) {
			return fd, err
		}
	}
}

// inParent calls use with the last name of path, and the folder that it is in.
func inParent(dir int, path string, use func(parent int, name string) error) error {
	if path == "" {
		return unix.ENOENT
	}
	above, name := filepath.Split(path)
	if above == "" {
		return use(dir, name)
	}
	parent, err := Open(dir, above+".", Handle|unix.O_DIRECTORY)
	if err != nil {
		return err
	}
	defer unix.Close(parent)
	return use(parent, cmp.Or(name, "."))
}

// PathOf names an open file that no command can move. Nothing lies in or at what it returns for one that has no name.
func PathOf(fd int) string {
	path := new([unix.PathMax]byte)
	var pinner runtime.Pinner // its address is passed as a number
	pinner.Pin(path)
	defer pinner.Unpin()
	if _, err := unix.FcntlInt(uintptr(fd), unix.F_GETPATH, int(uintptr(unsafe.Pointer(path)))); err != nil {
		return os.DevNull + "/gone"
	}
	return unix.ByteSliceToString(path[:])
}

// Reopen opens the very file that a descriptor holds. It goes by name, and fails with ENOENT if that has been given to another.
func Reopen(fd, flags int) (int, error) {
	again, err := Open(unix.AT_FDCWD, PathOf(fd), flags&^unix.O_TRUNC|unix.O_NONBLOCK|unix.O_NOCTTY)
	if err != nil {
		return -1, err
	}
	if err = expectSame(fd, again, ""); err == nil && flags&unix.O_TRUNC != 0 {
		err = unix.Ftruncate(again, 0)
	}
	if err != nil {
		unix.Close(again)
		return -1, err
	}
	return again, nil
}

func expectSame(fd, dir int, name string) error {
	held, heldErr := StatAt(fd, "")
	found, err := StatAt(dir, name)
	if err = cmp.Or(heldErr, err); err == nil && found.ID != held.ID {
		return unix.ENOENT
	}
	return err
}

// Chmod sets the mode of the file that a descriptor holds.
func Chmod(fd int, mode uint32) error { return unix.Fchmod(fd, mode) }

// ReadLink reads the link that a Handle holds. It goes by name, as Reopen does.
func ReadLink(handle int, text []byte) (n int, err error) {
	err = inParent(unix.AT_FDCWD, PathOf(handle), func(parent int, name string) (err error) {
		if n, err = unix.Readlinkat(parent, name, text); err != nil {
			return err
		}
		return expectSame(handle, parent, name)
	})
	return n, err
}

// RenameToFree renames, but never over another file. It fails with EINVAL where the file system cannot promise that.
func RenameToFree(from, to Place) error {
	err := unix.RenameatxNp(from.Dir, from.Name, to.Dir, to.Name, unix.RENAME_EXCL)
	if errors.Is(err, unix.ENOTSUP) {
		return unix.EINVAL
	}
	return err
}

// MakeNode makes an empty file. A pipe or a socket could be made only by a path, whose links are followed.
func MakeNode(at Place, mode uint32) error {
	if mode&unix.S_IFMT != unix.S_IFREG {
		return unix.EOPNOTSUPP
	}
	fd, err := unix.Openat(at.Dir, at.Name, unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, mode&^unix.S_IFMT)
	if err != nil {
		return err
	}
	return unix.Close(fd)
}

// HasWriter cannot tell, and says no. Only the guard of a project in place depends on it.
func HasWriter(*os.File) bool { return false }

// StatAt describes one name in the folder dir, or dir itself if name is empty.
func StatAt(dir int, name string) (Info, error) {
	var s unix.Stat_t
	var err error
	if name == "" {
		err = unix.Fstat(dir, &s)
	} else {
		err = unix.Fstatat(dir, name, &s, unix.AT_SYMLINK_NOFOLLOW)
	}
	if err != nil {
		return Info{}, err
	}
	// The time of birth is left out: setting an older time of change moves it, and APFS uses no inode number twice.
	return Info{ID{Device: uint64(uint32(s.Dev)), Inode: s.Ino}, s.Ctim.Nano(), uint32(s.Nlink), s.Uid, ModeOf(&s)}, nil
}

// Stat describes the file at an absolute path.
func Stat(path string) (info Info, err error) {
	err = inParent(unix.AT_FDCWD, path, func(parent int, name string) (err error) {
		info, err = StatAt(parent, name)
		return err
	})
	return info, err
}

// NextData returns all the rest of a file, or fails with ENXIO. APFS has been known to call written data a hole.
func NextData(fd int, from int64) (start, end int64, err error) {
	if end, err = unix.Seek(fd, 0, unix.SEEK_END); err == nil && end <= from {
		err = unix.ENXIO
	}
	return from, end, err
}
