package hostos

import (
	"bytes"
	"fmt"
	"os"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

// The ioctls that read and set a terminal's modes, and count the bytes that wait to be read.
const (
	GetTermios   = unix.TCGETS
	SetTermios   = unix.TCSETS
	BytesWaiting = unix.TIOCINQ
)

// KeyOff turns one of a terminal's special keys off.
const KeyOff = 0

// ErrNoAttribute says that a file lacks an extended attribute.
const ErrNoAttribute = unix.ENODATA

// Descriptors is the folder in which a process finds its own.
const Descriptors = "/proc/self/fd/"

// Opener is the program that shows a link in the browser.
const Opener = "xdg-open"

// DiscardTyped throws away the input that waits at a terminal.
func DiscardTyped(fd int) error { return unix.IoctlSetInt(fd, unix.TCFLSH, unix.TCIFLUSH) }

// SignalOrphan has a child get sig when the thread that started it ends.
func SignalOrphan(child *syscall.SysProcAttr, sig syscall.Signal) *syscall.SysProcAttr {
	child.Pdeathsig = sig
	return child
}

// MemoryBytes returns the size of the machine's memory.
func MemoryBytes() int64 {
	var info unix.Sysinfo_t
	_ = unix.Sysinfo(&info) // fails only on a bad address
	return int64(info.Totalram) * int64(info.Unit)
}

// IsStopped reports whether a process is, as by Ctrl-Z.
func IsStopped(pid int) bool {
	stat, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	afterName := stat[bytes.LastIndexByte(stat, ')')+1:]
	return bytes.HasPrefix(afterName, []byte(" T"))
}

// NamelessFile returns an empty one that goes with its last descriptor.
func NamelessFile() (*os.File, error) {
	fd, err := unix.MemfdCreate("nameless", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), "nameless"), nil
}

// PunchHole frees a part of a file, or fails with EOPNOTSUPP.
func PunchHole(fd int, at, size int64) error {
	return unix.Fallocate(fd, unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, at, size)
}

// ShortPath returns one to the folder dir that leaves room for a socket's name, until done is called.
func ShortPath(dir string) (path string, done func(), err error) {
	folder, err := os.Open(dir)
	if err != nil {
		return "", nil, err
	}
	return fmt.Sprint(Descriptors, folder.Fd()), func() { folder.Close() }, nil
}
