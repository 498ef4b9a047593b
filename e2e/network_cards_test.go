package e2e

import (
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/koloni-dev/koloni/api/wire"
)

const getDocs = "curl -fsS https://docs.example/page"

func TestAConnectionWaitsForItsCardAndGoesOnAfterAYes(t *testing.T) {
	onAnInternet(t, func(_ *testing.T, w *internet) {
		u := w.newUser()
		c := u.up()
		a, docs := c.newAgent(), w.site("docs.example", replyWith("page\n"))
		mockTCP(w.t, w.host("db.example")+":7000", echoBytes)

		web := a.asks("network", "curl -fsS -w '%{num_connects}' 'https://docs.example/page?private=query'")
		if card := web.card; card.Kind != wire.CardNetwork || card.Host != "docs.example" || card.Port != 443 || card.Send ||
			card.Request != "GET https://docs.example/page" || !strings.HasPrefix(card.Command, "curl ") {
			w.t.Fatalf("the card is %+v", card)
		}
		u.koloni("cards").ok().shows("docs.example")
		w.requireAsked()
		docs.requireUntouched()
		u.koloni("approve", web.card.ID).ok()
		web.wait().ok().prints("page\n1").quiet()
		a.runUnseen(getDocs).ok().prints("page\n")

		if tested.runtime == "gvisor" { // where another port needs its grant beforehand
			a.runUnseen(exchange("db.example", 7000)).fails().says("refused")
			w.requireAsked("docs.example")
			return
		}
		// What the client wrote while it waited is not lost.
		raw := a.connects(exchange("db.example", 7000))
		if card := raw.card; card.Host != "db.example" || card.Port != 7000 || !card.Send {
			w.t.Fatalf("the card is %+v", card)
		}
		w.requireAsked("docs.example")
		raw.decide(wire.AnswerAllow).wait().ok().prints("ping\n")
		u.koloni("log").ok().shows("docs.example:443", "db.example:7000")
	})
}

func TestManyConnectionsMakeOneCard(t *testing.T) {
	onAnInternet(t, func(t *testing.T, w *internet) {
		u := w.newUser()
		c := u.up()
		a := c.newAgent()
		mockHTTP(t, w.host("docs.example")+":80", replyWith("page"))
		const twenty = `for i in {10..29}; do eval "exec $i<>/dev/tcp/docs.example/80"; printf 'GET / HTTP/1.0\r\nHost: docs.example\r\n\r\n' >&$i; done
			mktemp -p . sent.XXXX > /dev/null; for i in {10..29}; do cat <&$i; echo; done | grep -cx page`
		first, second := a.connects(twenty), a.send(unseen(twenty))
		eventually(t, "all requests are sent", func() bool { return u.sh("ls sent.* | wc -l").stdout == "2\n" })
		first.decide(wire.AnswerAllow).wait().ok().prints("20\n")
		second.wait().ok().prints("20\n")
		c.requireCards(1)
	})
}

func TestANoReachesTheToolAndItsRetriesRaiseNoCard(t *testing.T) {
	onAnInternet(t, func(t *testing.T, w *internet) {
		c := w.newUser().up()
		a, docs := c.newAgent(), w.site("docs.example", replyWith("page\n"))
		database := mockTCP(t, w.host("db.example")+":7000", echoBytes)

		// These clients have no time limit, so only the refusal ends them.
		web := a.connects("for i in 1 2 3; do curl -sS -w '%{http_code}\n' https://docs.example/; done")
		_, err := c.person.Decide(t.Context(), web.card.ID, wire.CardDecision{Answer: wire.AnswerDeny, Message: "use the vendored copy"})
		must(t, err)
		result := web.withoutCard().lacksGrant("docs.example:443").says("use the vendored copy", "POST /v1/network-requests").shows("use the vendored copy")
		result.require(strings.Count(result.stdout, "403\n") == 3, "a 403 for each try")
		a.connects(exchange("db.example", 7000) + " || " + exchange("db.example", 7000)).decide(wire.AnswerDeny).withoutCard().fails().lacksGrant("db.example:7000")
		c.requireCards(2)
		docs.requireUntouched()
		database.requireUntouched()
		w.requireAsked()

		a.connects(getDocs).decide(wire.AnswerAllow).wait().ok().prints("page\n")
	})
}

func TestAYesToFetchingIsNoYesToSending(t *testing.T) {
	onAnInternet(t, func(t *testing.T, w *internet) {
		a, docs := w.newUser().up().newAgent(), w.site("docs.example", replyWith("page\n"))
		r := a.connects(getDocs + " && curl -fsS -d note https://docs.example/notes").decide(wire.AnswerAllow)
		if !r.raisesCard() || !r.card.Send || r.card.Request != "POST https://docs.example/notes" {
			t.Fatalf("the second card is %+v", r.card)
		}
		docs.requireHeard("GET docs.example/page")
		r.decide(wire.AnswerAllow).wait().ok().prints("page\npage\n")
		if body := docs.heard()[1].body.String(); body != "note" {
			t.Errorf("the server got the body %q", body)
		}
	})
}

