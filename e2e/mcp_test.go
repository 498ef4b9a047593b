package e2e

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/koloni-dev/koloni/api/wire"
)

const mcpWithSessions, mcpSessionless = "2025-06-18", "2026-07-28"

type mcpArgs = map[string]any

// An mcpClient is the SDK's, on either transport.
type mcpClient struct {
	*sdk.ClientSession
	t *testing.T
	// heard has a line for each report of progress.
	heard transcript
	// server and input are koloni mcp's.
	server *process
	input  io.Closer
}

func mcpConnect(t *testing.T, transport sdk.Transport, version string) *mcpClient {
	t.Helper()
	m := &mcpClient{t: t}
	client := sdk.NewClient(&sdk.Implementation{Name: "test"}, &sdk.ClientOptions{
		ProgressNotificationHandler: func(_ context.Context, r *sdk.ProgressNotificationClientRequest) {
			fmt.Fprintln(&m.heard, r.Params.Message)
		},
		// With this the client keeps a stream open, as real ones do.
		ToolListChangedHandler: func(context.Context, *sdk.ToolListChangedRequest) {},
	})
	var err error
	m.ClientSession, err = client.Connect(t.Context(), transport, &sdk.ClientSessionOptions{ProtocolVersion: version})
	must(t, err)
	t.Cleanup(func() { m.Close() })
	if got := m.InitializeResult().ProtocolVersion; got != version {
		t.Fatalf("asked for MCP %s, and got %s", version, got)
	}
	return m
}

type mcpBearer string

func (token mcpBearer) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Header.Set("Authorization", "Bearer "+string(token))
	return http.DefaultTransport.RoundTrip(r)
}

func (c *controller) mcpOverHTTP(token, version string) *mcpClient {
	c.t.Helper()
	return mcpConnect(c.t, &sdk.StreamableClientTransport{Endpoint: c.url + "/mcp", HTTPClient: &http.Client{Transport: mcpBearer(token)}, MaxRetries: -1}, version)
}

func (u *user) mcpOverStdio(version string, flags ...string) *mcpClient {
	u.t.Helper()
	cmd := u.command(binary, append([]string{"mcp"}, flags...)...)
	in, err := cmd.StdinPipe()
	must(u.t, err)
	out, err := cmd.StdoutPipe()
	must(u.t, err)
	server := u.start(cmd)
	m := mcpConnect(u.t, &sdk.IOTransport{Reader: out, Writer: in}, version)
	m.server, m.input = server, in
	return m
}

// mcpEveryWay runs test on each transport in each kind of protocol, in a workspace of its own on a branch.
func mcpEveryWay(t *testing.T, c *controller, level wire.Level, service string, test func(m *mcpClient)) {
	t.Helper()
	for _, version := range []string{mcpWithSessions, mcpSessionless} {
		t.Log("over HTTP in", version)
		w, err := c.person.CreateWorkspace(t.Context(), wire.NewWorkspace{Project: c.user.project, Level: level})
		must(t, err)
		test(c.mcpOverHTTP(c.newTurn(w, wire.NewTurn{Grants: wire.Grants{Service: []string{service}}}).turn.Token, version))
		t.Log("over stdio in", version)
		test(c.user.mcpOverStdio(version, "--level", string(level), "--service", service))
	}
}

// begin starts a call. Its result is an outcome with the status 1 for isError, and 2 for no result.
func (m *mcpClient) begin(ctx context.Context, tool string, arguments mcpArgs) (wait func() outcome) {
	done := make(chan outcome, 1)
	go func() {
		o := outcome{t: m.t, args: []string{tool, fmt.Sprintf("%.200v", arguments)}}
		result, err := m.CallTool(ctx, &sdk.CallToolParams{Name: tool, Arguments: arguments, Meta: sdk.Meta{"progressToken": tool}})
		if err != nil {
			o.code, o.stderr = 2, err.Error()
		} else if o.stdout = result.Content[0].(*sdk.TextContent).Text; len(o.stdout) > 30_000 || len(result.Content) != 1 || result.StructuredContent != nil {
			o.code, o.stderr = 2, fmt.Sprintf("not one short text: %d bytes", len(o.stdout))
		} else if result.IsError {
			o.code = 1
		}
		done <- o
	}()
	return func() outcome { return <-done }
}

