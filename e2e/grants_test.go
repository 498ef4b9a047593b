package e2e

// How network grants and their cards hold up when things overlap, fail or end.
// Every name that is reached is a service on loopback.

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/testenv"
)

// postToService needs a grant to send, which a service alone is not.
const postToService = "curl -fsS -d x http://svc.test/"

// newServedUser returns a user with curl, and a server for them to map as svc.test.
func newServedUser(t *testing.T) (*user, *mock) {
	t.Helper()
	t.Parallel()
	testenv.Program(t, "curl", "curl")
	return newUser(t), mockHTTP(t, anyPort, replyWith("ok"))
}

// servedWorkspace has server as svc.test in all its turns, and between them.
func (c *controller) servedWorkspace(server *mock) wire.Workspace {
	c.t.Helper()
	workspace, err := c.person.CreateWorkspace(c.t.Context(), wire.NewWorkspace{
		Project: c.user.project, InPlace: true, Level: wire.LevelFullAuto, Grants: wire.Grants{Service: []string{server.as("svc.test:80")}},
	})
	must(c.t, err)
	return workspace
}

// holdRequests sets up a post-hook that keeps each request for a host from ending, until release is called.
func (u *user) holdRequests() (held, release func()) {
	u.configure(u.hook(wire.HookPost, `#!/bin/sh
grep -q '"action":"network"' || exit 0
touch ~/held
while [ -e ~/hold ]; do sleep 0.02; done`))
	u.write(u.home+"/hold", "")
	held = func() { eventually(u.t, "the hook runs", func() bool { return u.exists(u.home + "/held") }) }
	return held, func() { must(u.t, os.Remove(u.home+"/hold")) }
}

func TestACardNamesTheServicesThatItWouldOpen(t *testing.T) {
	u, server := newServedUser(t)
	a := u.up().agentWith("--service", server.as("search.corp.test:9200"), "--service", server.as("other.test:9200"))
	card := a.call(wire.NetworkRequest{Host: "*.corp.test", Send: true}).forHost("*.corp.test").card
	for _, text := range []string{card.Reasons[0].Why, card.Offers[0].Label, card.Offers[1].Label} {
		if !strings.Contains(text, server.as("search.corp.test:9200")) || strings.Contains(text, "other.test") {
			t.Errorf("the card says %q", text)
		}
	}
}

func TestATurnsGrantsEndBeforeItsActionsHaveClearedUp(t *testing.T) {
	for name, end := range map[string]func(a *agent){
		"ended": func(a *agent) { _, _ = a.person.EndTurn(a.t.Context(), a.turn.ID) },
		"by the canary": func(a *agent) {
			_, _ = a.perform(a.t.Context(), unseen("curl http://svc.test/$"+canaryName))
		},
	} {
		t.Run(name, func(t *testing.T) {
			u, server := newServedUser(t)
			echo := mockTCP(t, anyPort, echoBytes)
			held, release := u.holdRequests()
			a := u.up().agentWith("--service", server.as("svc.test:80"), "--service", echo.as("echo.test:7000"))
			defer release()
			a.execute(wire.NewCommand{Background: true, Command: unseen(`exec 3<>/dev/tcp/echo.test/7000; printf '\1ping\n' >&3; ` + longSleep())})
			eventually(t, "it connects", func() bool { return echo.open.Load() == 1 })
			a.call(wire.NetworkRequest{Host: "other.test"}).forHost("other.test")

			go end(a)
			held()
			// The hook's own time limit must not be what ends the turn.
			if !within(patience/2, func() bool { return echo.open.Load() == 0 }) {
				t.Fatal("the connection outlasts its turn")
			}
			server.requireHeard()
		})
	}
}

func TestAPublishedPortClosesWithItsTurnThoughTheSettingsAreAtFault(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	c := u.up()
	// A port that the kernel never hands out by itself, so that no other test takes it meanwhile.
	port, address := 0, ""
	for free := false; !free; {
		port = 20000 + rand.IntN(10000)
		address = fmt.Sprintf("127.0.0.1:%d", port)
		if listener, err := net.Listen("tcp", address); err == nil {
			free = listener.Close() == nil
		}
	}
	a := c.agentGranted(wire.Grants{Publish: []int{port}})
	a.execute(wire.NewCommand{Background: true, Command: unseen(longSleep())})
	if listener, err := net.Listen("tcp", address); !errors.Is(err, syscall.EADDRINUSE) {
		t.Fatalf("want the port taken, got %v, %v", listener, err)
	}
	u.configure("publish = [" + c.url[strings.LastIndex(c.url, ":")+1:] + "]\n")
	eventually(t, "the settings are refused", func() bool { return a.send("true").failure() != nil })
	a.finishTurn()
	requireClosed(t, address)
}

