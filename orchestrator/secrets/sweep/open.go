package sweep

import (
	"errors"
	"os"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/koloni-dev/koloni/internal/nofollow"
)

// batchNames is how much of a folder is read at a time.
const batchNames = 512

// A loan is permission that the owner of an open file has for a while. If it
// cannot be given, then what needs it fails and says so.
type loan struct {
	lock  sync.Mutex
	taken bool
	mode  uint32 // from before
}

func (l *loan) take(fd int, bits uint32) {
	l.lock.Lock()
	defer l.lock.Unlock()
	var info unix.Stat_t
	if unix.Fstat(fd, &info) == nil && nofollow.ModeOf(&info)&bits != bits && nofollow.Chmod(fd, nofollow.ModeOf(&info)&0o7777|bits) == nil && !l.taken {
		l.taken, l.mode = true, nofollow.ModeOf(&info)&0o7777
	}
}

// takeByName begins the loan of a folder that cannot be opened yet.
func (l *loan) takeByName(dir int, name string, bits uint32) bool {
	info, _ := nofollow.StatAt(dir, name)
	l.mode = info.Mode & 0o7777
	l.taken = info.IsDir() && unix.Fchmodat(dir, name, l.mode|bits, unix.AT_SYMLINK_NOFOLLOW) == nil
	return l.taken
}

func (l *loan) repay(fd int) {
	if l.taken {
		_ = nofollow.Chmod(fd, l.mode)
	}
}

// A folder is open for reading.
type folder struct {
	*os.File
	fd int
	loan
}

// openFolder, if forced, also opens one whose mode forbids it.
func openFolder(dir int, name string, open func(int, string, int) (int, error), forced bool) (*folder, error) {
	f := new(folder)
	handle, err := open(dir, name, nofollow.Handle|unix.O_DIRECTORY)
	// On macOS even a handle takes the right to read.
	if forced && errors.Is(err, unix.EACCES) && f.takeByName(dir, name, 0o500) {
		handle, err = open(dir, name, nofollow.Handle|unix.O_DIRECTORY)
	}
	if err != nil {
		return nil, err
	}
	defer unix.Close(handle)
	if forced {
		f.take(handle, 0o500)
	}
	if f.fd, err = nofollow.OpenHere(handle, ".", unix.O_RDONLY|unix.O_DIRECTORY); err != nil {
		f.repay(handle)
		return nil, err
	}
	f.File = os.NewFile(uintptr(f.fd), "")
	return f, nil
}

func (f *folder) close() {
	f.repay(f.fd)
	f.Close()
}

func (f *folder) allowChanges() { f.take(f.fd, 0o700) }

func (f *folder) unlink(name string, flags int) error {
	f.allowChanges()
	if err := unix.Unlinkat(f.fd, name, flags); !errors.Is(err, unix.ENOENT) {
		return err
	}
	return nil
}