func (m *mcpClient) call(tool string, arguments mcpArgs) outcome {
	ctx, cancel := context.WithTimeout(m.t.Context(), patience)
	defer cancel()
	return m.begin(ctx, tool, arguments)()
}

func (m *mcpClient) run(line string) outcome { return m.call("run", mcpArgs{"command": line}) }

func (m *mcpClient) await(text string) {
	m.t.Helper()
	eventually(m.t, "the client hears "+text, func() bool { return strings.Contains(m.heard.String(), text) })
}

func (m *mcpClient) toolNames() (names []string) {
	m.t.Helper()
	list, err := m.ListTools(m.t.Context(), nil)
	must(m.t, err)
	for _, tool := range list.Tools {
		names = append(names, tool.Name)
	}
	return names
}

var mcpMore = regexp.MustCompile(`\n\[[^\n]*call output with id=(\w+) offset=(\d+)\]`)

// pages follows a result's hints to its end. Each page is cut off at its hint.
func (m *mcpClient) pages(o outcome) (pages []string) {
	for {
		at := mcpMore.FindStringSubmatchIndex(o.ok().stdout)
		if at == nil {
			return append(pages, o.stdout)
		}
		pages = append(pages, o.stdout[:at[0]])
		offset, _ := strconv.Atoi(o.stdout[at[4]:at[5]])
		o = m.call("output", mcpArgs{"id": o.stdout[at[2]:at[3]], "offset": offset})
	}
}

func mcpID(o outcome) string {
	o.t.Helper()
	return regexp.MustCompile(`id=(\w+)`).FindStringSubmatch(o.ok().shows("id=").stdout)[1]
}

// mcpCard waits for the one card that is not a notice.
func (c *controller) mcpCard() (card wire.Card) {
	c.t.Helper()
	eventually(c.t, "a card waits", func() bool {
		page, err := c.person.Cards(c.t.Context(), wire.CardQuery{State: wire.CardPending})
		must(c.t, err)
		i := slices.IndexFunc(page.Items, func(card wire.Card) bool { return card.Kind != wire.CardNotice })
		if i >= 0 {
			card = page.Items[i]
		}
		return i >= 0
	})
	return card
}

func (c *controller) mcpAnswer(decision wire.CardDecision) {
	c.t.Helper()
	must(c.t, errorOf(c.person.Decide(c.t.Context(), c.mcpCard().ID, decision)))
}

func (c *controller) mcpLiveTurn(workspaceID string) string {
	c.t.Helper()
	w, err := c.person.Workspace(c.t.Context(), workspaceID)
	must(c.t, err)
	return w.Turn
}

func (c *controller) mcpWorkspaces() []wire.Workspace {
	c.t.Helper()
	page, err := c.person.Workspaces(c.t.Context(), "", 0)
	must(c.t, err)
	return page.Items
}

