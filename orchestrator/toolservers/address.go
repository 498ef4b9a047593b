package toolservers

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/koloni-dev/koloni/netpolicy/hosts"
	"github.com/koloni-dev/koloni/netpolicy/upstream"
)

// What an address can be refused for, besides upstream's errors.
var (
	ErrLogin     = errors.New("it wants a login")
	ErrPlainHTTP = errors.New("http:// would show its headers and arguments to the network")
	errElsewhere = errors.New("it points to another host, port or scheme, and koloni sends its headers and arguments nowhere else; if that is meant, make it the url")
)

// An Address is a server on the web.
type Address struct {
	URL     *url.URL
	Headers map[string]string
	Dialer  *upstream.Dialer
	// Services are the only way to an address that is not public, or that has no TLS.
	Services []hosts.Service
}

// Target returns the host and port of a URL.
func Target(u *url.URL) (hosts.Target, error) {
	port := "443"
	if u.Scheme == "http" {
		port = "80"
	}
	pattern, err := hosts.ParsePattern(net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), port)))
	return hosts.Target{Host: pattern.Host, Port: pattern.Port}, err
}

// Dial connects to an address, until ctx ends. It tries streamable HTTP, and then the older SSE.
func Dial(ctx context.Context, address Address) (*Conn, error) {
	target, err := Target(address.URL)
	if err != nil {
		return nil, err
	}
	dial := address.Dialer.Dial
	if i := slices.IndexFunc(address.Services, func(s hosts.Service) bool {
		return s.Port == target.Port && (s.Host == target.Host || hosts.IsLocalhost(s.Host) && hosts.IsLocalhost(target.Host))
	}); i >= 0 {
		dial, target = address.Dialer.DialService, address.Services[i].Address
	} else if address.URL.Scheme != "https" {
		return nil, ErrPlainHTTP
	}
	c := newConn(ctx)
	way := &way{Address: address, conn: c, transport: &http.Transport{
		DialContext:     func(ctx context.Context, _, _ string) (net.Conn, error) { return dial(ctx, target) },
		TLSClientConfig: address.Dialer.TLSConfig(address.URL.Hostname()), ForceAttemptHTTP2: true, IdleConnTimeout: time.Minute,
	}}
	client, endpoint := &http.Client{Transport: way}, address.URL.String()
	err = c.greet(&mcp.StreamableClientTransport{Endpoint: endpoint, HTTPClient: client}, "")
	if status := way.status.Load(); err != nil && c.Err() == nil && status >= http.StatusBadRequest && status < http.StatusInternalServerError {
		if c.greet(&mcp.SSEClientTransport{Endpoint: endpoint, HTTPClient: client}, lastWithHandshake) == nil {
			err = nil
		}
	}
	if err != nil {
		c.end(err)
		way.transport.CloseIdleConnections()
		return nil, c.Err()
	}
	close(c.cleared) // nobody need wait for the goodbye
	context.AfterFunc(c.life, func() {
		c.session.Close()
		way.transport.CloseIdleConnections()
	})
	go func() { c.end(cmp.Or(c.session.Wait(), errors.New("it closed the connection"))) }()
	return c, nil
}

// A way carries requests to one origin, and no other.
type way struct {
	Address
	conn      *Conn
	transport *http.Transport
	status    atomic.Int32 // the last reply's
}

func (w *way) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.URL.Scheme != w.URL.Scheme || request.URL.Host != w.URL.Host {
		w.conn.end(errElsewhere)
		return nil, errElsewhere
	}
	ctx, cancel := context.WithCancel(request.Context())
	untie := func() bool { return false }
	// The SDK sets no limit on some requests, and waits for them before it closes. Its goodbye has one.
	if request.Method != http.MethodDelete {
		untie = context.AfterFunc(w.conn.life, cancel)
	}
	release := func() { untie(); cancel() }
	reply, err := w.send(request.Clone(ctx))
	if err != nil {
		release()
		return nil, err
	}
	reply.Body = counted{reply.Body, w.conn, release}
	return reply, nil
}

func (w *way) send(request *http.Request) (*http.Response, error) {
	sent, err := w.conn.queue()
	if err != nil {
		return nil, err
	}
	defer sent()
	for name, value := range w.Headers {
		request.Header.Set(name, value)
	}
	reply, err := w.transport.RoundTrip(request)
	if err != nil {
		// This way the cause comes without the URL, which may hold a key.
		if request.Context().Err() == nil {
			w.conn.end(err)
		}
		return nil, err
	}
	if w.status.Store(int32(reply.StatusCode)); reply.StatusCode == http.StatusUnauthorized {
		w.conn.end(ErrLogin)
	}
	return reply, nil
}

type counted struct {
	io.ReadCloser
	conn    *Conn
	release func()
}

func (b counted) Close() error {
	defer b.release()
	return b.ReadCloser.Close()
}

func (b counted) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	return n, cmp.Or(b.conn.count(n), err)
}
