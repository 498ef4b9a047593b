package netns

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/koloni-dev/koloni/internal/fault"
)

// Routed addresses are made the namespace's own, so that a listener can have
// them with no help from netfilter. No interface gets an address: that would
// change what getaddrinfo answers under AI_ADDRCONFIG.
type routeKind uint8

const (
	reached  routeKind = unix.RTN_LOCAL
	excepted routeKind = unix.RTN_THROW
)

// loopbackIndex is the number of lo in every namespace.
const loopbackIndex = 1

// loopback returns the loopback address of addr's family, with the length of its range.
func loopback(addr netip.Addr) netip.Prefix {
	if addr.Is4() {
		return netip.PrefixFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), 8)
	}
	return netip.PrefixFrom(netip.IPv6Loopback(), 128)
}

// Route implements engine.Network.
func (n *Network) Route(_ context.Context, reach, except []netip.Prefix) error {
	if slices.ContainsFunc(slices.Concat(reach, except), func(p netip.Prefix) bool { return !p.IsValid() }) {
		return fault.Invalid.Errorf("a route needs an IP address and a length that fits it")
	}
	n.routing.Lock()
	defer n.routing.Unlock()
	if n.routes == nil && len(reach) == 0 {
		return nil
	}
	err := n.prepareRoutes()
	if err == nil {
		err = n.changeRoutes(n.wantedRoutes(reach, except))
	}
	if err != nil {
		return fmt.Errorf("route addresses inside: %w", err)
	}
	return nil
}

func (n *Network) wantedRoutes(reach, except []netip.Prefix) map[netip.Prefix]routeKind {
	wanted := make(map[netip.Prefix]routeKind, len(reach)+len(except))
	add := func(prefixes []netip.Prefix, kind routeKind) {
		for _, prefix := range prefixes {
			own := loopback(prefix.Addr())
			inLoopback := prefix.Bits() >= own.Bits() && own.Contains(prefix.Addr())
			if !inLoopback && (prefix.Addr().Is4() || n.hasIPv6) {
				wanted[prefix.Masked()] = kind
			}
		}
	}
	add(except, excepted)
	add(reach, reached)
	return wanted
}

// changeRoutes narrows before it widens, so that no moment has more open than the start or the end.
func (n *Network) changeRoutes(wanted map[netip.Prefix]routeKind) error {
	for _, order := range [][2]routeKind{{excepted, reached}, {reached, excepted}} {
		for prefix, kind := range wanted {
			if kind == order[0] && n.routes[prefix] != kind {
				if err := n.askRoute(unix.RTM_NEWROUTE, unix.NLM_F_CREATE|unix.NLM_F_REPLACE, prefix, kind); err != nil {
					return err
				}
				n.routes[prefix] = kind
			}
		}
		for prefix, kind := range n.routes {
			if _, stays := wanted[prefix]; kind == order[1] && !stays {
				if err := n.askRoute(unix.RTM_DELROUTE, 0, prefix, kind); err != nil {
					return err
				}
				delete(n.routes, prefix)
			}
		}
	}
	return nil
}

// askRoute works on the local table, since only for an address there does the
// kernel refuse a connection to a closed port.
func (n *Network) askRoute(action, flags uint16, prefix netip.Prefix, kind routeKind) error {
	route := [][]byte{
		// struct rtmsg
		{byte(family(prefix.Addr())), byte(prefix.Bits()), 0, 0, unix.RT_TABLE_LOCAL, unix.RTPROT_STATIC, unix.RT_SCOPE_HOST, byte(kind), 0, 0, 0, 0},
		attribute(unix.RTA_DST, prefix.Addr().AsSlice()),
	}
	if kind == reached {
		// From a loopback address, a port in TIME_WAIT can be used again.
		route = append(route, attribute(unix.RTA_OIF, native32(loopbackIndex)), attribute(unix.RTA_PREFSRC, loopback(prefix.Addr()).Addr().AsSlice()))
	}
	_, err := n.ask(unix.NETLINK_ROUTE, message(action, flags|unix.NLM_F_ACK, route...))
	if errors.Is(err, unix.EOPNOTSUPP) {
		err = n.askAddress(action == unix.RTM_NEWROUTE && kind == reached, prefix)
	}
	if err != nil {
		return fmt.Errorf("%v: %w", prefix, err)
	}
	return nil
}

