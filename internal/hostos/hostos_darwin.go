package hostos

import (
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// The ioctls that read and set a terminal's modes, and count the bytes that wait to be read. The last is FIONREAD.
const (
	GetTermios   = unix.TIOCGETA
	SetTermios   = unix.TIOCSETA
	BytesWaiting = 0x4004667f
)

// KeyOff turns one of a terminal's special keys off.
const KeyOff = 0xff

// ErrNoAttribute says that a file lacks an extended attribute.
const ErrNoAttribute = unix.ENOATTR

// Descriptors is the folder in which a process finds its own. Opening one there shares its offset.
const Descriptors = "/dev/fd/"

// Opener is the program that shows a link in the browser.
const Opener = "open"

// DiscardTyped throws away the input that waits at a terminal.
func DiscardTyped(fd int) error { return unix.IoctlSetPointerInt(fd, unix.TIOCFLUSH, unix.TCIFLUSH) }

// SignalOrphan changes nothing: macOS tells no child that its parent has ended.
func SignalOrphan(child *syscall.SysProcAttr, _ syscall.Signal) *syscall.SysProcAttr { return child }

// MemoryBytes returns the size of the machine's memory.
func MemoryBytes() int64 {
	size, _ := unix.SysctlUint64("hw.memsize") // every Mac has it
	return int64(size)
}

// IsStopped reports whether a process is, as by Ctrl-Z.
func IsStopped(pid int) bool {
	const stopped = 4 // SSTOP
	info, err := unix.SysctlKinfoProc("kern.proc.pid", pid)
	return err == nil && info.Proc.P_stat == stopped
}

// NamelessFile returns an empty one that goes with its last descriptor.
func NamelessFile() (*os.File, error) {
	file, err := os.CreateTemp("", "koloni-")
	if err == nil {
		os.Remove(file.Name())
	}
	return file, err
}

// PunchHole always fails with EOPNOTSUPP, since macOS frees only whole blocks.
func PunchHole(int, int64, int64) error { return unix.EOPNOTSUPP }

// ShortPath returns one to the folder dir that leaves room for a socket's name, until done is called.
func ShortPath(dir string) (path string, done func(), err error) {
	private, err := os.MkdirTemp("", "koloni-")
	if err != nil {
		return "", nil, err
	}
	if err := os.Symlink(dir, private+"/to"); err != nil {
		os.Remove(private)
		return "", nil, err
	}
	return private + "/to", func() { os.RemoveAll(private) }, nil
}
