// Package netns works one network namespace through sockets that were made in
// it. A socket stays in its namespace, so the caller may be inside or outside.
package netns

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"net/netip"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/internal/rawfd"
)

// A Network is an engine.Network. Set its exported fields before any use.
type Network struct {
	// Socket makes a socket in the namespace, as socket(2) does.
	Socket func(family, kind, protocol int) (*os.File, error)
	// Keep, if set, is offered each socket whose last close is slow.
	Keep func(*os.File) error
	// Tables, if set, is a folder that shows the namespace's sockets, as /proc/net does inside it.
	Tables string
	// Lost is wrapped by the errors that come after Close, and by those of Socket once the namespace has gone.
	Lost error

	holding sync.Mutex
	held    map[io.Closer]struct{} // what to close with the Space
	closed  bool

	linking  sync.Mutex
	netlinks map[int]*netlink // by protocol

	routing      sync.Mutex
	routes       map[netip.Prefix]routeKind // nil until the first Route
	hasIPv6      bool                       // known once routes is set
	intercepting bool
}

// hold has c closed with the Space, unless release comes first.
func (n *Network) hold(c io.Closer) error {
	n.holding.Lock()
	defer n.holding.Unlock()
	if n.closed {
		c.Close()
		return fmt.Errorf("%w: %w", n.Lost, net.ErrClosed)
	}
	if n.held == nil {
		n.held = map[io.Closer]struct{}{}
	}
	n.held[c] = struct{}{}
	return nil
}

// release closes c.
func (n *Network) release(c io.Closer) error {
	n.holding.Lock()
	delete(n.held, c)
	n.holding.Unlock()
	return c.Close()
}

// Close closes all that the Network has returned.
func (n *Network) Close() {
	n.holding.Lock()
	held := n.held
	n.held, n.closed = nil, true
	n.holding.Unlock()
	for c := range held {
		c.Close()
	}
}

// Listen implements engine.Network.
func (n *Network) Listen(_ context.Context, address netip.AddrPort) (net.Listener, error) {
	l, err := n.listen(unmapped(address))
	if err != nil {
		return nil, fmt.Errorf("listen at %v inside: %w", address, err)
	}
	return l, nil
}

