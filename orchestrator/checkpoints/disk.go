package checkpoints

import (
	"errors"
	"io"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/koloni-dev/koloni/internal/nofollow"
)

// stampOf is never 0. It takes in the ctime, which no command can set back.
func stampOf(info *unix.Stat_t) (stamp uint64) {
	for _, part := range [...]uint64{info.Ino, uint64(info.Size), uint64(info.Mtim.Nano()), uint64(info.Ctim.Nano())} {
		stamp = (stamp ^ part) * 0x9e3779b97f4a7c15
		stamp ^= stamp >> 32
	}
	return max(stamp, 1)
}

// isFresh reports whether a file could change after now, and keep its ctime. That
// comes from a clock that lags by a tick, and some file systems keep only even seconds.
func isFresh(changed unix.Timespec, now time.Time) bool {
	margin := 20 * time.Millisecond
	if changed.Nsec == 0 {
		margin += 2 * time.Second
	}
	return time.Unix(changed.Unix()).Add(margin).After(now)
}

// openAbove opens the folder that f lies in, whose path may have links.
func (f Folder) openAbove() (fd int, name string, err error) {
	fd, err = unix.Open(filepath.Dir(f.Path), nofollow.Handle|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	return fd, filepath.Base(f.Path), err
}

// permit gives the owner of the file that a handle holds some access until repay is called.
// If that cannot be given, then what needs it fails.
func permit(handle int, access uint32) (repay func()) {
	before, err := nofollow.StatAt(handle, "")
	if bits := access << 6; err != nil || before.IsLink() || before.Mode&bits == bits || nofollow.Chmod(handle, before.Mode&0o7777|bits) != nil {
		return func() {}
	}
	return func() { _ = nofollow.Chmod(handle, before.Mode&0o7777) }
}

// openFolder opens one for listing, with some access whatever its mode says. done closes it.
func openFolder(in int, name string, access uint32) (fd int, done func(), err error) {
	// The dot takes the right to search it.
	if fd, err = nofollow.Open(in, name+"/.", unix.O_RDONLY|unix.O_DIRECTORY); !errors.Is(err, unix.EACCES) && (err != nil || access&unix.W_OK == 0) {
		return fd, func() { unix.Close(fd) }, err
	} else if err == nil {
		unix.Close(fd)
	}
	handle, err := nofollow.Open(in, name, nofollow.Handle|unix.O_DIRECTORY)
	if err != nil {
		return -1, nil, err
	}
	repay := permit(handle, access)
	giveBack := func() { repay(); unix.Close(handle) }
	if fd, err = nofollow.Open(handle, ".", unix.O_RDONLY|unix.O_DIRECTORY); err != nil {
		giveBack()
		return -1, nil, err
	}
	return fd, func() { unix.Close(fd); giveBack() }, nil
}

// openRegular looks before it opens, since merely opening a device or a pipe has effects.
func openRegular(in int, name string, flags int, access uint32) (fd int, size int64, err error) {
	handle, err := nofollow.Open(in, name, nofollow.Handle)
	if err != nil {
		return -1, 0, err
	}
	defer unix.Close(handle)
	var info unix.Stat_t
	if err := unix.Fstat(handle, &info); err != nil || info.Mode&unix.S_IFMT != unix.S_IFREG {
		return -1, 0, errors.Join(err, unix.EINVAL)
	}
	if fd, err = nofollow.Reopen(handle, flags); errors.Is(err, unix.EACCES) {
		defer permit(handle, access)()
		fd, err = nofollow.Reopen(handle, flags)
	}
	return fd, info.Size, err
}

// readFile reads no further than the file's size, so that one which grows cannot keep it. It uses room if that is enough.
func readFile(in int, name string, room []byte, limit int64) ([]byte, error) {
	fd, size, err := openRegular(in, name, unix.O_RDONLY, unix.R_OK)
	if err != nil {
		return nil, err
	}
	defer unix.Close(fd)
	if size > limit {
		return nil, errPastLimit
	}
	content := slices.Grow(room[:0], int(size))[:size]
	for read := 0; read < len(content); {
		n, err := unix.Read(fd, content[read:])
		if n == 0 {
			return content[:read], nil
		} else if err != nil && !errors.Is(err, unix.EINTR) {
			return nil, err
		}
		read += max(n, 0)
	}
	return content, nil
}

// readContent returns a file's content or a link's target.
func readContent(in int, e entry, room []byte) ([]byte, error) {
	if e.kind() != unix.S_IFLNK {
		return readFile(in, e.name, room, maxFileBytes)
	}
	target := slices.Grow(room[:0], unix.PathMax)[:unix.PathMax]
	n, err := unix.Readlinkat(in, e.name, target)
	if n == len(target) {
		err = io.ErrShortBuffer
	}
	return target[:max(n, 0)], err
}
