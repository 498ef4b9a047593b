package flood

import (
	"syscall"

	"golang.org/x/sys/unix"
)

// widen leaves alone what is no pipe, is wider, or may not grow. That is only slower.
func widen(pipe syscall.Conn) {
	if conn, err := pipe.SyscallConn(); err == nil {
		_ = conn.Control(func(fd uintptr) {
			if size, err := unix.FcntlInt(fd, unix.F_GETPIPE_SZ, 0); err == nil && size < PipeBytes {
				_, _ = unix.FcntlInt(fd, unix.F_SETPIPE_SZ, PipeBytes)
			}
		})
	}
}
