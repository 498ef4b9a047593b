package ci

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/koloni-dev/koloni/agents"
	"github.com/koloni-dev/koloni/agents/clients"
	"github.com/koloni-dev/koloni/api"
	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/internal/logs"
	"github.com/koloni-dev/koloni/orchestrator"
	"github.com/koloni-dev/koloni/orchestrator/output"
)

// The transcript keeps this much of the start, and of the end, of what a client prints.
const keptClientBytes = 1 << 20

// validateAgent leaves the model's key alone, since a task may be checked before it is given one.
func validateAgent(task wire.Task) error {
	client, err := clients.Find(task.Agent)
	if err != nil {
		return err
	}
	return client.CheckHeadless(task.AgentArgs)
}

// findClient tells of a missing one before the clone and the setup are spent.
func (t *turn) findClient() error {
	if t.job.Agent == "" {
		return nil
	}
	client, err := clients.Find(t.job.Agent)
	if err == nil {
		_, _, err = t.o.FindInstall(client.Name, t.job.Project)
	}
	return client.HowToInstall(err)
}

// runAgent is the work of a coding agent's client, in a Cell.
//
// There is no probe, which keeps a launch's own tools from the host. Here a tool that a new version left
// on would find an empty container, the model's host, and the token whose actions the model has anyway.
func runAgent(ctx context.Context, t *turn) (int, error) {
	client, err := clients.Find(t.job.Agent)
	if err != nil {
		return 0, err
	}
	cell, err := t.o.NewCell(ctx, t.info.ID, client.Name, t.job.Model)
	if err != nil {
		return 0, client.HowToInstall(err)
	}
	defer cell.Close()
	url, reached, stopServing := serveTools(t, cell.Listener)
	defer stopServing()
	setup, err := setUpClient(ctx, t, client, cell, url)
	if err != nil {
		return 0, err
	}
	plan, err := client.Plan(setup)
	if err != nil {
		return 0, err
	}

	// To a client, a message that starts with / is a command.
	message := t.errand.MaskTrusted(strings.TrimSuffix("Your task:\n\n"+t.job.Prompt+"\n\n"+t.outside, "\n\n"))
	t.transcript.note("prompt", t.errand.Mask(message))
	said := output.NewBuffer(keptClientBytes, keptClientBytes)
	status, err := cell.Run(ctx, orchestrator.CellRun{
		Args: plan.Args, Env: plan.Env.With("PWD=" + setup.Dir), Cwd: setup.Dir, Stdin: strings.NewReader(message), Stdout: io.MultiWriter(said, t.log),
	})
	kept, _, _ := said.Text()
	t.transcript.note("client", kept)
	// One that did its work may still have tried to call home, which is nobody's concern.
	if setbacks := cell.Setbacks(); setbacks != "" && (status != 0 || err != nil) {
		t.tell(client.Name + " could not reach a host: " + setbacks)
	}
	if err == nil && status == 0 && !reached.Load() {
		err = fault.Unavailable.Errorf("%s ended without asking for koloni's tools, so it did no work. Install a version that can use them: npm install -g %s@%s", client.Name, client.Package, client.Tested)
	}
	return status, err
}

// serveTools serves the turn's MCP server. reached is set by the first request.
func serveTools(t *turn, listener net.Listener) (url string, reached *atomic.Bool, stop func()) {
	failures := logs.Plain(t.tell, logs.LevelNotice)
	url, tools := api.MCPAlone(t.o, t.info.Token, listener.Addr().(*net.TCPAddr).Port, slog.New(failures))
	reached = new(atomic.Bool)
	server := &http.Server{ReadHeaderTimeout: time.Minute, ErrorLog: slog.NewLogLogger(failures, slog.LevelError), Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		reached.Store(true)
		tools.ServeHTTP(w, r)
	})}
	go server.Serve(listener) //nolint:errcheck // stop ends it.
	return url, reached, func() { server.Close() }
}

// setUpClient gives it a person with no settings, whose home is new.
func setUpClient(ctx context.Context, t *turn, client agents.Client, cell *orchestrator.Cell, url string) (agents.Setup, error) {
	home := filepath.Join(cell.Dir, "home")
	setup := agents.Setup{
		Person:  agents.Person{Home: home, Env: agents.Env(cell.Env()).Without("XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_CACHE_HOME").With("HOME="+home, "NO_COLOR=1")},
		Program: cell.Program, Args: t.job.AgentArgs, URL: url, Token: t.info.Token, Headless: true,
	}
	if !slices.ContainsFunc(client.Providers, func(p agents.Provider) bool { return p.KeyIn(setup.Env) != "" }) {
		return setup, errNoKey(client)
	}
	setup, err := setup.Placed(cell.Dir, t.workspace)
	if err != nil {
		return setup, err
	}
	dir := setup.Dir
	setup.Contained = func(ctx context.Context, args []string, env agents.Env, stdout, stderr io.Writer) (int, error) {
		return cell.Run(ctx, orchestrator.CellRun{Args: args, Env: env, Cwd: dir, Stdout: stdout, Stderr: stderr})
	}
	briefing, notes, err := agents.BriefUnwatched(ctx, t.workspace, t.errand)
	if err != nil {
		return setup, err
	}
	for _, note := range notes {
		t.tell(note)
	}
	setup.Context = t.errand.MaskTrusted(briefing)
	return setup, os.MkdirAll(home, 0o700)
}

// tell puts koloni's own words in the log and the transcript.
func (t *turn) tell(text string) {
	if t.errand != nil { // as it is not yet while an image is pulled
		text = t.errand.Mask(text)
	}
	fmt.Fprintf(t.log, "koloni: %s\n", text)
	t.transcript.note("note", text)
}