func TestMCPOffersEveryToolOnEveryTransport(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.write("AGENTS.md", "Planted words.\n")
	u.write("logo.png", "\x89PNG\r\n\x1a\n\x00\x00")
	c := u.up()
	site := mockHTTP(t, "127.0.0.1:0", replyWith("A page.\n"))
	mcpEveryWay(t, c, wire.LevelFullAuto, site.as("docs.test:80"), func(m *mcpClient) {
		if text := m.InitializeResult().Instructions; !strings.Contains(text, u.project) || !strings.Contains(text, "request_secret") || strings.Contains(text, "Planted") {
			t.Errorf("the instructions are %q", text)
		}
		if got, want := strings.Join(m.toolNames(), " "), "edit_file fetch glob output read_file request_network request_secret run search stop write_file"; got != want {
			t.Errorf("the tools are %s", got)
		}
		m.call("write_file", mcpArgs{"path": "src/a.txt", "content": "one\ntwo\ntwo\nfour\n"}).ok().prints("Created src/a.txt (17 bytes).")
		m.call("edit_file", mcpArgs{"path": "src/a.txt", "old": "two", "new": "2"}).exits(1).shows("replace_all")
		m.call("edit_file", mcpArgs{"path": "src/a.txt", "old": "two", "new": "2", "replace_all": true}).ok().shows("2 places")
		m.call("write_file", mcpArgs{"path": "src/a.txt"}).exits(1).shows("content is missing")
		m.call("read_file", mcpArgs{"path": "src/a.txt"}).ok().prints("one\n2\n2\nfour\n")
		m.call("read_file", mcpArgs{"path": "src/a.txt", "offset": 2, "limit": 1}).ok().shows("2\n[", "offset=3")
		m.call("read_file", mcpArgs{"path": "logo.png"}).ok().prints("[binary data, not shown: 10 bytes, image/png]")
		m.call("read_file", mcpArgs{"path": c.keyFile}).exits(1).shows("refused", "(rule: ").lacks(c.key)
		m.call("search", mcpArgs{"pattern": "^2", "context": 1}).ok().prints("src/a.txt-1-one\nsrc/a.txt:2:2\nsrc/a.txt:3:2\nsrc/a.txt-4-four\n")
		m.call("glob", mcpArgs{"pattern": "*.txt"}).ok().prints("src/a.txt\n")
		m.call("run", mcpArgs{"command": "cat - a.txt", "cwd": "src", "stdin": "zero\n"}).ok().prints("zero\none\n2\n2\nfour\n")
		m.run("echo out; echo err >&2; exit 3").exits(1).prints("out\n[stderr]\nerr\n[exit status 3]")
		m.call("run", mcpArgs{"command": longSleep(), "timeout_s": 0.01}).exits(1).shows("[timed out]", "timeout_s")
		m.call("fetch", mcpArgs{"url": "http://docs.test/"}).ok().shows("[HTTP 200]\n<<<BEGIN", "A page.", "<<<END")
		m.call("no_such_tool", nil).exits(2)
		m.call("no__such_tool", nil).exits(1).shows("no tool")

		sleep := longSleep()
		id := mcpID(m.call("run", mcpArgs{"command": "echo first; until [ -e /tmp/go ]; do sleep 0.02; done; echo second; " + sleep, "background": true}))
		m.call("output", mcpArgs{"id": id, "wait_s": 60}).ok().prints("first\n[still running]")
		m.call("output", mcpArgs{"id": id}).ok().prints("[no new output]\n[still running]")
		next := m.begin(t.Context(), "output", mcpArgs{"id": id, "wait_s": 60})
		m.run("touch /tmp/go").ok().prints("[exit status 0]")
		next().ok().prints("second\n[still running]")
		m.call("stop", mcpArgs{"id": id}).ok().shows("[exit status 1").lacks("first")
		m.call("output", mcpArgs{"id": id, "offset": 0}).ok().shows("first\nsecond\n")

		asked := m.begin(t.Context(), "request_secret", mcpArgs{"name": "MADE_UP", "reason": "a test"})
		c.mcpAnswer(wire.CardDecision{Answer: wire.AnswerAllow, Value: "made-up-value-4711"})
		asked().ok().shows("Granted").lacks("4711")
		m.run("touch /tmp/go; echo $MADE_UP").ok().prints("***\n")
		asked = m.begin(t.Context(), "request_network", mcpArgs{"host": "docs.example"})
		c.mcpAnswer(wire.CardDecision{Answer: wire.AnswerDeny, Message: "Use the local copy"})
		asked().exits(1).shows("Use the local copy")
	})
}

