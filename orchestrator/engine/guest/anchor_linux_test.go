package guest

import (
	"errors"
	"io"
	"net"
	"net/netip"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/orchestrator/engine"
)

func (s space) listen(t testing.TB, address string) net.Listener {
	l, err := s.Listen(t.Context(), netip.MustParseAddrPort(address))
	must(t, err)
	return l
}

// pair returns both ends of a connection inside.
func (s space) pair(t testing.TB) (dialled, accepted *conn) {
	l := s.listen(t, "127.0.0.1:0")
	defer l.Close()
	from, err := s.Dial(t.Context(), netip.MustParseAddrPort(l.Addr().String()))
	must(t, err)
	to, err := l.Accept()
	must(t, err)
	return from.(*conn), to.(*conn)
}

func TestConnectionsBehaveAsTCP(t *testing.T) {
	t.Parallel()
	s := newSpace(t)
	say := func(c net.Conn, text string) { _, err := io.WriteString(c, text); must(t, err) }
	hear := func(c net.Conn, want string, wantErr error) {
		t.Helper()
		if got, err := io.ReadAll(c); string(got) != want || !errors.Is(err, wantErr) {
			t.Errorf("got %q and %v, want %q and %v", got, err, want, wantErr)
		}
	}
	a, b := s.pair(t)
	if a.local != b.remote || a.remote != b.local {
		t.Errorf("%v to %v came as %v to %v", a.local, a.remote, b.remote, b.local)
	}
	must(t, b.SetReadDeadline(time.Now().Add(time.Millisecond)))
	hear(b, "", os.ErrDeadlineExceeded)
	must(t, b.SetReadDeadline(time.Time{}))
	say(a, "question")
	must(t, a.CloseWrite())
	hear(b, "question", nil)
	say(b, "answer")
	must(t, b.Close())
	hear(a, "answer", nil)
	hear(b, "", net.ErrClosed)

	a, b = s.pair(t)
	say(a, "half")
	must(t, errors.Join(a.SetLinger(0), a.Close()))
	hear(b, "half", syscall.ECONNRESET)

	a, b = s.pair(t)
	must(t, a.Close())
	for err := error(nil); err == nil; { // nobody reads, so this must end
		_, err = b.Write(make([]byte, 1000))
	}
}

func TestErrorsKeepTheirMeaning(t *testing.T) {
	t.Parallel()
	s, address := newSpace(t), netip.MustParseAddrPort("127.0.0.1:80")
	l := s.listen(t, address.String())
	_, inUse := s.Listen(t.Context(), address)
	must(t, l.Close())
	_, refused := s.Dial(t.Context(), address)
	_, closed := l.Accept()
	invalid := s.Route(t.Context(), []netip.Prefix{netip.PrefixFrom(address.Addr(), 99)}, nil)
	s.Close()
	_, gone := s.Dial(t.Context(), address)
	for want, got := range map[error]error{syscall.EADDRINUSE: inUse, syscall.ECONNREFUSED: refused, net.ErrClosed: closed, fault.Invalid: invalid, engine.ErrLost: gone} {
		if !errors.Is(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
	}
}

func TestDatagramsGoBothWays(t *testing.T) {
	t.Parallel()
	s := newSpace(t)
	packets, err := s.ListenPacket(t.Context(), netip.MustParseAddrPort("127.0.0.1:53"))
	must(t, err)
	go func() {
		buffer := make([]byte, 100)
		if n, from, err := packets.ReadFrom(buffer); err == nil {
			_, _ = packets.WriteTo(append(buffer[:n], "pong"...), from) // the command tells
		}
	}()
	s.expect(t, shell("exec 3<>/dev/udp/127.0.0.1/53; printf ping >&3; head -c 8 <&3"), "pingpong")
}

func TestMadeFindsTheMaker(t *testing.T) {
	t.Parallel()
	s := newSpace(t)
	must(t, s.Route(t.Context(), []netip.Prefix{netip.MustParsePrefix("198.18.0.0/15")}, nil))
	l, err := s.Intercept(t.Context())
	if errors.Is(err, errors.ErrUnsupported) {
		l, err = s.Listen(t.Context(), netip.MustParseAddrPort("198.18.0.5:443"))
	}
	must(t, err)
	maker, other := s.start(t, shell("exec 3<>/dev/tcp/198.18.0.5/443; sleep 300")), s.start(t, shell("sleep 300"))
	accepted, err := l.Accept()
	must(t, err)
	if !maker.Made(accepted) || other.Made(accepted) || accepted.LocalAddr().String() != "198.18.0.5:443" {
		t.Errorf("the connection to %v was not told apart", accepted.LocalAddr())
	}
	// Each gVisor sandbox numbers its own sockets, so an inode alone proves nothing.
	if maker.anchor = (&Anchor{}); maker.Made(accepted) {
		t.Error("another anchor's connection was claimed")
	}
}

func BenchmarkDownload(b *testing.B) {
	s := newSpace(b)
	l := s.listen(b, "127.0.0.1:80")
	s.start(b, shell("exec cat </dev/tcp/127.0.0.1/80 >/dev/null"))
	c, err := l.Accept()
	must(b, err)
	chunk := make([]byte, 32<<10)
	for b.SetBytes(int64(len(chunk))); b.Loop(); {
		_, err := c.Write(chunk)
		must(b, err)
	}
}