func TestAYesLastsAsLongAsItSays(t *testing.T) {
	onAnInternet(t, func(_ *testing.T, w *internet) {
		u := w.newUser()
		c := u.up()
		first := c.newAgent()
		answers := []wire.Answer{wire.AnswerAllow, wire.AnswerWorkspace, wire.AnswerAlways}
		get := func(answer wire.Answer) string { return "curl -fsS https://" + string(answer) + ".example/" }
		for _, answer := range answers {
			w.site(string(answer)+".example", replyWith("page\n"))
			first.connects(get(answer)).decide(answer).wait().ok()
		}
		holds := func(a *agent, kept ...wire.Answer) {
			w.t.Helper()
			for _, answer := range answers {
				if slices.Contains(kept, answer) {
					a.runUnseen(get(answer)).ok().prints("page\n")
				} else {
					a.connects(get(answer)).decide(wire.AnswerDeny).wait().fails()
				}
			}
		}
		holds(first, answers...)
		holds(c.newAgent(), wire.AnswerAlways)
		holds(c.in(u.elsewhere()).newAgent())
		holds(c.nextTurn(first), wire.AnswerWorkspace, wire.AnswerAlways)
		u.inside(get(wire.AnswerAlways)).fails().says("--net always.example")

		c = c.restart()
		holds(c.newTurn(first.workspace, wire.NewTurn{}), wire.AnswerWorkspace, wire.AnswerAlways)
		must(w.t, c.person.DeleteWorkspace(w.t.Context(), first.workspace.ID))
		u.koloni("grants").ok().shows("always.example").lacks("workspace.example").lacks("allow.example")
	})
}

func TestAnAgentAsksAhead(t *testing.T) {
	onAnInternet(t, func(t *testing.T, w *internet) {
		c := w.newUser().up()
		a := c.newAgent()
		w.site("docs.corp.example", replyWith("page\n"))
		wanted := wire.NetworkRequest{Host: "*.corp.example", Reason: "to read the manual"}

		a.call(wanted).forHost(wanted.Host).deny()
		r := a.call(wanted).forHost(wanted.Host)
		if r.card.Host != wanted.Host || r.card.Reason != wanted.Reason {
			t.Fatalf("the card is %+v", r.card)
		}
		r.allow().ok()
		w.requireAsked()
		a.call(wanted).withoutCard().ok().allowedBy("grant")
		a.runUnseen("curl -fsS https://docs.corp.example/").ok().prints("page\n")

		wanted.Send = true
		a.call(wanted).forHost(wanted.Host).deny()
		a.call(wire.NetworkRequest{Host: "localhost", Port: 5432}).withoutCard().refusedBy("public-only").says("--service localhost:5432=127.0.0.1:5432")
		requireStatus(t, errorOf(a.RequestNetwork(t.Context(), wire.NetworkRequest{Host: "*"})), 400)
		requireStatus(t, errorOf(a.AddNetworkGrant(t.Context(), wire.NewNetworkGrant{Turn: a.turn.ID, Access: wire.AccessSend, Target: "docs.example"})), 403)
	})
}

func TestWithNobodyToAnswerAHostIsRefused(t *testing.T) {
	onAnInternet(t, func(t *testing.T, w *internet) {
		c := w.newUser().up()
		docs := w.site("docs.example", replyWith("page\n"))
		a := c.newTurn(c.newWorkspace(wire.LevelFullAuto), wire.NewTurn{Unattended: true})
		result := a.runUnseen(getDocs).fails().says("docs.example", "unattended")
		result.require(result.action.Refusal != nil, "a refusal")
		a.call(wire.NetworkRequest{Host: "docs.example"}).wait().refusedBy("network")
		report, err := a.EndTurn(t.Context(), a.turn.ID)
		must(t, err)
		if len(report.Refused) != 2 || slices.ContainsFunc(report.Refused, func(c wire.Command) bool { return !strings.Contains(c.Reason, "docs.example") }) {
			t.Errorf("the turn's report lists %+v", report.Refused)
		}

		a = c.newTurn(a.workspace, wire.NewTurn{CardTimeoutS: 0.05})
		a.send(unseen(getDocs)).wait().fails().lacksGrant("docs.example:443")
		if !slices.ContainsFunc(c.allCards(), func(card wire.Card) bool { return card.State == wire.CardExpired }) {
			t.Errorf("none has expired of %+v", c.allCards())
		}
		docs.requireUntouched()
		w.requireAsked()
	})
}

