package nofollow

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// An ID tells one file from all others, under any name. It holds the time of
// birth, where the file system keeps one, because inode numbers are reused.
type ID struct {
	Device, Inode uint64
	Born          int64
}

func (id ID) String() string { return fmt.Sprintf("%x-%x-%x", id.Device, id.Inode, id.Born) }

// Info is what the guard needs to know of a file.
type Info struct {
	ID      ID
	Changed int64 // ctime, in nanoseconds
	Links   uint32
	Owner   uint32
	Mode    uint32
}

// Type returns one of the S_IF constants.
func (i Info) Type() uint32 { return i.Mode & unix.S_IFMT }

// IsDir reports whether the file is a folder.
func (i Info) IsDir() bool { return i.Type() == unix.S_IFDIR }

// IsLink reports whether the file is a symbolic link.
func (i Info) IsLink() bool { return i.Type() == unix.S_IFLNK }

// IsRegular reports whether the file is a plain one.
func (i Info) IsRegular() bool { return i.Type() == unix.S_IFREG }

// IsMine reports whether this user, and so a command, may change the file's mode.
func (i Info) IsMine() bool { return int(i.Owner) == os.Geteuid() }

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

// Permit gives the owner the permission bits in want, and returns the file as
// it was. It does nothing to a link, or to a file of somebody else's.
func Permit(dir int, path string, want uint32) (before Info, changed bool) {
	fd, err := Open(dir, path, unix.O_PATH)
	if err != nil {
		return Info{}, false
	}
	defer unix.Close(fd)
	before, err = StatAt(fd, "")
	if err != nil || before.IsLink() || !before.IsMine() || before.Mode&want == want {
		return before, false
	}
	return before, unix.Chmod(ProcPath(fd), before.Mode&0o7777|want) == nil
}

// Restore undoes Permit, if path still is the same file.
func Restore(path string, before Info) {
	fd, err := Open(unix.AT_FDCWD, path, unix.O_PATH)
	if err != nil {
		return
	}
	defer unix.Close(fd)
	if now, err := StatAt(fd, ""); err == nil && now.ID == before.ID {
		_ = unix.Chmod(ProcPath(fd), before.Mode&0o7777)
	}
}

func nanoseconds(t unix.StatxTimestamp) int64 { return t.Sec*1e9 + int64(t.Nsec) }
