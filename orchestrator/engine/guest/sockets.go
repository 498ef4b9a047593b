package guest

import (
	"context"
	"errors"
	"io"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/koloni-dev/koloni/orchestrator/engine/guest/link"
)

// A listener asks for one connection with each Accept. A flood of them waits in the kernel's queue inside.
type listener struct {
	anchor  *Anchor
	lease   *link.Conn
	id      uint64
	address netip.AddrPort

	open       context.Context
	markClosed context.CancelFunc
}

func (l *listener) Accept() (net.Conn, error) {
	c, err := l.anchor.connect(l.open, link.Request{Action: link.Accept, ID: l.id})
	if err != nil && l.open.Err() != nil {
		err = net.ErrClosed
	}
	return c, err
}

func (l *listener) Addr() net.Addr { return net.TCPAddrFromAddrPort(l.address) }

func (l *listener) Close() error {
	l.markClosed()
	return l.anchor.release(l.lease)
}

// A conn stands for a TCP connection that the anchor holds.
type conn struct {
	*link.Conn
	anchor        *Anchor
	id            uint64
	local, remote netip.AddrPort
	resets        atomic.Bool
}

func (c *conn) LocalAddr() net.Addr  { return net.TCPAddrFromAddrPort(c.local) }
func (c *conn) RemoteAddr() net.Addr { return net.TCPAddrFromAddrPort(c.remote) }

// SetLinger with 0 makes Close reset the connection, as a TCPConn's does.
func (c *conn) SetLinger(seconds int) error {
	c.resets.Store(seconds == 0)
	return nil
}

func (c *conn) Close() error {
	if c.resets.Load() {
		return c.Abort()
	}
	return c.Conn.Close()
}

// peerInode returns the inode of the socket at the other end, or 0 if there is none for certain.
func (c *conn) peerInode() uint32 {
	reply, err := c.anchor.ask(context.Background(), link.Request{Action: link.FindPeer, ID: c.id})
	if err != nil {
		return 0
	}
	return reply.Inode
}

// maxDatagramBytes is the most that UDP's header can state.
const maxDatagramBytes = 1<<16 - 1

type packetConn struct {
	anchor  *Anchor
	lease   *link.Conn
	address netip.AddrPort
	reading sync.Mutex
}

func (c *packetConn) ReadFrom(p []byte) (int, net.Addr, error) {
	c.reading.Lock()
	defer c.reading.Unlock()
	var datagram link.Datagram
	if err := c.lease.Receive(&datagram, link.MaxAnchorMessageBytes); errors.Is(err, io.EOF) {
		return 0, nil, net.ErrClosed
	} else if err != nil {
		return 0, nil, err
	}
	return copy(p, datagram.Data), net.UDPAddrFromAddrPort(datagram.Address), nil
}

func (c *packetConn) WriteTo(p []byte, to net.Addr) (int, error) {
	address, ok := to.(*net.UDPAddr)
	if !ok {
		return 0, syscall.EINVAL
	}
	if len(p) > maxDatagramBytes {
		return 0, syscall.EMSGSIZE
	}
	if err := promptly(c.anchor.link, func() error { return c.lease.Send(link.Datagram{Address: address.AddrPort(), Data: p}) }); err != nil {
		return 0, err
	}
	return len(p), nil
}

func (c *packetConn) LocalAddr() net.Addr               { return net.UDPAddrFromAddrPort(c.address) }
func (c *packetConn) Close() error                      { return c.anchor.release(c.lease) }
func (c *packetConn) SetDeadline(t time.Time) error     { return c.lease.SetReadDeadline(t) }
func (c *packetConn) SetReadDeadline(t time.Time) error { return c.lease.SetReadDeadline(t) }

// SetWriteDeadline has nothing to do, as the anchor takes each datagram at once.
func (c *packetConn) SetWriteDeadline(time.Time) error { return nil }
