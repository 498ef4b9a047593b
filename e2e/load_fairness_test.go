package e2e

import (
	"bufio"
	"database/sql"
	"fmt"
	"net"
	"net/http"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/koloni-dev/koloni/api/client"
	"github.com/koloni-dev/koloni/api/wire"
)

// queue sends a line that must find no place, and does not wait for it.
func (a *agent) queue(command wire.NewCommand) wire.Command {
	a.t.Helper()
	command.Wait = new(false)
	queued, err := a.Execute(a.t.Context(), command)
	if err != nil || !queued.Queued {
		a.t.Fatalf("want it queued, got %+v, %v", queued, err)
	}
	return queued
}

// occupy takes a place until the returned function is called.
func (a *agent) occupy() (leave func()) {
	a.t.Helper()
	id := a.execute(wire.NewCommand{Command: "sleep 300", Background: true}).ID
	return func() { must(a.t, errorOf(a.person.StopCommand(a.t.Context(), id))) }
}

func (c *controller) awaitLoad(want wire.Load) {
	c.t.Helper()
	eventually(c.t, fmt.Sprintf("the load is %+v", want), func() bool {
		status, err := c.person.Status(c.t.Context())
		must(c.t, err)
		return status.Load == want
	})
}

func TestAFlooderFillsOnlyItsOwnQueue(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.configure("[load]\nrunning = 2\nqueued = 6\n")
	c := u.up()
	flooder, other := c.newAgent(), c.newAgent()
	leave := flooder.occupy()
	var queued []wire.Command
	for i := range 3 {
		queued = append(queued, flooder.queue(wire.NewCommand{Command: fmt.Sprintf("echo %d >> order", i)}))
	}

	const line = `{"command": "echo retried >> order"}`
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, c.url+"/v1/commands", strings.NewReader(line))
	must(t, err)
	request.Header = http.Header{"Authorization": {"Bearer " + flooder.turn.Token}, "Idempotency-Key": {"once"}}
	reply, err := http.DefaultTransport.RoundTrip(request)
	must(t, err)
	if reply.Body.Close(); reply.StatusCode != http.StatusTooManyRequests || reply.Header.Get("Retry-After") == "" || reply.Header.Get("Content-Type") != "application/problem+json" {
		t.Errorf("past the queue: %s, %v", reply.Status, reply.Header)
	}
	requireStatus(t, flooder.send(wire.ReadFile{Path: "README"}).failure(), http.StatusTooManyRequests, "load.queued")
	if refused := c.mcpOverHTTP(flooder.turn.Token, mcpWithSessions).run("true").fails(); !strings.Contains(refused.String(), "try again") {
		t.Errorf("over MCP: %v", refused)
	}

	other.run("echo other >> order").ok()
	u.koloni("run", "--", "true").ok().quiet()
	u.koloni("status").ok().shows("1 running, 3 queued, 3 refused", ", queued")
	stopped, err := c.person.StopCommand(t.Context(), queued[1].ID)
	must(t, err)
	outcomeOf(t, stopped).fails().says("stopped")

	leave()
	flooder.awaitEnd(queued[2])
	retried, err := flooder.Execute(client.WithIdempotencyKey(t.Context(), "once"), wire.NewCommand{Command: "echo retried >> order"})
	must(t, err)
	outcomeOf(t, retried).ok()
	u.sh("cat order").prints("other\n0\n2\nretried\n")
	c.awaitLoad(wire.Load{Refused: 3})
}

