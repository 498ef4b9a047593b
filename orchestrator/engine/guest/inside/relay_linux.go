package inside

import (
	"context"
	"errors"
	"io"
	"net"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/koloni-dev/koloni/orchestrator/engine/guest/link"
	"github.com/koloni-dev/koloni/orchestrator/engine/netns"
)

// lingerPatience is how long a command has to take what the host wrote before it closed.
const lingerPatience = time.Minute

// relay copies both ways until both have ended, and passes on how each did.
func relay(host *link.Conn, socket *netns.Conn) {
	// Each of these calls fails only on a connection that has ended.
	defer context.AfterFunc(host.Unheard(), func() {
		_ = socket.SetReadDeadline(time.Unix(1, 0))
		_ = socket.SetWriteDeadline(time.Now().Add(lingerPatience))
	})()
	var outward sync.WaitGroup
	outward.Go(func() {
		switch readErr := pass(host, socket); {
		case errors.Is(readErr, io.EOF):
			_ = host.CloseWrite()
		case errors.Is(readErr, unix.ECONNRESET):
			_ = host.Abort()
		case readErr != nil && host.Unheard().Err() == nil:
			_ = host.Close()
		}
	})
	if readErr := pass(socket, host); errors.Is(readErr, io.EOF) {
		_ = socket.CloseWrite()
	} else {
		_ = socket.SetLinger(0) // what was cut short must not look whole
		_ = host.CloseRead()
	}
	outward.Wait()
}

// A connection starts with a small buffer, so that idle ones cost little.
const smallBufferBytes, largeBufferBytes = 4 << 10, 64 << 10

// pass copies until one side fails, and returns nil if that was the writer.
func pass(to io.Writer, from io.Reader) (readErr error) {
	var writeErr error
	for buffer := make([]byte, smallBufferBytes); readErr == nil && writeErr == nil; {
		var n int
		if n, readErr = from.Read(buffer); n > 0 {
			_, writeErr = to.Write(buffer[:n])
		}
		if n == smallBufferBytes && len(buffer) == n {
			buffer = make([]byte, largeBufferBytes)
		}
	}
	return readErr
}

// relayDatagrams returns when the host stops writing. While the host is slow to read, the kernel drops the excess.
func relayDatagrams(host *link.Conn, socket net.PacketConn) {
	go func() {
		for buffer := make([]byte, 1<<16); ; {
			n, from, err := socket.ReadFrom(buffer)
			if err != nil || host.Send(link.Datagram{Address: addrPort(from), Data: buffer[:n]}) != nil {
				return
			}
		}
	}()
	for {
		var datagram link.Datagram
		if host.Receive(&datagram, link.MaxAnchorMessageBytes) != nil {
			return
		}
		_, _ = socket.WriteTo(datagram.Data, net.UDPAddrFromAddrPort(datagram.Address)) // a datagram may be lost
	}
}
