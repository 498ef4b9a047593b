package stdio

import (
	"errors"
	"io"
	"math"
	"os"
	"sync"

	"golang.org/x/sys/unix"
)

// An input is standard input, lent so that what the program does not read is
// left for the next one, as in: while read x; do koloni run ...; done < list.
type input interface {
	io.Reader
	// settle is called at the end, with the number of bytes that the program took.
	settle(taken int64)
}

func newInput() input {
	var stat unix.Stat_t
	if unix.Fstat(0, &stat) != nil {
		return noInput{}
	}
	switch stat.Mode & unix.S_IFMT {
	case unix.S_IFREG:
		if start, err := os.Stdin.Seek(0, io.SeekCurrent); err == nil {
			return fileInput{io.NewSectionReader(os.Stdin, start, math.MaxInt64-start), start}
		}
	case unix.S_IFIFO:
		return pipeInput()
	case unix.S_IFSOCK:
		return &peekedInput{peek: receiver(unix.MSG_PEEK), take: receiver(0)}
	case unix.S_IFCHR:
		if stat.Rdev == devNull {
			return noInput{}
		}
	}
	return deviceInput{os.Stdin}
}

type noInput struct{}

func (noInput) Read([]byte) (int, error) { return 0, io.EOF }
func (noInput) settle(int64)             {}

// A deviceInput has no way to put anything back.
type deviceInput struct{ io.Reader }

func (deviceInput) settle(int64) {}

// A fileInput is read without moving its offset, until the end.
type fileInput struct {
	io.Reader
	start int64
}

func (f fileInput) settle(taken int64) {
	_, _ = os.Stdin.Seek(f.start+taken, io.SeekStart) // It could seek before.
}

// A peekedInput is a pipe or a socket. Its first chunk stays where it is until
// the program has taken it. A program that takes it all is taken to want the
// rest, which is read in the ordinary way.
type peekedInput struct {
	peek, take func(p []byte) (int, error) // neither waits

	mu      sync.Mutex
	peeked  bool
	lent    int // bytes that were peeked and are still in the pipe
	settled bool
}

func (in *peekedInput) Read(p []byte) (int, error) {
	in.taken()
	for {
		readable(0, forever)
		if n, err := in.tryRead(p); !errors.Is(err, unix.EAGAIN) {
			return n, err
		}
	}
}

func (in *peekedInput) tryRead(p []byte) (int, error) {
	in.mu.Lock()
	defer in.mu.Unlock()
	switch {
	case in.settled:
		return 0, io.EOF
	case in.peeked:
		return endOrError(in.take(p))
	}
	n, err := endOrError(in.peek(p))
	in.lent, in.peeked = n, n > 0
	return n, err
}

// taken removes the first chunk, which the program has read.
func (in *peekedInput) taken() {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.consume(in.lent)
}

func (in *peekedInput) settle(taken int64) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.settled = true
	in.consume(int(min(taken, int64(in.lent))))
}

func (in *peekedInput) consume(n int) {
	if n > 0 {
		_, _ = in.take(make([]byte, n)) // Less is there only if another reader took it.
	}
	in.lent = 0
}

func receiver(flags int) func([]byte) (int, error) {
	return func(p []byte) (int, error) {
		n, _, err := unix.Recvfrom(0, p, flags|unix.MSG_DONTWAIT)
		return n, err
	}
}
