package e2e

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/koloni-dev/koloni/api/client"
	"github.com/koloni-dev/koloni/api/wire"
)

// newKey makes a key with these flags, and returns a client that holds it.
func (c *controller) newKey(flags ...string) *client.Client {
	c.t.Helper()
	return c.person.WithToken(strings.TrimSpace(c.user.koloni(append([]string{"keys", "create"}, flags...)...).ok().stdout))
}

// as is the same controller, with another client in the person's place.
func (c *controller) as(holder *client.Client) *controller {
	other := *c
	other.person = holder
	return &other
}

func TestEachRoleDoesOnlyItsOwnWork(t *testing.T) {
	u := newUser(t)
	c, ctx := u.up(), t.Context()
	for role, may := range map[string][]string{
		"approver":     {"list cards", "answer"},
		"orchestrator": {"list cards", "read the record", "make a workspace", "start a turn", "end a turn"},
		"viewer":       {"list cards", "read the record"},
	} {
		key, a := c.newKey("--role", role), c.agentAt(wire.LevelAsk)
		waiting := a.asks("level", "touch "+role)
		for _, attempt := range []struct {
			name string
			err  error
		}{
			{"list cards", errorOf(key.Cards(ctx, wire.CardQuery{}))},
			{"read the record", errorOf(key.Commands(ctx, wire.CommandQuery{}))},
			{"answer", errorOf(key.Decide(ctx, waiting.card.ID, wire.CardDecision{Answer: wire.AnswerDeny}))},
			{"make a workspace", errorOf(key.CreateWorkspace(ctx, wire.NewWorkspace{Project: u.project, InPlace: true}))},
			{"start a turn", errorOf(key.StartTurn(ctx, c.newWorkspace("").ID, wire.NewTurn{}))},
			{"end a turn", errorOf(key.EndTurn(ctx, a.turn.ID))},
			{"run a command", errorOf(key.Execute(ctx, wire.NewCommand{Command: "true"}))},
			{"make a key", errorOf(key.CreateKey(ctx, wire.NewKey{Role: wire.RoleApprover}))},
			{"add a rule", errorOf(key.AddRule(ctx, wire.NewRule{Project: u.project, Effect: wire.RuleAllow, Pattern: "touch"}))},
			{"trust", errorOf(key.Trust(ctx, wire.TrustDecision{Project: u.project}))},
			{"accept a held file", key.DecideHeld(ctx, wire.HeldDecision{Project: u.project, Path: ".envrc", Answer: "accept"})},
			{"stop the controller", key.Shutdown(ctx)},
		} {
			if allowed := slices.Contains(may, attempt.name); allowed != (attempt.err == nil) {
				t.Errorf("as %s, %s: %v", role, attempt.name, attempt.err)
			} else if !allowed {
				requireStatus(t, attempt.err, http.StatusForbidden)
			}
		}
		if role == "approver" {
			c.requireCard(waiting.card.ID, wire.CardDenied, "key:approver")
		}
	}
}

func TestAnApproversKeyIsLimitedByProjectAndKind(t *testing.T) {
	u := newUser(t)
	c := u.up()
	bot := c.newKey("--role", "approver", "--name", "bot", "--project", ".", "--kind", "command")
	until := follow(t, bot)
	a := c.agentAt(wire.LevelAsk)
	others := []*request{a.asks("level", wire.WriteFile{Path: "written"}), c.in(u.elsewhere()).agentAt(wire.LevelAsk).asks("level", "touch ran")}
	own := a.asks("level", "touch ran")

	page, err := bot.Cards(t.Context(), wire.CardQuery{})
	must(t, err)
	if heard := until(wire.EventCardRaised); len(page.Items) != 1 || page.Items[0].ID != own.card.ID || len(heard) != 1 || heard[0].Card != own.card.ID {
		t.Errorf("the key lists %+v and hears %+v", page.Items, heard)
	}
	yes := wire.CardDecision{Answer: wire.AnswerAllow}
	for _, other := range others {
		requireStatus(t, errorOf(bot.Card(t.Context(), other.card.ID)), http.StatusNotFound)
		requireStatus(t, errorOf(bot.Decide(t.Context(), other.card.ID, yes)), http.StatusNotFound)
		other.deny()
	}
	must(t, errorOf(bot.Decide(t.Context(), own.card.ID, yes)))
	own.wait().ok()
	c.requireCard(own.card.ID, wire.CardAllowed, "key:bot")
}

