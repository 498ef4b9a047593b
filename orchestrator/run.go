package orchestrator

import (
	"cmp"
	"context"
	"errors"
	"io"
	"strconv"
	"strings"
	"sync"
	"syscall"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/images"
	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/orchestrator/engine"
	"github.com/koloni-dev/koloni/orchestrator/engine/daemon"
	"github.com/koloni-dev/koloni/orchestrator/output"
	"github.com/koloni-dev/koloni/orchestrator/policy"
	"github.com/koloni-dev/koloni/orchestrator/sandbox"
)

// Streams join the person's command to its caller. They behave as those of an engine.Process.
type Streams struct {
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	OnStdinTaken   func()
	OnSuspend      func()
	// OnNotice gets what the person should hear before the command ends.
	OnNotice func(string)
}

// A Run is the person's own command.
type Run struct {
	process *sandbox.Process // nil if it never started
	done    chan struct{}
	result  wire.RunResult
}

// Run starts the person's command, as a turn of its own in the project's
// personal workspace or on a branch. Ending ctx stops it. Its output is not recorded.
func (o *Orchestrator) Run(ctx context.Context, request wire.NewRun, streams Streams) (*Run, error) {
	if len(request.Args) == 0 {
		return nil, fault.Invalid.Errorf("there is no program to run; name one")
	}
	project, err := o.resolveProject(request.Project)
	if err = cmp.Or(err, CheckGrants(request.Grants)); err != nil {
		return nil, err
	}
	w, image, err := o.workspaceOfRun(ctx, project, request, streams.OnNotice)
	if err != nil {
		return nil, err
	}
	if w.noteDaemon(request.Daemons); request.Workspace != "" {
		if err := o.setUp(ctx, w, images.FilterEnv(request.HostEnv)); err != nil {
			return nil, err
		}
	}
	return o.runIn(ctx, w, image, request, streams)
}

func (o *Orchestrator) workspaceOfRun(ctx context.Context, project string, request wire.NewRun, tell func(string)) (w *workspace, image string, err error) {
	if tell == nil {
		tell = func(string) {}
	}
	daemon.PutLinksBack(o.dirs.State, func(_, text string) { tell(text) })
	asked := platform{request.Engine, request.Image}
	choose := func() (platform, error) {
		rules, err := o.host.RulesFor(project)
		if err != nil {
			return platform{}, err
		}
		on, dockerHost := asked, request.Daemons[wire.EngineDocker]
		if request.Workspace == "" {
			on.engine = narrowed(on.engine, dockerHost, rules.Settings)
		}
		return o.choosePlatform(ctx, Person, rules, on, dockerHost, tell)
	}
	if request.Workspace != "" {
		if w, err = o.namedWorkspace(ctx, project, request.Workspace, choose); err != nil {
			return nil, "", err
		}
		return w, w.stored.Image, CheckPlatform(w.stored.Workspace, asked.engine, asked.image)
	}
	if err := sandbox.CheckInPlace(); err != nil {
		return nil, "", err
	}
	on, err := choose()
	if err == nil {
		w, err = o.personalWorkspace(project, on.engine)
	}
	return w, on.image, err
}

func (o *Orchestrator) runIn(ctx context.Context, w *workspace, image string, request wire.NewRun, streams Streams) (*Run, error) {
	t := &turn{workspace: w, grants: combine(request.Grants, wire.Grants{}), wants: wantsOf(request.Grants, image, images.FilterEnv(request.HostEnv), request.Umask&0o777)}
	release, err := o.holdImage(image)
	if err != nil {
		return nil, err
	}
	if err := o.beginTurn(t, wire.LongestTime); err != nil {
		release()
		return nil, err
	}
	c, err := o.startRun(ctx, t, request, streams)
	if err != nil {
		t.life.end(&sandbox.Stop{Reason: "it could not start"})
		release()
		return nil, err
	}
	run := &Run{process: c.process, done: make(chan struct{})}
	go func() {
		defer close(run.done)
		defer release()
		outcome, err := c.await(ctx)
		run.result = wire.RunResult{Command: o.finish(c, outcome, err), StdinRead: outcome.StdinRead}
		if *run.result.Command.ExitCode == outcome.Code {
			run.result.Signal = int(outcome.Signal)
		}
		t.life.end(&sandbox.Stop{Reason: "its command ended"})
		run.result.Command.Reason = joinNotes(run.result.Command.Reason, t.alert)
	}()
	return run, nil
}

