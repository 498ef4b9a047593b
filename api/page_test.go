package api

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"net/netip"
	"os"
	"path"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/koloni-dev/koloni/api/web"
	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/fault"
)

// A browser pairs and signs in as the page does.
type browser struct {
	*fixture
	private *ecdsa.PrivateKey
	pairing string
}

// newPageFixture also returns a function that moves the door's clock on.
func newPageFixture(t *testing.T) (*fixture, func(time.Duration)) {
	var ahead atomic.Int64
	start := time.Now().UTC()
	f := newFixture(t, func(s *server) {
		s.door.now = func() time.Time { return start.Add(time.Duration(ahead.Add(1))) }
	})
	return f, func(d time.Duration) { ahead.Add(int64(d)) }
}

func (f *fixture) newBrowser() *browser {
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(f.t, err)
	return &browser{fixture: f, private: private}
}

func (f *fixture) code() string {
	code, err := f.person.PageCode(f.t.Context())
	must(f.t, err)
	return code.Code
}

func (f *fixture) post(path string, body, reply any, headers ...string) answer {
	text, err := json.Marshal(body)
	must(f.t, err)
	a := f.send("", "POST "+path, string(text), headers...)
	must(f.t, json.Unmarshal([]byte(a.body), reply))
	return a
}

func (b *browser) offer(code string) wire.NewPairing {
	spki, err := x509.MarshalPKIXPublicKey(&b.private.PublicKey)
	must(b.t, err)
	return wire.NewPairing{Code: code, PublicKey: base64.RawURLEncoding.EncodeToString(spki)}
}

func (b *browser) pair(code string) answer {
	var pairing wire.Pairing
	a := b.post("/v1/page/pairings", b.offer(code), &pairing)
	b.pairing = pairing.ID
	return a
}

func (f *fixture) pairedBrowser() *browser {
	b := f.newBrowser()
	if a := b.pair(f.code()); a.status != http.StatusOK {
		f.t.Fatal(a.body)
	}
	return b
}

func (f *fixture) challenge() string {
	var c wire.Challenge
	f.post("/v1/page/challenges", nil, &c)
	return c.Challenge
}

func (b *browser) sign(origin, challenge string) wire.SignIn {
	hash := sha256.Sum256([]byte(wire.SignedText(origin, challenge)))
	r, s, err := ecdsa.Sign(rand.Reader, b.private, hash[:])
	must(b.t, err)
	signature := append(r.FillBytes(make([]byte, 32)), s.FillBytes(make([]byte, 32))...)
	return wire.SignIn{Pairing: b.pairing, Challenge: challenge, Signature: base64.RawURLEncoding.EncodeToString(signature)}
}

func (f *fixture) trade(request wire.SignIn, headers ...string) answer {
	return f.post("/v1/page/keys", request, new(any), headers...)
}

// signIn returns "" if it is refused.
func (b *browser) signIn() string {
	var key wire.BrowserKey
	b.post("/v1/page/keys", b.sign(b.server.url, b.challenge()), &key)
	return key.Key
}

func (f *fixture) works(key string) bool {
	return f.send(key, "GET /v1/keys", "").status == http.StatusOK
}

func TestThePagesFiles(t *testing.T) {
	f := newFixture(t)
	types := map[string]string{".html": "text/html", ".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml", ".png": "image/png"}
	must(t, fs.WalkDir(web.Files, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		line := "GET " + strings.TrimSuffix("/page/"+name, "page/index.html")
		content, err := fs.ReadFile(web.Files, name)
		a := f.send("", line, "")
		if a.body != string(content) || strings.Split(a.header.Get("Content-Type"), ";")[0] != types[path.Ext(name)] {
			t.Errorf("%s: %d, as %s", line, a.status, a.header.Get("Content-Type"))
		}
		if again := f.send("", line, "", "If-None-Match: "+a.header.Get("ETag")); again.status != http.StatusNotModified {
			t.Errorf("%s with its ETag: %d", line, again.status)
		}
		return err
	}))
	page := f.send("", "GET /", "")
	for name, want := range map[string]string{
		"X-Frame-Options": "DENY", "X-Content-Type-Options": "nosniff", "Referrer-Policy": "no-referrer", "Cache-Control": "no-cache",
		"Cross-Origin-Opener-Policy": "same-origin", "Cross-Origin-Resource-Policy": "same-origin", "Set-Cookie": "",
		"Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src 'self'; " +
			"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'",
	} {
		if got := page.header.Get(name); got != want {
			t.Errorf("%s is %q", name, got)
		}
	}
	for _, name := range []string{"", "js", "index.html", "web.go", "../page.go", "js/../icon.svg", "%2e%2e/page.go"} {
		wantProblem(t, name, f.send("", "GET /page/"+name, ""), http.StatusNotFound, "")
	}
	for _, a := range []answer{f.send(f.key, "GET /v1/status", ""), f.send("", "GET /v1/status", ""), f.send(f.key, "POST /v1/page/codes", "", "Idempotency-Key: k")} {
		if a.header.Get("X-Content-Type-Options") != "nosniff" || a.header.Get("Cache-Control") != "no-store" {
			t.Errorf("a reply has %v", a.header)
		}
	}
}

