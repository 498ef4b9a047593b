package stdio

import (
	"errors"
	"io"
	"runtime"
	"strconv"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

const forever = -time.Millisecond

// readable waits until a read of fd would not block.
func readable(fd int32, timeout time.Duration) bool {
	n, _ := unix.Poll([]unix.PollFd{{Fd: fd, Events: unix.POLLIN}}, int(timeout.Milliseconds()))
	return n > 0
}

// reopen returns a descriptor that does not block, for the same pipe or
// terminal. Setting that flag on fd would change it for the shell too. Where
// the file is another user's, as after su, fd itself has to do.
func reopen(fd, access int) int {
	own, err := unix.Open("/proc/self/fd/"+strconv.Itoa(fd), access|unix.O_NONBLOCK|unix.O_NOCTTY|unix.O_CLOEXEC, 0)
	if err != nil {
		return fd
	}
	return own
}

// splice moves what it can of size bytes without waiting. Any failure moves none.
func splice(socket, pipe syscall.Conn, size int) (moved int) {
	from, fromErr := socket.SyscallConn()
	to, toErr := pipe.SyscallConn()
	if fromErr != nil || toErr != nil {
		return 0
	}
	_ = from.Control(func(in uintptr) {
		_ = to.Control(func(out uintptr) {
			n, _ := unix.Splice(int(in), nil, int(out), nil, size, unix.SPLICE_F_NONBLOCK)
			moved = max(int(n), 0)
		})
	})
	return moved
}

// endOrError turns the results of read(2) into those of an io.Reader. EAGAIN
// means that it is worth trying again.
func endOrError(n int, err error) (int, error) {
	switch {
	case n > 0:
		return n, nil
	case err == nil:
		return 0, io.EOF
	case errors.Is(err, unix.EINTR):
		return 0, unix.EAGAIN
	}
	return 0, err
}

// raise lets sig do its default to this process: end it, or stop it until it
// is continued.
func raise(sig syscall.Signal) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	defer setAction(sig, setAction(sig, action{handlerDefault}))
	_ = unix.Tgkill(unix.Getpid(), unix.Gettid(), sig) // A thread may always signal itself.
}

// signalOthersInGroup does what the terminal would have done outside raw mode:
// tell the script or the make that started this process.
func signalOthersInGroup(sig syscall.Signal) {
	defer setAction(sig, setAction(sig, action{handlerIgnore}))
	_ = unix.Kill(0, sig) // The group holds at least this process.
}

// An action is the kernel's struct sigaction, which begins with the handler.
// Package signal has no way to give a caught SIGTSTP its default back.
type action [8]uintptr

const (
	handlerDefault = 0
	handlerIgnore  = 1
)

func setAction(sig syscall.Signal, to action) (was action) {
	const sigsetBytes = 8
	_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(sig), uintptr(unsafe.Pointer(&to)), uintptr(unsafe.Pointer(&was)), sigsetBytes, 0, 0)
	return was
}
