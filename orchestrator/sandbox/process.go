package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"sync"
	"syscall"
	"time"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/mounts"
	"github.com/koloni-dev/koloni/orchestrator/engine"
)

// maxAttempts bounds the tries at a container while the project keeps changing.
const maxAttempts = 20

// A Stop says why koloni ended a command.
type Stop struct {
	Reason string
	// Limit is set if one was the cause.
	Limit string
	// forSafety says that the command could otherwise have reached a protected path.
	forSafety bool
}

func (s *Stop) Error() string { return s.Reason }

// A Process is one command in its container.
type Process struct {
	workspace *Workspace
	container engine.Container
	pool      *pool
	guard     *mounts.Guard
	watch     *mounts.Watch
	ownDir    string       // holds its home, if that is not the workspace's
	forget    *mounts.Plan // its plan, if no other command is expected to share that
	disks     *diskWatch   // nil if it is read-only
	unwatch   func()       // ends the watch on disks or on pipes
	unretain  func()
	unlisten  func() bool
	unfit     func() // nil unless it has mount points in a clone
	ran       bool   // its program was started
	// withheld are the dependency folders that it is to delete, and emptied those that it tried to.
	withheld []point
	emptied  []string

	neighbour  *neighbour
	endedAlone bool

	mu      sync.Mutex
	stopped *Stop
}

// An Outcome is how a Process ended.
type Outcome struct {
	engine.Exit
	// Stopped is set if koloni ended it.
	Stopped *Stop
	Held    []wire.HeldFile
}

// A Launch says what to run.
type Launch struct {
	View *View
	// Describe gives the program, once it is known whether its container opens
	// protected paths. It may be called more than once.
	Describe func(opensProtected bool) engine.Process
	// LongLived is for a command that is expected to see others come and go.
	LongLived bool
	OnHeld    func(wire.HeldFile)
	// OnContainer, if set, learns how to tell the program's connections, before it starts.
	OnContainer func(made func(net.Conn) bool)
}

// Start runs a program in a new container, and kills it when ctx ends.
func (w *Workspace) Start(ctx context.Context, launch Launch) (*Process, error) {
	unretain := w.Retain()
	var err error
	for range maxAttempts {
		var p *Process
		if p, err = w.prepare(ctx, launch.View); err != nil {
			break
		}
		if err = p.start(ctx, launch); err == nil {
			p.unretain = unretain
			return p, nil
		}
		p.release()
		if isLost(err) {
			w.discard(p.pool)
		} else if !errors.Is(err, mounts.ErrStale) {
			break
		}
	}
	unretain()
	if errors.Is(err, mounts.ErrStale) {
		err = fault.Busy.Errorf("%w, %d times over; stop whatever keeps changing them, then try again", err, maxAttempts)
	}
	return nil, err
}

func isLost(err error) bool { return errors.Is(err, engine.ErrLost) }

// prepare returns a Process with a container that has not started.
func (w *Workspace) prepare(ctx context.Context, view *View) (*Process, error) {
	var failedPlan *mounts.Plan
	for attempt := 1; ; attempt++ {
		guard, plan, err := w.plan(view)
		if err != nil {
			return nil, err
		}
		p := &Process{workspace: w, guard: guard}
		if view.key == "" {
			p.forget = plan
		}
		if err = p.take(ctx, view, plan); err == nil {
			return p, nil
		}
		p.release()
		// A path may have changed between the plan and its mount.
		changed := errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ELOOP) || errors.Is(err, syscall.ENOTDIR) || errors.Is(err, syscall.EINVAL)
		if attempt == maxAttempts || !isLost(err) && (!changed || plan.Same(failedPlan)) {
			return nil, err
		}
		failedPlan = plan
	}
}

func (p *Process) take(ctx context.Context, view *View, plan *mounts.Plan) (err error) {
	w := p.workspace
	w.processes.Add(1)
	if b := w.branch.Load(); b != nil && len(view.removes) > 0 && w.original == nil {
		p.withheld = w.dependencies(b, b.Dependencies, nil)
	}
	var fit fitting
	if fit, p.unfit, err = w.fit(view, plan); err != nil {
		return err
	}
	// What earlier commands left in the home, such as git settings, must not steer this one.
	if plan.OpensProtected {
		if p.ownDir, err = w.newOwnDir(); err != nil {
			return err
		}
	}
	if p.pool, err = w.poolOf(ctx, view, plan, fit, p.ownDir); err != nil {
		return err
	}
	if p.pool.key == "" {
		defer p.pool.Close()
	}
	if p.container, err = p.pool.Take(ctx); isLost(err) {
		w.discard(p.pool)
	}
	return err
}

