package orchestrator

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/orchestrator/engine"
	"github.com/koloni-dev/koloni/orchestrator/output"
	"github.com/koloni-dev/koloni/orchestrator/sandbox"
	"github.com/koloni-dev/koloni/orchestrator/store"
)

// maxRunning is how many commands one workspace may run at once.
const maxRunning = 256

// briefCommand is how long an awaited command runs before it gets its row in
// the record, when others are running too. Most end sooner, and so cost a busy
// machine one write and not two. An idle one has a spare core for the first
// write, which makes the second, the one that the reply waits for, quicker.
const briefCommand = 10 * time.Millisecond

// A command is one that has been accepted and has not yet been recorded as ended.
type command struct {
	turn    *turn
	view    *sandbox.View
	life    *lifetime
	timeout time.Duration // 0 for none
	// program is the name to use if it cannot be started.
	program string
	// stdout and stderr keep the output, or for the person's own command just enough to explain a failure.
	stdout, stderr *output.Buffer
	// awaited is true if its caller learns its id only with its result.
	awaited bool

	process          *sandbox.Process // nil if startErr is not
	startErr         error
	timer, recording *time.Timer
	notes            []string

	mu   sync.Mutex
	info wire.Command // without output
}

// personal reports whether the command is the person's own.
func (c *command) personal() bool { return c.turn.workspace.stored.Personal }

func (c *command) summary() wire.Command {
	c.mu.Lock()
	defer c.mu.Unlock()
	info := c.info
	info.Cwd = withoutKeys(info.Cwd)
	if info.Status == wire.StatusRunning {
		info.DurationMS = milliseconds(time.Since(info.StartedAt))
	}
	return info
}

func milliseconds(d time.Duration) float64 { return float64(d.Microseconds()) / 1000 }

// snapshot is the command as it stands, with its output so far.
func (c *command) snapshot() wire.Command { return c.withOutput(c.summary()) }

func (c *command) withOutput(info wire.Command) wire.Command {
	stdout, stdoutBytes, stdoutCut := c.stdout.Text()
	stderr, stderrBytes, stderrCut := c.stderr.Text()
	info.StdoutBytes, info.StderrBytes = stdoutBytes, stderrBytes
	if !c.personal() {
		info.Stdout, info.Stderr, info.Truncated = withoutKeys(stdout), withoutKeys(stderr), stdoutCut || stderrCut
	}
	return info
}

func (c *command) event(kind wire.EventType, text string) wire.Event {
	return wire.Event{Type: kind, Workspace: c.turn.info.Workspace, Turn: c.turn.info.ID, Command: c.info.ID, Text: text}
}

// start accepts c, which will end with within at the latest, and starts its
// program. Unless it returns an error, the caller must call finish: a program
// that did not start is a result too.
func (o *Orchestrator) start(c *command, within *lifetime, describe func(opensProtected bool) engine.Process, onHeld func(wire.HeldFile)) error {
	record, err := o.record()
	if err != nil {
		return err
	}
	alone, err := o.admit(c, within)
	if err != nil {
		return err
	}
	const shownBytes = 1 << 10
	o.events.Publish(c.event(wire.EventCommandStarted, c.info.Command[:min(len(c.info.Command), shownBytes)]))
	c.process, c.startErr = c.turn.workspace.sandbox.Start(c.life.ctx, sandbox.Launch{
		View: c.view, Describe: describe, LongLived: c.info.Background || c.personal(),
		OnHeld: func(file wire.HeldFile) {
			file.Path = withoutKeys(file.Path)
			o.events.Publish(c.event(wire.EventFileHeld, file.Path))
			if o.onHeld != nil {
				o.onHeld(c.turn.workspace.stored.Project, file)
			}
			if onHeld != nil {
				onHeld(file)
			}
		},
	})
	if c.timeout > 0 {
		c.timer = time.AfterFunc(c.timeout, func() {
			c.life.cancel(&sandbox.Stop{Limit: wire.LimitTime, Reason: fmt.Sprintf("it reached its time limit of %v", c.timeout)})
		})
	}
	// If this fails, finish writes the whole row or says that it could not.
	recordStart := func() { _ = record.StartCommand(c.summary()) }
	if c.awaited && !alone {
		c.recording = time.AfterFunc(briefCommand, recordStart)
	} else {
		recordStart()
	}
	return nil
}

