package cluster

import (
	"io"
	"net"
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

// forward passes the listener's connections to the API server, in its network namespace.
func forward(listener net.Listener, network *os.File) {
	defer network.Close()
	// The thread never leaves that namespace, and ends with this goroutine.
	runtime.LockOSThread()
	if unix.Setns(int(network.Fd()), unix.CLONE_NEWNET) != nil {
		return
	}
	for {
		outer, err := listener.Accept()
		if err != nil {
			return
		}
		inner, err := net.Dial("tcp", "127.0.0.1:6443")
		if err != nil {
			outer.Close()
			continue
		}
		pass := func(to, from net.Conn) {
			_, _ = io.Copy(to, from) // either end sees it close
			to.Close()
		}
		go pass(inner, outer)
		go pass(outer, inner)
	}
}
