package program

import (
	"io"
	"os"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/koloni-dev/koloni/internal/hostos"
	"github.com/koloni-dev/koloni/internal/rawfd"
)

// input feeds a program's standard input, and counts how much it takes.
type input struct {
	mu      sync.Mutex // held across a write, so that written agrees with the pipe
	pipe    *os.File
	written int64
	// probe is a reading end, kept once pipe is closed to see what was left in it.
	probe    *os.File
	finished bool
}

func (in *input) feed(from io.Reader, onTaken func()) {
	chunk := chunks.Get().(*[ChunkBytes]byte)
	defer chunks.Put(chunk)
	for {
		n, err := from.Read(chunk[:])
		if n > 0 && !in.write(chunk[:n]) {
			return
		}
		if n > 0 && onTaken != nil {
			if !in.awaitTaken() {
				return
			}
			onTaken()
			onTaken = nil
		}
		if err != nil {
			in.end()
			return
		}
	}
}

func (in *input) write(data []byte) bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	n, err := in.pipe.Write(data)
	in.written += int64(n)
	return err == nil
}

// awaitTaken reports whether the pipe ran empty before the program ended. A
// pipe has no event for that.
func (in *input) awaitTaken() bool {
	for pause := 200 * time.Microsecond; ; pause = min(2*pause, 20*time.Millisecond) {
		if waiting, err := bytesIn(in.pipe); err != nil || waiting == 0 {
			return err == nil
		}
		time.Sleep(pause)
	}
}

// end shows the program the end of its input.
func (in *input) end() {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.finished {
		return
	}
	// Without a probe, all that was written counts as taken.
	_ = rawfd.With(in.pipe, func(fd int) (err error) {
		in.probe, err = os.OpenFile("/proc/self/fd/"+strconv.Itoa(fd), os.O_RDONLY|unix.O_NONBLOCK, 0)
		return err
	})
	in.pipe.Close()
}

func (in *input) finish() (taken int64) {
	_ = in.pipe.SetWriteDeadline(time.Unix(1, 0)) // it may be closed already
	in.mu.Lock()
	defer in.mu.Unlock()
	in.finished = true
	waiting, err := bytesIn(in.pipe)
	if err != nil {
		waiting, _ = bytesIn(in.probe)
	}
	in.pipe.Close()
	in.probe.Close()
	// The program can write to its own input.
	return max(0, in.written-int64(waiting))
}

func bytesIn(pipe *os.File) (n int, err error) {
	err = rawfd.With(pipe, func(fd int) (err error) {
		n, err = unix.IoctlGetInt(fd, hostos.BytesWaiting)
		return err
	})
	return n, err
}