// askAddress stands in for routes under gVisor, which takes none. There an address on lo
// makes its whole prefix the namespace's own. An exception cannot be stated, but gVisor
// cannot intercept either, so a connection to one is refused for want of a listener.
func (n *Network) askAddress(add bool, prefix netip.Prefix) error {
	action, addr := uint16(unix.RTM_NEWADDR), prefix.Addr()
	if !add {
		if n.routes[prefix] != reached {
			return nil
		}
		action = unix.RTM_DELADDR
	}
	if !prefix.IsSingleIP() {
		addr = addr.Next()
	}
	// struct ifaddrmsg
	_, err := n.ask(unix.NETLINK_ROUTE, message(action, unix.NLM_F_ACK,
		[]byte{byte(family(addr)), byte(prefix.Bits()), 0, unix.RT_SCOPE_HOST}, native32(loopbackIndex), attribute(unix.IFA_LOCAL, addr.AsSlice())))
	return err
}

// prepareRoutes does what must come before the first route.
func (n *Network) prepareRoutes() error {
	if n.routes != nil {
		return nil
	}
	// IPv6 can be missing from the kernel, or turned off for lo.
	probe, err := n.listenPacket(netip.AddrPortFrom(netip.IPv6Loopback(), 0))
	if n.hasIPv6 = err == nil; n.hasIPv6 {
		_ = n.release(probe) // the Space may have closed it
	} else if !errors.Is(err, unix.EAFNOSUPPORT) && !errors.Is(err, unix.EADDRNOTAVAIL) {
		return err
	}
	for _, own := range n.loopbacks() {
		if err := n.routeOnlyTCP(own); err != nil {
			return err
		}
	}
	n.routes = map[netip.Prefix]routeKind{}
	return nil
}

// loopbacks has an entry for each family that works, IPv4 first.
func (n *Network) loopbacks() []netip.Prefix {
	all := []netip.Prefix{loopback(netip.IPv4Unspecified())}
	if n.hasIPv6 {
		all = append(all, loopback(netip.IPv6Unspecified()))
	}
	return all
}

// routeOnlyTCP replaces the rule that shows the local table to all traffic with
// one for loopback and one for TCP. All else then finds no route.
func (n *Network) routeOnlyTCP(own netip.Prefix) error {
	rule := func(action uint16, priority uint32, bits int, match []byte) []byte {
		// struct fib_rule_hdr
		header := []byte{byte(family(own.Addr())), byte(bits), 0, 0, unix.RT_TABLE_LOCAL, 0, 0, unix.FR_ACT_TO_TBL, 0, 0, 0, 0}
		return message(action, unix.NLM_F_ACK, header, attribute(unix.FRA_PRIORITY, native32(priority)), match)
	}
	for _, request := range [][]byte{
		rule(unix.RTM_NEWRULE, 1, own.Bits(), attribute(unix.FRA_DST, own.Masked().Addr().AsSlice())),
		rule(unix.RTM_NEWRULE, 2, 0, attribute(unix.FRA_IP_PROTO, []byte{unix.IPPROTO_TCP})),
		rule(unix.RTM_DELRULE, 0, 0, nil),
	} {
		_, err := n.ask(unix.NETLINK_ROUTE, request)
		if errors.Is(err, unix.EOPNOTSUPP) || errors.Is(err, unix.EAFNOSUPPORT) {
			return nil // a kernel without rules: a datagram meets a closed port instead
		} else if err != nil && !errors.Is(err, unix.ENOENT) { // an earlier attempt removed it
			return fmt.Errorf("change a routing rule: %w", err)
		}
	}
	return nil
}
