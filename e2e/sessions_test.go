package e2e

import (
	"net/http"
	"testing"

	"github.com/koloni-dev/koloni/api/wire"
)

func TestASessionActsAsTheLiveTurn(t *testing.T) {
	c := newUser(t).up()
	ctx, w := t.Context(), c.newWorkspace(wire.LevelAsk)
	session, err := c.person.OpenSession(ctx, w.ID, wire.NewSession{})
	must(t, err)
	defer session.Close()
	held := c.person.WithToken(session.Token)
	requireIdle := func() {
		t.Helper()
		requireStatus(t, errorOf(held.Execute(ctx, wire.NewCommand{Command: "ls"})), http.StatusConflict, "no turn is live")
		requireStatus(t, errorOf(held.ReadFile(ctx, wire.ReadFile{Path: "a"})), http.StatusConflict, "no turn is live")
		requireStatus(t, errorOf(held.StartTurn(ctx, w.ID, wire.NewTurn{})), http.StatusForbidden, "needs the page key")
		if standing, err := held.Standing(ctx); err != nil || standing.Workspace.ID != w.ID || standing.Workspace.Turn != "" {
			t.Fatalf("between turns it stands at %+v, %v", standing, err)
		}
	}
	requireIdle()
	requireStatus(t, errorOf(c.person.OpenSession(ctx, w.ID, wire.NewSession{})), http.StatusConflict, "another agent is at work")

	for range 2 {
		a := c.newTurn(w, wire.NewTurn{})
		a.Client = held
		if ran := a.run("echo hi").prints("hi\n").action; ran.Turn != a.turn.ID {
			t.Fatalf("it ran in the turn %s, not in %s", ran.Turn, a.turn.ID)
		}
		asking := a.asks("level", "touch a")
		standing, err := held.Standing(ctx)
		if must(t, err); len(standing.Waiting) != 1 || standing.Waiting[0].Link != c.url+"/#/cards/"+asking.card.ID {
			t.Fatalf("while %s waits it stands at %+v", asking.card.ID, standing)
		}
		requireStatus(t, errorOf(held.Decide(ctx, asking.card.ID, wire.CardDecision{Answer: wire.AnswerAllow})), http.StatusForbidden)
		must(t, errorOf(c.person.EndTurn(ctx, a.turn.ID)))
		asking.wait().says("withdrawn")
		requireIdle()
	}
}

func TestASessionsGrantsAndServersLastBetweenItsTurns(t *testing.T) {
	c := newUser(t).up()
	ctx, w, database := t.Context(), c.newWorkspace(wire.LevelFullAuto), mockTCP(t, "127.0.0.1:0", echoBytes)
	grants := wire.Grants{Env: map[string]string{"MODE": "dev"}, Service: []string{database.as("localhost:5432")}}
	session, err := c.person.OpenSession(ctx, w.ID, wire.NewSession{Grants: grants})
	must(t, err)
	defer session.Close()
	key, err := c.person.CreateKey(ctx, wire.NewKey{Role: wire.RoleOrchestrator})
	must(t, err)
	requireStatus(t, errorOf(c.person.WithToken(key.Key).StartTurn(ctx, w.ID, wire.NewTurn{})), http.StatusConflict, "the person's own agent")

	server, first := longSleep(), c.newTurn(w, wire.NewTurn{})
	first.execute(wire.NewCommand{Command: server, Background: true})
	must(t, errorOf(c.person.EndTurn(ctx, first.turn.ID)))
	listed, err := c.person.NetworkGrants(ctx, w.Project)
	if must(t, err); len(listed) != 1 || listed[0].Lifetime != wire.LifetimeSession {
		t.Fatalf("between turns the grants are %+v", listed)
	}
	const connect = "exec 3<>/dev/tcp/localhost/5432 && echo $MODE >&3 && head -1 <&3"
	second := c.newTurn(w, wire.NewTurn{Unattended: true})
	second.runUnseen(connect).prints("dev\n")
	eventually(t, "the server to run in the next turn", func() bool { return processRuns(server) })
	must(t, c.person.RevokeNetworkGrant(ctx, listed[0].ID))
	must(t, errorOf(c.person.EndTurn(ctx, second.turn.ID)))
	c.newTurn(w, wire.NewTurn{Unattended: true}).runUnseen(connect).fails()

	must(t, session.Close())
	eventually(t, "the server to end with the session", func() bool { return !processRuns(server) })
}

func TestADroppedSessionEndsItsTurn(t *testing.T) {
	c := newUser(t).up()
	ctx, w := t.Context(), c.newWorkspace(wire.LevelFullAuto)
	until := follow(t, c.person)
	session, err := c.person.OpenSession(ctx, w.ID, wire.NewSession{Grants: wire.Grants{Net: []string{"example.com"}}})
	must(t, err)
	sleep := longSleep()
	c.newTurn(w, wire.NewTurn{}).execute(wire.NewCommand{Command: sleep, Wait: new(false)})
	eventually(t, "the command to start", func() bool { return processRuns(sleep) })

	must(t, session.Close())
	until(wire.EventTurnEnded)
	eventually(t, "the command to end", func() bool { return !processRuns(sleep) })
	requireStatus(t, errorOf(c.person.WithToken(session.Token).Standing(ctx)), http.StatusUnauthorized)

	eventually(t, "room for another session", func() bool {
		session, err = c.person.OpenSession(ctx, w.ID, wire.NewSession{})
		return err == nil
	})
	if left, err := c.person.NetworkGrants(ctx, w.Project); err != nil || len(left) > 0 {
		t.Fatalf("the first session left the grants %+v, %v", left, err)
	}
	must(t, c.person.DeleteWorkspace(ctx, w.ID))
	<-session.Done()
}
