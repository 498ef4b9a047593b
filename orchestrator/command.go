package orchestrator

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/tokens"
	"github.com/koloni-dev/koloni/orchestrator/engine"
	"github.com/koloni-dev/koloni/orchestrator/sandbox"
)

// briefCommand is how long an awaited command runs before it gets its row in
// the record, when others are running too. Most end sooner, and so cost a busy
// machine one write and not two. An idle one has a spare core for the first
// write, which makes the second, the one that the reply waits for, quicker.
const briefCommand = 10 * time.Millisecond

// A command is an action that runs a program in a container.
type command struct {
	action
	timeout time.Duration // 0 for none
	// program is the name to use if it cannot be started.
	program string
	// awaited is true if its caller learns its id only with its result.
	awaited bool

	startErr         error // set unless process is
	timer, recording *time.Timer
}

// start waits for permission, and starts the program of a command that was
// submitted. The caller must call finish: one that did not start is a result too.
func (o *Orchestrator) start(c *command, describe func(opensProtected bool) engine.Process, onHeld func(wire.HeldFile)) {
	if c.startErr = o.permitted(&c.action); c.startErr != nil {
		return
	}
	if opens := c.verdict.Opens; len(opens.Read)+len(opens.Write) > 0 {
		if c.startErr = c.endWithTurn(); c.startErr != nil {
			return
		}
		c.view = c.view.Opening(opens.Read, opens.Write, c.verdict.OpensFiles...)
	}
	if c.verdict.ReadOnly {
		c.view = c.view.ReadOnly()
	}
	const shownBytes = 1 << 10
	o.events.Publish(c.event(wire.EventCommandStarted, c.info.Command[:min(len(c.info.Command), shownBytes)]))
	process, err := c.turn.workspace.sandbox.Start(c.life.ctx, sandbox.Launch{
		View: c.view, Describe: describe, LongLived: c.info.Background || c.personal(),
		OnHeld: func(file wire.HeldFile) {
			file.Path = tokens.Mask(file.Path)
			o.events.Publish(c.event(wire.EventFileHeld, file.Path))
			if o.onHeld != nil {
				o.onHeld(c.turn.workspace.stored.Project, file)
			}
			if onHeld != nil {
				onHeld(file)
			}
		},
	})
	c.mu.Lock()
	c.process, c.startErr = process, err
	c.mu.Unlock()
	if c.timeout > 0 {
		c.timer = time.AfterFunc(c.timeout, func() {
			c.life.cancel(&sandbox.Stop{Limit: wire.LimitTime, Reason: fmt.Sprintf("it reached its time limit of %v", c.timeout)})
		})
	}
	if c.awaited && !c.alone {
		c.recording = time.AfterFunc(briefCommand, func() { o.recordStart(&c.action) })
	} else {
		o.recordStart(&c.action)
	}
}

// endWithTurn keeps what was opened for a command in the background from outlasting the turn.
func (c *command) endWithTurn() error {
	open, stop := c.turn.life.begin()
	if stop != nil {
		return stop
	}
	context.AfterFunc(open.ctx, func() { c.life.cancel(sandbox.StopOf(open.ctx)) })
	context.AfterFunc(c.life.over, func() { open.end(nil) })
	return nil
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

// finish concludes c.
func (o *Orchestrator) finish(c *command, outcome sandbox.Outcome, failure error) wire.Command {
	if c.recording != nil {
		c.recording.Stop()
	}
	ended := c.summary()
	if refused, ok := errors.AsType[*refusal](failure); ok {
		refused.describe(&ended)
	} else {
		c.describeEnd(&ended, outcome, failure)
	}
	return o.conclude(&c.action, c.withOutput(ended))
}