func TestRoutesWithoutAKey(t *testing.T) {
	f := newFixture(t)
	for _, line := range keyless {
		for _, header := range []string{
			"Host: rebound.example", "Origin: http://other.example", "Origin: " + strings.Replace(f.server.url, "127.0.0.1", "localhost", 1),
			"Sec-Fetch-Site: cross-site", "Sec-Fetch-Site: same-site",
		} {
			wantProblem(t, line+" "+header, f.send("", line, "", header), http.StatusForbidden, "controller")
		}
		wantProblem(t, line, f.send("", line, strings.Repeat(" ", maxStrangerBytes+1)), http.StatusRequestEntityTooLarge, "without a key")
		if a := f.send("", line, "", "Sec-Fetch-Site: cross-site", "Sec-Fetch-Dest: document"); (a.status == http.StatusForbidden) == (line == "GET /") {
			t.Errorf("%s, by a link on another site: %d", line, a.status)
		}
	}
	unmeasured, err := http.DefaultTransport.RoundTrip(f.request(t.Context(), "", "POST /v1/page/keys", io.MultiReader(strings.NewReader("{}"))))
	must(t, err)
	wantProblem(t, "chunked", f.read(unmeasured), http.StatusRequestEntityTooLarge, "Content-Length")
	challenge := func() string { return f.send("", "POST /v1/page/challenges", "", "Idempotency-Key: k").body }
	if first := challenge(); first == challenge() {
		t.Error("the ledger kept a stranger's reply")
	}
	if a := f.send("", "POST /v1/page/pairings", `{"the-code": 1}`); a.status != http.StatusBadRequest || strings.Contains(a.body, "the-code") {
		t.Errorf("a malformed pairing got %s", a.body)
	}
}

func TestACodeWorksOnceForAMinute(t *testing.T) {
	f, wait := newPageFixture(t)
	b, code, late := f.newBrowser(), f.code(), f.code()
	wantProblem(t, "another code", b.pair(code+"x"), http.StatusUnauthorized, "koloni open")
	wantProblem(t, "the page key", b.pair(f.key), http.StatusUnauthorized, "koloni open")
	other := f.newBrowser()
	other.private, _ = ecdsa.GenerateKey(elliptic.P384(), rand.Reader)
	wantProblem(t, "another curve", other.pair(code), http.StatusBadRequest, "P-256")
	if f.works(code) {
		t.Error("a code works as a key")
	}
	wait(59 * time.Second)
	if a := b.pair(code); a.status != http.StatusOK || !f.works(b.signIn()) {
		t.Fatal(a.body)
	}
	wantProblem(t, "again", b.pair(code), http.StatusUnauthorized, "used")
	wait(time.Second)
	wantProblem(t, "late", b.pair(late), http.StatusUnauthorized, "minute")
}

