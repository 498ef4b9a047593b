package netpolicy

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/koloni-dev/koloni/netpolicy/hosts"
)

func isReset(err error) bool { return errors.Is(err, syscall.ECONNRESET) }

// echo starts a server that greets, repeats all, and after a half-close says bye.
// It reports what each connection brought.
func (r *rig) echo(port uint16, greeting string, config *tls.Config) (*site, <-chan string) {
	s := r.unmapped("db.test", port)
	listener, got := r.service(s.to), make(chan string, 100)
	if config != nil {
		listener = tls.NewListener(listener, config)
	}
	r.acceptAll(listener, func(conn net.Conn) {
		defer conn.Close()
		var all strings.Builder
		fmt.Fprint(conn, greeting)
		_, _ = io.Copy(io.MultiWriter(&all, conn), conn)
		fmt.Fprint(conn, "bye")
		got <- all.String()
	})
	return s, got
}

var firstBytes = map[protocol][]string{
	http1Protocol: {
		"GET /", "post /x", "\r\n\r\nPOST /", " \tPUT\t/", "POST http://a/", "X x HTTP/1.1", "OPTIONS * http/1.1", "\x85POST\xa0/", "\x00\x00POST /",
		strings.Repeat("\n", maxSniff), "POST " + strings.Repeat("x", maxSniff),
	},
	http2Protocol: {http2Preface},
	tlsProtocol:   {"\x16\x03", "\x16\x00\x00\x01\x00\x01", "\x15\x00\x00\x00\x02\x01", "\x80\x2e\x01\x03"},
	otherProtocol: {
		"PING\r\n", "GET key\r\n", "KEYS *\r\n", "*1\r\n$4\r\nPING\r\n", "SSH-2.0-x\r\n", `{"a":1}`, "\x00\x00\x00\x29\x00\x03\x00\x00user",
		strings.Repeat("a", maxSniff), strings.Repeat("\x00", maxSniff),
	},
	someText:   {"hello"},
	someBinary: {"\x00\x00\x00\x08"},
}

func TestSniffing(t *testing.T) {
	for want, starts := range firstBytes {
		for _, start := range starts {
			if got := sniff([]byte(start)); got != want {
				t.Errorf("%.40q is %d, want %d", start, got, want)
			}
			for i := range min(len(start), 100) {
				if want.isWeb() && sniff([]byte(start[:i])) == otherProtocol {
					t.Errorf("%.40q is given up on after %d bytes", start, i)
				}
			}
		}
	}
}

func TestOtherProtocolsGetThrough(t *testing.T) {
	r := newRig(t)
	s, _ := r.echo(5432, "", nil)
	for _, first := range []string{"PING\r\n", "\x00\x00\x00\x08\x04\xd2\x16\x2f", "hello", "ends as " + rigCanary[:3], strings.Repeat("a", 20_000)} {
		conn := s.dial()
		for _, message := range []string{first, "\nGET / HTTP/1.1\r\n"} {
			fmt.Fprint(conn, message)
			wantNext(t, conn, message)
		}
		r.must(conn.CloseWrite())
		if got, err := io.ReadAll(conn); string(got) != "bye" || err != nil {
			t.Errorf("after a half-close: %q, %v", got, err)
		}
	}
}

func TestOtherProtocolsNeedTheirGrant(t *testing.T) {
	r := newRig(t)
	for port, want := range map[uint16]Access{22: Send, 443: Tunnel} {
		s := r.unmapped("a.test", port)
		r.grant(s.to, want-1)
		conn := s.dial()
		fmt.Fprint(conn, "SSH-2.0-x\r\n")
		if _, err := io.ReadAll(conn); !isReset(err) {
			t.Errorf("port %d: %v", port, err)
		}
		if asked, _, _ := r.heard(); len(asked) != 1 || asked[0].Access != want || asked[0].Request != "" || r.lookups.Load() != 0 {
			t.Errorf("port %d: asked %+v", port, asked)
		}
	}
}

