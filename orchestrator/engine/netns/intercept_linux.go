package netns

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/koloni-dev/koloni/internal/rawfd"
)

// interceptPorts are tried in turn for the one listener. IANA has assigned none
// of them, and the kernel gives none to a server that asks for any port.
var interceptPorts = [...]uint16{4, 6, 8, 10, 12, 14, 16}

// Intercept implements engine.Network.
func (n *Network) Intercept(context.Context) (net.Listener, error) {
	n.routing.Lock()
	defer n.routing.Unlock()
	if n.intercepting {
		return nil, errors.New("connections inside are intercepted already")
	}
	l, err := n.intercept()
	if err != nil {
		return nil, fmt.Errorf("intercept connections inside: %w", err)
	}
	n.intercepting = true
	return interceptor{l}, nil
}

func (n *Network) intercept() (l *listener, err error) {
	if err := n.prepareRoutes(); err != nil {
		return nil, err
	}
	everywhere := netip.IPv4Unspecified()
	if n.hasIPv6 {
		everywhere = netip.IPv6Unspecified() // which takes IPv4 too
	}
	for _, port := range interceptPorts {
		if l, err = n.listen(netip.AddrPortFrom(everywhere, port)); !errors.Is(err, unix.EADDRINUSE) {
			break
		}
	}
	if err != nil {
		return nil, err
	}
	for _, own := range n.loopbacks() {
		_, err := n.ask(unix.NETLINK_NETFILTER, redirection(own, addrPort(l.Addr()).Port())...)
		// Without rules for IPv6 alone, its addresses refuse connections and names still work.
		if err == nil || own.Addr().Is6() {
			continue
		}
		l.Close()
		// A missing module, or a ban on netfilter for ordinary users, has many numbers.
		if _, refused := errors.AsType[syscall.Errno](err); refused && !errors.Is(err, n.Lost) {
			err = fmt.Errorf("%w: nftables cannot redirect here: %w", errors.ErrUnsupported, err)
		}
		return nil, err
	}
	return l, nil
}

// An interceptor gives only the connections that were dialled to a routed address.
type interceptor struct{ *listener }

func (i interceptor) Accept() (net.Conn, error) {
	for {
		c, err := i.accept()
		if err != nil {
			return nil, err
		}
		// Tracking knows one to loopback too, if it came from a routed address.
		if !c.local.Addr().IsLoopback() {
			if port, err := dialledPort(c); err == nil {
				c.local, c.intercepted = netip.AddrPortFrom(c.local.Addr(), port), true
				return c, nil
			}
		}
		c.Close()
	}
}

// dialledPort asks connection tracking for the port that the redirection replaced.
func dialledPort(c *Conn) (uint16, error) {
	level := uintptr(unix.SOL_IP)
	if c.local.Addr().Is6() {
		level = unix.SOL_IPV6 // where the option has the same number
	}
	var address [unix.SizeofSockaddrInet6]byte // both families have the port in one place
	length := uint32(len(address))
	err := rawfd.With(c, func(fd int) error {
		_, _, errno := unix.Syscall6(unix.SYS_GETSOCKOPT, uintptr(fd), level, unix.SO_ORIGINAL_DST, uintptr(unsafe.Pointer(&address)), uintptr(unsafe.Pointer(&length)), 0)
		if errno != 0 {
			return errno
		}
		return nil
	})
	return binary.BigEndian.Uint16(address[2:]), err
}
