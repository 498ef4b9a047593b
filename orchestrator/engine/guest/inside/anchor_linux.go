package inside

import (
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/koloni-dev/koloni/orchestrator/engine/guest/link"
	"github.com/koloni-dev/koloni/orchestrator/engine/netns"
)

// An anchor works its own network namespace for the host. It takes a connection
// or a datagram from the kernel only when the host has room for it.
type anchor struct {
	network netns.Network
	lastID  atomic.Uint64
	sockets sync.Map // a net.Listener or a *netns.Conn, by ID
}

func runAnchor() error {
	a := &anchor{network: netns.Network{Socket: makeSocket, Tables: "/proc/net", Lost: net.ErrClosed}}
	for host := connect(); ; {
		conn, err := host.Accept()
		if err != nil {
			return err
		}
		go func() {
			defer conn.Close()
			var request link.Request
			err := conn.Receive(&request, link.MaxAnchorMessageBytes)
			if err == nil {
				err = a.serve(conn, request)
			}
			if err != nil {
				_ = conn.Send(link.Reply{Failure: link.FailureOf(err)}) // the host has stopped asking
			}
		}()
	}
}

func makeSocket(family, kind, protocol int) (*os.File, error) {
	fd, err := unix.Socket(family, kind|unix.SOCK_CLOEXEC, protocol)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), "socket"), nil
}

// serve returns an error only in place of a reply.
func (a *anchor) serve(host *link.Conn, request link.Request) error {
	ctx := host.Unheard()
	var reply link.Reply
	var socket io.Closer
	var err error
	switch request.Action {
	case link.Greet:
	case link.Route:
		err = a.network.Route(ctx, request.Reach, request.Except)
	case link.Listen:
		socket, err = a.network.Listen(ctx, request.Address)
	case link.Intercept:
		socket, err = a.network.Intercept(ctx)
	case link.ListenPacket:
		socket, err = a.network.ListenPacket(ctx, request.Address)
	case link.Dial:
		socket, err = a.network.Dial(ctx, request.Address)
	case link.Accept:
		err = net.ErrClosed
		if listener, ok := find[net.Listener](a, request.ID); ok {
			socket, err = listener.Accept()
		}
	case link.FindPeer:
		if conn, ok := find[*netns.Conn](a, request.ID); ok {
			reply.Inode = conn.PeerInode()
		}
	default:
		err = fmt.Errorf("action %d is not known", request.Action)
	}
	switch {
	case err != nil:
		return err
	case socket == nil:
		return host.Send(reply)
	}
	a.lend(host, socket)
	return nil
}

func find[T any](a *anchor, id uint64) (socket T, ok bool) {
	found, _ := a.sockets.Load(id)
	socket, ok = found.(T)
	return socket, ok
}

// lend tells the host of socket, serves it until either is done, and closes it.
func (a *anchor) lend(host *link.Conn, socket io.Closer) {
	defer socket.Close()
	id := a.lastID.Add(1)
	a.sockets.Store(id, socket)
	defer a.sockets.Delete(id)
	switch socket := socket.(type) {
	case *netns.Conn:
		if host.Send(link.Reply{ID: id, Local: addrPort(socket.LocalAddr()), Remote: addrPort(socket.RemoteAddr())}) == nil {
			relay(host, socket)
		}
	case net.Listener:
		if host.Send(link.Reply{ID: id, Local: addrPort(socket.Addr())}) == nil {
			_, _ = host.Read(make([]byte, 1)) // only the end comes
		}
	case net.PacketConn:
		if host.Send(link.Reply{Local: addrPort(socket.LocalAddr())}) == nil {
			relayDatagrams(host, socket)
		}
	}
}

func addrPort(addr net.Addr) netip.AddrPort {
	return addr.(interface{ AddrPort() netip.AddrPort }).AddrPort()
}
