package netns_test

import (
	"errors"
	"io"
	"net"
	"net/netip"
	"os"
	"slices"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/koloni-dev/koloni/internal/rawfd"
	"github.com/koloni-dev/koloni/internal/testenv"
	"github.com/koloni-dev/koloni/orchestrator/engine"
	"github.com/koloni-dev/koloni/orchestrator/engine/enginetest"
	"github.com/koloni-dev/koloni/orchestrator/engine/native"
	"github.com/koloni-dev/koloni/orchestrator/engine/netns"
)

func newNetwork(t *testing.T) (*enginetest.Fixture, *netns.Network) {
	testenv.Containers(t)
	f := enginetest.NewFixture(t, native.New())
	return f, f.Space.Network().(*netns.Network)
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// greet says hello to each caller until l is closed.
func greet(l net.Listener) {
	for conn, err := l.Accept(); err == nil; conn, err = l.Accept() {
		_, _ = io.WriteString(conn, "hello") // the caller tells
		conn.Close()
	}
}

func TestInterceptsWithIPv6Off(t *testing.T) {
	f, n := newNetwork(t)
	if f.HasIPv6() {
		_, err := netns.Ask(n, unix.NETLINK_ROUTE, netns.Message(unix.RTM_DELADDR, unix.NLM_F_ACK,
			[]byte{unix.AF_INET6, 128, 0, 0}, netns.Native32(netns.LoopbackIndex), netns.Attribute(unix.IFA_LOCAL, net.IPv6loopback)))
		must(t, err)
	}
	go greet(f.Intercept())
	f.Route("198.18.0.0/15 2000::/3", "2001:db8:bad::/48")
	f.Tries("tcp", "198.18.0.5:443", "hello")
}

func TestListensWhereNftablesRefuses(t *testing.T) {
	f, n := newNetwork(t)
	// A chain of the same name with no hook cannot be given one.
	batch := netns.Redirection(netns.Loopback(netip.IPv4Unspecified()), 1)
	inTheWay := netns.NetfilterMessage(unix.NFNL_SUBSYS_NFTABLES<<8|unix.NFT_MSG_NEWCHAIN, unix.NLM_F_CREATE, unix.AF_INET,
		netns.Text(unix.NFTA_CHAIN_TABLE, "koloni"), netns.Text(unix.NFTA_CHAIN_NAME, "divert"))
	_, _ = netns.Ask(n, unix.NETLINK_NETFILTER, batch[0], batch[1], inTheWay, batch[len(batch)-1]) // without nftables, nothing need be in the way
	if _, err := n.Intercept(t.Context()); !errors.Is(err, errors.ErrUnsupported) {
		t.Fatalf("got %v", err)
	}
	f.Route("198.18.0.0/15", "")
	l, err := n.Listen(t.Context(), netip.MustParseAddrPort("198.18.0.5:443"))
	must(t, err)
	go greet(l)
	f.Tries("tcp", "198.18.0.5:443", "hello", "198.18.0.5:4", "ECONNREFUSED")
}

func TestInterceptPassesOverAPortInUse(t *testing.T) {
	f, n := newNetwork(t)
	_, err := n.Listen(t.Context(), netip.AddrPortFrom(netip.MustParseAddr("127.0.0.1"), netns.InterceptPorts[0]))
	must(t, err)
	go greet(f.Intercept())
	f.Route("198.18.0.0/15", "")
	f.Tries("tcp", "198.18.0.5:443", "hello")
}

func TestLoopbackIsNotTracked(t *testing.T) {
	f, n := newNetwork(t)
	f.Intercept()
	for _, own := range netns.Loopbacks(n) {
		l, err := n.Listen(t.Context(), netip.AddrPortFrom(own.Addr(), 80))
		must(t, err)
		_, err = n.Dial(t.Context(), netns.AddrPort(l.Addr()))
		must(t, err)
		accepted, err := l.Accept()
		must(t, err)
		if _, err := netns.DialledPort(accepted.(*netns.Conn)); !errors.Is(err, unix.ENOENT) {
			t.Errorf("asking connection tracking about %v gave %v", own, err)
		}
	}
}

func TestInterceptNeverGivesALoopbackAddress(t *testing.T) {
	f, n := newNetwork(t)
	go greet(f.Intercept())
	f.Route("198.18.0.0/15", "")
	socket, err := n.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_NONBLOCK, 0)
	must(t, err)
	defer socket.Close()
	must(t, rawfd.With(socket, func(fd int) error { return unix.Bind(fd, netns.Sockaddr(netip.MustParseAddrPort("198.18.0.5:0"))) }))
	must(t, netns.Connect(t.Context(), socket, netip.MustParseAddrPort("127.0.0.1:5432")))
	if said, _ := io.ReadAll(socket); len(said) > 0 {
		t.Errorf("it was served, with %q", said)
	}
}

func TestAListenerIsNobodysPeer(t *testing.T) {
	_, n := newNetwork(t)
	address := netip.MustParseAddrPort("127.0.0.1:80")
	_, err := n.Listen(t.Context(), address)
	must(t, err)
	if inode := netns.SocketInode(n, address, netip.MustParseAddrPort("127.0.0.1:81")); inode != 0 {
		t.Errorf("found socket %d", inode)
	}
}

