package stdio

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/koloni-dev/koloni/internal/flood"
)

// stallLimit is how long output waits for a reader once the command has been
// told to end. Without koloni, the signal would have ended the blocked write.
const stallLimit = 2 * time.Second

// An output is standard output or standard error.
type output struct {
	file        *os.File
	info        fs.FileInfo
	beforeWrite func()
	isPipe      bool
	flooded     atomic.Bool
	gauge       flood.Gauge
	hurried     atomic.Bool
	lost        atomic.Pointer[error]
}

func newOutput(file *os.File, fd int) *output {
	o := &output{file: file, beforeWrite: func() {}}
	o.info, _ = file.Stat()
	if o.isPipe = o.info != nil && o.info.Mode()&fs.ModeNamedPipe != 0; o.isPipe {
		// Only a descriptor that does not block can have a deadline.
		if own := reopen(fd, os.O_WRONLY); own != fd {
			o.file = os.NewFile(uintptr(own), file.Name())
		}
	}
	return o
}

func (o *output) Write(p []byte) (int, error) {
	o.beforeWrite()
	if o.hurried.Load() {
		o.hurry()
	}
	n, err := o.file.Write(p)
	if o.isPipe {
		o.flooded.Store(o.gauge.Passed(o.file, n))
	}
	if err != nil && !o.readerLeft(err) {
		lost := fmt.Errorf("the command's output was cut short: %w", err)
		o.lost.CompareAndSwap(nil, &lost)
	}
	return n, err
}

// Splice makes o a client.Splicer. It waits for a flood, since a pipe can hold
// many times more of what is spliced.
func (o *output) Splice(from syscall.Conn, size int) int {
	if !o.flooded.Load() {
		return 0
	}
	return splice(from, o.file, size)
}

// hurry makes a write that stalls fail, from now on.
func (o *output) hurry() {
	o.hurried.Store(true)
	_ = o.file.SetWriteDeadline(time.Now().Add(stallLimit)) // Files have none, and do not stall.
}

// failure returns why output was lost that somebody wanted.
func (o *output) failure() error {
	if lost := o.lost.Load(); lost != nil {
		return *lost
	}
	return nil
}

func (o *output) readerLeft(err error) bool {
	hungUp := errors.Is(err, syscall.EIO) && o.info != nil && o.info.Mode()&fs.ModeCharDevice != 0
	return hungUp || errors.Is(err, syscall.EPIPE) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, os.ErrDeadlineExceeded)
}
