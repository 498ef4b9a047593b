package kube

import (
	"bufio"
	"encoding/binary"
	"encoding/json"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/koloni-dev/koloni/internal/fault"
)

// protocol changes with what the two ends send. The greeting never does.
const protocol = "1"

// A part is one of the things that cross a link. The pod greets, the caller sends the repository and then
// the parcel, and the pod sends the rest, with the report last.
type part byte

const (
	partGreeting   part = 'g'
	partRepository part = 'r'
	partParcel     part = 'p'
	partLog        part = 'l'
	partTranscript part = 't'
	partBundle     part = 'b'
	partReport     part = 'j'
	// partPulse shows that its sender lives, and partEnd that it has sent all for now.
	partPulse part = '.'
	partEnd   part = '!'
)

const (
	maxFrameBytes = 30 << 10
	pulseTime     = 15 * time.Second
	// silenceTime without a frame means that the other end is gone, though no connection has closed.
	silenceTime = 2 * time.Minute
)

var errGarbled = fault.Conflict.Errorf("the pod does not speak koloni's protocol; give --pod-image an image with this version of koloni")

// A link carries parts over one stream, in frames: the part, two bytes of length, and the content.
type link struct {
	in      *bufio.Reader
	silence *time.Timer
	closed  chan struct{}

	mu  sync.Mutex
	out io.Writer
}

// newLink calls onSilence if the other end stops sending.
func newLink(in io.Reader, out io.Writer, onSilence func()) *link {
	l := &link{in: bufio.NewReader(in), out: out, silence: time.AfterFunc(silenceTime, onSilence), closed: make(chan struct{})}
	go func() {
		for {
			select {
			case <-l.closed:
				return
			case <-time.After(pulseTime):
				_ = l.send(partPulse, nil) // the reader hears of a broken stream
			}
		}
	}()
	return l
}

func (l *link) close() {
	l.silence.Stop()
	close(l.closed)
}

func (l *link) send(p part, content []byte) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	_, err := l.out.Write(append(binary.BigEndian.AppendUint16([]byte{byte(p)}, uint16(len(content))), content...))
	return err
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

func (l *link) writer(p part) io.Writer {
	return writerFunc(func(content []byte) (int, error) {
		for chunk := range slices.Chunk(content, maxFrameBytes) {
			if err := l.send(p, chunk); err != nil {
				return 0, err
			}
		}
		return len(content), nil
	})
}

// finish sends a last part as JSON, and then partEnd.
func (l *link) finish(p part, value any) error {
	if err := json.NewEncoder(l.writer(p)).Encode(value); err != nil {
		return err
	}
	return l.send(partEnd, nil)
}

// receive passes each part to its writer, up to the next partEnd.
func (l *link) receive(writers map[part]io.Writer) error {
	buffer := make([]byte, 4<<10)
	for {
		var header [3]byte
		l.silence.Reset(silenceTime)
		if _, err := io.ReadFull(l.in, header[:]); err != nil {
			return err
		}
		p, size := part(header[0]), int64(binary.BigEndian.Uint16(header[1:]))
		switch to := writers[p]; {
		case p == partEnd && size == 0:
			l.silence.Stop()
			return nil
		case p == partPulse && size == 0:
		case to == nil:
			return errGarbled
		default:
			if _, err := io.CopyBuffer(to, io.LimitReader(l.in, size), buffer); err != nil {
				return err
			}
		}
	}
}

// atMost fails once more than limit bytes have come. what names them.
func atMost(limit int64, what string, to io.Writer) io.Writer {
	room := limit
	return writerFunc(func(p []byte) (int, error) {
		if room -= int64(len(p)); room < 0 {
			return 0, fault.TooLarge.Errorf("%s is over %d MiB, which is the limit for a turn on a cluster; make it smaller, or run the task here", what, limit>>20)
		}
		n, err := to.Write(p)
		if err != nil { // with a class, since another pod would not help
			err = fault.Unavailable.Errorf("%s cannot be kept: %w; make room in TMPDIR", what, err)
		}
		return n, err
	})
}
