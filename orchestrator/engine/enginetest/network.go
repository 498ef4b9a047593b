//go:build linux

package enginetest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"golang.org/x/net/dns/dnsmessage"

	"github.com/koloni-dev/koloni/internal/bind"
	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/internal/testenv"
	"github.com/koloni-dev/koloni/orchestrator/engine"
)

// Every address here is dialled inside a Space, which leads nowhere.
const (
	everywhere = "0.0.0.0/0 2000::/3 198.18.0.0/15"
	nonPublic  = "0.0.0.0/8 10.0.0.0/8 127.0.0.0/8 198.18.0.0/15 224.0.0.0/4 ::/8 ::1/128 ::ffff:0:0/96 2001:db8:bad::/48 fe80::/10"

	unreachable = "ENETUNREACH"
)

var networkTests = map[string]func(*Fixture){
	"is listened to at a loopback address": func(f *Fixture) {
		l := f.listen("127.0.0.1:5432")
		go tellAddress(l)
		f.Tries("tcp", "127.0.0.1:5432", "127.0.0.1:5432")
		NewFixture(f.T, f.Engine).Tries("tcp", "127.0.0.1:5432", "ECONNREFUSED")
		if _, err := f.Space.Network().Listen(f.Context(), netip.MustParseAddrPort("127.0.0.1:5432")); !errors.Is(err, syscall.EADDRINUSE) {
			f.Errorf("a second listener gave %v", err)
		}
		f.must(l.Close())
		f.Tries("tcp", "127.0.0.1:5432", "ECONNREFUSED")
		f.listen("127.0.0.1:5432")
	},
	"is dialled at a loopback address": func(f *Fixture) {
		f.start(shell(probePath + " serve tcp 127.0.0.1:3000")).await("listening")
		conn, err := f.dial(f.Context(), "127.0.0.1:3000")
		f.must(err)
		if said, err := io.ReadAll(conn); string(said) != "hello" || err != nil {
			f.Errorf("got %q and %v", said, err)
		}
		if _, err := f.dial(f.Context(), "127.0.0.1:3001"); !errors.Is(err, syscall.ECONNREFUSED) {
			f.Errorf("a closed port gave %v", err)
		}
		f.Route(everywhere, "")
		_, dialErr := f.dial(f.Context(), "198.18.0.5:3000")
		_, packetErr := f.Space.Network().ListenPacket(f.Context(), netip.MustParseAddrPort("198.18.0.5:53"))
		if !errors.Is(dialErr, fault.Invalid) || !errors.Is(packetErr, fault.Invalid) {
			f.Errorf("an address outside loopback gave %v and %v", dialErr, packetErr)
		}
	},
	"goes on while a dial waits": func(f *Fixture) {
		f.start(shell(probePath + " stall 127.0.0.1:3000")).await("listening")
		ctx, cancel := context.WithCancel(f.Context())
		defer cancel()
		fillQueue := func(ctx context.Context) <-chan error {
			failed := make(chan error, 1)
			go func() {
				for {
					if _, err := f.dial(ctx, "127.0.0.1:3000"); err != nil {
						failed <- err
						return
					}
				}
			}()
			return failed
		}
		cancelled, closed := fillQueue(ctx), fillQueue(f.Context())
		connecting := " 0100007F:0BB8 02 "
		if f.lacks(HostKernel) {
			connecting = " 00000000:0000 02 " // it names no peer until then
		}
		f.expect(fmt.Sprintf(`until test "$(grep -c %q /proc/net/tcp)" -ge 2; do sleep 0.01; done`, connecting), "")
		cancel()
		if err := <-cancelled; !errors.Is(err, context.Canceled) {
			f.Errorf("a cancelled dial gave %v", err)
		}
		f.must(f.Space.Close())
		if err := <-closed; !errors.Is(err, net.ErrClosed) {
			f.Errorf("a dial in a closed space gave %v", err)
		}
	},
	"is listened to at a routed address": func(f *Fixture) {
		f.Route(everywhere, nonPublic)
		go tellAddress(f.listen("198.18.0.5:443"))
		f.Tries("tcp", "198.18.0.5:443", "198.18.0.5:443", "198.18.0.5:444", "ECONNREFUSED", "198.18.0.6:443", "ECONNREFUSED")
		if f.HasIPv6() {
			if f.lacks(Interception) {
				f.Route("2001:db8::5/128", "") // as for a grant of that address, which is all that is routed then
			}
			go tellAddress(f.listen("[2001:db8::5]:443"))
			f.Tries("tcp", "[2001:db8::5]:443", "[2001:db8::5]:443", "[2001:db8::5]:444", "ECONNREFUSED")
		}
	},
	"is intercepted at the routed addresses only": func(f *Fixture) {
		go tellAddress(f.Intercept())
		addresses := []string{"198.18.0.5:443", "203.0.113.7:4", "10.1.2.3:65535", "10.1.2.4:80"}
		if f.HasIPv6() {
			addresses = append(addresses, "[2001:db8::1]:443", "[2001:db8:bad::1]:443")
		}
		for _, step := range []struct{ reach, except, reached string }{
			{"", "", "------"},
			{everywhere, nonPublic, "xx--x-"},
			{everywhere + " 10.1.2.3/32 2001:db8:bad::1/128", nonPublic, "xxx-xx"},
			{"0.0.0.0/0 10.0.0.0/8", nonPublic, "-xxx--"},
			{"", nonPublic, "------"},
			{everywhere, "", "xxxxxx"},
			{"198.18.0.9/15", "", "x-----"},
			{"", "", "------"},
		} {
			f.Route(step.reach, step.except)
			var tcp, udp []string
			for i, address := range addresses {
				want := unreachable
				if step.reached[i] == 'x' {
					want = address
				}
				tcp, udp = append(tcp, address, want), append(udp, address, unreachable)
			}
			f.Tries("tcp", tcp...)
			f.Tries("udp", udp...)
		}
		if _, err := f.Space.Network().Intercept(f.Context()); err == nil {
			f.Error("a second Intercept worked")
		}
		if err := f.Space.Network().Route(f.Context(), []netip.Prefix{{}}, nil); !errors.Is(err, fault.Invalid) {
			f.Errorf("a blank prefix gave %v", err)
		}
	},
	"keeps its loopback to itself while intercepted": func(f *Fixture) {
		l := f.Intercept()
		f.Route(everywhere, nonPublic)
		f.start(shell(probePath + " hold 0 198.18.0.5:443"))
		f.accept(l)
		go tellAddress(l)
		f.expect(probePath+" bind 0.0.0.0:443", "")
		f.start(shell(probePath + " serve tcp :443")).await("listening")
		_, ownPort, _ := net.SplitHostPort(l.Addr().String())
		f.Tries("tcp", "127.0.0.1:443", "hello", "127.9.9.9:443", "hello", "127.0.0.1:"+ownPort, "", "198.18.0.5:443", "198.18.0.5:443", "127.0.0.1:80", "ECONNREFUSED")
		f.Tries("udp", "127.0.0.1:53", "sent")
		if f.HasIPv6() {
			f.Tries("tcp", "[::1]:443", "hello", "[::1]:"+ownPort, "", "[::1]:80", "ECONNREFUSED")
			f.Tries("udp", "[::1]:53", "sent")
		}
	},
	"hears the end of a connection whose route has gone": func(f *Fixture) {
		l := f.Intercept()
		f.Route(everywhere, nonPublic)
		client := f.start(shell(probePath + " dial tcp 198.18.0.5:443"))
		conn := f.accept(l)
		f.Route("", "")
		fmt.Fprint(conn, "bye")
		f.must(conn.(interface{ CloseWrite() error }).CloseWrite())
		client.expect("bye")
	},
	"makes thousands of connections in a row": func(f *Fixture) {
		go tellAddress(f.Intercept())
		f.Route(everywhere, nonPublic)
		f.expect(probePath+" repeat 2000 198.18.0.5:443 198.18.0.5:80 203.0.113.7:443", "")
	},
	"cannot change routes or rules": func(f *Fixture) {
		script := probePath + " rewire"
		if f.lacks(Interception) {
			script += " | grep -v 'protocol not supported'"
		} else {
			f.Intercept()
		}
		f.expect(script+" | uniq", syscall.EPERM.Error())
	},
	"resolves names through a resolver on its loopback": func(f *Fixture) {
		testenv.Program(f, "/usr/bin/getent", "libc-bin")
		etc := f.folder()
		f.write(filepath.Join(etc, "hosts"), "127.0.0.1 localhost\n")
		f.write(filepath.Join(etc, "resolv.conf"), "nameserver 127.0.0.1\n")
		f.Sandbox.Mounts = append(f.Sandbox.Mounts, bind.ReadOnly(etc, "/etc"))
		go answerLookups(f.listenPacket("127.0.0.1:53"), [4]byte{198, 18, 0, 5})
		// getent asks with AI_ADDRCONFIG, so the answer depends on the interfaces' addresses.
		const lookUp = "getent ahosts localhost example.test | cut -d' ' -f1 | uniq"
		f.expect(lookUp, "127.0.0.1\n198.18.0.5")
		f.Route(everywhere, nonPublic)
		f.expect(lookUp, "127.0.0.1\n198.18.0.5")
	},
	"has its sockets closed with the space": func(f *Fixture) {
		l, packets := f.listen("127.0.0.1:80"), f.listenPacket("127.0.0.1:53")
		dialled, err := f.dial(f.Context(), "127.0.0.1:80")
		f.must(err)
		accepted := f.accept(l)
		f.must(f.Space.Close())
		for _, socket := range []io.Closer{l, packets, dialled, accepted} {
			if err := socket.Close(); !errors.Is(err, net.ErrClosed) {
				f.Errorf("closing %T again gave %v", socket, err)
			}
		}
		_, dialErr := f.dial(f.Context(), "127.0.0.1:80")
		_, interceptErr := f.Space.Network().Intercept(f.Context())
		for _, err := range []error{dialErr, interceptErr, f.Space.Network().Route(f.Context(), Prefixes(everywhere), nil)} {
			if !errors.Is(err, engine.ErrLost) {
				f.Errorf("a closed space gave %v", err)
			}
		}
	},
}

