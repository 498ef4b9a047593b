package stdio

import (
	"errors"
	"io"
	"time"

	"golang.org/x/sys/unix"
)

const forever = -time.Millisecond

// readable waits until a read of fd would not block.
func readable(fd int32, timeout time.Duration) bool {
	n, _ := unix.Poll([]unix.PollFd{{Fd: fd, Events: unix.POLLIN}}, int(timeout.Milliseconds()))
	return n > 0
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
