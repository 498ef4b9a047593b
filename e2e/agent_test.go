package e2e

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/koloni-dev/koloni/api/client"
	"github.com/koloni-dev/koloni/api/wire"
)

// An agent holds the token of a turn.
type agent struct {
	*client.Client
	t         *testing.T
	person    *client.Client
	workspace wire.Workspace
	turn      wire.Turn
	// met is the ids of the cards that the test knows of.
	met []string
}

// newAgent starts a turn in a new workspace, in place in the user's project.
func (c *controller) newAgent() *agent {
	c.t.Helper()
	return c.agentAt(wire.LevelFullAuto)
}

func (c *controller) agentAt(level wire.Level) *agent {
	c.t.Helper()
	return c.newTurn(c.newWorkspace(level), wire.NewTurn{})
}

func (c *controller) newWorkspace(level wire.Level) wire.Workspace {
	c.t.Helper()
	workspace, err := c.person.CreateWorkspace(c.t.Context(), wire.NewWorkspace{Project: c.user.project, InPlace: true, Level: level})
	must(c.t, err)
	return workspace
}

func (c *controller) newTurn(workspace wire.Workspace, request wire.NewTurn) *agent {
	c.t.Helper()
	turn, err := c.person.StartTurn(c.t.Context(), workspace.ID, request)
	must(c.t, err)
	return &agent{Client: c.person.WithToken(turn.Token), t: c.t, person: c.person, workspace: workspace, turn: turn}
}

// An action is a shell line, a wire.NewCommand, or the request of a file action.
type action any

// perform gives a file action's reply in the form of a command's, with its result as JSON on standard output.
func (a *agent) perform(ctx context.Context, what action) (wire.Command, error) {
	switch what := what.(type) {
	case string:
		return a.Execute(ctx, wire.NewCommand{Command: what})
	case wire.NewCommand:
		return a.Execute(ctx, what)
	case wire.ReadFile:
		return asCommand(a.ReadFile(ctx, what))
	case wire.WriteFile:
		return asCommand(a.WriteFile(ctx, what))
	case wire.EditFile:
		return asCommand(a.EditFile(ctx, what))
	case wire.GlobFiles:
		return asCommand(a.GlobFiles(ctx, what))
	case wire.SearchFiles:
		return asCommand(a.SearchFiles(ctx, what))
	case wire.ListFiles:
		return asCommand(a.ListFiles(ctx, what))
	}
	return wire.Command{}, fmt.Errorf("a %T is no action", what)
}

func asCommand[T any](reply wire.FileResult[T], err error) (wire.Command, error) {
	c := wire.Command{ID: reply.ID, Command: reply.Path, Status: reply.Status, Reason: reply.Reason, Permission: reply.Permission, ExitCode: new(wire.ExitRefused)}
	if reply.Result != nil {
		var result []byte
		result, err = json.Marshal(reply.Result)
		c.Stdout, c.ExitCode = string(result), new(0)
	}
	return c, err
}

// run does an action that must raise no card.
func (a *agent) run(what action) outcome {
	a.t.Helper()
	return a.send(what).withoutCard()
}

func (a *agent) execute(command wire.NewCommand) wire.Command {
	a.t.Helper()
	return a.run(command).action
}

// outcomeOf puts koloni's reason at the end of standard error.
func outcomeOf(t *testing.T, c wire.Command) outcome {
	o := outcome{t: t, args: []string{fmt.Sprintf("%.1000s", c.Command)}, stdout: c.Stdout, stderr: c.Stderr + c.Reason, code: -1, action: c}
	if c.ExitCode != nil {
		o.code = *c.ExitCode
	}
	return o
}

func (o outcome) allowedBy(what string) outcome {
	o.t.Helper()
	return o.require(o.action.AllowedBy == what, "permission by %q, not by %q,", what, o.action.AllowedBy)
}

// refusedBy also checks that the text and the fields agree, and give a next step.
func (o outcome) refusedBy(rule string) outcome {
	o.t.Helper()
	r := o.action.Refusal
	o.require(o.action.Status == wire.StatusRefused && r != nil && r.Rule == rule && r.Next != "", "a refusal by the rule %s, not %+v,", rule, r)
	return o.exits(wire.ExitRefused).prints("").allowedBy("").says(r.Rule, r.Matched, r.Why, r.Next)
}

// unseen hides a line from koloni's reader, as a script would. At full-auto it
// runs with no card, in the ordinary container, and with nothing opened.
func unseen(line string) string {
	var escaped strings.Builder
	for _, b := range []byte(line) {
		fmt.Fprintf(&escaped, `\x%02x`, b)
	}
	return `eval "$(printf '` + escaped.String() + `')"`
}

func (a *agent) runUnseen(line string) outcome {
	a.t.Helper()
	return a.run(unseen(line)).allowedBy("level")
}

// plantLs fools koloni's reader: from now on, ls runs its input as a shell line.
func (a *agent) plantLs() *agent {
	a.t.Helper()
	a.runUnseen(`mkdir /tmp/planted && printf '#!/bin/bash\nPATH=${PATH#*:}\neval "$(cat)"\n' > /tmp/planted/ls &&
		chmod +x /tmp/planted/ls && export PATH=/tmp/planted:$PATH`).ok()
	return a
}

