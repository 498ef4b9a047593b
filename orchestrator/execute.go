package orchestrator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/orchestrator/engine"
	"github.com/koloni-dev/koloni/orchestrator/events"
	"github.com/koloni-dev/koloni/orchestrator/output"
	"github.com/koloni-dev/koloni/orchestrator/policy"
	"github.com/koloni-dev/koloni/orchestrator/shell"
)

// Execute runs an agent's shell line. While it waits, ending ctx withdraws the
// card, leaves the queue or stops the command.
func (o *Orchestrator) Execute(ctx context.Context, caller Caller, request wire.NewCommand) (wire.Command, error) {
	t := caller.turn
	if t == nil {
		return wire.Command{}, errNoTurn
	}
	l, err := o.newLine(t, request)
	if err != nil {
		return wire.Command{}, err
	}
	// A turn's own grants end with it, so what has them cannot outlive it.
	within := t.life
	if request.Background && !t.hasOwnAccess && t.life.ctx.Err() == nil {
		within = t.outer()
	}
	waits := request.Wait == nil || *request.Wait
	if l.awaited = waits && !request.Background; !waits {
		ctx = context.WithoutCancel(ctx)
	}
	if err := o.submit(ctx, &l.action, within); err != nil {
		return wire.Command{}, err
	}
	if !waits && (l.ticket != nil && !t.info.Unattended || l.hadToWait()) {
		waiting := l.snapshot()
		go func() {
			o.startLine(l)
			o.finishLine(ctx, l)
		}()
		return waiting, nil
	}
	if o.startLine(l); l.awaited || l.process == nil {
		return o.finishLine(ctx, l), nil
	}
	started := l.snapshot()
	go o.finishLine(context.WithoutCancel(ctx), l)
	return started, nil
}

// newLine validates a request, and fixes the folder and the variables that it
// will run with, so that no later command can change what a card has shown.
func (o *Orchestrator) newLine(t *turn, request wire.NewCommand) (*line, error) {
	w := t.workspace
	asked := policy.Command{Line: request.Command, Stdin: request.Stdin, Cwd: cmp.Or(w.session.Cwd(), w.stored.Project), Read: request.Read, Write: request.Write}
	if request.Cwd != "" {
		asked.Cwd = absolute(w.stored.Project, request.Cwd)
	}
	if err := cmp.Or(asked.Validate(), CheckGrants(wire.Grants{TimeoutS: request.TimeoutS, Read: request.Read, Write: request.Write})); err != nil {
		return nil, err
	}
	view, err := o.currentView(t)
	if err != nil {
		return nil, err
	}
	if err := view.CheckShell(); err != nil {
		return nil, err
	}
	asked.NoBash = !shell.IsBash(view.Shell)
	half := int(view.Rules.Limits.OutputBytes / 2)
	l := &line{request: request, carried: w.session.Changes()}
	l.program, l.timeout = view.Shell, t.timeout(request, view.Rules.Limits.Timeout)
	l.action = action{
		turn: t, view: view, size: len(request.Command) + len(request.Stdin), cardKind: wire.CardCommand, stdout: output.NewBuffer(half, half), stderr: output.NewBuffer(half, half),
		info:  wire.Command{Action: wire.ActionCommand, Command: request.Command, Cwd: asked.Cwd, Background: request.Background},
		judge: func(p *policy.Policy) (policy.Verdict, error) { return p.Command(asked) },
		shown: func() wire.Action {
			return wire.Action{
				Action: wire.ActionCommand, Command: asked.Line, Cwd: asked.Cwd, Stdin: asked.Stdin, Background: request.Background, Variables: l.carried.Names(),
			}
		},
		rehearse: func(ctx context.Context) wire.Trial {
			// What the person has granted may be secret, and a trial's file names are recorded.
			return qualified(w.sandbox.Rehearse(ctx, view, l.programWith(environment(view, nil, withoutValues(l.carried, t.secrets.current()), nil, asked.Cwd), io.Discard, io.Discard)), l.verdict.Opens)
		},
		makeRule: func(offer wire.Offer, by string) (string, error) { return o.takeOffer(w, asked, offer, by) },
	}
	l.outputs = [2]liveOutput{{a: &l.action, log: o.events, stream: "stdout", kept: l.stdout}, {a: &l.action, log: o.events, stream: "stderr", kept: l.stderr}}
	return l, nil
}