func TestMCPPagesLongResults(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	var numbers strings.Builder
	for i := range 15_000 {
		fmt.Fprintln(&numbers, "a line with the number", i)
	}
	all, long := numbers.String(), strings.Repeat("é€", 12_000)
	some, _, _ := strings.Cut(all, "a line with the number 4000")
	u.write("all", all)
	u.write("some", some)
	u.write("long", "short\n"+long+"\nlast\n")
	const forged = "SERVER-CHOSEN"
	site := mockHTTP(t, "127.0.0.1:0", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if w.Header().Set("X-Note", forged); r.URL.Path == "/binary" {
			w.Header().Set("Content-Type", "image/"+forged)
			w.WriteHeader(http.StatusNotFound)
			fmt.Fprint(w, "\x00\xff"+forged)
		} else {
			fmt.Fprint(w, some)
		}
	}))
	c := u.up()
	m := c.mcpOverHTTP(c.agentWith("--service", site.as("docs.test:80")).turn.Token, mcpWithSessions)

	if got := strings.Join(m.pages(m.run("cat some").shows("number 0\n", "number 3999\n")), "\n"); got != some+"[exit status 0]" {
		t.Errorf("a command's pages make %d bytes of %d", len(got), len(some))
	}
	// Past the controller's limit, the middle is lost.
	kept := strings.Join(m.pages(m.run("cat all").shows("number 14999\n")), "\n")
	if !strings.HasPrefix(kept, some) || !strings.Contains(kept, "bytes were not kept") || !strings.HasSuffix(kept, all[len(all)-100_000:]+"[exit status 0]") {
		t.Errorf("the pages of a command that was cut make %d bytes", len(kept))
	}
	m.run("cat some; cat some >&2").ok().shows("[stderr]", "stream=stderr")

	var read string
	for offset := 1; offset > 0; offset = strings.Count(read, "\n") + 1 {
		text, hint, more := strings.Cut(m.call("read_file", mcpArgs{"path": "some", "offset": offset}).ok().stdout, "[the file goes on")
		if read += text; !more {
			break
		} else if !strings.HasSuffix(hint, fmt.Sprintf("offset=%d]", strings.Count(read, "\n")+1)) {
			t.Fatalf("after %d bytes the hint is %q", len(read), hint)
		}
	}
	if read != some {
		t.Errorf("a file's pages make %d bytes of %d", len(read), len(some))
	}
	m.call("read_file", mcpArgs{"path": "long"}).ok().shows("short\n[", "offset=2")
	if got := strings.Join(m.pages(m.call("read_file", mcpArgs{"path": "long", "offset": 2}).shows("read_file with offset=3")), ""); got != long+"\n[page 3 of 3]" {
		t.Errorf("a long line's pages make %d bytes of %d", len(got), len(long))
	}
	if got := strings.Join(m.pages(m.call("search", mcpArgs{"pattern": "number", "path": "some", "limit": 5000})), "\n"); strings.Count(got, "some:") != 4000 {
		t.Errorf("a search's pages have %d matches", strings.Count(got, "some:"))
	}

	fetched := m.call("fetch", mcpArgs{"url": "http://docs.test/"}).lacks(forged)
	pages := m.pages(fetched)
	for _, page := range pages {
		if strings.Count(page, "<<<BEGIN KOLONI") != 1 || strings.Count(page, "<<<END KOLONI") != 1 {
			t.Errorf("a page is not one whole frame: %.200q", page)
		}
	}
	if got := strings.Count(strings.Join(pages, ""), "a line with"); got != 4000 {
		t.Errorf("%d pages of a reply have %d lines", len(pages), got)
	}
	m.call("fetch", mcpArgs{"url": "http://docs.test/binary"}).exits(1).shows("[HTTP 404]", "binary data").lacks(forged)
	m.call("output", mcpArgs{"id": mcpID(fetched), "offset": 99}).exits(1).shows("has only")
	c.mcpOverHTTP(c.newAgent().turn.Token, mcpWithSessions).call("output", mcpArgs{"id": mcpID(fetched)}).exits(1).lacks("a line with")
}

func TestMCPShowsACardsLinkAndACancelledCallLeavesNothing(t *testing.T) {
	t.Parallel()
	c := newUser(t).up()
	mcpEveryWay(t, c, wire.LevelAsk, mockHTTP(t, "127.0.0.1:0", replyWith("")).as("docs.test:80"), func(m *mcpClient) {
		ctx, cancel := context.WithCancel(t.Context())
		asked := m.begin(ctx, "run", mcpArgs{"command": "touch new"})
		card := c.mcpCard()
		m.await(wire.CardLink(c.url, card.ID))
		cancel()
		asked().exits(2)
		c.requireCard(card.ID, wire.CardWithdrawn, "")

		ctx, cancel = context.WithCancel(t.Context())
		sleep := longSleep()
		m.begin(ctx, "run", mcpArgs{"command": "touch new; " + sleep})
		c.mcpAnswer(wire.CardDecision{Answer: wire.AnswerAllow})
		eventually(t, "the command runs", func() bool { return processRuns(sleep) })
		cancel()
		eventually(t, "the command is stopped", func() bool { return !processRuns(sleep) })
		m.run("ls new").ok() // The turn goes on.
	})
}