func TestWhatWaitsForAPlace(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	const limits = "[load]\nrunning = 2\n"
	u.configure(limits)
	c := u.up()
	a, second := c.newAgent(), c.newAgent()
	leave := a.occupy()

	// It goes with its caller, and with its turn.
	gone := a.send("touch ran")
	c.awaitLoad(wire.Load{Running: 1, Queued: 1})
	gone.hangUp()
	c.awaitLoad(wire.Load{Running: 1})
	a.queue(wire.NewCommand{Command: "touch ran", Background: true})
	a = c.nextTurn(a)
	c.awaitLoad(wire.Load{Running: 1})

	// The person is told why they wait, and can give up.
	leaveSecond := second.occupy()
	run := u.start(u.command(binary, "run", "--", "touch", "ran"))
	run.await("waiting for other commands")
	run.signal(syscall.SIGINT)
	run.wait()
	c.awaitLoad(wire.Load{Running: 2})
	u.configure(limits + "queued = 0\n")
	u.koloni("run", "--", "touch", "ran").exits(wire.ExitFailed).says("koloni is busy", "try again")
	leaveSecond()

	// Its time starts when it runs, and it is judged again then. The last one waits longer than the first may take.
	u.configure(limits)
	timed, denied := a.queue(wire.NewCommand{Command: "sleep 300", TimeoutS: 0.2}), a.queue(wire.NewCommand{Command: "touch ran"})
	lowered := a.queue(wire.NewCommand{Command: "mkdir ran"})
	u.configure(limits + "wait = '300ms'\n[rules]\ndeny = ['touch']\n")
	a.run("ls").exits(wire.ExitFailed).says("no place came free")
	must(t, errorOf(c.person.SetLevel(t.Context(), a.workspace.ID, wire.LevelAsk)))
	leave()
	if ended := a.awaitEnd(timed); ended.Status != wire.StatusTimedOut || ended.DurationMS < 200 {
		t.Errorf("it did not get its time: %+v", ended)
	}
	outcomeOf(t, a.awaitEnd(denied)).exits(wire.ExitRefused).says("touch")
	outcomeOf(t, a.awaitEnd(lowered)).refusedBy("level").says("Send it again").require(!u.exists("ran"), "none of them to run")
}

func TestOneAgentCannotBuryTheInbox(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.configure("[load]\nrunning = 2\ncards = 5\n")
	c := u.up()
	flooder, other := c.agentAt(wire.LevelAsk), c.agentAt(wire.LevelAsk)
	ask := func(line string) error {
		return errorOf(flooder.Execute(t.Context(), wire.NewCommand{Command: line, Wait: new(false)}))
	}
	for range 3 {
		must(t, ask("touch same"))
	}
	requireStatus(t, ask("touch same"), http.StatusTooManyRequests, "the same question")
	must(t, ask("touch 4"))
	must(t, ask("touch 5"))
	requireStatus(t, ask("touch 6"), http.StatusTooManyRequests, "load.cards")
	c.requireCards(5)

	// Cards hold no place.
	c.awaitLoad(wire.Load{})
	other.asks("level", "touch other").allow().ok()
}

func TestYesToAllDoesNotOverfillTheQueue(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.configure("[load]\nrunning = 2\nqueued = 2\n")
	c := u.up()
	a := c.newAgent()
	leave := a.occupy()
	must(t, errorOf(c.person.SetLevel(t.Context(), a.workspace.ID, wire.LevelAsk)))
	first, second := a.asks("level", "touch first"), a.asks("level", "touch second")
	for _, r := range []*request{first, second} {
		must(t, errorOf(c.person.Decide(t.Context(), r.card.ID, wire.CardDecision{Answer: wire.AnswerAllow})))
	}
	c.awaitLoad(wire.Load{Running: 1, Queued: 2})
	requireStatus(t, errorOf(a.Execute(t.Context(), wire.NewCommand{Command: "touch third", Wait: new(false)})), http.StatusTooManyRequests, "load.queued")
	leave()
	first.wait().ok()
	second.wait().ok()
	a.asks("level", "touch third").allow().ok()
}

func TestSubAgentsUseTheirParentsShare(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.configure("[load]\nrunning = 2\ncards = 1\n")
	c := u.up()
	parent := c.agentOnBranch(wire.LevelFullAuto, wire.Grants{})
	child, asker := parent.child(wire.NewChild{}), parent.child(wire.NewChild{Level: wire.LevelAsk})
	sibling := parent.child(wire.NewChild{Level: wire.LevelAsk})
	asker.asks("level", "touch one")
	requireStatus(t, errorOf(sibling.Execute(t.Context(), wire.NewCommand{Command: "touch two", Wait: new(false)})), http.StatusTooManyRequests, "load.cards")

	leave := parent.occupy()
	queued := child.queue(wire.NewCommand{Command: "echo ran"})
	leave()
	outcomeOf(t, child.awaitEnd(queued)).ok().prints("ran\n")
	c.awaitLoad(wire.Load{})
}