func TestTablesGiveASocketsInode(t *testing.T) {
	for _, address := range []string{"127.0.0.1:0", "[::1]:0"} {
		l, err := net.Listen("tcp", address)
		if err != nil && address[0] == '[' {
			continue // there is no IPv6
		}
		must(t, err)
		defer l.Close()
		dialled, err := net.Dial("tcp", l.Addr().String())
		must(t, err)
		defer dialled.Close()
		var want unix.Stat_t
		must(t, rawfd.With(dialled.(*net.TCPConn), func(fd int) error { return unix.Fstat(fd, &want) }))
		if got := netns.ListedInode(&netns.Network{Tables: "/proc/net"}, netns.AddrPort(dialled.LocalAddr()), netns.AddrPort(l.Addr())); uint64(got) != want.Ino {
			t.Errorf("%s: got %d, want %d", address, got, want.Ino)
		}
	}
}

func TestManyQuestionsAboutConnectionsHoldFewDescriptors(t *testing.T) {
	f, n := newNetwork(t)
	address := netip.MustParseAddrPort("127.0.0.1:80")
	l, listenErr := n.Listen(t.Context(), address)
	_, dialErr := n.Dial(t.Context(), address)
	must(t, errors.Join(listenErr, dialErr))
	strangers, err := l.Accept()
	must(t, err)
	c, err := f.Template().Create(t.Context())
	must(t, err)
	defer c.Close()
	// With all these descriptors, a search takes long.
	const script = "for i in {10..900}; do eval \"exec $i</dev/null\"; done; for i in 1 2 3 4; do sleep 600 & done; exec 3<>/dev/tcp/127.0.0.1/80; wait"
	must(t, c.Start(engine.Process{Args: []string{"bash", "-c", script}, Env: []string{"PATH=/usr/bin:/bin"}, Cwd: "/", Stdout: io.Discard, Stderr: io.Discard}))
	own, err := l.Accept()
	must(t, err)
	if !c.Made(own) {
		t.Fatal("the command's own connection was not found")
	}
	open := func() int {
		descriptors, _ := os.ReadDir("/proc/self/fd")
		return len(descriptors)
	}
	before, most := open(), 0
	answers := make(chan bool, 60)
	for range cap(answers) {
		go func() { answers <- c.Made(strangers) }()
	}
	for len(answers) < cap(answers) {
		most = max(most, open()-before)
		time.Sleep(time.Millisecond)
	}
	if most > 12 {
		t.Errorf("%d more descriptors were open", most)
	}
}

func TestClosedSocketsAreForgotten(t *testing.T) {
	_, n := newNetwork(t)
	address := netip.MustParseAddrPort("127.0.0.1:80")
	l, listenErr := n.Listen(t.Context(), address)
	packets, packetErr := n.ListenPacket(t.Context(), address)
	dialled, dialErr := n.Dial(t.Context(), address)
	must(t, errors.Join(listenErr, packetErr, dialErr))
	accepted, err := l.Accept()
	must(t, err)
	must(t, errors.Join(l.Close(), packets.Close(), dialled.Close(), accepted.Close()))
	if held := netns.Held(n); len(held) > 0 {
		t.Errorf("still held: %v", held)
	}
}

// BenchmarkNetwork gives the median time of each step in a Space whose keeper is up.
func BenchmarkNetwork(b *testing.B) {
	testenv.Containers(b)
	reach := enginetest.Prefixes("0.0.0.0/0 2000::/3 198.18.0.0/15")
	var except []netip.Prefix
	for i := range byte(13) {
		except = append(except, netip.PrefixFrom(netip.AddrFrom4([4]byte{10 + i}), 8), netip.PrefixFrom(netip.AddrFrom16([16]byte{0x20, i}), 32))
	}
	ctx := b.Context()
	steps := []struct {
		name string
		take func(engine.Space) error
	}{
		{"ListenPacket", func(s engine.Space) error {
			_, err := s.Network().ListenPacket(ctx, netip.MustParseAddrPort("127.0.0.1:53"))
			return err
		}},
		{"Intercept", func(s engine.Space) error { _, err := s.Network().Intercept(ctx); return err }},
		{"FirstRoute", func(s engine.Space) error { return s.Network().Route(ctx, reach, except) }},
		{"EndOfTurn", func(s engine.Space) error { return s.Network().Route(ctx, nil, except) }},
		{"StartOfTurn", func(s engine.Space) error { return s.Network().Route(ctx, reach, except) }},
		{"Close", engine.Space.Close},
	}
	times := make([][]time.Duration, len(steps))
	for e := native.New(); b.Loop(); {
		s, err := e.Open(ctx, b.TempDir())
		must(b, err)
		_, err = s.Network().Listen(ctx, netip.MustParseAddrPort("127.0.0.1:80"))
		must(b, err)
		for i, step := range steps {
			start := time.Now()
			must(b, step.take(s))
			times[i] = append(times[i], time.Since(start))
		}
	}
	for i, step := range steps {
		slices.Sort(times[i])
		b.ReportMetric(float64(times[i][len(times[i])/2].Microseconds()), "µs/"+step.name)
	}
}
