package link

import "net/netip"

// An Action is what a Request asks of an anchor.
type Action uint8

// Each Request has a connection of its own, on which a Reply comes. What then follows is noted here.
const (
	Greet Action = iota + 1
	Route
	Listen       // the listener lasts until the host's end of writing
	Intercept    // likewise
	ListenPacket // Datagrams both ways, likewise
	Accept       // the connection's bytes
	Dial         // likewise
	FindPeer
)

// MaxRoutes is the most prefixes in a Request.
const MaxRoutes = 4096

// MaxAnchorMessageBytes has room for those, and for a Datagram.
const MaxAnchorMessageBytes = 256 << 10

// A Request is for an anchor.
type Request struct {
	Action        Action
	Address       netip.AddrPort `json:",omitzero"`
	Reach, Except []netip.Prefix `json:",omitempty"`
	// ID names the listener for Accept, and the connection for FindPeer.
	ID uint64 `json:",omitempty"`
}

// A Reply answers a Request.
type Reply struct {
	Failure       *Failure       `json:",omitempty"`
	ID            uint64         `json:",omitempty"`
	Local, Remote netip.AddrPort `json:",omitzero"`
	// Inode is that of the socket at a connection's other end, or 0.
	Inode uint32 `json:",omitempty"`
}

// A Datagram has the address inside that it came from, or goes to.
type Datagram struct {
	Address netip.AddrPort
	Data    []byte
}
