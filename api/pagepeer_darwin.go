package api

import (
	"encoding/binary"
	"net/netip"

	"golang.org/x/sys/unix"
)

// The places in XNU's struct xinpcb_n and struct xsocket_n. Each record begins with its length and its kind.
const (
	addressRecord, socketRecord = 0x10, 0x1

	remotePortAt, localPortAt, versionAt, remoteAt, localAt = 16, 18, 44, 60, 76
	stateAt, uidAt                                          = 26, 64

	isIPv4, isClosed, isConnected = 1, 1, 2
)

// socketOwner returns the user who made the TCP socket that is connected from
// one address of this machine to another.
func socketOwner(from, to netip.AddrPort) (uid int, known bool) {
	unmapped := func(a netip.AddrPort) netip.AddrPort { return netip.AddrPortFrom(a.Addr().Unmap(), a.Port()) }
	table, _ := unix.SysctlRaw("net.inet.tcp.pcblist_n") // without it, nobody is known
	for order, matches := binary.NativeEndian, false; len(table) >= localAt+4; {
		address := func(at, portAt int) netip.AddrPort {
			return netip.AddrPortFrom(netip.AddrFrom4([4]byte(table[at:])), binary.BigEndian.Uint16(table[portAt:]))
		}
		size, kind := int(order.Uint32(table)), order.Uint32(table[4:])
		// A socket's record follows that of its addresses.
		if matches && kind == socketRecord && size >= uidAt+4 && order.Uint16(table[stateAt:])&(isClosed|isConnected) == isConnected {
			return int(order.Uint32(table[uidAt:])), true
		}
		matches = kind == addressRecord && size >= localAt+4 && table[versionAt]&isIPv4 != 0 &&
			address(localAt, localPortAt) == unmapped(from) && address(remoteAt, remotePortAt) == unmapped(to)
		table = table[min(max(size+7, 8)&^7, len(table)):]
	}
	return 0, false
}