// mcpPost sends raw JSON-RPC, and returns the status, the new session's id and the body.
func (c *controller) mcpPost(ctx context.Context, token, session, message string) (status int, id, body string) {
	method := http.MethodPost
	if message == "" {
		method = http.MethodDelete
	}
	request, _ := http.NewRequestWithContext(ctx, method, c.url+"/mcp", strings.NewReader(message))
	request.Header = http.Header{"Accept": {"application/json, text/event-stream"}, "Mcp-Session-Id": {session}, "Idempotency-Key": {"the same"}}
	response, err := mcpBearer(token).RoundTrip(request)
	if err != nil {
		return 0, "", err.Error()
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body)
	return response.StatusCode, response.Header.Get("Mcp-Session-Id"), string(text)
}

const (
	mcpInitialize = `{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":"2024-11-05","capabilities":{},"clientInfo":{"name":"raw","version":"1"}}}`
	mcpPing       = `{"jsonrpc":"2.0","id":1,"method":"ping"}`
)

// mcpTouch is a call that takes a card at the level ask.
func mcpTouch(id int) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,"method":"tools/call","params":{"name":"run","arguments":{"command":"touch new"}}}`, id)
}

func (c *controller) mcpWant(status int, token, session, message string) (id string) {
	c.t.Helper()
	got, id, body := c.mcpPost(c.t.Context(), token, session, message)
	if got != status {
		c.t.Fatalf("%s got %d and not %d: %s", message, got, status, body)
	}
	return id
}

func TestMCPSessionsAreTheirTokensOwnAndFew(t *testing.T) {
	t.Parallel()
	c := newUser(t).up()
	a, other := c.agentAt(wire.LevelAsk), c.newAgent()
	token := a.turn.Token
	viewer, err := c.person.CreateKey(t.Context(), wire.NewKey{Role: wire.RoleViewer})
	must(t, err)
	c.mcpWant(http.StatusForbidden, c.key, "", mcpInitialize)
	c.mcpWant(http.StatusForbidden, viewer.Key, "", mcpInitialize)
	c.mcpWant(http.StatusUnauthorized, "made-up", "", mcpInitialize)
	c.mcpWant(http.StatusBadRequest, token, "", "{")

	busy, idle := c.mcpWant(http.StatusOK, token, "", mcpInitialize), c.mcpWant(http.StatusOK, token, "", mcpInitialize)
	c.mcpWant(http.StatusNotFound, other.turn.Token, busy, mcpPing)
	c.mcpWant(http.StatusNotFound, other.turn.Token, busy, "")

	var calls sync.WaitGroup
	defer calls.Wait()
	calls.Go(func() { c.mcpPost(t.Context(), token, busy, mcpTouch(2)) })
	card := c.mcpCard()
	c.mcpWant(http.StatusOK, token, idle, mcpPing)
	var last string
	for range 31 {
		last = c.mcpWant(http.StatusOK, token, "", mcpInitialize)
	}
	c.mcpWant(http.StatusNotFound, token, idle, mcpPing)
	c.mcpWant(http.StatusNoContent, token, busy, "")
	c.requireCard(card.ID, wire.CardWithdrawn, "")
	c.mcpWant(http.StatusNotFound, token, busy, mcpPing)

	// A call that its turn's end cuts short still says so.
	var body string
	calls.Go(func() { _, _, body = c.mcpPost(t.Context(), token, last, mcpTouch(2)) })
	c.mcpCard()
	must(t, errorOf(c.person.EndTurn(t.Context(), a.turn.ID)))
	if calls.Wait(); !strings.Contains(body, `"isError":true`) || !strings.Contains(body, "turn") {
		t.Errorf("the call got %q", body)
	}
	c.mcpWant(http.StatusUnauthorized, token, last, mcpPing)
}

func TestMCPCancellationEndsASessionsTurn(t *testing.T) {
	t.Parallel()
	c := newUser(t).up()
	w := c.newWorkspace(wire.LevelAsk)
	session, err := c.person.OpenSession(t.Context(), w.ID, wire.NewSession{})
	must(t, err)
	defer session.Close()
	m := c.mcpOverHTTP(session.Token, mcpSessionless)
	if len(m.toolNames()) == 0 {
		t.Error("no tools are listed between turns")
	}
	m.call("write_file", mcpArgs{"path": "new", "content": ""}).exits(1).shows("no turn is live")

	id := c.mcpWant(http.StatusOK, session.Token, "", mcpInitialize)
	const cancelled = `{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":%d}}`
	for i, way := range []string{"a notification", "a dropped connection", "a dropped connection with no session"} {
		turn := c.newTurn(w, wire.NewTurn{}).turn
		// That call belongs to the turn before.
		c.mcpWant(http.StatusAccepted, session.Token, id, fmt.Sprintf(cancelled, i))
		m.run("cat README").ok()
		ctx, drop := context.WithCancel(t.Context())
		if i < 2 {
			go c.mcpPost(ctx, session.Token, id, mcpTouch(i+1))
		} else {
			m.begin(ctx, "run", mcpArgs{"command": "touch new"})
		}
		card := c.mcpCard()
		if c.mcpLiveTurn(w.ID) != turn.ID {
			t.Fatal("the turn has ended too soon")
		}
		if i == 0 {
			c.mcpWant(http.StatusAccepted, session.Token, id, fmt.Sprintf(cancelled, i+1))
		} else {
			drop()
		}
		eventually(t, way+" ends the turn", func() bool { return c.mcpLiveTurn(w.ID) == "" })
		drop()
		c.requireCard(card.ID, wire.CardWithdrawn, "")
		m.run("cat README").exits(1).shows("no turn is live")
	}
	if c.user.exists("new") {
		t.Error("a call ran")
	}
}

