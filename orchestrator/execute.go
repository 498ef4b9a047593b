package orchestrator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/orchestrator/engine"
	"github.com/koloni-dev/koloni/orchestrator/events"
	"github.com/koloni-dev/koloni/orchestrator/output"
	"github.com/koloni-dev/koloni/orchestrator/shell"
)

// Execute runs an agent's shell line. While it waits, ending ctx stops the command.
func (o *Orchestrator) Execute(ctx context.Context, caller Caller, request wire.NewCommand) (wire.Command, error) {
	t := caller.turn
	if t == nil {
		return wire.Command{}, fault.Refused.Errorf("a command runs in a turn; start one with POST /v1/workspaces/{id}/turns, and send its token")
	}
	if err := checkLine(request); err != nil {
		return wire.Command{}, err
	}
	view, err := o.currentView(t)
	if err != nil {
		return wire.Command{}, err
	}
	if view.Shell == "" {
		return wire.Command{}, fault.Unavailable.Errorf("shell lines need bash, and this machine has none; install it")
	}
	half := int(view.Rules.Limits.OutputBytes / 2)
	l := &line{request: request, session: &t.workspace.session, command: &command{
		turn: t, view: view, program: view.Shell, timeout: t.timeout(request, view.Rules.Limits.Timeout),
		stdout: output.NewBuffer(half, half), stderr: output.NewBuffer(half, half),
		awaited: !request.Background && (request.Wait == nil || *request.Wait),
		info:    wire.Command{Command: request.Command, Background: request.Background},
	}}
	l.outputs = [2]liveOutput{{c: l.command, log: o.events, stream: "stdout", kept: l.stdout}, {c: l.command, log: o.events, stream: "stderr", kept: l.stderr}}
	switch project := t.workspace.stored.Project; {
	case request.Cwd == "":
		l.info.Cwd = cmp.Or(l.session.Cwd(), project)
	case filepath.IsAbs(request.Cwd):
		l.info.Cwd = filepath.Clean(request.Cwd)
	default:
		l.info.Cwd = filepath.Join(project, request.Cwd)
	}

	// A turn's own grants end with it, so what has them cannot outlive it.
	within := t.life
	if request.Background && !t.hasOwnAccess && t.life.ctx.Err() == nil {
		within = t.workspace.life
	}
	if err := o.start(l.command, within, l.describe, nil); err != nil {
		return wire.Command{}, err
	}
	if l.awaited || l.process == nil {
		return o.finishLine(ctx, l), nil
	}
	started := l.snapshot()
	go o.finishLine(context.WithoutCancel(ctx), l)
	return started, nil
}

func checkLine(request wire.NewCommand) error {
	switch {
	case len(request.Command) > wire.MaxCommandBytes:
		return fault.TooLarge.Errorf("the command has %d bytes, and the limit is %d; send long text as stdin", len(request.Command), wire.MaxCommandBytes)
	case strings.TrimSpace(request.Command) == "":
		return fault.Invalid.Errorf(`the command is empty; give a line for bash, such as "ls"`)
	case strings.ContainsRune(request.Command, 0) || strings.ContainsRune(request.Cwd, 0):
		return fault.Invalid.Errorf("the command or its cwd has a NUL character, which bash cannot take; send such data as stdin")
	}
	return checkGrants(wire.Grants{TimeoutS: request.TimeoutS})
}

// timeout is the command's own, within what the turn was granted. One in the
// background has none unless it asks.
func (t *turn) timeout(request wire.NewCommand, usual time.Duration) time.Duration {
	own, granted := seconds(request.TimeoutS), seconds(t.grants.TimeoutS)
	switch {
	case granted > 0:
		return min(cmp.Or(own, granted), granted)
	case request.Background:
		return own
	}
	return cmp.Or(own, usual)
}

// A line is an agent's command.
type line struct {
	*command
	request wire.NewCommand
	session *shell.Session
	outputs [2]liveOutput
	// given is the environment that it started with.
	given shell.Variables
	// isolated is true if it neither takes nor leaves variables.
	isolated bool
}

func (l *line) describe(opensProtected bool) engine.Process {
	carried := l.session
	if l.isolated = opensProtected; l.isolated {
		carried = nil
	}
	l.given = l.environment(carried)
	process := engine.Process{Args: shell.Args(l.view.Shell, l.request.Command), Env: l.given.List(), Cwd: l.info.Cwd, Stdout: &l.outputs[0], Stderr: &l.outputs[1]}
	if l.request.Stdin != "" {
		process.Stdin = strings.NewReader(l.request.Stdin)
	}
	return process
}

func (o *Orchestrator) finishLine(ctx context.Context, l *line) wire.Command {
	outcome, err := l.await(ctx)
	for i := range l.outputs {
		l.outputs[i].flush()
	}
	if failure, ok := errors.AsType[*engine.StartError](err); ok && failure.InCwd && l.request.Cwd == "" {
		// Running the line somewhere else could do harm, so it is only told.
		l.session.Leave(l.info.Cwd)
		l.notes = append(l.notes, "the next command starts in the project's folder")
	}
	if !l.request.Background && !l.isolated {
		if dropped := l.session.Update(l.info.Cwd, l.given, outcome.Report); len(dropped) > 0 {
			l.notes = append(l.notes, fmt.Sprintf("%.200s: too large to carry over to the next command; keep such data in a file", strings.Join(dropped, ", ")))
		}
	}
	return o.finish(l.command, outcome, err)
}

// liveOutput keeps one stream of a command, and announces it as it comes.
type liveOutput struct {
	c      *command
	log    *events.Log
	stream string
	kept   *output.Buffer
	// partial is the start of a character whose end has not come yet.
	partial []byte
}

func (w *liveOutput) Write(p []byte) (int, error) {
	text := p
	if len(w.partial) > 0 {
		text = append(w.partial, p...) //nolint:gocritic // partial is replaced below
	}
	whole := output.WholeRunes(text)
	w.announce(text[:whole])
	w.partial = append([]byte(nil), text[whole:]...)
	return w.kept.Write(p)
}

func (w *liveOutput) flush() { w.announce(w.partial) }

func (w *liveOutput) announce(text []byte) {
	if len(text) > 0 {
		event := w.c.event(wire.EventCommandOutput, withoutKeys(string(text)))
		event.Stream = w.stream
		w.log.Publish(event)
	}
}
