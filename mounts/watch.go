package mounts

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sys/unix"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/internal/nofollow"
)

// A Watch guards the project during one command.
type Watch struct {
	guard   *Guard
	plan    *Plan
	sandbox Sandbox
	onHeld  func(wire.HeldFile)
	began   time.Time
	// firstSerial divides the paths that the command found from those that came later.
	firstSerial uint64

	// All below is under the Guard's lock. The maps are the plan's own until the
	// first remount.
	mounted      map[string]cover
	guarded      map[nofollow.ID]view
	remounted    bool
	checkedAt    uint64
	held         []wire.HeldFile
	announced    chan struct{} // closed once onHeld has had all of held
	stopped      bool
	ending       bool
	unexamined   []location
	unconfirmed  []cover
	failedMounts int
	opened       []*openedFile
}

// Begin starts guarding a command whose container is mounted as p says, and
// whose program has not started. onHeld may be nil, and must not call End.
func (g *Guard) Begin(p *Plan, s Sandbox, onHeld func(wire.HeldFile)) (w *Watch, err error) {
	err = afterStops(context.Background(), "the command did not start", func() (wait bool, err error) {
		g.mu.Lock()
		defer g.mu.Unlock()
		if current, err := g.currentPlan(p.access); err != nil {
			return false, err
		} else if current != p && !current.Same(p) { // p may only have been forgotten
			return false, ErrStale
		}
		if wait = g.makeWayFor(p); !wait {
			w, err = g.begin(p, s, onHeld)
		}
		return wait, err
	})
	return w, err
}

func (g *Guard) begin(p *Plan, s Sandbox, onHeld func(wire.HeldFile)) (*Watch, error) {
	w := &Watch{
		guard: g, plan: p, sandbox: s, onHeld: onHeld, began: time.Now(), firstSerial: g.serial + 1,
		mounted: p.byPath, guarded: p.guarded, checkedAt: g.version,
	}
	defer g.schedule()
	if !p.writes() {
		g.onlookers[w] = struct{}{}
		return w, nil
	}
	g.watches[w] = struct{}{}
	if err := g.markRunning(); err != nil {
		delete(g.watches, w)
		return nil, err
	}
	w.followOpenedFiles()
	return w, nil
}

// everyWatch yields the watches and the onlookers.
func (g *Guard) everyWatch(yield func(*Watch) bool) {
	for _, set := range []map[*Watch]struct{}{g.watches, g.onlookers} {
		for w := range set {
			if !yield(w) {
				return
			}
		}
	}
}

// End is called once all of the command's processes are dead. It returns what
// was held meanwhile, and what was held after a crash and not yet reported.
func (w *Watch) End() ([]wire.HeldFile, error) {
	held, announced, err := w.end()
	if announced != nil {
		<-announced
	}
	return held, err
}

func (w *Watch) end() ([]wire.HeldFile, chan struct{}, error) {
	g := w.guard
	g.mu.Lock()
	defer g.mu.Unlock()
	delete(g.onlookers, w)
	if _, running := g.watches[w]; !running {
		return w.held, w.announced, nil
	}
	if g.closed {
		return w.held, w.announced, errClosed
	}
	w.ending = true
	for _, at := range w.unexamined {
		g.rescan(at.tree, at.path)
	}
	w.unexamined = nil
	g.touchEveryExposure()
	g.settle(true)
	var errs []error
	for _, at := range w.unexamined {
		errs = append(errs, fmt.Errorf("%s could not be checked for new steering files, and is hidden from commands; look through it before you use it", g.display(at.path)))
	}
	if info, err := nofollow.StatAt(unix.AT_FDCWD, g.project); err != nil || info.ID != w.plan.byPath[g.project].id {
		errs = append(errs, g.projectGone())
	}
	delete(g.watches, w)
	w.shutOpenedFiles()
	if len(g.watches) == 0 {
		clear(g.departed)
		clear(g.saves)
		g.endExposures()
		g.rulesStale = g.rulesStale || g.keepsOldLeads
		errs = append(errs, g.markIdle())
	}
	errs = append(errs, g.failure, g.finishHolds(w))
	return w.held, w.announced, errors.Join(errs...)
}

// announce calls onHeld in order, but not under the lock: a blocked terminal
// must not blind the guard.
func (w *Watch) announce(file wire.HeldFile) {
	w.held = append(w.held, file)
	if len(w.held) > MaxHeldPerCommand {
		w.stop(fmt.Sprintf("it made more than %d steering or secret files; see them with koloni held", MaxHeldPerCommand))
	}
	if w.onHeld == nil {
		return
	}
	earlier, done := w.announced, make(chan struct{})
	w.announced = done
	go func() {
		defer close(done)
		if earlier != nil {
			<-earlier
		}
		w.onHeld(file)
	}()
}

func (w *Watch) stop(reason string) {
	if !w.stopped && !w.ending {
		w.stopped = true
		w.sandbox.Stop(reason)
	}
}

func (g *Guard) stopAll(reason string) {
	for w := range g.everyWatch {
		w.stop(reason)
	}
}

func (g *Guard) stopWriters(reason string) {
	for w := range g.watches {
		w.stop(reason)
	}
}

const (
	// stopPatience is how long the commands that were stopped are waited for.
	stopPatience = 30 * time.Second
	stopPeriod   = 2 * time.Millisecond
)

// afterStops repeats try for as long as it waits for commands that it has stopped.
func afterStops(ctx context.Context, otherwise string, try func() (wait bool, err error)) error {
	for deadline := time.Now().Add(stopPatience); time.Now().Before(deadline); time.Sleep(stopPeriod) {
		if err := ctx.Err(); err != nil {
			return err
		}
		if wait, err := try(); !wait {
			return err
		}
	}
	return fault.Conflict.Errorf("%s, since commands that could change a protected path keep running; stop them, and repeat the request", otherwise)
}

func (g *Guard) fail(err error) {
	g.failure = err
	g.stopAll(err.Error())
}
