package netpolicy

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/netpolicy/hosts"
)

const (
	maxRedirects        = 10
	defaultFetchBytes   = 1 << 20
	defaultFetchTimeout = 30 * time.Second
)

// ErrTimeout is wrapped in the error of a fetch that passed its time limit.
var ErrTimeout = errors.New("the time limit has passed")

// A FetchRequest is a web request for the controller to make.
type FetchRequest struct {
	Method, URL string // GET by default
	Header      http.Header
	Body        []byte
	MaxBytes    int64         // of the reply's body, unpacked; by default 1 MiB
	Timeout     time.Duration // by default 30 seconds. Waiting for the Owner does not count
	Tag         any           // tells the Owner which fetch a Need is of
}

// A FetchReply is the last server's answer.
type FetchReply struct {
	URL       string
	Status    int
	Header    http.Header
	Body      []byte
	Truncated bool
}

// Fetch makes a request under the same checks as a command's, again at each redirect.
func (s *Session) Fetch(ctx context.Context, f FetchRequest) (_ *FetchReply, err error) {
	defer contain(&err)
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(errDone)
	defer s.keep(untilClose, func() { stop(errRevoked) })()
	limit := cmp.Or(f.Timeout, defaultFetchTimeout)
	clock := startClock(limit, func() { stop(fmt.Errorf("no whole reply came in %s: %w", limit, ErrTimeout)) })
	defer clock.timer.Stop()

	u, err := url.Parse(f.URL)
	if err != nil {
		return nil, fault.Invalid.Errorf("the URL is malformed: %w", errors.Unwrap(err))
	}
	f.Method, f.MaxBytes = cmp.Or(f.Method, http.MethodGet), cmp.Or(f.MaxBytes, defaultFetchBytes)
	header := http.Header{}
	for name, values := range f.Header {
		name = http.CanonicalHeaderKey(name)
		header[name] = append(header[name], values...)
	}
	f.Header = http.Header{"User-Agent": {"koloni"}, "Accept-Encoding": {"gzip"}}
	maps.Copy(f.Header, header)
	for redirects := 0; ; redirects++ {
		r, err := routeOf(u)
		if err != nil {
			return nil, err
		}
		r.gone, r.asking, r.fetch = ctx, clock.pause, f.Tag
		x := s.newExchange(ctx, r, f.request(u, r))
		reply, next, err := x.fetch(u, f.MaxBytes)
		if next != nil && redirects == maxRedirects {
			err = x.fail(TooMany, http.StatusBadGateway, fmt.Errorf("there were more than %d redirects", maxRedirects))
		}
		x.end()
		// A server that sees the request cut off may still end its body in good form, as if that were whole.
		if err = cmp.Or(context.Cause(ctx), err); err != nil {
			return nil, err
		}
		if next == nil {
			return reply, nil
		}
		nextRoute, _ := routeOf(next)
		f.redirect(reply.Status, nextRoute.to == r.to && nextRoute.tlsName == r.tlsName)
		u = next
	}
}

func routeOf(u *url.URL) (route, error) {
	if u.Scheme != "http" && u.Scheme != "https" || u.Host == "" {
		return route{}, fault.Invalid.Errorf("only URLs that start with http:// or https:// can be fetched")
	}
	host, err := hosts.Name(u.Hostname())
	if err != nil {
		return route{}, fault.Invalid.Errorf("the URL's host is malformed: %w", err)
	}
	r, usual := route{to: hosts.Target{Host: host}}, "80"
	if u.Scheme == "https" {
		r.tlsName, usual = host, "443"
	}
	port, err := strconv.ParseUint(cmp.Or(u.Port(), usual), 10, 16)
	if err != nil || port == 0 {
		return route{}, fault.Invalid.Errorf("the URL's port must be from 1 to 65535")
	}
	r.to.Port = uint16(port)
	return r, nil
}

func (f *FetchRequest) request(u *url.URL, r route) *http.Request {
	request := &http.Request{
		Method: f.Method, URL: &url.URL{Path: u.Path}, RequestURI: strings.ReplaceAll(u.RequestURI(), " ", "%20"),
		ProtoMajor: 1, ProtoMinor: 1, Host: r.authority(), Header: f.Header.Clone(),
		Body: io.NopCloser(bytes.NewReader(f.Body)), ContentLength: int64(len(f.Body)),
	}
	request.Header.Del("Upgrade")
	if !isRead(f.Method) {
		setLength(request.Header, request.ContentLength)
	}
	if u.User != nil && request.Header["Authorization"] == nil {
		password, _ := u.User.Password()
		request.SetBasicAuth(u.User.Username(), password)
	}
	return request
}

// redirect changes the request as browsers do.
func (f *FetchRequest) redirect(status int, sameOrigin bool) {
	becomesGet := status == http.StatusSeeOther && f.Method != http.MethodHead || status <= http.StatusFound && f.Method == http.MethodPost
	if becomesGet {
		f.Method, f.Body = http.MethodGet, nil
	}
	maps.DeleteFunc(f.Header, func(name string, _ []string) bool {
		return becomesGet && strings.HasPrefix(name, "Content-") || !sameOrigin && (name == "Host" || isCredentialHeader(name))
	})
}

// fetch returns the reply, and for a redirect where it leads.
func (x *exchange) fetch(u *url.URL, maxBytes int64) (*FetchReply, *url.URL, error) {
	reply, err := x.roundTrip()
	if err != nil {
		return nil, nil, err
	}
	defer reply.Body.Close()
	shown := *u
	shown.User = nil
	got := &FetchReply{URL: shown.String(), Status: reply.StatusCode, Header: reply.Header}
	switch reply.StatusCode {
	case http.StatusMovedPermanently, http.StatusFound, http.StatusSeeOther, http.StatusTemporaryRedirect, http.StatusPermanentRedirect:
		if location := reply.Header.Get("Location"); location != "" {
			next, err := u.Parse(location)
			if err != nil {
				return nil, nil, x.fail(Malformed, http.StatusBadGateway, errors.New("the server redirects to a malformed URL"))
			}
			return got, next, nil
		}
	}
	var body io.Reader = reply.Body
	if encoding := contentEncoding(reply.Header); canUnpack(encoding) {
		body = unpack(encoding, body)
		reply.Header.Del("Content-Encoding")
		reply.Header.Del("Content-Length")
	}
	if got.Body, err = io.ReadAll(io.LimitReader(body, maxBytes+1)); err != nil {
		return nil, nil, x.fail(Unreachable, http.StatusBadGateway, fmt.Errorf("the reply from %s cannot be read: %w", x.to, err))
	}
	if got.Truncated = int64(len(got.Body)) > maxBytes; got.Truncated {
		got.Body = got.Body[:maxBytes]
	}
	return got, nil, nil
}

// A clock is a time limit that can be paused.
type clock struct {
	mu    sync.Mutex
	timer *time.Timer
	end   time.Time
}

func startClock(limit time.Duration, expire func()) *clock {
	return &clock{timer: time.AfterFunc(limit, expire), end: time.Now().Add(limit)}
}

func (c *clock) pause() (resume func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	running, left := c.timer.Stop(), time.Until(c.end)
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if running {
			c.end = time.Now().Add(left)
			c.timer.Reset(left)
		}
	}
}
