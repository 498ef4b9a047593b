package api

import (
	"context"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/fault"
)

// later makes a call that waits for a card, and returns a way to get its result.
func later[In, Out any](ctx context.Context, t *testing.T, call func(context.Context, In) (Out, error), in In) func() Out {
	var out Out
	done := make(chan error, 1)
	go func() {
		var err error
		out, err = call(ctx, in)
		done <- err
	}()
	return func() Out {
		t.Helper()
		must(t, <-done)
		return out
	}
}

func TestACardFromStartToEnd(t *testing.T) {
	f := newFixture(t)
	ctx := t.Context()
	_, agent := f.newTurnAt(wire.LevelAsk)
	approver := f.person.WithToken(f.newKey(wire.NewKey{Role: wire.RoleApprover, Name: "bot"}))
	result := later(ctx, t, agent.Execute, wire.NewCommand{Command: "touch made"})
	id := f.awaitCard().ID

	trial, err := approver.Trial(ctx, id)
	must(t, err)
	if trial.State == wire.TrialDone && !slices.Equal(trial.Created.First, []string{"made"}) || trial.Note == "" {
		t.Errorf("the trial is %+v", trial)
	}
	card, err := approver.Card(ctx, id[len(id)-6:])
	if err != nil || card.ID != id || card.Command != "touch made" || card.Trial == nil {
		t.Errorf("the card is %+v, %v", card, err)
	}
	wantProblem(t, "no answer", f.send(f.key, "POST /v1/cards/"+id+"/decision", `{"answer": "maybe"}`), http.StatusBadRequest, "body.answer")
	card, err = approver.Decide(ctx, id, wire.CardDecision{Answer: wire.AnswerAlways})
	must(t, err)
	wantProblem(t, "a second answer", f.send(f.key, "POST /v1/cards/"+id+"/decision", `{"answer": "deny"}`), http.StatusConflict, "key:bot")
	if done := result(); done.Status != wire.StatusDone || done.AllowedBy != id {
		t.Errorf("the command gave %+v", done)
	}

	rules, err := f.person.Rules(ctx, f.project)
	if err != nil || len(rules) != 1 || rules[0].ID != card.Rule {
		t.Fatalf("the rules are %+v, %v", rules, err)
	}
	must(t, f.person.RemoveRule(ctx, card.Rule))
	if err := f.person.RemoveRule(ctx, card.Rule); !errors.Is(err, fault.NotFound) {
		t.Errorf("removing it again gave %v", err)
	}
}

func TestADroppedConnectionWithdrawsItsCard(t *testing.T) {
	f := newFixture(t)
	_, agent := f.newTurnAt(wire.LevelAsk)
	for name, ask := range map[string]func(context.Context){
		"command": func(ctx context.Context) { _, _ = agent.Execute(ctx, wire.NewCommand{Command: "echo x >made"}) },
		"write":   func(ctx context.Context) { _, _ = agent.WriteFile(ctx, wire.WriteFile{Path: "made", Content: "x"}) },
	} {
		ctx, drop := context.WithCancel(t.Context())
		go ask(ctx)
		id := f.awaitCard().ID
		drop()
		eventually(t, "the card of the "+name+" is withdrawn", func() bool {
			card, err := f.person.Card(t.Context(), id)
			return err == nil && card.State == wire.CardWithdrawn
		})
	}
	if f.file("made") != "" {
		t.Error("it was done")
	}
}

func TestFileActions(t *testing.T) {
	f := newFixture(t)
	ctx := t.Context()
	must(t, os.WriteFile(filepath.Join(f.project, ".env"), []byte("MADE_UP=1\n"), 0o600))
	turn, agent := f.newTurn()

	written := later(ctx, t, agent.WriteFile, wire.WriteFile{Path: "sub/a.txt", Content: "one\ntwo\n"})()
	edited := later(ctx, t, agent.EditFile, wire.EditFile{Path: "sub/a.txt", Old: "two", New: "three"})()
	read := later(ctx, t, agent.ReadFile, wire.ReadFile{Path: "sub/a.txt"})()
	if !written.Result.Created || edited.Result.Replacements != 1 || read.Result.Content != "one\nthree\n" {
		t.Errorf("got %+v, %+v and %+v", written.Result, edited.Result, read.Result)
	}
	globbed := later(ctx, t, agent.GlobFiles, wire.GlobFiles{Pattern: "*.txt"})()
	found := later(ctx, t, agent.SearchFiles, wire.SearchFiles{Pattern: "thr+"})()
	listed := later(ctx, t, agent.ListFiles, wire.ListFiles{Path: "sub"})()
	if !slices.Equal(globbed.Result.Paths, []string{"sub/a.txt"}) || found.Result.Matches[0].Line != 2 || listed.Result.Entries[0].Name != "a.txt" {
		t.Errorf("got %+v, %+v and %+v", globbed.Result, found.Result, listed.Result)
	}

	secret := later(ctx, t, agent.ReadFile, wire.ReadFile{Path: ".env"})
	_, err := f.person.Decide(ctx, f.awaitCard().ID, wire.CardDecision{Answer: wire.AnswerDeny, Message: "not that one"})
	must(t, err)
	if refused := secret(); refused.Status != wire.StatusRefused || refused.Result != nil || !strings.Contains(refused.Reason, "not that one") {
		t.Errorf("the refusal is %+v", refused)
	}

	for files, want := range map[bool]int{false: 0, true: 7} {
		if record, err := f.person.Commands(ctx, wire.CommandQuery{Turn: turn.ID, Files: files}); err != nil || len(record.Items) != want {
			t.Errorf("with files %v the record has %d actions, %v", files, len(record.Items), err)
		}
	}
	wantProblem(t, "the person's read", f.send(f.key, "POST /v1/files/read", `{"path": "sub/a.txt"}`), http.StatusForbidden, "turn")
}
