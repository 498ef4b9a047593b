package enginetest

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

func probeNetwork(action string, args []string) error {
	switch action {
	case "try":
		for _, address := range args[1:] {
			fmt.Println(try(args[0], address))
		}
	case "repeat":
		return repeat(args[0], args[1:])
	case "hold":
		return hold(args[0], args[1:])
	case "bind":
		for _, address := range args {
			if _, err := plainSocket(netip.MustParseAddrPort(address), unix.Bind); err != nil {
				return err
			}
		}
	case "stall":
		fd, err := plainSocket(netip.MustParseAddrPort(args[0]), unix.Bind)
		if err == nil {
			err = unix.Listen(fd, 0)
		}
		if err != nil {
			return err
		}
		fmt.Println("listening")
		time.Sleep(10 * patience)
	case "rewire":
		for _, request := range [][2]int{
			{unix.NETLINK_ROUTE, unix.RTM_NEWROUTE}, {unix.NETLINK_ROUTE, unix.RTM_DELRULE}, {unix.NETLINK_ROUTE, unix.RTM_NEWADDR},
			{unix.NETLINK_NETFILTER, unix.NFNL_SUBSYS_NFTABLES<<8 | unix.NFT_MSG_DELTABLE},
		} {
			fmt.Println(askKernel(request[0], uint16(request[1])))
		}
	default:
		return fmt.Errorf("no probe is called %q", action)
	}
	return nil
}

// try returns what a TCP server says, "sent" for a datagram, or the name of the error.
func try(network, address string) string {
	said := []byte("sent")
	conn, err := net.DialTimeout(network, address, patience)
	if err == nil {
		defer conn.Close()
		if network == "udp" {
			_, err = conn.Write(said)
		} else {
			said, err = io.ReadAll(conn)
		}
	}
	if errno, failed := errors.AsType[syscall.Errno](err); failed {
		return unix.ErrnoName(errno)
	} else if err != nil {
		return err.Error()
	}
	return string(said)
}

// repeat connects to each address in turn, and expects to be told that address.
// Either end may be the first to close.
func repeat(times string, addresses []string) error {
	count, _ := strconv.Atoi(times)
	for i := range count {
		address := addresses[i%len(addresses)]
		conn, err := net.DialTimeout("tcp", address, patience)
		if err != nil {
			return fmt.Errorf("connection %d: %w", i, err)
		}
		said := make([]byte, len(address))
		if _, err := io.ReadFull(conn, said); err != nil || string(said) != address {
			return errors.Join(fmt.Errorf("connection %d to %s was told %q", i, address, said), err)
		}
		conn.Close()
	}
	return nil
}

// hold connects to each address from one port, or from any if that is 0, and stays.
func hold(port string, addresses []string) error {
	source, _ := strconv.Atoi(port)
	for _, address := range addresses {
		if _, err := plainSocket(netip.MustParseAddrPort(address), func(fd int, to unix.Sockaddr) error {
			var from unix.Sockaddr = &unix.SockaddrInet4{Port: source}
			if _, is6 := to.(*unix.SockaddrInet6); is6 {
				from = &unix.SockaddrInet6{Port: source}
			}
			if err := unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1); err != nil {
				return err
			}
			// Without the port, the connection would come from another, and its maker would then end.
			if err := oncePortIsFree(unix.Bind, fd, from); err != nil {
				return err
			}
			return oncePortIsFree(unix.Connect, fd, to)
		}); err != nil {
			return err
		}
	}
	time.Sleep(10 * patience)
	return nil
}

// oncePortIsFree waits out a process that was killed a moment ago.
func oncePortIsFree(call func(int, unix.Sockaddr) error, fd int, address unix.Sockaddr) error {
	for ; ; time.Sleep(10 * time.Millisecond) {
		if err := call(fd, address); !errors.Is(err, unix.EADDRINUSE) && !errors.Is(err, unix.EADDRNOTAVAIL) {
			return err
		}
	}
}

// plainSocket makes a TCP socket without Go's options, and keeps a mapped address as IPv6.
func plainSocket(address netip.AddrPort, use func(fd int, address unix.Sockaddr) error) (int, error) {
	family, raw := unix.AF_INET6, unix.Sockaddr(&unix.SockaddrInet6{Addr: address.Addr().As16(), Port: int(address.Port())})
	if address.Addr().Is4() {
		family, raw = unix.AF_INET, &unix.SockaddrInet4{Addr: address.Addr().As4(), Port: int(address.Port())}
	}
	fd, err := unix.Socket(family, unix.SOCK_STREAM, 0)
	if err != nil {
		return -1, err
	}
	return fd, use(fd, raw)
}

// askKernel sends a netlink request that is blank, so that with the right to
// make it the error would be another.
func askKernel(protocol int, kind uint16) error {
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW, protocol)
	if err != nil {
		return err
	}
	request := struct {
		unix.NlMsghdr
		unix.RtMsg
	}{NlMsghdr: unix.NlMsghdr{Len: unix.SizeofNlMsghdr + unix.SizeofRtMsg, Type: kind, Flags: unix.NLM_F_REQUEST | unix.NLM_F_ACK}}
	buffer, _ := binary.Append(nil, binary.NativeEndian, request) // its size is fixed
	if _, err := unix.Write(fd, buffer); err != nil {
		return err
	}
	if _, err := unix.Read(fd, buffer); err != nil {
		return err
	}
	return syscall.Errno(-int32(binary.NativeEndian.Uint32(buffer[unix.SizeofNlMsghdr:])))
}
