package netns

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/koloni-dev/koloni/internal/rawfd"
)

// PeerInode returns the inode of the socket at the other end, or 0 if there is none for certain.
func (c *Conn) PeerInode() uint32 {
	source := c.remote
	if c.intercepted {
		source = c.sourceBeforeNAT()
	}
	if !source.IsValid() {
		return 0
	}
	inode := c.network.socketInode(source, c.local)
	// Once a connection has ended, another can have its addresses.
	if rawfd.With(c, func(fd int) error { _, err := unix.Getpeername(fd); return err }) != nil {
		return 0
	}
	return inode
}

// From linux/netfilter/nfnetlink_conntrack.h.
const (
	ipctnlMsgCtGet = 1

	ctaTupleOrig, ctaTupleReply                   = 1, 2
	ctaTupleIP, ctaTupleProto                     = 1, 2
	ctaIPv4Src, ctaIPv4Dst                        = 1, 2
	ctaIPv6Src, ctaIPv6Dst                        = 3, 4
	ctaProtoNum, ctaProtoSrcPort, ctaProtoDstPort = 1, 2, 3
)

// sourceBeforeNAT returns the zero value if it is not known. The kernel changes
// a source port where the redirection would make two connections look alike.
func (c *Conn) sourceBeforeNAT() netip.AddrPort {
	redirected := addrPort(c.TCPConn.LocalAddr())
	from, to := uint16(ctaIPv4Src), uint16(ctaIPv4Dst)
	if redirected.Addr().Is6() {
		from, to = ctaIPv6Src, ctaIPv6Dst
	}
	reply, err := c.network.ask(unix.NETLINK_NETFILTER, netfilterMessage(unix.NFNL_SUBSYS_CTNETLINK<<8|ipctnlMsgCtGet, unix.NLM_F_ACK, family(redirected.Addr()),
		nested(ctaTupleReply,
			nested(ctaTupleIP, attribute(from, redirected.Addr().AsSlice()), attribute(to, c.remote.Addr().AsSlice())),
			nested(ctaTupleProto, attribute(ctaProtoNum, []byte{unix.IPPROTO_TCP}),
				attribute(ctaProtoSrcPort, big16(redirected.Port())), attribute(ctaProtoDstPort, big16(c.remote.Port()))))))
	if err != nil || len(reply) < netfilterHeaderBytes {
		return netip.AddrPort{}
	}
	port := findAttribute(reply[netfilterHeaderBytes:], ctaTupleOrig, ctaTupleProto, ctaProtoSrcPort)
	if len(port) != 2 {
		return netip.AddrPort{}
	}
	return netip.AddrPortFrom(c.remote.Addr(), binary.BigEndian.Uint16(port))
}

// socketInode finds a connected TCP socket, as sock_diag(7) describes. It
// returns 0 if there is none, or it has been closed.
func (n *Network) socketInode(local, remote netip.AddrPort) uint32 {
	const anything = ^uint32(0)
	padded := func(addr netip.Addr) []byte { return append(addr.AsSlice(), make([]byte, 12)...)[:16] }
	reply, err := n.ask(unix.NETLINK_SOCK_DIAG, message(unix.SOCK_DIAG_BY_FAMILY, unix.NLM_F_ACK,
		// struct inet_diag_req_v2, for any state and any cookie
		[]byte{byte(family(local.Addr())), unix.IPPROTO_TCP, 0, 0}, native32(anything),
		big16(local.Port()), big16(remote.Port()), padded(local.Addr()), padded(remote.Addr()),
		native32(loopbackIndex), native32(anything), native32(anything)))
	if errors.Is(err, unix.EPROTONOSUPPORT) && n.Tables != "" {
		return n.listedInode(local, remote)
	}
	const stateAt, inodeAt = 1, 68 // in struct inet_diag_msg
	// For want of a connection, the kernel offers a listener on its port.
	if err != nil || len(reply) < inodeAt+4 || reply[stateAt] == unix.BPF_TCP_LISTEN {
		return 0
	}
	return binary.NativeEndian.Uint32(reply[inodeAt:])
}

// listedInode is socketInode for a kernel without sock_diag, such as gVisor. It reads the tables that proc_net(5) describes.
func (n *Network) listedInode(local, remote netip.AddrPort) uint32 {
	const localAt, remoteAt, inodeAt = 1, 2, 9
	// An IPv6 socket can be connected to an IPv4 address.
	for _, table := range []string{"/tcp", "/tcp6"} {
		wantLocal, wantRemote := listed(local, table == "/tcp6"), listed(remote, table == "/tcp6")
		text, _ := os.ReadFile(n.Tables + table) // there may be no IPv6
		for line := range strings.Lines(string(text)) {
			if !strings.Contains(line, wantLocal) {
				continue
			}
			if fields := strings.Fields(line); len(fields) > inodeAt && fields[localAt] == wantLocal && fields[remoteAt] == wantRemote {
				if inode, _ := strconv.ParseUint(fields[inodeAt], 10, 32); inode != 0 {
					return uint32(inode)
				}
			}
		}
	}
	return 0
}

// listed writes an address as those tables do, in words of this machine's byte order.
func listed(address netip.AddrPort, asIPv6 bool) string {
	addr := address.Addr()
	if asIPv6 {
		addr = netip.AddrFrom16(addr.As16())
	}
	var text []byte
	for word := range slices.Chunk(addr.AsSlice(), 4) {
		text = fmt.Appendf(text, "%08X", binary.NativeEndian.Uint32(word))
	}
	return fmt.Sprintf("%s:%04X", text, address.Port())
}
