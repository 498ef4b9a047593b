package main

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/koloni-dev/koloni/api/client"
	"github.com/koloni-dev/koloni/api/mcp"
	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/internal/logs"
)

func newMCPCommand() *cobra.Command {
	var flags agentFlags
	cmd := &cobra.Command{
		Use: "mcp [flags]", Short: "Serve koloni's tools over MCP, on standard input and output", Args: atMost(0),
		Long: `Open a workspace and a turn on the running controller, and serve them to the MCP
client that started this command. The flags are its grants.

This does not turn off the client's own tools. koloni agent does.`,
		Example: `  claude mcp add koloni -- koloni mcp
  koloni mcp -w fix-login --level auto-edit --net @npm`,
		RunE: func(cmd *cobra.Command, _ []string) error { return serveMCP(cmd.Context(), &flags) },
	}
	flags.register(cmd)
	return cmd
}

func serveMCP(ctx context.Context, flags *agentFlags) error {
	person, err := mindVersion(client.Find())
	if errors.Is(err, client.ErrNoController) {
		return fault.Unavailable.Errorf("koloni mcp needs the controller, and none is up. Start it in another terminal with: koloni up")
	} else if err != nil {
		return err
	}
	// A client that has gone must not end this process before it has cleared up.
	serving, stop := signal.NotifyContext(ctx, syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGPIPE)
	defer stop()
	w, made, grants, err := flags.openWorkspace(ctx, person)
	if err != nil {
		return err
	}
	began := time.Now()
	err = serveWorkspace(serving, person, w, grants)
	if made && flags.workspace == "" && dropIfUnused(ctx, person, w) || err != nil {
		return err
	}
	reportWork(ctx, backend{Client: person}, w, began)
	return nil
}

// serveWorkspace returns when the client has gone or ctx has ended, and the last turn's work has come out.
func serveWorkspace(ctx context.Context, person *client.Client, w wire.Workspace, grants wire.Grants) error {
	lasting := context.WithoutCancel(ctx)
	// The session ends the turn even if this process is killed.
	session, err := person.OpenSession(lasting, w.ID, wire.NewSession{Grants: grants})
	if err != nil {
		return err
	}
	defer session.Close()
	turns := &mcpTurns{person: person, agent: person.WithToken(session.Token)}
	if turns.current, err = person.StartTurn(lasting, w.ID, wire.NewTurn{}); err != nil {
		return err
	}
	defer turns.end(lasting)

	ctx, stop := context.WithCancel(ctx)
	defer stop()
	go func() {
		<-session.Done()
		stop()
	}()
	err = mcp.Serve(ctx, turns.agent, os.Stdin, os.Stdout, mcp.Options{Version: currentVersion(), Log: slog.New(logs.Plain(func(text string) { say("%s", text) }, logs.LevelNotice)), AroundCall: turns.within})
	select {
	case <-session.Done():
		return fault.Unavailable.Errorf("the controller has stopped, or the workspace was deleted. See which with koloni status, and start koloni mcp again")
	default:
	}
	if err != nil && ctx.Err() == nil {
		say("the client's stream broke off: %v", err)
	}
	return nil
}

// dropIfUnused deletes a workspace unless it holds work, or in place the checkpoints that can take work back.
func dropIfUnused(ctx context.Context, person *client.Client, w wire.Workspace) (dropped bool) {
	if w.InPlace {
		if changed, err := person.Changes(ctx, w.ID, w.CreatedAt); err != nil || changed.Count > 0 {
			return false
		}
	}
	return person.DeleteWorkspace(ctx, w.ID) == nil
}

// mcpTurns keeps a turn live for a client that says nothing of its messages.
type mcpTurns struct {
	person, agent *client.Client

	mu      sync.Mutex
	current wire.Turn
}

var errTurnStopped = fault.Conflict.Errorf("the person has stopped this turn, so nothing more can be done. Stop here and tell them; to go on, they restart the MCP server koloni")

// within makes a call in a live turn.
func (t *mcpTurns) within(ctx context.Context, call func() error) error {
	// Other calls need the new turn too, so this one's cancellation must not undo it.
	if err := t.renew(context.WithoutCancel(ctx)); err != nil {
		return err
	}
	err := call()
	if errors.Is(err, fault.Conflict) && !t.overdue() {
		if standing, _ := t.agent.Standing(ctx); standing.Workspace.ID != "" && standing.Workspace.Turn == "" {
			return errTurnStopped
		}
	}
	return err
}

func (t *mcpTurns) overdue() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return !time.Now().Before(t.current.Deadline)
}

// renew replaces a turn that has run out of time, and no other.
func (t *mcpTurns) renew(ctx context.Context) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if time.Now().Before(t.current.Deadline) {
		return nil
	}
	ended, err := t.person.EndTurn(ctx, t.current.ID) // which waits for it to clear up
	if err != nil {
		return err
	}
	if ended.EndedAt.Before(ended.Deadline) {
		return errTurnStopped
	}
	next, err := t.person.StartTurn(ctx, t.current.Workspace, wire.NewTurn{})
	if err == nil {
		t.current = next
	}
	return err
}

// end waits until the turn's work has come out.
func (t *mcpTurns) end(ctx context.Context) {
	t.mu.Lock()
	defer t.mu.Unlock()
	_, _ = t.person.EndTurn(ctx, t.current.ID) // Failing that, it ends with the session.
}
