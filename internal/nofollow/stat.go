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

// Permit gives the owner the permission bits in want, and returns the file as
// it was. It does nothing to a link, or to a file of somebody else's.
func Permit(dir int, path string, want uint32) (before Info, changed bool) {
	fd, err := Open(dir, path, Handle)
	if err != nil {
		return Info{}, false
	}
	defer unix.Close(fd)
	before, err = StatAt(fd, "")
	if err != nil || before.IsLink() || !before.IsMine() || before.Mode&want == want {
		return before, false
	}
	return before, Chmod(fd, before.Mode&0o7777|want) == nil
}

// Restore undoes Permit, if path still is the same file.
func Restore(path string, before Info) {
	fd, err := Open(unix.AT_FDCWD, path, Handle)
	if err != nil {
		return
	}
	defer unix.Close(fd)
	if now, err := StatAt(fd, ""); err == nil && now.ID == before.ID {
		_ = Chmod(fd, before.Mode&0o7777)
	}
}

// ModeOf returns a file's type and permissions.
func ModeOf(stat *unix.Stat_t) uint32 { return uint32(stat.Mode) } //nolint:unconvert // it is narrower on macOS