func (o *Orchestrator) startRun(ctx context.Context, t *turn, request wire.NewRun, streams Streams) (*command, error) {
	// With no controller, the engine, the record and the view all start from
	// nothing, so they go side by side.
	t.workspace.sandbox.OpenEarly(ctx)
	var recording sync.WaitGroup
	defer recording.Wait()
	recording.Go(func() {
		// A full disk must not stop the person from clearing it. finish tells of the failure.
		_ = o.recordTurn(t)
		_, _ = o.storedRules(t.workspace.stored.Project) // submit asks again, and tells of a failure
	})
	view, err := o.equip(ctx, t, request.Grants, Person)
	if err != nil {
		return nil, err
	}

	args := make([]string, len(request.Args))
	for i, arg := range request.Args {
		args[i] = string(arg)
	}
	asked := wire.Action{Action: wire.ActionCommand, Command: shellLine(args, t.workspace.masker.text), Cwd: cmp.Or(string(request.Cwd), t.workspace.stored.Project)}
	c := &command{program: args[0], timeout: seconds(request.TimeoutS), action: action{
		turn: t, view: view, stdout: output.NewBuffer(0, explainedBytes), stderr: output.NewBuffer(0, explainedBytes),
		info:  wire.Command{Action: asked.Action, Command: asked.Command, Cwd: asked.Cwd},
		shown: func() wire.Action { return asked },
		judge: func(p *policy.Policy) (policy.Verdict, error) { return p.Personal(args), nil },
	}}
	c.needsPorts = len(request.Publish) > 0
	terminal := cmp.Or(request.Terminal, &wire.Terminal{})
	process := engine.Process{
		Args: args, Cwd: c.info.Cwd, Terminal: request.Terminal, Stdin: streams.Stdin, OnStdinTaken: streams.OnStdinTaken, OnSuspend: streams.OnSuspend,
		Stdout: c.masked(alsoTo(c.stdout, streams.Stdout), terminal.Stdout),
	}
	if !request.MergeOutput {
		process.Stderr = c.masked(alsoTo(c.stderr, streams.Stderr), terminal.Stderr)
	}
	var onHeld func(wire.HeldFile)
	if streams.OnNotice != nil {
		c.onQueued = func() { streams.OnNotice("waiting for other commands to end; koloni status lists them") }
		onHeld = func(file wire.HeldFile) {
			streams.OnNotice("moved " + strconv.Quote(file.Path) + " out of the project: " + file.Reason)
		}
	}
	if err := o.submit(ctx, &c.action, t.life); err != nil {
		return nil, err
	}
	o.start(c, func(bool) engine.Process {
		process.Env = c.environment(nil).List()
		return process
	}, onHeld)
	return c, nil
}

func alsoTo(kept *output.Buffer, caller io.Writer) io.Writer {
	if caller == nil {
		return kept
	}
	return io.MultiWriter(kept, caller)
}

// shellLine spells args as a shell would need them. It masks them first, since quoting could disguise a secret.
func shellLine(args []string, mask func(string) string) string {
	const plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789%+,-./:=@_"
	words := make([]string, len(args))
	for i, arg := range args {
		if words[i] = mask(arg); arg == "" || strings.Trim(arg, plain) != "" {
			words[i] = "'" + strings.ReplaceAll(words[i], "'", `'\''`) + "'"
		}
	}
	return strings.Join(words, " ")
}

var errNotRunning = errors.New("the command is not running")

// Signal passes a signal to the program.
func (r *Run) Signal(sig syscall.Signal) error {
	if r.process == nil {
		return errNotRunning
	}
	return r.process.Signal(sig)
}

// Resize changes the size of the program's terminal.
func (r *Run) Resize(rows, cols uint16) error {
	if r.process == nil {
		return errNotRunning
	}
	return r.process.Resize(rows, cols)
}

// Wait returns once the command and its turn have ended. What went wrong is in the result.
func (r *Run) Wait() (wire.RunResult, error) {
	<-r.done
	return r.result, nil
}
