package program

import (
	"context"
	"errors"
	"io"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/flood"
	"github.com/koloni-dev/koloni/internal/rawfd"
)

// ChunkBytes is what a pipe holds, until a flood widens it.
const ChunkBytes = 64 << 10

var chunks = sync.Pool{New: func() any { return new([ChunkBytes]byte) }}

// A Wiring says what a program's three streams are.
type Wiring struct {
	// Files names a file to open in place of each pipe. "" keeps the pipe.
	Files [3]string
	// Controlling makes Files[0] the controlling terminal.
	Controlling bool
	// MergeOutput makes standard error a copy of standard output.
	MergeOutput bool
}

// Ends are where a program's streams come from and go to, as in an engine.Process.
type Ends struct {
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	OnStdinTaken   func()
}

// Wiring returns what the program needs for these ends. terminal may be nil.
func (e Ends) Wiring(terminal *wire.Terminal) Wiring {
	w := Wiring{MergeOutput: e.Stderr == nil}
	if e.Stdin == nil {
		// Not an empty pipe: ripgrep, for one, would search that and not the folder.
		w.Files[0] = os.DevNull
	}
	if terminal != nil {
		for stream, onTerminal := range []bool{terminal.Stdin, terminal.Stdout, terminal.Stderr} {
			if onTerminal {
				w.Files[stream] = terminalPath
			}
		}
		w.Controlling = terminal.Stdin
	}
	return w
}

// Streams carries a running program's input and output.
type Streams struct {
	input   *input // nil unless there is input through a pipe
	outputs []*os.File
	carried chan struct{} // gets one value for each output
}

// Carry starts copying. It calls take for our end of each pipe that w uses, and closes those
// in the end. So it does with terminal, which is the master side or nil.
func (e Ends) Carry(w Wiring, take func(stream int) *os.File, terminal *os.File) *Streams {
	s := &Streams{carried: make(chan struct{}, 3)}
	switch {
	case w.Files[0] == "":
		s.input = &input{pipe: take(0)}
		go s.input.feed(e.Stdin, e.OnStdinTaken)
	case w.Files[0] == terminalPath && e.Stdin != nil:
		go io.Copy(terminal, e.Stdin) //nolint:errcheck // it ends with either side
	}
	toTerminal := e.Stdout
	if w.Files[1] == "" {
		s.carry(take(1), e.Stdout)
		toTerminal = e.Stderr
	}
	if w.Files[2] == "" && !w.MergeOutput {
		s.carry(take(2), e.Stderr)
	}
	if terminal != nil {
		s.carry(terminal, toTerminal)
	}
	return s
}

// carry copies output until its writers have gone, or Finish is called.
func (s *Streams) carry(from *os.File, to io.Writer) {
	if to == nil {
		to = io.Discard
	}
	s.outputs = append(s.outputs, from)
	go func() {
		pump(from, to)
		from.Close()
		s.carried <- struct{}{}
	}()
}

// pump copies until either side fails. At from's deadline it copies what is waiting.
func pump(from *os.File, to io.Writer) {
	pooled := chunks.Get().(*[ChunkBytes]byte)
	defer chunks.Put(pooled)
	chunk := pooled[:]
	var gauge flood.Gauge
	for {
		n, err := from.Read(chunk)
		if errors.Is(err, os.ErrDeadlineExceeded) {
			drain(from, to, chunk)
		}
		if err != nil {
			return
		}
		if _, err := to.Write(chunk[:n]); err != nil {
			return
		}
		if gauge.Passed(from, n) && len(chunk) < flood.PipeBytes {
			chunk = make([]byte, flood.PipeBytes)
		}
	}
}

// drain copies what is waiting, and no more than a pipe can hold. It cannot
// wait for the end, as the command may have passed the pipe to a server that
// lives on in another container.
func drain(from *os.File, to io.Writer, chunk []byte) {
	_ = rawfd.With(from, func(fd int) error { // any failure ends the output
		for copied := 0; copied <= flood.PipeBytes; {
			n, err := unix.Read(fd, chunk)
			if n <= 0 {
				return err
			}
			if _, err := to.Write(chunk[:n]); err != nil {
				return err
			}
			copied += n
		}
		return nil
	})
}

// stuckWriterPatience is how long a killed program's last output may take.
const stuckWriterPatience = time.Second

// Finish delivers the last output of a program that has ended, and returns how
// much input it took. It gives up on a stuck writer once killed has ended.
func (s *Streams) Finish(killed context.Context) (stdinRead int64, delivered bool) {
	for _, output := range s.outputs {
		_ = output.SetReadDeadline(time.Unix(1, 0)) // it may be closed already
	}
	if s.input != nil {
		stdinRead = s.input.finish()
	}
	return stdinRead, AwaitOutputs(killed, s.carried, len(s.outputs))
}

// AwaitOutputs takes count values from carried. Once killed has ended, it gives up on one that is slow to come.
func AwaitOutputs(killed context.Context, carried <-chan struct{}, count int) (delivered bool) {
	for range count {
		select {
		case <-carried:
			continue
		case <-killed.Done():
		}
		select {
		case <-carried:
		case <-time.After(stuckWriterPatience):
			return false
		}
	}
	return true
}

// terminalPath is the first terminal in a container's own devpts.
const terminalPath = "/dev/pts/0"