// Prefixes parses a list with spaces between.
func Prefixes(list string) (prefixes []netip.Prefix) {
	for prefix := range strings.FieldsSeq(list) {
		prefixes = append(prefixes, netip.MustParsePrefix(prefix))
	}
	return prefixes
}

// Route takes lists of prefixes with spaces between.
func (f *Fixture) Route(reach, except string) {
	f.Helper()
	f.must(f.Space.Network().Route(f.Context(), Prefixes(reach), Prefixes(except)))
}

// Intercept ends the test if the kernel has no means.
func (f *Fixture) Intercept() net.Listener {
	f.Helper()
	l, err := f.Space.Network().Intercept(f.Context())
	if f.lacks(Interception) {
		f.mustUnlessLacking(Interception, err)
		f.Skip("this engine lacks", Interception)
	}
	if errors.Is(err, errors.ErrUnsupported) {
		testenv.Missing(f, "this test needs a kernel with nftables and NAT: %v", err)
	}
	f.must(err)
	return l
}

// HasIPv6 reports whether the Space's loopback does.
func (f *Fixture) HasIPv6() bool {
	conn, err := f.Space.Network().ListenPacket(f.Context(), netip.AddrPortFrom(netip.IPv6Loopback(), 0))
	return err == nil && conn.Close() == nil
}