func TestAServerSpeaksFirst(t *testing.T) {
	r := newRig(t)
	s, got := r.echo(25, "220 ready\r\n", nil)
	services := r.session.Policy().Services
	r.change(func(p *Policy) { p.Services = nil })
	r.onAsk(func(_ context.Context, need Need) error {
		if need.Request != "" {
			return errors.New(rigRefusal)
		}
		r.change(func(p *Policy) { p.Services = services })
		return nil
	})
	conn := s.dial()
	wantNext(t, conn, "220 ready\r\n")
	fmt.Fprint(conn, "POST / HTTP/1.1\r\nHost: db.test\r\n\r\n")
	wantNext(t, conn, "HTTP/1.1 403")
	if sent := receive(t, got); sent != "" {
		t.Errorf("HTTP after a greeting reached the server: %q", sent)
	}

	conn = s.dial()
	wantNext(t, conn, "220 ready\r\n")
	r.change(func(p *Policy) { p.Services = nil })
	if _, err := io.ReadAll(conn); !isReset(err) {
		t.Errorf("after the service's end: %v", err)
	}
}

func TestAskingForASilentClientIsGivenUp(t *testing.T) {
	r := newRig(t)
	asking := make(chan context.Context, 1)
	r.onAsk(func(ctx context.Context, need Need) error {
		if need.Access == Send {
			asking <- ctx
			<-ctx.Done()
		}
		return errors.New(rigRefusal)
	})
	conn := r.unmapped("a.test", 8080).dial()
	ctx := receive(t, asking)
	fmt.Fprint(conn, "GET / HTTP/1.1\r\nHost: a.test\r\n\r\n")
	receive(t, ctx.Done())
	wantNext(t, conn, "HTTP/1.1 403")
}

func TestOddHTTPIsStillHTTP(t *testing.T) {
	r := newRig(t)
	var reached atomic.Bool
	s := r.web("a.test", 8080, func(http.ResponseWriter, *http.Request) { reached.Store(true) })
	const rest = " HTTP/1.1\r\nHost: a.test\r\n\r\n"
	for _, pieces := range [][]string{
		{"\r\n\r\nPOST /" + rest}, {"post /" + rest}, {"POST / HTTP/1.1\nHost: a.test\n\n"}, {"POST /\r\n"}, {"POST  /" + rest},
		{"P", "OS", "T ", "/" + rest}, {"MKCOL", " ", "/" + rest}, {"", "POST /" + rest},
	} {
		if got, _ := s.talk(4*moment, pieces...); !strings.HasPrefix(got, "HTTP/1.1 40") || !strings.Contains(got, "koloni: ") || reached.Load() {
			t.Errorf("%q: %q", pieces, got)
		}
	}
}

func TestAnotherProtocolInsideTLS(t *testing.T) {
	r := newRig(t)
	config := r.serverTLS("db.test", "imap")
	offered := make(chan []string, 1)
	config.GetConfigForClient = func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		if hello.SupportedProtos != nil {
			offered <- hello.SupportedProtos
		}
		return nil, nil
	}
	s, got := r.echo(993, "* OK\r\n", config)
	conn := tls.Client(s.dial(), trusting(r.ours, "db.test", "imap"))
	wantNext(t, conn, "* OK\r\n")
	fmt.Fprint(conn, "a NOOP\r\n")
	wantNext(t, conn, "a NOOP\r\n")
	if protocols := receive(t, offered); len(protocols) != 1 || protocols[0] != "imap" {
		t.Errorf("the server was offered %q", protocols)
	}
	fmt.Fprint(conn, rigCanary)
	if _, err := io.ReadAll(conn); !isReset(err) || strings.Contains(receive(t, got), rigCanary) {
		t.Errorf("the canary was not stopped: %v", err)
	}
}

func TestATunnelIsNotOpened(t *testing.T) {
	r := newRig(t)
	s, _ := r.echo(443, "", r.serverTLS("db.test"))
	if tls.Client(s.dial(), trusting(r.theirs, "db.test")).Handshake() == nil {
		t.Fatal("TLS went through with no tunnel")
	}
	r.grant(hosts.Target{Host: "db.test"}, Tunnel)
	conn := tls.Client(s.dial(), trusting(r.theirs, "db.test"))
	fmt.Fprint(conn, "POST / HTTP/1.1\r\n")
	wantNext(t, conn, "POST / HTTP/1.1\r\n")
	r.change(func(p *Policy) { p.Grants = nil })
	if _, err := io.ReadAll(conn); !isReset(err) {
		t.Errorf("after the grant's end: %v", err)
	}
}
