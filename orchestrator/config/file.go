package config

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

const maxFileBytes = 256 << 10

// settleTime is longer than the coarsest clock of a file system. Within it a
// second save can leave a file with the same size and times as the first.
const settleTime = 2 * time.Second

// A snapshot is a file as it was last read.
type snapshot struct {
	exists  bool
	content string
}

// A stamp changes with a file's content. Nobody can set its last time back.
type stamp struct {
	device, inode     uint64
	size              int64
	modified, changed unix.Timespec
}

// A cachedFile reads a file again only if it may have changed.
type cachedFile struct {
	stat func(*unix.Stat_t) error
	open func() (*os.File, error)

	last    snapshot
	settled stamp // zero unless this alone shows that last is current
}

func (c *cachedFile) current(now time.Time) (snapshot, error) {
	var info unix.Stat_t
	err := c.stat(&info)
	seen := stamp{uint64(info.Dev), info.Ino, info.Size, info.Mtim, info.Ctim} //nolint:unconvert // it is narrower on macOS
	if err == nil && seen == c.settled {
		return c.last, nil
	}
	c.settled = stamp{}
	var content string
	if err == nil && info.Mode&unix.S_IFMT != unix.S_IFREG {
		err = errors.New("it is not a regular file")
	} else if err == nil {
		content, err = c.read()
	}
	if errors.Is(err, fs.ErrNotExist) {
		c.last = snapshot{}
		return c.last, nil
	} else if err != nil {
		return snapshot{}, err
	}
	// Keeping the same string keeps comparisons with it quick.
	if read := (snapshot{true, content}); read != c.last {
		c.last = read
	}
	if now.Sub(time.Unix(info.Ctim.Unix())) > settleTime {
		c.settled = seen
	}
	return c.last, nil
}

// ownFile is one in koloni's folders. It may be a link, but one to nowhere is
// an error, since the defaults would silently drop the person's protections.
func ownFile(path string) cachedFile {
	return cachedFile{
		open: func() (*os.File, error) { return os.Open(path) },
		stat: func(info *unix.Stat_t) error {
			err := unix.Lstat(path, info)
			if err == nil && isLink(info) && unix.Stat(path, info) != nil {
				return errors.New("it is a link to nowhere")
			}
			return err
		},
	}
}

func isLink(info *unix.Stat_t) bool { return info.Mode&unix.S_IFMT == unix.S_IFLNK }

func (c *cachedFile) read() (string, error) {
	file, err := c.open()
	if err != nil {
		return "", err
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(file, maxFileBytes+1))
	if len(content) > maxFileBytes {
		return "", errors.New("it is larger than 256 KiB")
	}
	return string(content), err
}