func (n *Network) listen(address netip.AddrPort) (*listener, error) {
	if !address.IsValid() {
		return nil, fault.Invalid.Errorf("an IP address is needed")
	}
	file, err := n.Socket(family(address.Addr()), unix.SOCK_STREAM, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	err = rawfd.With(file, func(fd int) error {
		// Where the machine's default is BBR, its pacing slows a transfer that never leaves loopback. Reno is always allowed.
		_ = unix.SetsockoptString(fd, unix.IPPROTO_TCP, unix.TCP_CONGESTION, "reno")
		err := unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1)
		if err == nil && !address.Addr().IsLoopback() {
			// It can then be bound before its route comes, and a connection can say goodbye after that has gone.
			err = unix.SetsockoptInt(fd, unix.SOL_IP, unix.IP_TRANSPARENT, 1)
		}
		if err == nil {
			err = unix.Bind(fd, sockaddr(address))
		}
		if err == nil {
			err = unix.Listen(fd, math.MaxInt32) // the kernel lowers it to its limit
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	tcp, err := net.FileListener(file)
	if err != nil {
		return nil, err
	}
	return &listener{Listener: tcp, network: n}, n.hold(tcp)
}

// ListenPacket implements engine.Network.
func (n *Network) ListenPacket(_ context.Context, address netip.AddrPort) (net.PacketConn, error) {
	udp, err := n.listenPacket(unmapped(address))
	if err != nil {
		return nil, fmt.Errorf("listen at UDP %v inside: %w", address, err)
	}
	return &packetConn{udp.(*net.UDPConn), n}, nil
}

func (n *Network) listenPacket(address netip.AddrPort) (net.PacketConn, error) {
	file, err := n.loopbackSocket(address.Addr(), unix.SOCK_DGRAM)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if err := rawfd.With(file, func(fd int) error { return unix.Bind(fd, sockaddr(address)) }); err != nil {
		return nil, err
	}
	udp, err := net.FilePacketConn(file)
	if err != nil {
		return nil, err
	}
	return udp, n.hold(udp)
}

func (n *Network) loopbackSocket(addr netip.Addr, kind int) (*os.File, error) {
	if !addr.IsLoopback() {
		return nil, fault.Invalid.Errorf("a loopback address is needed, such as 127.0.0.1")
	}
	return n.Socket(family(addr), kind, 0)
}

// Dial implements engine.Network.
func (n *Network) Dial(ctx context.Context, address netip.AddrPort) (net.Conn, error) {
	c, err := n.dial(ctx, unmapped(address))
	if err != nil {
		return nil, fmt.Errorf("connect to %v inside: %w", address, err)
	}
	return c, nil
}

func (n *Network) dial(ctx context.Context, address netip.AddrPort) (*Conn, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	file, err := n.loopbackSocket(address.Addr(), unix.SOCK_STREAM|unix.SOCK_NONBLOCK)
	if err != nil {
		return nil, err
	}
	if err := n.hold(file); err != nil {
		return nil, err
	}
	defer n.release(file) //nolint:errcheck // the Space may have closed it
	if err := connect(ctx, file, address); err != nil {
		return nil, err
	}
	tcp, err := net.FileConn(file)
	if err != nil {
		return nil, err
	}
	// With no server there, the kernel may pick the dialled port as the source.
	if addrPort(tcp.LocalAddr()) == address {
		tcp.Close()
		return nil, unix.ECONNREFUSED
	}
	return n.newConn(tcp)
}

// connect waits while the server's queue is full, until ctx ends.
func connect(ctx context.Context, socket *os.File, address netip.AddrPort) error {
	raw, err := socket.SyscallConn()
	if err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { _ = socket.SetWriteDeadline(time.Now()) })() // it fails only once closed
	var connectErr error
	err = raw.Write(func(fd uintptr) bool {
		// Asking again tells how the first attempt stands.
		connectErr = unix.Connect(int(fd), sockaddr(address))
		return !errors.Is(connectErr, unix.EINPROGRESS) && !errors.Is(connectErr, unix.EALREADY)
	})
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return ctx.Err()
	} else if err != nil {
		return net.ErrClosed
	}
	return connectErr
}

type listener struct {
	net.Listener
	network *Network
}

func (l *listener) Accept() (net.Conn, error) {
	c, err := l.accept()
	if err != nil {
		return nil, err
	}
	return c, nil
}

func (l *listener) accept() (*Conn, error) {
	tcp, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return l.network.newConn(tcp)
}

func (l *listener) Close() error { return l.network.release(l.Listener) }

// A Conn has all of TCPConn's methods, so it can be spliced and half closed.
type Conn struct {
	*net.TCPConn
	network       *Network
	local, remote netip.AddrPort
	intercepted   bool // local is then what was dialled, not what the socket has
}

func (n *Network) newConn(tcp net.Conn) (*Conn, error) {
	return &Conn{TCPConn: tcp.(*net.TCPConn), network: n, local: addrPort(tcp.LocalAddr()), remote: addrPort(tcp.RemoteAddr())}, n.hold(tcp)
}

// LocalAddr implements net.Conn.
func (c *Conn) LocalAddr() net.Addr { return net.TCPAddrFromAddrPort(c.local) }

// RemoteAddr implements net.Conn.
func (c *Conn) RemoteAddr() net.Addr { return net.TCPAddrFromAddrPort(c.remote) }

// Close implements net.Conn.
func (c *Conn) Close() error { return c.network.release(c.TCPConn) }

type packetConn struct {
	*net.UDPConn
	network *Network
}

func (c *packetConn) Close() error { return c.network.release(c.UDPConn) }

// addrPort gives the zero value for a socket that has lost its peer already.
func addrPort(addr net.Addr) netip.AddrPort {
	tcp, _ := addr.(*net.TCPAddr)
	return unmapped(tcp.AddrPort())
}

func unmapped(address netip.AddrPort) netip.AddrPort {
	return netip.AddrPortFrom(address.Addr().Unmap(), address.Port())
}

func family(addr netip.Addr) int {
	if addr.Is4() {
		return unix.AF_INET
	}
	return unix.AF_INET6
}

func sockaddr(address netip.AddrPort) unix.Sockaddr {
	if address.Addr().Is4() {
		return &unix.SockaddrInet4{Addr: address.Addr().As4(), Port: int(address.Port())}
	}
	return &unix.SockaddrInet6{Addr: address.Addr().As16(), Port: int(address.Port())}
}
