// Package rawfd goes between files and their descriptors.
package rawfd

import (
	"os"
	"syscall"
)

// With calls use while file cannot be closed.
func With(file syscall.Conn, use func(fd int) error) error {
	conn, err := file.SyscallConn()
	if err != nil {
		return err
	}
	var useErr error
	if err := conn.Control(func(fd uintptr) { useErr = use(int(fd)) }); err != nil {
		return err
	}
	return useErr
}

// Pollable wraps fd so that waiting on it holds no thread, and can be cut short.
func Pollable(fd int) *os.File {
	_ = syscall.SetNonblock(fd, true) // fails only on a bad descriptor
	return os.NewFile(uintptr(fd), "container")
}
