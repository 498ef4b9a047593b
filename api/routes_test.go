package api

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/orchestrator"
)

func TestAWorkspaceFromStartToEnd(t *testing.T) {
	f := newFixture(t)
	ctx := t.Context()
	turn, agent := f.newTurn()
	f.newTurn()

	first, err := f.person.Workspaces(ctx, "", 1)
	must(t, err)
	second, err := f.person.Workspaces(ctx, first.Next, 0)
	must(t, err)
	if len(first.Items) != 1 || len(second.Items) != 1 || first.Items[0].ID == second.Items[0].ID || second.Next != "" {
		t.Errorf("the pages are %+v and %+v", first, second)
	}

	done, err := agent.Execute(ctx, wire.NewCommand{Command: "cat; echo err >&2; exit 3", Stdin: "in"})
	must(t, err)
	if done.Status != wire.StatusDone || *done.ExitCode != 3 || done.Stdout != "in" || done.Stderr != "err\n" {
		t.Errorf("the command gave %+v", done)
	}
	background, err := agent.Execute(ctx, wire.NewCommand{Command: "echo up; sleep 100", Background: true})
	must(t, err)
	eventually(t, "its output shows", func() bool {
		now, err := agent.Command(ctx, background.ID)
		return err == nil && now.Status == wire.StatusRunning && now.Stdout == "up\n"
	})
	stopped, err := agent.StopCommand(ctx, background.ID)
	must(t, err)
	record, err := f.person.Commands(ctx, wire.CommandQuery{Turn: turn.ID})
	must(t, err)
	if stopped.Status == wire.StatusRunning || len(record.Items) != 2 {
		t.Errorf("after the stop: %+v, with the record %+v", stopped, record)
	}

	must(t, f.person.DeleteWorkspace(ctx, turn.Workspace))
	_, err = f.person.Workspace(ctx, turn.Workspace)
	if problem, ok := errors.AsType[*wire.Problem](err); !ok || problem.Status != http.StatusNotFound || !errors.Is(err, fault.NotFound) {
		t.Errorf("a deleted workspace gave %v", err)
	}
}

func TestBadRequestsRunNothing(t *testing.T) {
	f := newFixture(t)
	turn, _ := f.newTurn()
	huge := strings.Repeat("x", 2<<20)
	var manyFields strings.Builder
	for i := range 1000 {
		fmt.Fprintf(&manyFields, `"field%d": 1, `, i)
	}
	const touch = `"command": "echo ran >ran"`
	for _, c := range []struct {
		name, body string
		status     int
		about      string
	}{
		{"no body", ``, 400, "body is required"},
		{"not JSON", `command=` + huge, 400, "invalid character"},
		{"text after", `{` + touch + `} x`, 400, "invalid character"},
		{"null", `null`, 400, "expected object"},
		{"no command", `{}`, 400, "command"},
		{"unknown field", `{` + touch + `, "timeout": 1}`, 400, "body.timeout"},
		{"huge unknown field", `{` + touch + `, "` + huge + `": 1}`, 400, "unexpected property"},
		{"many unknown fields", `{` + manyFields.String() + touch + `}`, 400, "995 more"},
		{"wrong type", `{` + touch + `, "timeout_s": "` + huge + `"}`, 400, "body.timeout_s"},
		{"out of range", `{` + touch + `, "timeout_s": -1}`, 400, "body.timeout_s"},
		{"long command", `{"command": "echo ran >ran #` + huge + `"}`, 413, ""},
	} {
		wantProblem(t, c.name, f.send(turn.Token, "POST /v1/commands", c.body), c.status, c.about)
	}

	// With no length in the headers, the limit is met while reading.
	for _, header := range []string{"Accept: */*", "Idempotency-Key: k"} {
		body := io.MultiReader(strings.NewReader(`{` + touch + `, "stdin": "` + strings.Repeat("x", wire.MaxRequestBytes) + `"}`))
		response, err := http.DefaultTransport.RoundTrip(f.request(t.Context(), turn.Token, "POST /v1/commands", body, header))
		must(t, err)
		wantProblem(t, "chunked", f.read(response), 413, "16 MiB")
	}

	wantProblem(t, "the person's command", f.send(f.key, "POST /v1/commands", `{`+touch+`}`), 403, "turn")
	wantProblem(t, "unknown parameter", f.send(f.key, "GET /v1/commands?limt=1", ""), 400, "limt")
	wantProblem(t, "long page", f.send(f.key, "GET /v1/commands?limit=1001", ""), 400, "query.limit")
	wantProblem(t, "no upgrade", f.send(f.key, "POST /v1/runs", `{"project": "/", "args": [""], "cwd": "", "umask": 0}`), 400, "Upgrade")
	if f.file("ran") != "" {
		t.Error("a command ran")
	}
}

