package link

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/hashicorp/yamux"
)

// A Conn behaves as a TCP connection does. A yamux stream cannot tell its writer
// that nobody reads, so a Conn has one for each way. On the way back, the end
// says that the reader has gone, and a byte before it says that it aborted.
type Conn struct {
	in, out *yamux.Stream
	unheard context.Context

	closed, aborted             atomic.Bool // by this end, and by the other
	readDeadline, writeDeadline deadline
	key                         []byte // see Sign
	message                     []byte // what Receive has so far
}

func newConn(in, out *yamux.Stream) *Conn {
	unheard, markUnheard := context.WithCancel(context.Background())
	c := &Conn{in: in, out: out, unheard: unheard}
	go func() {
		if n, _ := out.Read(make([]byte, 1)); n > 0 {
			c.aborted.Store(true)
			in.Close()
		}
		markUnheard()
		out.Close()
	}()
	return c
}

// Unheard ends when the other end stops reading, or the link ends.
func (c *Conn) Unheard() context.Context { return c.unheard }

func (c *Conn) Read(p []byte) (int, error) {
	if err := c.refusal(&c.readDeadline); err != nil {
		return 0, err
	}
	n, err := c.in.Read(p)
	if errors.Is(err, io.EOF) && c.aborted.Load() {
		return n, syscall.ECONNRESET
	}
	return n, c.explain(err)
}

func (c *Conn) Write(p []byte) (int, error) {
	if err := c.refusal(&c.writeDeadline); err != nil {
		return 0, err
	}
	n, err := c.out.Write(p)
	return n, c.explain(err)
}

// refusal is needed because yamux looks at a deadline only when it has to wait.
func (c *Conn) refusal(d *deadline) error {
	if c.closed.Load() {
		return net.ErrClosed
	}
	if at := d.Load(); at != nil && !at.IsZero() && time.Until(*at) <= 0 {
		return os.ErrDeadlineExceeded
	}
	return nil
}

func (c *Conn) explain(err error) error {
	switch {
	case err == nil:
		return nil
	case c.isClosed():
		return net.ErrClosed
	case errors.Is(err, yamux.ErrTimeout):
		return os.ErrDeadlineExceeded
	case errors.Is(err, yamux.ErrStreamClosed):
		return syscall.EPIPE
	}
	return err
}

func (c *Conn) isClosed() bool { return c.closed.Load() || c.in.Session().IsClosed() }

// CloseWrite shows the other end the end of what is written.
func (c *Conn) CloseWrite() error { return c.out.Close() }

// CloseRead makes the other end's writes fail.
func (c *Conn) CloseRead() error {
	if c.closed.Load() { // an Abort may have yet to write its byte
		return net.ErrClosed
	}
	return c.in.Close()
}

// Close does not wait for the other end, which can still read all that was written.
func (c *Conn) Close() error {
	return c.end(func() {
		c.out.Close()
		c.in.Close()
	})
}

// Abort is Close, except that the other end reads ECONNRESET in place of the end.
func (c *Conn) Abort() error {
	return c.end(func() {
		// The other end answers by closing the way back, and only then is out closed.
		if _, err := c.in.Write([]byte{0}); err != nil {
			c.out.Close()
		}
		c.in.Close()
	})
}

func (c *Conn) end(tell func()) error {
	if c.closed.Swap(true) || c.in.Session().IsClosed() {
		return net.ErrClosed
	}
	past := time.Unix(1, 0)
	go tell()
	return errors.Join(c.in.SetReadDeadline(past), c.out.SetWriteDeadline(past))
}

type deadline = atomic.Pointer[time.Time]

// SetDeadline implements net.Conn.
func (c *Conn) SetDeadline(t time.Time) error {
	return errors.Join(c.SetReadDeadline(t), c.SetWriteDeadline(t))
}

// SetReadDeadline implements net.Conn.
func (c *Conn) SetReadDeadline(t time.Time) error {
	return c.setDeadline(&c.readDeadline, c.in.SetReadDeadline, t)
}

// SetWriteDeadline implements net.Conn.
func (c *Conn) SetWriteDeadline(t time.Time) error {
	return c.setDeadline(&c.writeDeadline, c.out.SetWriteDeadline, t)
}

func (c *Conn) setDeadline(d *deadline, set func(time.Time) error, t time.Time) error {
	d.Store(&t)
	err := set(t)
	if c.closed.Load() { // Close's own deadline must stand
		return errors.Join(net.ErrClosed, set(time.Unix(1, 0)))
	}
	return err
}