func TestACardIsWithdrawnWhenItsCommandEnds(t *testing.T) {
	onAnInternet(t, func(_ *testing.T, w *internet) {
		u := w.newUser()
		c := u.up()
		a, docs := c.newAgent(), w.site("docs.example", replyWith("page\n"))
		r := a.connects(getDocs + " & until [ -e enough ]; do sleep 0.01; done")
		u.write("enough", "")
		r.wait().ok().lacksGrant("docs.example:443").says("ended while the card waited")
		c.requireCard(r.card.ID, wire.CardWithdrawn, "")
		u.koloni("approve", r.card.ID).fails()

		r = a.connects(getDocs)
		a = c.nextTurn(a)
		r.wait().fails()
		c.requireCard(r.card.ID, wire.CardWithdrawn, "")
		docs.requireUntouched()

		// A grant from elsewhere is as good as a yes.
		r = a.connects(getDocs)
		u.koloni("grants", "add", "--net", "docs.example").ok()
		r.wait().ok().prints("page\n").quiet()
		c.requireCard(r.card.ID, wire.CardWithdrawn, "")
	})
}

func TestOpenConnectionsCloseWithTheirGrant(t *testing.T) {
	onAnInternet(t, func(t *testing.T, w *internet) {
		u := w.newUser()
		c := u.up()
		greet := func(conn net.Conn) {
			_, _ = conn.Write([]byte("first\n")) // The client waits for it.
			echoBytes(conn)
		}
		var revoked wire.Page[wire.NetworkGrant]
		servers := map[string]*mock{}
		for _, name := range []string{"turn", "kept", "revoked"} {
			servers[name+" web"] = w.site(name+".example", trickle(nil))
			servers[name+" raw"] = mockTCP(t, w.host(name+".example")+":7000", greet)
		}
		u.koloni("grants", "add", "--net", "kept.example", "--send", "kept.example:7000").ok()
		u.koloni("grants", "add", "--json", "--net", "revoked.example", "--send", "revoked.example:7000").ok().decode(&revoked)
		a := c.agentWith("--net", "turn.example", "--send", "turn.example:7000")
		clients := map[string]wire.Command{}
		for key := range servers {
			name, kind, _ := strings.Cut(key, " ")
			line := map[string]string{"web": "curl -NfsS https://" + name + ".example/", "raw": "cat < /dev/tcp/" + name + ".example/7000"}[kind]
			clients[key] = a.execute(wire.NewCommand{Command: unseen(line), Background: true})
		}
		for _, client := range clients {
			a.awaitPrinted(client, "first\n")
		}
		watcher := &agent{Client: c.person, t: t}
		closes := func(name string) {
			t.Helper()
			for _, key := range []string{name + " web", name + " raw"} {
				eventually(t, key+" has no connection", func() bool { return servers[key].open.Load() == 0 })
				// A download that was cut must not pass for a whole one.
				outcomeOf(t, watcher.awaitEnd(clients[key])).fails()
				delete(servers, key)
			}
			for key, server := range servers {
				if server.open.Load() != 1 {
					t.Fatalf("%s lost its connection along with %s", key, name)
				}
			}
		}
		for _, grant := range revoked.Items {
			u.koloni("grants", "revoke", grant.ID).ok()
		}
		closes("revoked")
		must(t, errorOf(a.EndTurn(t.Context(), a.turn.ID)))
		closes("turn")
	})
}

func TestBetweenTurnsABackgroundCommandRaisesNoCard(t *testing.T) {
	onAnInternet(t, func(t *testing.T, w *internet) {
		u := w.newUser()
		c := u.up()
		docs := w.site("docs.example", replyWith("page\n"))
		w.site("kept.example", replyWith("kept\n"))
		u.koloni("grants", "add", "--net", "kept.example").ok()
		a := c.agentWith("--net", "docs.example")
		late := a.execute(wire.NewCommand{Background: true, Command: unseen("until [ -e go ]; do sleep 0.01; done; curl -fsS https://kept.example/; " + getDocs)})
		must(t, errorOf(a.EndTurn(t.Context(), a.turn.ID)))
		u.write("go", "")
		outcomeOf(t, (&agent{Client: c.person, t: t}).awaitEnd(late)).fails().prints("kept\n").says("docs.example", "rule: network")
		c.requireCards(0)
		docs.requireUntouched()
	})
}

func TestReadOnlyCommandsAndTrialRunsHaveNoNetwork(t *testing.T) {
	onAnInternet(t, func(t *testing.T, w *internet) {
		u := w.newUser()
		c := u.up()
		docs, local := w.site("docs.example", replyWith("page\n")), mockHTTP(t, "127.0.0.1:8000", replyWith("local\n"))
		u.koloni("grants", "add", "--net", "docs.example", "--service", local.as("localhost:8000")).ok()
		const both = getDocs + " || curl -fsS http://localhost:8000/"
		u.write("try", "#!/bin/sh\ntouch tried; "+both+"\n")

		c.newAgent().plantLs().runAsLs(both).fails().prints("")
		r := c.agentAt(wire.LevelAsk).asks("level", "./try")
		trial := r.trial()
		if requirePaths(t, trial.Created, "tried"); *trial.ExitCode == 0 {
			t.Errorf("the trial reached a server: %+v", trial)
		}
		docs.requireUntouched()
		local.requireUntouched()
		w.requireAsked()
		r.allow().ok().prints("page\n")
	})
}