// Tries has a command try addresses. Each is followed by what must come of it: the
// words of a TCP server, "sent" for a datagram, or the name of an error.
func (f *Fixture) Tries(network string, pairs ...string) {
	f.Helper()
	args := []string{probePath, "try", network}
	var want []string
	for i := 0; i < len(pairs); i += 2 {
		args, want = append(args, pairs[i]), append(want, pairs[i+1])
	}
	f.start(engine.Process{Args: args}).expect(strings.Join(want, "\n"))
}

func (f *Fixture) listen(address string) net.Listener {
	f.Helper()
	l, err := f.Space.Network().Listen(f.Context(), netip.MustParseAddrPort(address))
	f.must(err)
	return l
}

func (f *Fixture) listenPacket(address string) net.PacketConn {
	f.Helper()
	conn, err := f.Space.Network().ListenPacket(f.Context(), netip.MustParseAddrPort(address))
	f.must(err)
	return conn
}

func (f *Fixture) dial(ctx context.Context, address string) (net.Conn, error) {
	return f.Space.Network().Dial(ctx, netip.MustParseAddrPort(address))
}

func (f *Fixture) accept(l net.Listener) net.Conn {
	f.Helper()
	defer time.AfterFunc(patience, func() { l.Close() }).Stop()
	conn, err := l.Accept()
	f.must(err)
	return conn
}

// tellAddress tells each caller which address it dialled, until l is closed.
func tellAddress(l net.Listener) {
	for {
		conn, err := l.Accept()
		if err != nil {
			return
		}
		fmt.Fprint(conn, conn.LocalAddr().(*net.TCPAddr).AddrPort())
		conn.Close()
	}
}

// answerLookups gives every name one address, until conn is closed.
func answerLookups(conn net.PacketConn, address [4]byte) {
	buffer := make([]byte, os.Getpagesize())
	for {
		length, from, err := conn.ReadFrom(buffer)
		var m dnsmessage.Message
		if err != nil || m.Unpack(buffer[:length]) != nil {
			return
		}
		m.Response, m.RecursionAvailable = true, true
		if question := m.Questions[0]; question.Type == dnsmessage.TypeA {
			m.Answers = []dnsmessage.Resource{{Header: dnsmessage.ResourceHeader{Name: question.Name, Class: question.Class}, Body: &dnsmessage.AResource{A: address}}}
		}
		reply, _ := m.Pack() // the look-up fails, and the test with it
		_, _ = conn.WriteTo(reply, from)
	}
}