func TestADroppedConnectionStopsItsCommand(t *testing.T) {
	f := newFixture(t)
	_, agent := f.newTurn()
	ctx, drop := context.WithCancel(t.Context())
	go func() { _, _ = agent.Execute(ctx, wire.NewCommand{Command: "echo >started; sleep 100"}) }()
	eventually(t, "it has started", func() bool { return f.file("started") != "" })
	drop()
	eventually(t, "it has stopped", func() bool { return f.running() == 0 })
}

func TestShutdownAnswersThoseWhoWait(t *testing.T) {
	f := newFixture(t)
	_, agent := f.newTurn()
	go func() {
		eventually(t, "it has started", func() bool { return f.file("started") != "" })
		f.server.stop()
	}()
	stopped, err := agent.Execute(t.Context(), wire.NewCommand{Command: "echo >started; sleep 100"})
	if err != nil || stopped.Reason == "" {
		t.Errorf("got %+v, %v", stopped, err)
	}
}

func TestAnAgentIsNotToldOfUnplannedErrors(t *testing.T) {
	var logged strings.Builder
	s := &server{orchestrator: new(orchestrator.Orchestrator), options: Options{Log: slog.New(slog.NewTextHandler(&logged, nil))}}
	problem := s.problem(t.Context(), errors.New("open /private/place: broken"))
	if problem.Status != 500 || strings.Contains(problem.Detail, "private") || !strings.Contains(logged.String(), "private") {
		t.Errorf("told %+v, logged %q", problem, logged.String())
	}
}

func TestTheDocumentDescribesEveryRoute(t *testing.T) {
	f := newFixture(t)
	text := f.send(f.key, "GET /v1/openapi.json", "").body
	var document struct {
		OpenAPI string
		Paths   map[string]map[string]struct {
			Security  []map[string]any
			Responses map[string]any
		}
	}
	must(t, json.Unmarshal([]byte(text), &document))
	if !strings.HasPrefix(document.OpenAPI, "3.1") || strings.Contains(text, "$schema") {
		t.Errorf("the document is %.300s", text)
	}
	for _, r := range f.server.router.Routes() {
		op := document.Paths[strings.ReplaceAll(r.Path, ":id", "{id}")][strings.ToLower(r.Method)]
		open := isOpen(r.Method + " " + r.Path)
		if open && r.Method == http.MethodGet || r.Path == mcpPath { // the page's files, and MCP, which describes itself
			continue
		}
		if open != (len(op.Security) == 0) || len(op.Responses) != 2 || op.Responses["default"] == nil {
			t.Errorf("%s %s is described as %+v", r.Method, r.Path, op)
		}
	}
}

// BenchmarkCommandRoute times all that POST /v1/commands does in this package,
// with the orchestrator's token check, but with no command and no socket.
func BenchmarkCommandRoute(b *testing.B) {
	f := newFixture(b, func(s *server) {
		handle(s, agents, "POST /v1/idle", "idle", "", func(_ context.Context, in *struct{ Body wire.NewCommand }) (wire.Command, error) {
			return wire.Command{Command: in.Body.Command, Status: wire.StatusDone, ExitCode: new(0)}, nil
		})
	})
	turn, _ := f.newTurn()
	b.ReportAllocs()
	for b.Loop() {
		w := httptest.NewRecorder()
		f.server.router.ServeHTTP(w, f.request(b.Context(), turn.Token, "POST /v1/idle", strings.NewReader(`{"command": "true"}`)))
		if w.Code != http.StatusOK {
			b.Fatal(w.Body)
		}
	}
}