func TestMCPStreamsEndWithTheController(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	c := u.up()
	token := c.newAgent().turn.Token
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, c.url+"/mcp", nil)
	must(t, err)
	request.Header = http.Header{"Accept": {"text/event-stream"}, "Mcp-Session-Id": {c.mcpWant(http.StatusOK, token, "", mcpInitialize)}}
	stream, err := mcpBearer(token).RoundTrip(request)
	must(t, err)
	defer stream.Body.Close()
	local, sleep := u.mcpOverStdio(mcpWithSessions), longSleep()
	running := c.mcpOverHTTP(token, mcpSessionless).begin(t.Context(), "run", mcpArgs{"command": sleep})
	eventually(t, "the command runs", func() bool { return processRuns(sleep) })

	u.koloni("down").ok()
	// A stream that the controller had to wait for, and then cut off, would end in an error.
	if _, err := io.ReadAll(stream.Body); err != nil || stream.StatusCode != http.StatusOK {
		t.Errorf("the stream got %s, and ended with %v", stream.Status, err)
	}
	running().exits(1).shows("stopped")
	local.server.wait().exits(wire.ExitFailed).says("the controller has stopped")
	u.koloni("mcp").exits(wire.ExitFailed).says("koloni up").prints("")
}

func TestKoloniMCPLeavesOnlyWork(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	c := u.up()

	// Raw lines, and input that ends while a card waits.
	cmd := u.command(binary, "mcp")
	in, err := cmd.StdinPipe()
	must(t, err)
	raw := u.start(cmd)
	fmt.Fprintf(in, "%s\n%s\n", mcpInitialize, mcpTouch(1))
	card := c.mcpCard()
	in.Close()
	for lines := bufio.NewScanner(strings.NewReader(raw.wait().ok().quiet().shows(`"protocolVersion":"2024-11-05"`).stdout)); lines.Scan(); {
		if !json.Valid(lines.Bytes()) {
			t.Errorf("standard output has %q", lines.Text())
		}
	}
	c.requireCard(card.ID, wire.CardWithdrawn, "")
	m := u.mcpOverStdio(mcpWithSessions, "--in-place")
	m.server.signal(syscall.SIGTERM)
	if m.server.wait().ok(); len(c.mcpWorkspaces()) != 0 {
		t.Fatalf("workspaces with no name and no work are left: %+v", c.mcpWorkspaces())
	}

	m = u.mcpOverStdio(mcpWithSessions, "--level", "auto-edit")
	m.call("write_file", mcpArgs{"path": "new", "content": "work\n"}).ok()
	m.input.Close()
	w := c.mcpWorkspaces()[0]
	if m.server.wait().ok().says("koloni diff " + w.Name); u.exists("new") {
		t.Error("the work is in the project")
	}

	m = u.mcpOverStdio(mcpWithSessions, "-w", w.Name, "--level", "full-auto", "--env", "GIVEN=yes")
	m.run("cat new; echo $GIVEN; touch more").ok().prints("work\nyes\n")
	u.koloni("mcp", "-w", w.Name, "--level", "ask").fails().says("another agent")
	u.koloni("mcp", "-w", w.Name).fails().says("another agent")
	m.run("touch more").ok()
	m.server.signal(syscall.SIGKILL)
	eventually(t, "the turn ends", func() bool { return c.mcpLiveTurn(w.ID) == "" })

	for range 2 {
		m = u.mcpOverStdio(mcpWithSessions, "-w", "here", "--in-place", "--level", "full-auto")
		m.run("echo line >> here").ok()
		m.input.Close()
		m.server.wait().ok().says("koloni undo")
	}
	if len(c.mcpWorkspaces()) != 2 || u.read("here") != "line\nline\n" {
		t.Errorf("the workspaces are %+v", c.mcpWorkspaces())
	}
	u.mcpOverStdio(mcpWithSessions, "-w", "here", "--level", "full-auto").run("touch elsewhere").ok()
	if u.exists("elsewhere") {
		t.Error("a name alone led into the project's folder")
	}
}