func TestAnOrchestratorsKeyCannotGetRoundCards(t *testing.T) {
	u := newUser(t)
	c, ctx := u.up(), t.Context()
	key := c.newKey("--role", "orchestrator", "--project", ".", "--level", "auto-edit")
	a := c.as(key).agentAt(wire.LevelAutoEdit)
	a.run(wire.WriteFile{Path: "written"}).ok()
	waiting := a.asks("level", "touch ran")
	requireStatus(t, errorOf(key.Decide(ctx, waiting.card.ID, wire.CardDecision{Answer: wire.AnswerAllow})), http.StatusForbidden)

	other, secret := u.elsewhere(), wire.Grants{Read: []string{".env"}}
	for _, request := range []wire.NewWorkspace{{Project: u.project, Level: wire.LevelFullAuto}, {Project: u.project, Grants: secret}, {Project: other.project}} {
		request.InPlace = true
		requireStatus(t, errorOf(key.CreateWorkspace(ctx, request)), http.StatusForbidden)
	}
	requireStatus(t, errorOf(key.StartTurn(ctx, c.newWorkspace(wire.LevelAsk).ID, wire.NewTurn{Grants: secret})), http.StatusForbidden)
	requireStatus(t, errorOf(key.StartTurn(ctx, c.newWorkspace(wire.LevelFullAuto).ID, wire.NewTurn{})), http.StatusForbidden)
	foreign := c.in(other).newAgent().run("true").action
	requireStatus(t, errorOf(key.Command(ctx, foreign.ID)), http.StatusNotFound)
	requireStatus(t, key.DeleteWorkspace(ctx, foreign.Workspace), http.StatusNotFound)

	u.koloni("keys", "revoke", "orchestrator").ok()
	c.requireNo(waiting.card, wire.CardWithdrawn)
	requireStatus(t, a.send("true").failure(), http.StatusUnauthorized)
}

func TestAKeyLastsUntilItIsRevoked(t *testing.T) {
	u := newUser(t)
	var key wire.Key
	u.koloni("keys", "create", "--role", "viewer", "--name", "board", "--json").ok().decode(&key)
	u.koloni("keys", "create", "--role", "approver", "--name", "board").exits(wire.ExitFailed).prints("").says("already")
	c := u.up().restart()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	events, err := c.person.WithToken(key.Key).Events(ctx, 0)
	must(t, err)
	defer events.Close()
	c.newAgent().run("echo " + key.Key).ok().lacks(key.Key)
	u.koloni("keys", "list").ok().shows(key.ID, "board", "viewer").lacks(key.Key)
	u.sh("grep -rlsF " + key.Key + " $KOLONI_HOME").prints("")

	u.koloni("keys", "revoke", "board").ok()
	for err == nil {
		_, err = events.Next()
	}
	must(t, ctx.Err())
	requireStatus(t, errorOf(c.person.WithToken(key.Key).Cards(ctx, wire.CardQuery{})), http.StatusUnauthorized)
	requireStatus(t, errorOf(c.restart().person.WithToken(key.Key).Cards(ctx, wire.CardQuery{})), http.StatusUnauthorized)
}

func TestAnOrchestratorCannotGoRoundCards(t *testing.T) {
	u := newUser(t)
	u.write(".github/x.yml", "")
	u.write("sub/file", "")
	u.write(u.home+"/.config/autostart/x", "")
	c, ctx := u.up(), t.Context()
	key := c.newKey("--role", "orchestrator")
	for _, project := range []string{u.path(".github"), u.path(".git/hooks"), u.path("sub"), u.home + "/.config/autostart"} {
		requireStatus(t, errorOf(key.CreateWorkspace(ctx, wire.NewWorkspace{Project: project, InPlace: true})), http.StatusForbidden, "only a key that names it")
	}
	with := func(name, value string) wire.NewTurn {
		return wire.NewTurn{Grants: wire.Grants{Env: map[string]string{name: value}}}
	}
	own := c.as(key).newWorkspace(wire.LevelAsk)
	requireStatus(t, errorOf(key.StartTurn(ctx, own.ID, with("BASH_ENV", "./planted"))), http.StatusForbidden, "BASH_ENV")
	requireStatus(t, errorOf(key.StartTurn(ctx, own.ID, with("CI", "a[$(./planted)]"))), http.StatusForbidden, "CI")
	must(t, errorOf(key.StartTurn(ctx, own.ID, with("CI", "true"))))

	granted, err := c.person.CreateWorkspace(ctx, wire.NewWorkspace{Project: u.project, InPlace: true, Grants: wire.Grants{Write: []string{".github"}}})
	must(t, err)
	requireStatus(t, errorOf(key.StartTurn(ctx, granted.ID, wire.NewTurn{})), http.StatusForbidden, "page key")
}
