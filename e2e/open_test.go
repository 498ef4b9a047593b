package e2e

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"net/http"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/koloni-dev/koloni/api/client"
	"github.com/koloni-dev/koloni/api/wire"
)

// openStandIn writes a browser that only notes how it was started, and returns a function that waits for the note.
func (u *user) openStandIn(path string) (started func() string) {
	note := u.root + "/opened"
	u.write(path, "#!/bin/sh\necho \"$*|$(ls -A)|$PATH|$BROWSER\" > "+note+".new && mv "+note+".new "+note+"\n")
	return func() string {
		u.t.Helper()
		eventually(u.t, "the browser has started", func() bool { return u.exists(note) })
		defer os.Remove(note)
		return u.read(note)
	}
}

// openPair does what the page does with a link. signIn returns a nil client if that is refused.
func openPair(t *testing.T, link string) (signIn func(url string) *client.Client) {
	post := func(url string, body, reply any) bool {
		text, err := json.Marshal(body)
		must(t, err)
		response, err := http.Post(url, "application/json", strings.NewReader(string(text)))
		must(t, err)
		defer response.Body.Close()
		return response.StatusCode == http.StatusOK && json.NewDecoder(response.Body).Decode(reply) == nil
	}
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	spki, err := x509.MarshalPKIXPublicKey(&private.PublicKey)
	must(t, err)
	url, code, _ := strings.Cut(link, "/#code=")
	var pairing wire.Pairing
	if !post(url+"/v1/page/pairings", wire.NewPairing{Code: code, PublicKey: base64.RawURLEncoding.EncodeToString(spki)}, &pairing) {
		t.Fatalf("%q lets no browser in", link)
	}
	return func(url string) *client.Client {
		var challenge wire.Challenge
		post(url+"/v1/page/challenges", nil, &challenge)
		hash := sha256.Sum256([]byte("koloni page\n" + url + "\n" + challenge.Challenge))
		r, s, err := ecdsa.Sign(rand.Reader, private, hash[:])
		must(t, err)
		signature := base64.RawURLEncoding.EncodeToString(append(r.FillBytes(make([]byte, 32)), s.FillBytes(make([]byte, 32))...))
		var key wire.BrowserKey
		if !post(url+"/v1/page/keys", wire.SignIn{Pairing: pairing.ID, Challenge: challenge.Challenge, Signature: signature}, &key) {
			return nil
		}
		return client.New(url, key.Key)
	}
}

func TestOpenStartsOnlyABrowserThatNoAgentCanHaveWritten(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.koloni("open").fails().says("no controller is up", "koloni up")
	c := u.up()
	started := u.openStandIn(u.root + "/bin/xdg-open")
	u.write("bin/xdg-open", "#!/bin/sh\ntouch "+u.root+"/planted\n")
	u.env = append(u.env, "PATH="+u.project+"/bin:"+u.root+"/bin:/usr/bin:/bin")

	link := strings.TrimSpace(u.koloni("open").ok().shows(c.url + "/#code=").says("once").lacks("ssh").stdout)
	if got, want := started(), link+"||"+u.root+"/bin:/usr/bin:/bin|\n"; got != want {
		t.Errorf("the browser noted %q, and not %q", got, want)
	}
	for _, browser := range []string{u.project + "/bin/xdg-open", "bin/xdg-open", "sh " + u.project + "/bin/xdg-open", "no-such-browser", ":"} {
		u.sh("BROWSER='"+browser+"' "+binary+" open").ok().shows("#code=").says("no browser was opened", "ssh -L")
	}
	link = strings.TrimSpace(u.sh("BROWSER='no-such-browser:xdg-open --at=%s --new' " + binary + " open").ok().stdout)
	if got := started(); !strings.HasPrefix(got, "--at="+link+" --new|") || !strings.HasSuffix(got, "|\n") {
		t.Errorf("the browser noted %q", got)
	}

	a := c.agentAt(wire.LevelAsk)
	waiting := a.asks("level", "touch new")
	address := strings.TrimPrefix(c.url, "http://")
	u.koloni("open", "--no-browser", waiting.ending()).ok().shows("&to=/cards/" + waiting.card.ID).says("ssh -L " + strings.Split(address, ":")[1] + ":" + address)
	var code wire.PageCode
	u.koloni("open", "--json", a.workspace.Name).ok().quiet().decode(&code)
	if want := c.url + "/#code=" + code.Code + "&to=/workspaces/" + a.workspace.ID; code.Link != want {
		t.Errorf("the link is %s, and not %s", code.Link, want)
	}
	u.koloni("open", "nothing").fails().says("neither a workspace").lacks("#code=")
	c.await(wire.CardLink(c.url, waiting.card.ID))
	if u.exists(u.root+"/planted") || u.exists(u.root+"/opened") || strings.Contains(c.stderr.String(), code.Code) {
		t.Error("a browser ran that should not have, or a code was logged")
	}
}

