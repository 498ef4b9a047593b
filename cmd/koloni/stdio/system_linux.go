package stdio

import (
	"runtime"
	"strconv"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// devNull is the number of that device.
const devNull = 1<<8 | 3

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

// pipeInput lends standard input, which is a pipe.
func pipeInput() input {
	fd := reopen(0, unix.O_RDONLY)
	return &peekedInput{peek: peekPipe, take: func(p []byte) (int, error) { return unix.Read(fd, p) }}
}

// peekPipe copies from the head of the pipe without removing anything.
func peekPipe(p []byte) (int, error) {
	var scratch [2]int
	if err := unix.Pipe2(scratch[:], unix.O_CLOEXEC); err != nil {
		return 0, err
	}
	defer unix.Close(scratch[0])
	defer unix.Close(scratch[1])
	n, err := unix.Tee(0, scratch[1], len(p), unix.SPLICE_F_NONBLOCK)
	if n <= 0 {
		return 0, err
	}
	return unix.Read(scratch[0], p)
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
