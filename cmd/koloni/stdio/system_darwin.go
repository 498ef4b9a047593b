package stdio

import (
	"os"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// devNull is the number of that device.
const devNull = 3<<24 | 2

// reopen has to do with fd, since opening it anew would only duplicate it.
func reopen(fd, _ int) int { return fd }

func splice(_, _ syscall.Conn, _ int) (moved int) { return 0 }

// pipeInput cannot peek, so what the program does not read may be lost to the next one.
func pipeInput() input { return deviceInput{os.Stdin} }

// raise ends this process by sig, or for SIGTSTP stops it until it is continued.
func raise(sig syscall.Signal) {
	// Package signal has no way to give a caught SIGTSTP its default back.
	if sig == syscall.SIGTSTP {
		_ = unix.Kill(unix.Getpid(), syscall.SIGSTOP) // A process may always signal itself.
		return
	}
	signal.Notify(make(chan os.Signal, 1), sig) // Reset alone would leave it ignored.
	signal.Reset(sig)
	_ = unix.Kill(unix.Getpid(), sig)
	time.Sleep(time.Second) // Another thread may get it.
}

// signalOthersInGroup does what the terminal would have done outside raw mode:
// tell the script or the make that started this process. It leaves sig ignored.
func signalOthersInGroup(sig syscall.Signal) {
	signal.Ignore(sig)
	_ = unix.Kill(0, sig) // The group holds at least this process.
}