// dial connects to the fixture's controller, with a socket of that family and user.
func (f *fixture) dial(family, uid int) (fd int, from visitor) {
	made := make(chan error)
	go func() {
		runtime.LockOSThread() // It ends with its other user.
		err := unix.Setfsuid(uid)
		if err == nil {
			fd, err = unix.Socket(family, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
		}
		made <- errors.Join(err, unix.Setfsuid(os.Geteuid()))
	}()
	err := <-made
	if errors.Is(err, unix.EAFNOSUPPORT) {
		return f.dial(unix.AF_INET, uid)
	}
	must(f.t, err)
	f.t.Cleanup(func() { unix.Close(fd) })
	from.local = netip.MustParseAddrPort(f.server.hosts[0])
	var to unix.Sockaddr = &unix.SockaddrInet4{Addr: from.local.Addr().As4(), Port: int(from.local.Port())}
	if family == unix.AF_INET6 {
		to = &unix.SockaddrInet6{Addr: from.local.Addr().As16(), Port: int(from.local.Port())}
	}
	must(f.t, unix.Connect(fd, to))
	switch own, _ := unix.Getsockname(fd); own := own.(type) {
	case *unix.SockaddrInet4:
		from.remote = netip.AddrPortFrom(from.local.Addr(), uint16(own.Port))
	case *unix.SockaddrInet6:
		from.remote = netip.AddrPortFrom(from.local.Addr(), uint16(own.Port))
	}
	return fd, from
}

func TestACodeIsTakenOnlyFromTheControllersUser(t *testing.T) {
	f := newFixture(t)
	for _, family := range []int{unix.AF_INET, unix.AF_INET6} {
		offer := f.newBrowser().offer(f.code())
		fd, ending := f.dial(family, os.Geteuid())
		must(t, unix.Shutdown(fd, unix.SHUT_WR))
		refused := map[string]visitor{"no socket": {}, "a socket that has ended": ending, "a listener": {local: ending.local, remote: ending.local}}
		if os.Geteuid() == 0 && unix.Chown(t.TempDir(), 12345, -1) == nil { // in a user namespace there may be no other
			_, refused["another user"] = f.dial(family, 12345)
		}
		for what, from := range refused {
			if _, err := f.server.door.pair(from, offer); !errors.Is(err, fault.Refused) {
				t.Errorf("%s: %v", what, err)
			}
		}
		_, own := f.dial(family, os.Geteuid())
		_, err := f.server.door.pair(own, offer)
		must(t, err)
	}
}

func TestASlowLookAtASocketHoldsUpNobody(t *testing.T) {
	f := newFixture(t)
	d, offer := f.server.door, f.newBrowser().offer(f.code())
	d.socketOwner = func(_, _ netip.AddrPort) (int, bool) {
		if !d.mu.TryLock() {
			t.Fatal("the lock is held")
		}
		d.codes = nil // as when another browser is first
		d.mu.Unlock()
		return 0, true
	}
	if _, err := d.pair(visitor{}, offer); !errors.Is(err, fault.Unauthorized) {
		t.Errorf("a code that was used meanwhile gave %v", err)
	}
}

func TestSigningIn(t *testing.T) {
	f, wait := newPageFixture(t)
	b, thief, url := f.pairedBrowser(), f.newBrowser(), f.server.url
	thief.pairing = b.pairing
	challenge, late := f.challenge(), f.challenge()
	for range 2 * mostSpent {
		f.server.door.challenges.issue(time.Now())
	}
	byName := strings.Replace(url, "127.0.0.1", "localhost", 1)
	wantProblem(t, "another key", f.trade(thief.sign(url, challenge)), http.StatusUnauthorized, "koloni open")
	wantProblem(t, "another origin", f.trade(b.sign(byName, challenge)), http.StatusUnauthorized, "")
	wantProblem(t, "no signature", f.trade(wire.SignIn{Pairing: b.pairing, Challenge: challenge}), http.StatusUnauthorized, "")
	elsewhere := newChallenges()
	for _, madeUp := range []string{"", "AAAA", challenge[:len(challenge)-4], elsewhere.issue(f.server.door.now())} {
		wantProblem(t, madeUp, f.trade(b.sign(url, madeUp)), http.StatusBadRequest, "challenge")
	}
	named := "Host: " + byName[len("http://"):]
	wantProblem(t, "at localhost", f.trade(b.sign(byName, challenge), named), http.StatusForbidden, "127.0.0.1")
	if a := f.send("", "GET /", "", named); a.header.Get("Location") != url+"/" {
		t.Errorf("the page is served at localhost: %d", a.status)
	}
	if a := f.trade(b.sign(url, challenge)); a.status != http.StatusOK || a.header.Get("Set-Cookie") != "" {
		t.Fatal(a)
	}
	wantProblem(t, "again", f.trade(b.sign(url, challenge)), http.StatusBadRequest, "used up")
	wantProblem(t, "spelled otherwise", f.trade(b.sign(url, challenge+"\n")), http.StatusBadRequest, "used up")
	wait(time.Minute)
	wantProblem(t, "late", f.trade(b.sign(url, late)), http.StatusBadRequest, "minute")
}

func TestSigningOutEndsKeysAndStreams(t *testing.T) {
	f := newFixture(t)
	one, other, code := f.pairedBrowser(), f.pairedBrowser(), f.code()
	key, otherKey := one.signIn(), other.signIn()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	events, err := f.person.WithToken(key).Events(ctx, 0)
	must(t, err)
	defer events.Close()

	must(t, f.person.WithToken(key).SignOut(ctx, one.pairing))
	if _, err := events.Next(); !errors.Is(err, io.EOF) {
		t.Errorf("the stream: %v", err)
	}
	if f.works(key) || one.signIn() != "" || !f.works(otherKey) {
		t.Error("not that browser alone was signed out")
	}
	wantProblem(t, "again", f.send(f.key, "DELETE /v1/page/pairings/"+one.pairing, ""), http.StatusNotFound, "--sign-out")
	must(t, f.person.SignOut(ctx, wire.AllPairings))
	if f.works(otherKey) || other.signIn() != "" || one.pair(code).status != http.StatusUnauthorized {
		t.Error("not all were signed out")
	}
}

func TestPairingsAndKeysAreBounded(t *testing.T) {
	f, wait := newPageFixture(t)
	used, unused := f.pairedBrowser(), f.pairedBrowser()
	usedKey, unusedKey := used.signIn(), unused.signIn()
	for range 2 {
		if wait(16 * 24 * time.Hour); !f.works(usedKey) {
			t.Fatal("a pairing in use has ended")
		}
	}
	if f.works(unusedKey) || unused.signIn() != "" {
		t.Error("a pairing outlasted 30 days without use")
	}

	first := used.signIn()
	for range mostBrowserKeys {
		if used.signIn(); !f.works(usedKey) {
			t.Fatal("a key in use has ended")
		}
	}
	if f.works(first) {
		t.Error("keys are not bounded")
	}
	for range 32 {
		f.pairedBrowser()
	}
	if f.works(usedKey) || used.signIn() != "" {
		t.Error("pairings are not bounded")
	}
}

func TestAwaitPage(t *testing.T) {
	f := newFixture(t)
	controller := &Controller{server: f.server}
	if controller.AwaitPage(t.Context()) {
		t.Error("a page came, and none is paired")
	}
	b := f.pairedBrowser()
	over, cancel := context.WithCancel(t.Context())
	if cancel(); controller.AwaitPage(over) {
		t.Error("a page came, and none has signed in")
	}
	if b.signIn(); !controller.AwaitPage(t.Context()) {
		t.Error("no page came")
	}
}

func TestTurnsAreListedNewestFirst(t *testing.T) {
	f := newFixture(t)
	first, agent := f.newTurn()
	f.newTurn()
	_, err := agent.EndTurn(t.Context(), first.ID)
	must(t, err)
	second, err := f.person.StartTurn(t.Context(), first.Workspace, wire.NewTurn{})
	must(t, err)
	newest, err := f.person.Turns(t.Context(), first.Workspace, "", 1)
	must(t, err)
	rest, err := f.person.Turns(t.Context(), first.Workspace, newest.Next, 0)
	must(t, err)
	all := slices.Concat(newest.Items, rest.Items)
	if len(all) != 2 || all[0].ID != second.ID || !all[0].EndedAt.IsZero() || all[0].Token != "" || all[1].ID != first.ID || all[1].EndedAt.IsZero() {
		t.Errorf("the turns are %+v", all)
	}
	narrow := f.newKey(wire.NewKey{Role: wire.RoleViewer, Projects: []string{t.TempDir()}})
	wantProblem(t, "another project's", f.send(narrow, "GET /v1/workspaces/"+first.Workspace+"/turns", ""), http.StatusNotFound, "")
}

func TestPlacesSayWhereTheyComeFrom(t *testing.T) {
	f := newFixture(t)
	must(t, os.Mkdir(f.project+"/.koloni", 0o755))
	must(t, os.WriteFile(f.project+"/.koloni/config.toml", []byte("[paths]\nsecret = ['*.ours']\nexempt = ['.env']"), 0o644))
	must(t, os.WriteFile(f.server.options.Dirs.File(), []byte("[paths]\nblocked = ['/srv/mine']\nexempt = ['test.key']"), 0o600))
	for project, ours := range map[string]bool{"": false, f.project: true} {
		places, err := f.person.Places(t.Context(), project)
		must(t, err)
		for place, want := range map[[3]string]bool{
			{"blocked", os.Getenv("HOME") + "/.ssh", "built-in"}: true,
			{"steering", "AGENTS.md", "built-in"}:                true,
			{"blocked", "/srv/mine", "settings"}:                 true,
			{"exempt", "test.key", "settings"}:                   true,
			{"secret", "*.ours", "project"}:                      ours,
			{"exempt", ".env", "project"}:                        false, // for want of trust
		} {
			if slices.Contains(places, wire.Place{Kind: place[0], Pattern: place[1], Source: place[2]}) != want {
				t.Errorf("in %q, %q is listed: %v", project, place, !want)
			}
		}
	}
	wantProblem(t, "no project", f.send(f.key, "GET /v1/places?project=here", ""), http.StatusBadRequest, "absolute")
}