func TestAStalledReaderHoldsUpNobody(t *testing.T) {
	t.Parallel()
	c := newUser(t).up()
	flooder, other := c.newAgent(), c.newAgent()
	stall := func(token string) int {
		conn, err := net.Dial("tcp", strings.TrimPrefix(c.url, "http://"))
		must(t, err)
		t.Cleanup(func() { conn.Close() })
		fmt.Fprintf(conn, "GET /v1/events HTTP/1.1\r\nHost: %s\r\nAuthorization: Bearer %s\r\n\r\n", conn.RemoteAddr(), token)
		var status int
		_, err = fmt.Fscanf(bufio.NewReader(conn), "HTTP/1.1 %d", &status)
		must(t, err)
		return status
	}
	stall(c.key)
	open := 0
	for open < 100 && stall(flooder.turn.Token) == http.StatusOK {
		open++
	}
	if open != 16 {
		t.Errorf("an agent can open %d streams", open)
	}
	// The person's terminal has stopped too.
	unread, terminal, err := os.Pipe()
	must(t, err)
	defer unread.Close()
	defer terminal.Close()
	run := c.user.command(binary, "run", "--", "yes")
	run.Stdout = terminal
	c.user.start(run)
	c.awaitLoad(wire.Load{Running: 1})

	until, census := follow(t, other.Client), newCensus(c)
	before := census.take()
	other.run("echo before").prints("before\n")
	const flood = 256 << 20
	if got := flooder.execute(wire.NewCommand{Command: fmt.Sprintf("yes | head -c %d", flood)}); got.StdoutBytes != flood {
		t.Errorf("the flood wrote %d bytes: %s", got.StdoutBytes, got.Reason)
	}
	if heard := until(wire.EventCommandEnded); len(heard) != 3 || heard[1].Text != "before\n" {
		t.Errorf("the other agent heard %+v", heard)
	}
	if after := census.take(); (after.controllerKiB-before.controllerKiB)<<10 > flood/2 {
		t.Errorf("from %v to %v", before, after)
	}
}

func TestTheRecordIsPrunedAsItGrows(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.configure("[record]\nsize = '1m'\n")
	c := u.up()
	a := c.newAgent()
	const long = "head -c 200000 /dev/zero | tr '\\0' x"
	first, _, third := a.execute(wire.NewCommand{Command: long}), a.run(long), a.execute(wire.NewCommand{Command: long})
	u.koloni("log", first.ID).ok().shows(first.Stdout)
	u.koloni("log", third.ID).ok().lacks("xxxx").require(len(third.Stdout) == 200000, "the reply to be whole")
	for range 3 {
		a = c.nextTurn(a)
		a.run(long).ok()
		a.run(long).ok()
	}
	eventually(t, "the oldest is pruned", func() bool { return errorOf(c.person.Command(t.Context(), first.ID)) != nil })
	live, err := a.Commands(t.Context(), wire.CommandQuery{Turn: a.turn.ID})
	if err != nil || len(live.Items) != 2 {
		t.Errorf("the live turn has %d commands, %v", len(live.Items), err)
	}
}

func TestLargeCardsCountAsTheRecordsGrowth(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.configure("[record]\nsize = '1m'\n")
	c := u.up()
	a := c.agentAt(wire.LevelAsk)
	first := a.execute(wire.NewCommand{Command: "ls"})
	a = c.nextTurn(a)
	for range 3 {
		waiting, err := a.Execute(t.Context(), wire.NewCommand{Command: "tee file", Stdin: strings.Repeat("x", 500_000), Wait: new(false)})
		must(t, err)
		must(t, errorOf(a.StopCommand(t.Context(), waiting.ID)))
	}
	// After a minute the controller would prune in any case.
	if !within(patience/2, func() bool { return errorOf(c.person.Command(t.Context(), first.ID)) != nil }) {
		t.Error("the record is past its size, and nothing is pruned")
	}
}

func TestGCPrunesByAge(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.koloni("run", "--", "echo", "ancient").ok()
	record, err := sql.Open("sqlite", u.koloniHome+"/state/record.db")
	must(t, err)
	must(t, errorOf(record.Exec("UPDATE commands SET id = 'cmd_a' || substr(id, 6)"))) // An id begins with its time, and this is before 2019.
	must(t, record.Close())
	u.koloni("run", "--", "echo", "recent").ok()

	u.koloni("gc", "--dry-run").ok()
	u.koloni("log").ok().shows("ancient", "recent")
	u.koloni("gc").ok().shows("record.age")
	u.koloni("log").ok().shows("recent").lacks("ancient")
}
