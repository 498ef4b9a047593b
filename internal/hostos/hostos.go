// Package hostos holds what differs between Linux and macOS, other than work on
// files, for which see package nofollow.
package hostos

import (
	"cmp"
	"os"
	"path/filepath"
	"runtime"
	"syscall"
)

// likeMac, if the linker's -X sets it, has a Linux binary decide as it would on
// macOS. That is how those decisions are tested.
var likeMac string

// IsMac reports whether containers run in a virtual machine that shares this
// one's files. Those ignore letter case, and no event tells of a change to them.
func IsMac() bool { return runtime.GOOS == "darwin" || likeMac != "" }

// Companion returns where a Mac's koloni has its Linux binary: beside itself.
func Companion() (string, error) {
	running, err := os.Executable()
	if err == nil {
		running, err = filepath.EvalSymlinks(running)
	}
	return filepath.Join(filepath.Dir(running), "koloni-linux"), err
}

// LinuxSignal returns the number that a container knows sig by.
func LinuxSignal(sig syscall.Signal) syscall.Signal {
	for number, ours := range signals {
		if ours == sig && sig != 0 {
			return syscall.Signal(number)
		}
	}
	return sig
}

// SignalFromLinux undoes LinuxSignal.
func SignalFromLinux(sig syscall.Signal) syscall.Signal {
	if sig >= 0 && int(sig) < len(signals) {
		return cmp.Or(signals[sig], sig)
	}
	return sig
}

// ErrnoFromLinux returns this system's number for an error in a container.
func ErrnoFromLinux(errno syscall.Errno) syscall.Errno {
	if errno < syscall.Errno(len(errnos)) {
		return cmp.Or(errnos[errno], errno)
	}
	return errno
}

// signals has, by Linux's numbers, those that macOS numbers otherwise.
var signals = [...]syscall.Signal{
	7: syscall.SIGBUS, 10: syscall.SIGUSR1, 12: syscall.SIGUSR2, 17: syscall.SIGCHLD, 18: syscall.SIGCONT,
	19: syscall.SIGSTOP, 20: syscall.SIGTSTP, 23: syscall.SIGURG, 29: syscall.SIGIO, 31: syscall.SIGSYS,
}

// errnos likewise has those that starting a program or using a socket gives.
var errnos = [...]syscall.Errno{
	11: syscall.EAGAIN, 36: syscall.ENAMETOOLONG, 38: syscall.ENOSYS, 40: syscall.ELOOP, 90: syscall.EMSGSIZE,
	95: syscall.EOPNOTSUPP, 97: syscall.EAFNOSUPPORT, 98: syscall.EADDRINUSE, 99: syscall.EADDRNOTAVAIL,
	101: syscall.ENETUNREACH, 103: syscall.ECONNABORTED, 104: syscall.ECONNRESET, 105: syscall.ENOBUFS,
	107: syscall.ENOTCONN, 110: syscall.ETIMEDOUT, 111: syscall.ECONNREFUSED, 113: syscall.EHOSTUNREACH,
}
