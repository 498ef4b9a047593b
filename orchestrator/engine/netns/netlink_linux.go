package netns

import (
	"encoding/binary"
	"errors"
	"os"
	"slices"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/koloni-dev/koloni/internal/rawfd"
)

// A netlink is a socket for requests to the kernel about one network namespace.
// The libraries for this open their sockets themselves, by entering the
// namespace, which an ordinary user's threaded program cannot do.
type netlink struct {
	mu     sync.Mutex
	socket *os.File
	buffer [4096]byte // no reply to these requests is longer
}

// ask sends messages over a netlink protocol. It returns the body of the reply, if there is one.
func (n *Network) ask(protocol int, messages ...[]byte) ([]byte, error) {
	link, err := n.netlink(protocol)
	if err != nil {
		return nil, err
	}
	return link.exchange(slices.Concat(messages...))
}

func (n *Network) netlink(protocol int) (*netlink, error) {
	n.linking.Lock()
	defer n.linking.Unlock()
	if link := n.netlinks[protocol]; link != nil {
		return link, nil
	}
	socket, err := n.Socket(unix.AF_NETLINK, unix.SOCK_RAW, protocol)
	if err == nil {
		err = n.hold(socket)
	}
	if err != nil {
		return nil, err
	}
	if protocol == unix.NETLINK_NETFILTER && n.Keep != nil {
		_ = n.Keep(socket) // its last close can wait for RCU; failing this, Close is only slower
	}
	if n.netlinks == nil {
		n.netlinks = map[int]*netlink{}
	}
	n.netlinks[protocol] = &netlink{socket: socket}
	return n.netlinks[protocol], nil
}

// exchange never waits: the kernel has queued all its answers when the write returns.
func (l *netlink) exchange(request []byte) (reply []byte, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	var acknowledged bool
	var refusal error
	err = rawfd.With(l.socket, func(fd int) error {
		if _, err := unix.Write(fd, request); err != nil {
			return err
		}
		for {
			length, _, err := unix.Recvfrom(fd, l.buffer[:], unix.MSG_DONTWAIT)
			if err != nil {
				return err
			}
			answers, err := syscall.ParseNetlinkMessage(l.buffer[:length])
			if err != nil {
				return err
			}
			for _, answer := range answers {
				if answer.Header.Type != unix.NLMSG_ERROR {
					reply = slices.Clone(answer.Data)
				} else if code := int32(binary.NativeEndian.Uint32(answer.Data)); code == 0 {
					acknowledged = true
				} else if refusal == nil {
					refusal = syscall.Errno(-code)
				}
			}
		}
	})
	switch {
	case refusal != nil:
		return nil, refusal
	case acknowledged && errors.Is(err, unix.EAGAIN):
		return reply, nil
	}
	return nil, err
}

// message makes a request, of a fixed header and then attributes.
func message(kind, flags uint16, parts ...[]byte) []byte {
	m := slices.Concat(make([]byte, unix.NLMSG_HDRLEN), slices.Concat(parts...))
	binary.NativeEndian.PutUint32(m, uint32(len(m)))
	binary.NativeEndian.PutUint16(m[4:], kind)
	binary.NativeEndian.PutUint16(m[6:], flags|unix.NLM_F_REQUEST)
	return m
}

func attribute(kind uint16, value []byte) []byte {
	length := unix.NLA_HDRLEN + len(value)
	a := make([]byte, aligned(length))
	binary.NativeEndian.PutUint16(a, uint16(length))
	binary.NativeEndian.PutUint16(a[2:], kind)
	copy(a[unix.NLA_HDRLEN:], value)
	return a
}

func nested(kind uint16, attributes ...[]byte) []byte {
	return attribute(kind|unix.NLA_F_NESTED, slices.Concat(attributes...))
}

// findAttribute follows a path of nested attributes, and returns the last one's value or nil.
func findAttribute(attributes []byte, path ...uint16) []byte {
	for len(path) > 0 {
		if len(attributes) < unix.NLA_HDRLEN {
			return nil
		}
		length := int(binary.NativeEndian.Uint16(attributes))
		switch {
		case length < unix.NLA_HDRLEN || length > len(attributes):
			return nil
		case binary.NativeEndian.Uint16(attributes[2:])&^unix.NLA_F_NESTED == path[0]:
			attributes, path = attributes[unix.NLA_HDRLEN:length], path[1:]
		default:
			attributes = attributes[min(aligned(length), len(attributes)):]
		}
	}
	return attributes
}

func aligned(length int) int { return (length + unix.NLA_ALIGNTO - 1) &^ (unix.NLA_ALIGNTO - 1) }

func native32(value uint32) []byte { return binary.NativeEndian.AppendUint32(nil, value) }
func big16(value uint16) []byte    { return binary.BigEndian.AppendUint16(nil, value) }