func TestUpOpensThePageAndAPairingOutlastsIt(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	started := u.openStandIn(u.root + "/my browser")
	u.env = append(u.env, "BROWSER="+u.root+"/my browser")
	for _, flag := range []string{"--no-browser", "--json"} {
		up := u.terminal(binary, "up", "--port", "0", flag)
		up.expect("http://127.0.0.1")
		u.koloni("down").ok()
	}
	up := u.start(u.command(binary, "up", "--port", "0"))
	up.await("koloni open")
	u.koloni("down").ok()
	if u.exists(u.root + "/opened") {
		t.Fatal("a browser was opened unasked")
	}

	u.terminal(binary, "up", "--port", "0")
	link, _, _ := strings.Cut(started(), "|")
	signIn := openPair(t, link)
	u.koloni("down").ok()

	// No page comes back, so another is opened.
	next := u.terminal(binary, "up", "--port", "0")
	url, _, _ := strings.Cut(started(), "/#")
	page := signIn(url)
	must(t, errorOf(page.Status(t.Context())))
	next.signal(syscall.SIGTERM)
	next.wait()

	u.koloni("open", "--sign-out").ok().says("signed out")
	if signIn(u.up().url) != nil {
		t.Error("a browser signed in after all were signed out")
	}
}

func TestALevelChangesFromTheNextAction(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	c := u.up()
	workspace, err := c.person.CreateWorkspace(t.Context(), wire.NewWorkspace{Project: u.project, Name: "top", Level: wire.LevelAsk})
	must(t, err)
	until := follow(t, c.person)
	a := c.newTurn(workspace, wire.NewTurn{})
	a.asks("level", "touch one").deny()
	u.koloni("level", "top", "full-auto").ok().prints("full-auto\n")
	until(wire.EventWorkspaceChanged)
	a.run("touch one").ok().allowedBy("level")

	child := a.child(wire.NewChild{Name: "a"})
	grandchild := child.child(wire.NewChild{Name: "b"})
	u.koloni("level", "top", "auto-edit").ok()
	grandchild.asks("level", "touch two").deny()
	u.koloni("level", "top.a", "full-auto").exits(wire.ExitRefused).says("at most its parent's")
	u.koloni("level", "top", "full-auto").ok()
	u.koloni("level", "top.a.b").ok().prints("auto-edit\n")

	u.koloni("level", "top", "wild").fails().says("no level", "auto-edit")
	u.inside("true").ok()
	u.koloni("level", "project", "ask").exits(wire.ExitRefused).says("koloni run")
	u.write(".koloni/config.toml", `level = "auto-edit"`)
	u.koloni("level", "top", "full-auto").exits(wire.ExitRefused).says("auto-edit at most")

	u.koloni("down").ok()
	u.koloni("level", "top", "ask").ok()
	u.koloni("level", "top.a.b", "--json").ok().shows(`"level":"ask"`)
}

func TestAKeysTurnGainsNothingByARaisedLevel(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	c := u.up()
	key := c.newKey("--role", "orchestrator", "--level", "ask")
	workspace, err := key.CreateWorkspace(t.Context(), wire.NewWorkspace{Project: u.project, Name: "top"})
	must(t, err)
	turn, err := key.StartTurn(t.Context(), workspace.ID, wire.NewTurn{})
	must(t, err)
	a := &agent{Client: key.WithToken(turn.Token), t: t, person: c.person, workspace: workspace, turn: turn}
	requireStatus(t, errorOf(key.SetLevel(t.Context(), workspace.ID, wire.LevelFullAuto)), http.StatusForbidden, "the page key")

	u.koloni("level", "top", "full-auto").ok()
	a.asks("level", "touch one").deny()
	requireStatus(t, errorOf(a.CreateChild(t.Context(), workspace.ID, wire.NewChild{Level: wire.LevelFullAuto})), http.StatusForbidden, "at most")
	child := a.child(wire.NewChild{Name: "a"})
	u.koloni("level", "top.a", "full-auto").ok()
	child.asks("level", "touch one").deny()
	must(t, errorOf(key.EndTurn(t.Context(), turn.ID)))
	requireStatus(t, errorOf(key.StartTurn(t.Context(), workspace.ID, wire.NewTurn{})), http.StatusForbidden, "ask at most")
}
