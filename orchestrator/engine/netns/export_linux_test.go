package netns

import "io"

// The tests get their namespaces from the native engine, which imports this package.
var (
	Message          = message
	Native32         = native32
	Attribute        = attribute
	Redirection      = redirection
	Loopback         = loopback
	NetfilterMessage = netfilterMessage
	Text             = text
	InterceptPorts   = interceptPorts
	AddrPort         = addrPort
	DialledPort      = dialledPort
	Sockaddr         = sockaddr
	Connect          = connect
	Ask              = (*Network).ask
	ListedInode      = (*Network).listedInode
	Loopbacks        = (*Network).loopbacks
	SocketInode      = (*Network).socketInode
)

const LoopbackIndex = loopbackIndex

func Held(n *Network) map[io.Closer]struct{} { return n.held }