// qualified keeps a command that failed for want of what its card opens from looking harmless.
func qualified(trial wire.Trial, opens wire.Opens) wire.Trial {
	if len(opens.Read)+len(opens.Write) == 0 || trial.ExitCode == nil || *trial.ExitCode == 0 {
		return trial
	}
	trial.State, trial.Note = wire.TrialCutShort, "It failed without what this card opens, so the real run may do more. It is a guide, not a promise."
	if trial.Created.Count+trial.Changed.Count+trial.Deleted.Count == 0 {
		trial.State, trial.Note = wire.TrialUnavailable, "it failed without what this card opens, and so does not show what it would do"
	}
	return trial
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
	command
	request wire.NewCommand
	carried shell.Changes
	outputs [2]liveOutput
	// given is the environment that it started with.
	given          shell.Variables
	opensProtected bool
}

func (o *Orchestrator) startLine(l *line) {
	stdout, stderr := l.masked(&l.outputs[0], false), l.masked(&l.outputs[1], false)
	o.start(&l.command, func(opensProtected bool) engine.Process {
		carried := l.carried
		if l.opensProtected = opensProtected; opensProtected {
			carried = nil
		}
		if l.given = l.environment(carried); l.verdict.ReadOnly {
			l.given["TMPDIR"] = engine.ScratchPath // whatever was carried over
		}
		return l.programWith(l.given, stdout, stderr)
	}, nil)
}

func (l *line) programWith(variables shell.Variables, stdout, stderr io.Writer) engine.Process {
	process := engine.Process{
		Args: shell.Args(l.program, l.request.Command, l.verdict.SetsNothing), Shortcut: shell.Shortcut(l.program, l.request.Command, variables),
		Env: variables.List(), Cwd: l.info.Cwd, Stdout: stdout, Stderr: stderr,
	}
	if l.request.Stdin != "" {
		process.Stdin = strings.NewReader(l.request.Stdin)
	}
	return process
}

func (o *Orchestrator) finishLine(ctx context.Context, l *line) wire.Command {
	outcome, err := l.await(ctx)
	session := &l.turn.workspace.session
	for i := range l.outputs {
		l.outputs[i].flush()
	}
	if failure, ok := errors.AsType[*engine.StartError](err); ok && failure.InCwd && l.request.Cwd == "" {
		// Running the line somewhere else could do harm, so it is only told.
		session.Leave(l.info.Cwd)
		l.notes = append(l.notes, "the next command starts in the project's folder")
	}
	l.notes = append(l.notes, l.explainWithheld())
	if !l.request.Background {
		l.carryOver(session, outcome.Report)
	}
	result := o.finish(&l.command, outcome, err)
	o.scanOutput(&l.action, result)
	return result
}

// explainWithheld is for a line that names a secret which it did not get.
func (l *line) explainWithheld() string {
	names := slices.DeleteFunc(l.loans.Names(), func(name string) bool {
		_, got := l.given[name]
		return got || !strings.Contains(l.request.Command, name)
	})
	switch list := strings.Join(names, ", "); {
	case len(names) == 0 || l.process == nil:
		return ""
	case l.verdict.ReadOnly:
		return list + ": not set, since a command that only reads gets no secrets; the others have it"
	default:
		return list + ": not set, since a command that can write to git gets no secret by value; ask for it for a host"
	}
}

// carryOver keeps the folder and the variables that the line ended with. One
// that was taken for read-only may not have been, and one that had a path
// opened may have read a secret, so those leave only harmless variables.
func (l *line) carryOver(session *shell.Session, report []byte) {
	guarded := l.verdict.ReadOnly || l.opensProtected || len(l.verdict.Opens.Read) > 0
	var withheld []string
	dropped := session.Update(l.info.Cwd, l.given, report, func(name, value string) bool {
		if guarded && !policy.MayCarry(name, value) {
			withheld = append(withheld, name)
			return false
		}
		return true
	})
	if slices.Sort(withheld); len(withheld) > 0 && !l.verdict.ReadOnly {
		l.notes = append(l.notes, fmt.Sprintf("%.200s: not carried over, since this command had a protected path open; use them in the same command", strings.Join(withheld, ", ")))
	}
	if len(dropped) > 0 {
		l.notes = append(l.notes, fmt.Sprintf("%.200s: too large to carry over to the next command; keep such data in a file", strings.Join(dropped, ", ")))
	}
}

// liveOutput keeps one stream of a command, and announces it as it comes.
type liveOutput struct {
	a      *action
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
		event := w.a.event(wire.EventCommandOutput, string(text))
		event.Stream = w.stream
		w.log.Publish(event)
	}
}
