package orchestrator

import (
	"context"
	"time"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/orchestrator/queue"
	"github.com/koloni-dev/koloni/orchestrator/sandbox"
)

// Load counts the actions that run and that wait for a place, and those that found the queue full.
func (o *Orchestrator) Load() wire.Load { return o.queue.Load() }

// lane names whose share t's actions use. Sub-agents use their parent's, and the person never waits behind an agent.
func (t *turn) lane() string {
	switch {
	case t.parent != nil:
		return t.parent.lane()
	case t.personal():
		return "the person in " + t.workspace.stored.ID
	}
	return t.workspace.stored.ID
}

var errQueueFull = fault.Busy.Errorf("koloni is busy, and this workspace has its share of the queue, so nothing was done; wait for commands to end or stop some, then try again. The settings load.running and load.queued are the limits")

// joinQueue gives a permitted action a place, or one in the queue. A yes is never lost to a full queue.
func (o *Orchestrator) joinQueue(a *action) (err error) {
	if a.needsNoPlace {
		return nil
	}
	load := a.view.Rules.Load
	a.place, err = o.queue.Join(queue.Request{Lane: a.turn.lane(), Bytes: a.size, Promised: a.ticket != nil}, queue.Limits{Running: load.Running, Queued: load.Queued})
	if err != nil {
		return errQueueFull
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.info.Queued = a.hadToWait()
	return nil
}

func (a *action) hadToWait() bool { return a.place != nil && a.place.Ready() != nil }

// awaitPlace is for an action that had to wait. Even one in the background waits only as long as its turn lasts.
func (a *action) awaitPlace(longest time.Duration) error {
	defer func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		a.info.Queued = false
	}()
	if a.onQueued != nil {
		a.onQueued()
	}
	defer context.AfterFunc(a.caller, func() { a.life.cancel(sandbox.StopOf(a.caller)) })()
	select {
	case <-a.place.Ready():
	case <-a.life.ctx.Done():
	case <-a.turn.life.ctx.Done():
	case <-time.After(longest):
		return fault.Busy.Errorf("it was not run, because no place came free in %v; stop commands that are no longer needed, such as those in the background, then try again", longest.Round(time.Second))
	}
	if stop := a.stopped(); stop != nil {
		return fault.Conflict.Errorf("it was not run, because %w", stop)
	}
	return nil
}

// stopped is nil while both a and its turn go on.
func (a *action) stopped() *sandbox.Stop {
	for _, life := range []*lifetime{a.life, a.turn.life} {
		if life.ctx.Err() != nil {
			return sandbox.StopOf(life.ctx)
		}
	}
	return nil
}

// awaitQueue is for an action that needed no card, and had to wait. It returns once a may run, or else with why not.
func (o *Orchestrator) awaitQueue(a *action) error {
	if !a.personal() {
		o.recordStart(a)
	}
	if err := a.awaitPlace(a.view.Rules.Load.Wait); err != nil {
		return err
	}
	now, err := o.judgeAgain(a)
	if err == nil && now.Decision == wire.DecisionAsk {
		reason := now.Reasons[0]
		reason.Next = "The level or the rules changed while it waited for a place. Send it again, and the person will be asked."
		return &refusal{reason}
	}
	return err
}