func TestAYesGetsThroughWhileItsWaitersFillTheWorkspace(t *testing.T) {
	const places = 4
	u, server := newServedUser(t)
	u.configure(fmt.Sprintf("load.running = %d\n", 2*places))
	c := u.up()
	a := c.agentWith("--service", server.as("svc.test:80"))
	post := wire.NewFetch{URL: "http://svc.test/", Method: http.MethodPost, Body: "x"}
	first := a.call(post).forHost("svc.test")
	var fetches sync.WaitGroup
	t.Cleanup(fetches.Wait)
	for range places {
		fetches.Go(func() {
			if got, err := a.Fetch(t.Context(), post); err != nil || got.Result == nil {
				t.Errorf("a fetch gave %+v, %v", got, err)
			}
		})
	}
	eventually(t, "the workspace is full", func() bool {
		status, err := c.person.Status(t.Context())
		return err == nil && status.Load.Queued > 0
	})
	first.decide(wire.AnswerAllow).wait().ok()
	fetches.Wait()
}

func TestAWithdrawnCardDoesNotAnswerForTheNextCommand(t *testing.T) {
	u, server := newServedUser(t)
	held, release := u.holdRequests()
	a := u.up().agentWith("--service", server.as("svc.test:80"))
	first := a.connects(postToService + " & until [ -e stop ]; do sleep 0.01; done")
	u.write("stop", "")
	first.wait().says("the command ended while the card waited")
	held()
	second := a.connects(postToService)
	release()
	second.decide(wire.AnswerAllow).wait().ok().prints("ok")
}

func TestARefusalBetweenTurnsDoesNotHoldInTheNext(t *testing.T) {
	u, server := newServedUser(t)
	c := u.up()
	a := c.newTurn(c.servedWorkspace(server), wire.NewTurn{})
	a.execute(wire.NewCommand{Background: true, Command: unseen(`until [ -e go ]; do sleep 0.01; done; until ` + postToService + `; do touch refused; sleep 0.02; done; touch sent`)})
	a.finishTurn()
	u.write("go", "")
	eventually(t, "it is refused", func() bool { return u.exists("refused") })

	c.newTurn(a.workspace, wire.NewTurn{})
	eventually(t, "it raises a card", func() bool { return len(c.allCards()) == 1 })
	must(t, errorOf(c.person.Decide(t.Context(), c.allCards()[0].ID, wire.CardDecision{Answer: wire.AnswerAllow})))
	eventually(t, "it gets through", func() bool { return u.exists("sent") })
}

func TestLargeFetchesTakeTurnsButNotBehindACard(t *testing.T) {
	t.Parallel()
	finish := make(chan struct{})
	server := mockHTTP(t, anyPort, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		select {
		case <-finish:
		case <-r.Context().Done():
		}
	}))
	a := newUser(t).up().agentWith("--service", server.as("svc.test:80"))
	large := func(method, path string) *request {
		return a.call(wire.NewFetch{URL: "http://svc.test" + path, Method: method, MaxBytes: wire.MaxFetchBytes, TimeoutS: 600})
	}
	asking := large(http.MethodDelete, "/asking").forHost("svc.test")
	first := large(http.MethodGet, "/first")
	eventually(t, "a granted fetch passes the one that waits", func() bool { return len(server.heard()) == 1 })
	second := large(http.MethodGet, "/second")
	asking.decide(wire.AnswerAllow)
	if within(500*time.Millisecond, func() bool { return len(server.heard()) > 1 }) {
		t.Fatal("two fetches of the largest size run at once")
	}
	close(finish)
	for _, r := range []*request{asking, first, second} {
		r.wait().ok()
	}
}

func TestABodyThatComesAfterItsWorkspaceIsGoneIsRefused(t *testing.T) {
	t.Parallel()
	c := newUser(t).up()
	for path, body := range map[string]string{
		"/v1/commands": `{"command": "true"}`, "/v1/fetch": `{"url": "http://svc.test/"}`,
		"/v1/network-requests": `{"host": "svc.test"}`, "/v1/secret-requests": `{"name": "TOKEN", "reason": "To sign"}`,
	} {
		a, address := c.newAgent(), strings.TrimPrefix(c.url, "http://")
		conn, err := net.Dial("tcp", address)
		must(t, err)
		defer conn.Close()
		replies := bufio.NewReader(conn)
		exchange := func(text string, want int) {
			must(t, errorOf(io.WriteString(conn, text)))
			reply, err := http.ReadResponse(replies, nil)
			must(t, err)
			if reply.Body.Close(); reply.StatusCode != want {
				t.Fatalf("want the status %d from %s, got %s", want, path, reply.Status)
			}
		}
		// The controller asks for the body once it has accepted the token.
		exchange(fmt.Sprintf("POST %s HTTP/1.1\r\nHost: %s\r\nAuthorization: Bearer %s\r\nExpect: 100-continue\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n",
			path, address, a.turn.Token, len(body)), http.StatusContinue)
		must(t, c.person.DeleteWorkspace(t.Context(), a.workspace.ID))
		exchange(body, http.StatusConflict)
	}
}

