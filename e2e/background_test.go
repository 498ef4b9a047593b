package e2e

import (
	"context"
	"strings"
	"testing"

	"github.com/koloni-dev/koloni/api/wire"
)

// served is what the server of serve answers.
const served = "served\n"

// serve starts a server in the background, and returns a line that asks it.
// The user needs Python.
func (a *agent) serve() (server wire.Command, ask string) {
	a.t.Helper()
	server = a.execute(wire.NewCommand{Background: true, Command: `python3 -uc '
import socket
server = socket.create_server(("127.0.0.1", 0))
print(server.getsockname()[1])
while True:
    with server.accept()[0] as client:
        client.send(b"served\n")'`})
	server = a.awaitState(server, "prints its port", func(c wire.Command) bool { return strings.HasSuffix(c.Stdout, "\n") })
	return server, "cat < /dev/tcp/127.0.0.1/" + strings.TrimSpace(server.Stdout)
}

func (a *agent) awaitState(c wire.Command, what string, holds func(wire.Command) bool) wire.Command {
	a.t.Helper()
	eventually(a.t, "the command "+what, func() bool {
		var err error
		c, err = a.Command(a.t.Context(), c.ID)
		must(a.t, err)
		return holds(c)
	})
	return c
}

func (a *agent) awaitEnd(c wire.Command) wire.Command {
	a.t.Helper()
	return a.awaitState(c, "ends", func(c wire.Command) bool { return c.Status != wire.StatusRunning })
}

// nextTurn ends an agent's turn, and starts another in its workspace.
func (c *controller) nextTurn(a *agent) *agent {
	c.t.Helper()
	_, err := a.EndTurn(c.t.Context(), a.turn.ID)
	must(c.t, err)
	return c.newTurn(a.workspace, wire.NewTurn{})
}

func TestOnlyABackgroundCommandOutlivesItsTurn(t *testing.T) {
	c := newUser(t).up()
	a := c.newAgent()
	lasting, passing := longSleep(), longSleep()
	background := a.execute(wire.NewCommand{Command: "echo out; echo err >&2; " + lasting, Background: true})
	unwaited := a.execute(wire.NewCommand{Command: passing, Wait: new(false)})
	eventually(t, "both commands run", func() bool { return processRuns(lasting) && processRuns(passing) })

	a = c.nextTurn(a)
	outcomeOf(t, a.awaitEnd(unwaited)).fails().says("turn")
	a.awaitState(background, "runs on, with its output so far", func(c wire.Command) bool {
		return c.Status == wire.StatusRunning && c.ExitCode == nil && c.Stdout == "out\n" && c.Stderr == "err\n"
	})
	stopped, err := a.StopCommand(t.Context(), background.ID)
	must(t, err)
	outcomeOf(t, stopped).exits(137).prints("out\n").says("stopped")
	if processRuns(lasting) || processRuns(passing) {
		t.Error("a command that has ended still has a process")
	}
}

func TestABackgroundCommandEndsWithItsWorkspace(t *testing.T) {
	c := newUser(t).up()
	a, sleep := c.newAgent(), longSleep()
	a.execute(wire.NewCommand{Command: "touch ~/note; " + sleep, Background: true})
	eventually(t, "the command runs", func() bool { return processRuns(sleep) })
	const left = "find $KOLONI_HOME -name note"
	c.user.sh(left).shows("note")
	must(t, c.person.DeleteWorkspace(t.Context(), a.workspace.ID))
	c.user.sh(left).prints("").require(!processRuns(sleep), "the command to have ended")
}

func TestOutputEventsComeWhileTheCommandRuns(t *testing.T) {
	u := newUser(t)
	a := u.up().newAgent()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	events, err := a.Events(ctx, 0)
	must(t, err)
	defer events.Close()
	command := a.execute(wire.NewCommand{Command: "printf first; " + unseen(pause+"printf second >&2; exit 3"), Wait: new(false)})
	expect := func(kind wire.EventType, stream, text string) wire.Event {
		t.Helper()
		event, err := events.Next()
		must(t, err)
		if event.Type != kind || event.Command != command.ID || event.Stream != stream || !strings.HasPrefix(event.Text, text) {
			t.Fatalf("want %s %s %q, got %+v", kind, stream, text, event)
		}
		return event
	}
	expect(wire.EventCommandStarted, "", "printf first")
	expect(wire.EventCommandOutput, "stdout", "first")
	u.sh("mkdir resume").ok()
	expect(wire.EventCommandOutput, "stderr", "second")
	if end := expect(wire.EventCommandEnded, "", ""); end.ExitCode == nil || *end.ExitCode != 3 {
		t.Errorf("the last event is %+v", end)
	}
	outcomeOf(t, a.awaitEnd(command)).exits(3).prints("first").says("second")
}