func (p *Process) start(ctx context.Context, launch Launch) (err error) {
	view, plan, neighbours := launch.View, p.pool.plan, &p.workspace.host.running
	p.neighbour = &neighbour{process: p, longLived: launch.LongLived, opensMore: len(p.workspace.Written(view)) > 0}
	if view.access.Mode == mounts.InPlace && !view.sealed {
		p.neighbour.folders = append(plan.Folders(), p.workspace.Files())
	}
	var sandbox mounts.Sandbox = guarded{p}
	if p.pool.fitting.branch != nil {
		sandbox = guardedBranch{guarded{p}}
	}
	if p.watch, err = p.guard.Begin(plan, sandbox, launch.OnHeld); err != nil {
		return err
	}
	neighbours.join(p.neighbour)
	if p.unwatch, err = p.watchFiles(view); err == nil {
		if err = context.Cause(ctx); err == nil {
			if launch.OnContainer != nil {
				launch.OnContainer(p.container.Made)
			}
			err = p.container.Start(launch.Describe(plan.OpensProtected))
		}
		if err != nil {
			p.unwatch()
		}
	}
	if err != nil {
		neighbours.leave(p.neighbour)
		_, _ = p.watch.End() // nothing ran, and err is the one to tell
		return err
	}
	p.ran = true
	p.unlisten = context.AfterFunc(ctx, func() { p.stop(StopOf(ctx)) })
	return nil
}

// watchFiles looks after what the guard does not: the disks that a command writes
// to, or the pipes that a read-only one must not reach.
func (p *Process) watchFiles(view *View) (end func(), err error) {
	w := p.workspace
	written := []string{w.dir}
	switch view.access.Mode {
	case mounts.ReadOnly:
		return w.host.running.pipes.Hide(&mounts.Reader{Sandbox: guarded{p}, Mounts: p.pool.mounts, Workspace: w.dir, Own: p.pool.own, Void: p.pool.void})
	case mounts.InPlace:
		written = append([]string{w.Files(), w.dir}, w.Written(view)...)
	}
	p.disks = watchDisks(written, view.Rules.Limits.DiskReserveBytes, view.diskBytes, p.stop)
	return p.disks.end, nil
}

// StopOf returns the Stop that ended ctx.
func StopOf(ctx context.Context) *Stop {
	if stop, ok := errors.AsType[*Stop](context.Cause(ctx)); ok {
		return stop
	}
	return &Stop{Reason: "its caller went away"}
}

// guarded is a Process as the project's guard sees it.
type guarded struct{ p *Process }

func (g guarded) Mount(more []specs.Mount) error {
	if g.p.workspace.original != nil {
		return errors.ErrUnsupported // a copy may still show the old file, or already the new one
	}
	unsafe, err := g.p.workspace.host.running.protecting(g.p.neighbour, more), g.p.container.Mount(more)
	if errors.Is(err, errors.ErrUnsupported) {
		return fmt.Errorf("on this engine a running container takes no new mounts (%w)", err)
	}
	return errors.Join(unsafe, err)
}

func (g guarded) Stop(reason string) { g.p.stop(&Stop{Reason: reason, forSafety: true}) }

func (p *Process) stop(why *Stop) {
	p.mu.Lock()
	if p.stopped == nil {
		p.stopped = why
	}
	p.mu.Unlock()
	p.container.Kill()
}

// StoppedForSafety reports whether koloni has stopped the command to keep it from a protected path.
func (p *Process) StoppedForSafety() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.stopped != nil && p.stopped.forSafety
}

// Signal passes a signal to the program.
func (p *Process) Signal(sig syscall.Signal) error { return p.container.Signal(sig) }

// Resize changes the size of the program's terminal.
func (p *Process) Resize(rows, cols uint16) error { return p.container.Resize(rows, cols) }

// Hint explains a failure whose output names a protected path, or returns "".
func (p *Process) Hint(cwd string, outputTail []byte) string {
	if len(p.emptied) > 0 {
		return fmt.Sprintf("%q was a mount, which a command can empty but not delete. It is an ordinary folder from now on: run the command again.", p.emptied[0])
	}
	return p.watch.Hint(cwd, outputTail)
}

// Wait returns once no process is left and the project has been checked. It
// must be called once. The Outcome is of use even with an error.
func (p *Process) Wait() (Outcome, error) {
	exit, waitErr := p.container.Wait()
	p.unlisten()
	p.unwatch()
	p.endedAlone = p.workspace.host.running.leave(p.neighbour)
	if exit.Code != 0 {
		p.workspace.cachesStale.Store(true)
	}
	p.emptied = p.noteRemovals(exit.Code != 0)
	held, guardErr := p.watch.End()
	p.release()
	p.unretain()

	outcome := Outcome{Exit: exit, Held: held}
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	// A stop that came after the program's own end changed nothing.
	case p.stopped != nil && exit.Signal == syscall.SIGKILL:
		outcome.Stopped = p.stopped
	case exit.Code != 0 && p.disks != nil:
		outcome.Stopped, _ = p.disks.measure() // it may have filled a disk between two looks
	}
	return outcome, errors.Join(waitErr, guardErr)
}

// replyTime is about how long a command's result takes to reach its caller.
const replyTime = time.Millisecond

func (p *Process) release() {
	replace := func() {
		p.container.Close()
		p.pool.Fill()
	}
	switch {
	case p.container == nil:
	case p.workspace.host.poolSize > 0 && p.endedAlone:
		// Ending a container and making the next would compete with the reply.
		// Beside other commands, waiting would only leave a core idle.
		time.AfterFunc(replyTime, replace)
	default:
		replace()
	}
	if p.workspace.processes.Add(-1); p.unfit != nil {
		p.unfit()
	}
	if p.forget != nil {
		p.guard.Forget(p.forget)
	}
	if p.ownDir != "" {
		_ = removeTree(p.ownDir) // what stays goes with the workspace
	}
}