// admit gives c its id, and reports whether it is the only command running.
func (o *Orchestrator) admit(c *command, within *lifetime) (alone bool, err error) {
	w := c.turn.workspace
	o.mu.Lock()
	defer o.mu.Unlock()
	if w.running >= maxRunning {
		return false, fault.Busy.Errorf("this workspace is running %d commands, which is the limit; wait for one to end, or stop one", maxRunning)
	}
	var stop *sandbox.Stop
	if c.life, stop = within.begin(); stop != nil {
		return false, fault.Conflict.Errorf("the command was not run, because %w; ask for a new turn", stop)
	}
	c.info.ID, c.info.Workspace, c.info.Turn, c.info.Project = newID("cmd"), w.stored.ID, c.turn.info.ID, w.stored.Project
	c.info.Command, c.info.Status, c.info.StartedAt = withoutKeys(c.info.Command), wire.StatusRunning, time.Now().UTC()
	o.running[c.info.ID] = c
	w.running++
	return len(o.running) == 1, nil
}

// await waits for the program, and stops it if ctx ends first.
func (c *command) await(ctx context.Context) (sandbox.Outcome, error) {
	if c.timer != nil {
		defer c.timer.Stop()
	}
	if c.startErr != nil {
		return sandbox.Outcome{}, c.startErr
	}
	defer context.AfterFunc(ctx, func() { c.life.cancel(sandbox.StopOf(ctx)) })()
	return c.process.Wait()
}

// finish records and announces how c ended.
func (o *Orchestrator) finish(c *command, outcome sandbox.Outcome, failure error) wire.Command {
	if c.recording != nil {
		c.recording.Stop()
	}
	ended := c.summary()
	c.judge(&ended, outcome, failure)
	result := c.withOutput(ended)
	record, err := o.record()
	if err == nil {
		err = record.EndCommand(result)
	}
	if err != nil {
		result.Reason = joinNotes(result.Reason, fmt.Sprintf("this command is missing from the record: %v", err))
	}
	c.mu.Lock()
	c.info.Status, c.info.ExitCode, c.info.DurationMS = result.Status, result.ExitCode, result.DurationMS
	c.info.Reason, c.info.Limit, c.info.Held = result.Reason, result.Limit, result.Held
	c.mu.Unlock()

	o.mu.Lock()
	delete(o.running, result.ID)
	c.turn.workspace.running--
	o.mu.Unlock()
	event := c.event(wire.EventCommandEnded, result.Reason)
	event.Status, event.ExitCode = result.Status, result.ExitCode
	o.events.Publish(event)
	c.life.end(nil)
	return result
}

func (o *Orchestrator) runningCommand(caller Caller, id string) *command {
	o.mu.Lock()
	defer o.mu.Unlock()
	if c := o.running[id]; c != nil && caller.sees(c.turn.info.Workspace) {
		return c
	}
	return nil
}

// Command returns a command's state, and its output so far.
func (o *Orchestrator) Command(caller Caller, id string) (wire.Command, error) {
	if c := o.runningCommand(caller, id); c != nil {
		return c.snapshot(), nil
	}
	record, err := o.record()
	if err != nil {
		return wire.Command{}, err
	}
	stored, err := record.Command(id)
	if err != nil || !caller.sees(stored.Workspace) {
		return wire.Command{}, notFound("command", id, err)
	}
	return stored, nil
}

// StopCommand returns once the command has ended. It does not mind one that has already.
func (o *Orchestrator) StopCommand(caller Caller, id string) (wire.Command, error) {
	if c := o.runningCommand(caller, id); c != nil {
		c.life.cancel(&sandbox.Stop{Reason: "that was asked for"})
		<-c.life.over.Done()
		return c.snapshot(), nil
	}
	stored, err := o.Command(caller, id)
	if err == nil && stored.Status == wire.StatusRunning {
		return wire.Command{}, elsewhere("command", id)
	}
	return stored, err
}

// Commands lists the record, newest first. An agent sees its own workspace's.
func (o *Orchestrator) Commands(caller Caller, filter store.CommandFilter) (wire.Page[wire.Command], error) {
	if caller.turn != nil && filter.Workspace == "" {
		filter.Workspace = caller.turn.info.Workspace
	}
	if !caller.sees(filter.Workspace) {
		return wire.Page[wire.Command]{}, notFound("workspace", filter.Workspace, nil)
	}
	record, err := o.record()
	if err != nil {
		return wire.Page[wire.Command]{}, err
	}
	return record.Commands(filter)
}