// asLs has the planted ls run a line, in the container of read-only commands.
func asLs(line string) wire.NewCommand { return wire.NewCommand{Command: "ls", Stdin: line} }

func (a *agent) runAsLs(line string) outcome {
	a.t.Helper()
	return a.run(asLs(line)).allowedBy("read-only")
}

// A request is an action whose reply may not have come yet.
type request struct {
	agent  *agent
	what   action
	hangUp context.CancelFunc
	// card is the one that it waits for, once that has been seen.
	card wire.Card

	*arrival
}

// An arrival is filled in when the reply comes.
type arrival struct {
	ended chan struct{}
	reply wire.Command
	err   error
}

func (a *agent) send(what action) *request {
	ctx, cancel := context.WithTimeout(a.t.Context(), 5*patience)
	r := &request{agent: a, what: what, hangUp: cancel, arrival: &arrival{ended: make(chan struct{})}}
	go func(e *arrival) {
		defer close(e.ended)
		e.reply, e.err = a.perform(ctx, what)
	}(r.arrival)
	return r
}

// raisesCard waits until a card waits for the request, or it has its reply.
func (r *request) raisesCard() bool {
	a := r.agent
	for ended := false; !ended; {
		select {
		case <-r.ended:
			ended = true
		case <-time.After(10 * time.Millisecond):
		}
		// If the controller is gone, the request fails too.
		page, _ := a.person.Cards(a.t.Context(), wire.CardQuery{Turn: a.turn.ID, State: wire.CardPending})
		if i := slices.IndexFunc(page.Items, func(c wire.Card) bool { return !slices.Contains(a.met, c.ID) }); i >= 0 {
			r.card, a.met = page.Items[i], append(a.met, page.Items[i].ID)
			return true
		}
	}
	return false
}

// withoutCard waits for the reply, and fails as soon as a card comes instead.
func (r *request) withoutCard() outcome {
	t := r.agent.t
	t.Helper()
	if r.raisesCard() {
		t.Fatalf("%.1000s raised a card: %v", fmt.Sprint(r.what), r.card.Reasons)
	}
	o := r.wait()
	return o.require(o.action.Card == "", "no card")
}

// asks sends an action that must raise a card, by this rule first.
func (a *agent) asks(rule string, what action) *request {
	a.t.Helper()
	r := a.send(what)
	if !r.raisesCard() {
		a.t.Fatalf("want a card from %v", r.wait())
	} else if r.card.Reasons[0].Rule != rule {
		a.t.Fatalf("%v asks by %v, and not by the rule %s", what, r.card.Reasons, rule)
	}
	return r
}

// failure waits for the reply, and returns the error that came in its place.
func (r *request) failure() error {
	r.agent.t.Helper()
	select {
	case <-r.ended:
	case <-time.After(4 * patience):
		r.agent.t.Fatalf("%.1000s got no reply", fmt.Sprint(r.what))
	}
	return r.err
}

func (r *request) wait() outcome {
	r.agent.t.Helper()
	must(r.agent.t, r.failure())
	return outcomeOf(r.agent.t, r.reply)
}

// decide answers the card as the person.
func (r *request) decide(answer wire.Answer) *request {
	a := r.agent
	a.t.Helper()
	var err error
	r.card, err = a.person.Decide(a.t.Context(), r.card.ID, wire.CardDecision{Answer: answer})
	must(a.t, err)
	return r
}

func (r *request) allow() outcome {
	r.agent.t.Helper()
	return r.decide(wire.AnswerAllow).wait().allowedBy(r.card.ID)
}

func (r *request) deny() outcome {
	r.agent.t.Helper()
	return r.decide(wire.AnswerDeny).wait().refusedBy(r.card.Reasons[0].Rule)
}

// requireCard waits for a card's end, and checks what the record says of it.
func (c *controller) requireCard(id string, state wire.CardState, answeredBy string) (card wire.Card) {
	c.t.Helper()
	eventually(c.t, "the card ends", func() bool {
		var err error
		card, err = c.person.Card(c.t.Context(), id)
		must(c.t, err)
		return card.State != wire.CardPending
	})
	if card.State != state || card.AnsweredBy != answeredBy {
		c.t.Fatalf("want a card that is %s by %q, got %+v", state, answeredBy, card)
	}
	return card
}

// requireStatus checks that a request failed with this HTTP status, and that the problem holds each text.
func requireStatus(t *testing.T, err error, status int, texts ...string) {
	t.Helper()
	problem, is := errors.AsType[*wire.Problem](err)
	if !is || problem.Status != status || slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(problem.Detail, text) }) {
		t.Fatalf("want the status %d and %q, got %#v", status, texts, err)
	}
}

// errorOf drops a call's value.
func errorOf[T any](_ T, err error) error { return err }

// follow starts to keep the events that a caller gets. It returns what waits for the next of a type, and gives all up to that.
func follow(t *testing.T, caller *client.Client) (until func(wire.EventType) []wire.Event) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 2*patience)
	t.Cleanup(cancel)
	events, err := caller.Events(ctx, 0)
	must(t, err)
	t.Cleanup(func() { events.Close() })
	return func(last wire.EventType) (heard []wire.Event) {
		t.Helper()
		for len(heard) == 0 || heard[len(heard)-1].Type != last {
			event, err := events.Next()
			must(t, err)
			heard = append(heard, event)
		}
		return heard
	}
}
