package api

import (
	"io"
	"sync/atomic"
	"syscall"

	"github.com/koloni-dev/koloni/internal/frame"
)

// remoteOutput is one of the caller's output streams.
type remoteOutput struct {
	frames      *frame.Conn
	kind        frame.Kind
	beforeWrite func()
	closed      atomic.Bool
}

func (o *remoteOutput) Write(p []byte) (int, error) {
	if o.closed.Load() {
		return 0, syscall.EPIPE
	}
	o.beforeWrite()
	if err := o.frames.Send(o.kind, p); err != nil {
		return 0, err
	}
	return len(p), nil
}

// remoteInput is the caller's input. One goroutine reads it, and another
// offers and ends it.
type remoteInput struct {
	frames *frame.Conn
	chunks chan []byte

	lazy   bool // until the first Read
	wanted int  // chunks asked for and not yet taken from the channel
	unread []byte

	// The channel, the reader and the offer in hand never share a buffer.
	buffers [frame.Window + 2][]byte
	offered int
	ended   bool
}

func newRemoteInput(frames *frame.Conn, lazy bool) *remoteInput {
	return &remoteInput{frames: frames, chunks: make(chan []byte, frame.Window), lazy: lazy}
}

func (in *remoteInput) Read(p []byte) (int, error) {
	for len(in.unread) == 0 {
		if err := in.askForMore(len(p)); err != nil {
			return 0, err
		}
		chunk, ok := <-in.chunks
		if !ok {
			return 0, io.EOF
		}
		in.unread = chunk
		in.wanted--
	}
	n := copy(p, in.unread)
	in.unread = in.unread[n:]
	return n, nil
}

func (in *remoteInput) askForMore(room int) error {
	chunks, size := frame.Window, frame.ChunkBytes
	if in.lazy {
		// The caller's first Read must be exactly the engine's.
		chunks, size, in.lazy = 1, min(room, size), false
	}
	for ; in.wanted < chunks; in.wanted++ {
		if err := in.frames.SendNumber(frame.WantStdin, uint32(size)); err != nil {
			return err
		}
	}
	return nil
}

// offer queues a copy of chunk. It refuses more than can have been asked for.
func (in *remoteInput) offer(chunk []byte) bool {
	if in.ended || len(chunk) > frame.ChunkBytes {
		return false
	}
	buffer := &in.buffers[in.offered%len(in.buffers)]
	in.offered++
	*buffer = append((*buffer)[:0], chunk...)
	select {
	case in.chunks <- *buffer:
		return true
	default:
		return false
	}
}

func (in *remoteInput) end() {
	if !in.ended {
		in.ended = true
		close(in.chunks)
	}
}
