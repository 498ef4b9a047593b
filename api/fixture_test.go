package api

import (
	"context"
	"encoding/json"
	"io"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/koloni-dev/koloni/api/client"
	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/testenv"
	"github.com/koloni-dev/koloni/orchestrator/config"
)

const patience = 60 * time.Second

// A fixture is a real controller on loopback, with a throwaway home and project.
type fixture struct {
	t       testing.TB
	server  *server
	project string
	key     string
	person  *client.Client
}

func newFixture(t testing.TB, adjust ...func(*server)) *fixture {
	t.Helper()
	testenv.Containers(t)
	root, err := filepath.EvalSymlinks(t.TempDir())
	must(t, err)
	for _, dir := range []string{"home", "project"} {
		must(t, os.Mkdir(filepath.Join(root, dir), 0o755))
	}
	t.Setenv("HOME", root+"/home")
	t.Setenv("KOLONI_HOME", root+"/koloni")
	dirs, err := config.FindDirs()
	must(t, err)

	controller, err := Start(Options{Dirs: dirs, Version: "test", Log: slog.New(slog.NewTextHandler(t.Output(), nil))})
	must(t, err)
	for _, f := range adjust {
		f(controller.server)
	}
	served := make(chan error)
	go func() { served <- controller.Serve(t.Context()) }()
	t.Cleanup(func() { must(t, <-served) })
	person, err := client.Find()
	must(t, err)
	return &fixture{t: t, server: controller.server, project: root + "/project", key: string(controller.server.key), person: person}
}

// newTurn starts a turn in a new workspace, where ordinary commands need no card.
func (f *fixture) newTurn() (wire.Turn, *client.Client) { return f.newTurnAt(wire.LevelFullAuto) }

func (f *fixture) newTurnAt(level wire.Level) (wire.Turn, *client.Client) {
	f.t.Helper()
	workspace, err := f.person.CreateWorkspace(f.t.Context(), wire.NewWorkspace{Project: f.project, InPlace: true, Level: level})
	must(f.t, err)
	turn, err := f.person.StartTurn(f.t.Context(), workspace.ID, wire.NewTurn{})
	must(f.t, err)
	return turn, f.person.WithToken(turn.Token)
}

func (f *fixture) newKey(request wire.NewKey) string {
	f.t.Helper()
	key, err := f.person.CreateKey(f.t.Context(), request)
	must(f.t, err)
	return key.Key
}

// awaitCard returns the one card that waits.
func (f *fixture) awaitCard() (card wire.Card) {
	f.t.Helper()
	eventually(f.t, "a card waits", func() bool {
		page, err := f.person.Cards(f.t.Context(), wire.CardQuery{State: wire.CardPending})
		must(f.t, err)
		if len(page.Items) == 1 {
			card = page.Items[0]
		}
		return card.ID != ""
	})
	return card
}

// An answer is a whole response.
type answer struct {
	status int
	header http.Header
	body   string
}

// send makes a request such as "GET /v1/status". Each header is "Name: value".
func (f *fixture) send(token, line, body string, headers ...string) answer {
	f.t.Helper()
	response, err := http.DefaultTransport.RoundTrip(f.request(f.t.Context(), token, line, strings.NewReader(body), headers...))
	must(f.t, err)
	return f.read(response)
}

func (f *fixture) request(ctx context.Context, token, line string, body io.Reader, headers ...string) *http.Request {
	f.t.Helper()
	method, path, _ := strings.Cut(line, " ")
	request, err := http.NewRequestWithContext(ctx, method, f.server.url+path, body)
	must(f.t, err)
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	for _, header := range headers {
		if name, value, _ := strings.Cut(header, ": "); name == "Host" {
			request.Host = value
		} else {
			request.Header.Set(name, value)
		}
	}
	return request
}

func (f *fixture) read(response *http.Response) answer {
	f.t.Helper()
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	must(f.t, err)
	return answer{response.StatusCode, response.Header, string(text)}
}

// wantProblem checks that a is a short problem document that mentions text.
func wantProblem(t *testing.T, what string, a answer, status int, text string) {
	t.Helper()
	var problem wire.Problem
	err := json.Unmarshal([]byte(a.body), &problem)
	if err != nil || a.status != status || problem.Status != status || problem.Title == "" || problem.Code == "" ||
		a.header.Get("Content-Type") != "application/problem+json" || !strings.Contains(problem.Detail, text) || len(a.body) > 2*maxDetailBytes {
		t.Errorf("%s: want a %d problem about %q, got %d %s %.500s", what, status, text, a.status, a.header.Get("Content-Type"), a.body)
	}
}

// file returns a file of the project, or "" if it is not there.
func (f *fixture) file(name string) string {
	text, _ := os.ReadFile(filepath.Join(f.project, name))
	return string(text)
}

func (f *fixture) running() int {
	status, err := f.person.Status(f.t.Context())
	must(f.t, err)
	return len(status.Running)
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
