package link

import (
	"encoding/binary"
	"errors"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

// batchBytes is how much may wait to be written before a Write does.
const batchBytes = 256 << 10

// A carrier joins yamux's many small writes. Each write passes through several
// of a daemon's processes, and wakes them all.
type carrier struct {
	from      io.Reader
	to        io.Writer
	closeConn func() error
	ended     atomic.Bool // the other end has gone

	mu      sync.Mutex
	changed sync.Cond
	batch   []byte
	closed  bool
}

func newCarrier(from io.Reader, conn io.WriteCloser) *carrier {
	c := &carrier{from: from, to: conn, closeConn: sync.OnceValue(conn.Close)}
	c.changed.L = &c.mu
	go c.flush()
	return c
}

func (c *carrier) Read(p []byte) (int, error) {
	n, err := c.from.Read(p)
	if err != nil && !errors.Is(err, errForbiddenFrame) {
		c.ended.Store(true)
	}
	return n, err
}

func (c *carrier) Write(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for len(c.batch) >= batchBytes && !c.closed {
		c.changed.Wait()
	}
	if c.closed {
		return 0, net.ErrClosed
	}
	c.batch = append(c.batch, p...)
	c.changed.Broadcast()
	return len(p), nil
}

// lastWordsPatience is how long reading goes on after a write has failed.
const lastWordsPatience = time.Second

func (c *carrier) flush() {
	var batch []byte
	for failed := false; ; {
		c.mu.Lock()
		for len(c.batch) == 0 && !c.closed {
			c.changed.Wait()
		}
		batch, c.batch = c.batch, batch[:0]
		closed := c.closed
		c.changed.Broadcast()
		c.mu.Unlock()
		if closed {
			return
		}
		if failed {
			continue
		}
		if _, err := c.to.Write(batch); err != nil {
			failed = true
			time.AfterFunc(lastWordsPatience, func() { c.Close() })
		}
	}
}

// Close leaves a connection open that has ended by itself, so that its owner can still ask why.
func (c *carrier) Close() error {
	c.mu.Lock()
	c.closed = true
	c.changed.Broadcast()
	c.mu.Unlock()
	if c.ended.Load() {
		return nil
	}
	return c.closeConn()
}

// From yamux's spec.md.
const (
	headerBytes               = 12
	typeData, typeWindow      = 0, 1
	flagSYN                   = 1
	typeAt, flagsAt, lengthAt = 1, 2, 8
)

var errForbiddenFrame = errors.New("the guest sent a frame that it may not")

// A vetter lets a guest use only the streams that the host has opened. For each
// ping, yamux would start a goroutine, without limit.
type vetter struct {
	from   io.Reader
	header []byte // so far
	body   int64  // still to come
}

func (v *vetter) Read(p []byte) (int, error) {
	n, err := v.from.Read(p)
	for rest := p[:n]; len(rest) > 0; {
		skipped := min(v.body, int64(len(rest)))
		v.body, rest = v.body-skipped, rest[skipped:]
		taken := min(headerBytes-len(v.header), len(rest))
		if v.header, rest = append(v.header, rest[:taken]...), rest[taken:]; len(v.header) < headerBytes {
			break
		}
		if v.header[typeAt] > typeWindow || binary.BigEndian.Uint16(v.header[flagsAt:])&flagSYN != 0 {
			return 0, errForbiddenFrame
		}
		if v.header[typeAt] == typeData {
			v.body = int64(binary.BigEndian.Uint32(v.header[lengthAt:]))
		}
		v.header = v.header[:0]
	}
	return n, err
}