func TestOnlyTheGrantThatFailsIsTakenBack(t *testing.T) {
	u, server := newServedUser(t)
	u.needPython()
	c := u.up()
	a := c.newAgent()
	_, ask := a.serve()
	taken := server.as("localhost:" + ask[strings.LastIndex(ask, "/")+1:])
	add := func(access wire.Access, target string) error {
		return errorOf(c.person.AddNetworkGrant(t.Context(), wire.NewNetworkGrant{Project: u.project, Access: access, Target: target}))
	}
	must(t, add(wire.AccessFetch, "old.test"))
	if add(wire.AccessService, taken) == nil {
		t.Fatal("a service was mapped to a port that is in use inside")
	}
	u.koloni("grants").ok().shows("old.test").lacks(taken)
	a.run("true").ok()

	u.configure(fmt.Sprintf("service = [%q]\n", taken))
	eventually(t, "the settings fail in the workspace", func() bool { return a.send("true").failure() != nil })
	must(t, errors.Join(add(wire.AccessFetch, "old.test"), add(wire.AccessFetch, "new.test"), add(wire.AccessService, server.as("svc.test:80"))))
	u.koloni("grants").ok().shows("old.test", "new.test", "svc.test")
}

// With a binary that was built with -race, this is also the test for data races.
func TestTurnsCardsAndGrantsChangeUnderCommandsThatConnect(t *testing.T) {
	u, server := newServedUser(t)
	c, echo := u.up(), mockTCP(t, anyPort, echoBytes)
	ctx, stop := context.WithCancel(t.Context())
	var others sync.WaitGroup
	defer others.Wait()
	defer stop()
	repeat := func(step func(round int)) {
		others.Go(func() {
			for round := 0; ctx.Err() == nil; round++ {
				step(round)
				time.Sleep(time.Millisecond)
			}
		})
	}
	// Each of these calls can lose to the end of a card, a grant or a turn.
	repeat(func(round int) {
		page, _ := c.person.Cards(ctx, wire.CardQuery{State: wire.CardPending})
		for _, card := range page.Items {
			_, _ = c.person.Decide(ctx, card.ID, wire.CardDecision{Answer: []wire.Answer{wire.AnswerAllow, wire.AnswerWorkspace, wire.AnswerDeny, wire.AnswerAlways}[round%4]})
		}
	})
	revokeAll := func(ctx context.Context) {
		grants, _ := c.person.NetworkGrants(ctx, u.project)
		for _, g := range grants {
			if g.Access != wire.AccessService {
				_ = c.person.RevokeNetworkGrant(ctx, g.ID)
			}
		}
	}
	repeat(func(int) {
		_, _ = c.person.AddNetworkGrant(ctx, wire.NewNetworkGrant{Project: u.project, Access: wire.AccessFetch, Target: "svc.test"})
		revokeAll(ctx)
	})

	const workspaces = 2
	var agents []*agent
	for range workspaces {
		a := c.newTurn(c.servedWorkspace(server), wire.NewTurn{})
		must(t, errorOf(c.person.AddNetworkGrant(ctx, wire.NewNetworkGrant{Workspace: a.workspace.ID, Access: wire.AccessService, Target: echo.as("echo.test:7000")})))
		a.send(wire.NewCommand{Background: true, Command: unseen(`exec 3<>/dev/tcp/echo.test/7000; printf '\1ping\n' >&3; while :; do ` + postToService + `; sleep 0.05; done`)}).wait()
		agents = append(agents, a)
	}
	eventually(t, "the lasting connections are open", func() bool { return echo.open.Load() == workspaces })
	for range 8 {
		for i, a := range agents {
			sent := []*request{
				a.send(unseen(postToService)), a.send(unseen("curl -fsS http://svc.test/$TOKEN")),
				a.call(wire.NewFetch{URL: "http://svc.test/", Method: http.MethodPut}), a.call(wire.NetworkRequest{Host: "svc.test", Send: true}),
			}
			sent[i].wait()
			a.finishTurn()
			agents[i] = c.newTurn(a.workspace, wire.NewTurn{Grants: byValue(madeUpSecret())})
			for _, r := range sent {
				if problem, is := errors.AsType[*wire.Problem](r.failure()); r.err != nil && (!is || problem.Status >= http.StatusInternalServerError) {
					t.Fatalf("%v failed: %v", r.what, r.err)
				}
			}
		}
	}
	stop()
	others.Wait()
	if open := echo.open.Load(); open != workspaces {
		t.Errorf("only %d of the connections that rest on lasting grants are open", open)
	}
	for _, a := range agents {
		a.finishTurn()
	}
	for _, card := range c.allCards() {
		if card.State == wire.CardPending {
			t.Errorf("a card outlasts its turn: %+v", card)
		}
	}
	c.signal(syscall.SIGTERM)
	c.wait().ok().lacks("DATA RACE").lacks("panic")
}