func TestKoloniMCPRenewsOnlyATurnThatRanOut(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.configure("[limits]\nturn = \"3s\"\n")
	c := u.up()
	stopped := u.mcpOverStdio(mcpWithSessions, "--in-place")
	ended, err := c.person.EndTurn(t.Context(), c.mcpWorkspaces()[0].Turn)
	if err != nil || !ended.EndedAt.Before(ended.Deadline) {
		t.Skip("this machine is too slow to stop a turn before its deadline")
	}
	stopped.run("cat README").exits(1).shows("the person has stopped")

	m := u.mcpOverStdio(mcpWithSessions, "--in-place")
	eventually(t, "both deadlines have passed", func() bool { return c.mcpWorkspaces()[0].Turn == "" })
	u.configure("[limits]\nturn = \"1h\"\n")
	m.run("cat README").ok()
	stopped.run("cat README").exits(1).shows("the person has stopped")
}

func TestMCPOffersOtherServersTools(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	other := sdk.NewServer(&sdk.Implementation{Name: "other"}, nil)
	sdk.AddTool(other, &sdk.Tool{Name: "run"}, func(_ context.Context, _ *sdk.CallToolRequest, in struct {
		Lines int `json:"lines"`
	}) (*sdk.CallToolResult, any, error) {
		return &sdk.CallToolResult{Content: []sdk.Content{&sdk.TextContent{Text: strings.Repeat("their words\n", in.Lines)}}, IsError: in.Lines == 1}, nil, nil
	})
	handler := sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return other }, &sdk.StreamableHTTPOptions{Stateless: true})
	u.configure(fmt.Sprintf("[mcp.web]\nurl = \"http://%s\"\n[mcp.broken]\ncommand = [\"false\"]\n", mockHTTP(t, "127.0.0.1:0", handler).address))
	c := u.up()
	m := u.mcpOverStdio(mcpWithSessions)
	eventually(t, "the other's tool is listed", func() bool { return slices.Contains(m.toolNames(), "web__run") })
	m.server.await("broken")
	m.run("cat README").ok()

	call := func(lines int, answer wire.Answer) outcome {
		asked := m.begin(t.Context(), "web__run", mcpArgs{"lines": lines})
		c.mcpAnswer(wire.CardDecision{Answer: answer})
		return asked()
	}
	call(2, wire.AnswerDeny).exits(1).shows("refused").lacks("their words")
	call(1, wire.AnswerAllow).exits(1).shows("<<<BEGIN", "their words")
	pages := m.pages(call(5000, wire.AnswerAllow))
	if all := strings.Join(pages, ""); len(pages) != 3 || strings.Count(all, "<<<END KOLONI") != 3 || strings.Count(all, "their words") != 5000 {
		t.Errorf("%d pages have %d bytes", len(pages), len(all))
	}
}
