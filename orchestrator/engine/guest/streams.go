package guest

import (
	"context"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/koloni-dev/koloni/orchestrator/engine"
	"github.com/koloni-dev/koloni/orchestrator/engine/guest/link"
	"github.com/koloni-dev/koloni/orchestrator/engine/program"
)

var chunks = sync.Pool{New: func() any { return new([program.ChunkBytes]byte) }}

// streams carries a Process's input to the init, and its output back.
type streams struct {
	conns     link.InitConns
	stdinSent atomic.Int64
	firstSent atomic.Bool   // the first of lazy input is out, and not yet taken
	taken     chan struct{} // closed once it is
	stopped   chan struct{}
	carried   chan struct{} // gets one value for each output
}

const outputs = 2

func startStreams(p engine.Process, conns link.InitConns, lazy bool) *streams {
	s := &streams{conns: conns, taken: make(chan struct{}), stopped: make(chan struct{}), carried: make(chan struct{}, outputs)}
	if p.Stdin != nil {
		go s.feed(p.Stdin, lazy)
	}
	go s.carry(conns.Stdout, p.Stdout)
	go s.carry(conns.Stderr, p.Stderr)
	return s
}

func (s *streams) feed(from io.Reader, lazy bool) {
	to := s.conns.Stdin
	defer to.Close()
	chunk := chunks.Get().(*[program.ChunkBytes]byte)
	defer chunks.Put(chunk)
	for {
		n, err := from.Read(chunk[:])
		s.stdinSent.Add(int64(n))
		if n > 0 && lazy {
			if lazy = false; !s.sendFirst(chunk[:n]) {
				return
			}
		} else if _, err := to.Write(chunk[:n]); err != nil {
			return
		}
		if err != nil {
			return
		}
	}
}

// sendFirst reports whether the program took data before it ended.
func (s *streams) sendFirst(data []byte) bool {
	s.firstSent.Store(true)
	if s.conns.Stdin.Send(data) != nil {
		return false
	}
	select {
	case <-s.taken:
		return true
	case <-s.stopped:
	case <-s.conns.Stdin.Unheard().Done():
	}
	return false
}

// stdinTaken calls tell at most once, and only if it is due.
func (s *streams) stdinTaken(tell func()) {
	if s.firstSent.Swap(false) {
		tell()
		close(s.taken)
	}
}

func (s *streams) stopInput() {
	close(s.stopped)
	s.conns.Stdin.Close()
}

// carry closes from when a Write fails, at which the init closes the program's pipe.
func (s *streams) carry(from *link.Conn, to io.Writer) {
	if to == nil {
		to = io.Discard
	}
	chunk := chunks.Get().(*[program.ChunkBytes]byte)
	defer chunks.Put(chunk)
	if _, err := io.CopyBuffer(struct{ io.Writer }{to}, from, chunk[:]); err != nil {
		from.Close()
	}
	s.carried <- struct{}{}
}

// finish waits for the output to end. It gives up on a stuck writer once killed has ended.
func (s *streams) finish(killed context.Context) (delivered bool) {
	return program.AwaitOutputs(killed, s.carried, outputs)
}

// cutOff is finish for an init that has not said that its output is whole.
func (s *streams) cutOff(killed context.Context, linkEnded <-chan struct{}) {
	select {
	case <-linkEnded: // what has come can still be read
	default:
		for _, output := range []*link.Conn{s.conns.Stdout, s.conns.Stderr} {
			_ = output.SetReadDeadline(time.Unix(1, 0)) // it may be closed already
		}
	}
	s.finish(killed)
}
