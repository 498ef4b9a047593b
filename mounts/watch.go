package mounts

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"time"

	"github.com/opencontainers/runtime-spec/specs-go"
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

// viewAround returns what the command has of the folder that path lies in. It
// goes by the folders themselves, as a mount follows a folder that is renamed
// and is lost with one that is replaced.
func (w *Watch) viewAround(t *tree, path string) view {
	if !w.plan.decides(t, path) {
		return hidden
	}
	for dir := filepath.Dir(path); len(dir) >= len(t.root); dir = filepath.Dir(dir) {
		if c, ok := w.mounted[dir]; ok && c.view == writable {
			return writable
		}
		if info, err := nofollow.Stat(dir); err == nil && w.guarded[info.ID] != writable {
			return w.guarded[info.ID]
		}
	}
	if c, ok := w.mounted[t.root]; ok {
		return c.view
	}
	return readOnly
}

// reprotect gives each running command the mounts that it has lost or now needs.
func (g *Guard) reprotect() {
	for w := range g.everyWatch {
		if w.checkedAt == g.version || w.stopped || w.ending {
			continue
		}
		w.checkedAt = g.version
		if err := w.remount(); err != nil {
			w.stop(err.Error())
		}
	}
}

func (w *Watch) remount() error {
	g := w.guard
	if g.trees[g.projectKey()].id != w.plan.byPath[g.project].id {
		return g.projectGone()
	}
	covers, err := g.layout(&w.plan.scope)
	if err != nil {
		return err
	}
	all := byPath(covers)
	var missing, views []cover
	var mounts []specs.Mount
	for _, c := range covers {
		if !w.lacks(c, missing) {
			continue
		}
		if c.forGit || w.onlyRenews(c, missing) {
			views = append(views, c)
			continue
		}
		for _, pin := range pinsFor(c, all) {
			// These are hidden under any name, and so need no pins.
			if c.kind.isChannel() || c.kind == unlistable {
				break
			}
			if info, err := nofollow.Stat(pin); err != nil || !w.plan.pinned[info.ID] {
				return fmt.Errorf("%s became a protected path (%s) in a folder that the command could rename; run the command again", g.display(c.path), c.rule)
			}
		}
		missing, mounts = append(missing, c), append(mounts, c.mount())
	}
	if len(missing) > 0 {
		if err := w.sandbox.Mount(mounts); err != nil {
			return w.retryOrFail(missing, err)
		}
		w.noteMounted(missing...)
		w.unconfirmed, w.failedMounts = append(w.unconfirmed, missing...), 0
	}
	for _, c := range views {
		if w.sandbox.Mount([]specs.Mount{c.mount()}) == nil {
			w.noteMounted(c)
		}
	}
	return nil
}

func (w *Watch) noteMounted(covers ...cover) {
	if !w.remounted {
		w.mounted, w.guarded, w.remounted = maps.Clone(w.mounted), maps.Clone(w.guarded), true
	}
	for _, c := range covers {
		w.mounted[c.path] = c
	}
}

// confirmRemounts trusts a remount once its save is over and the events up to it
// have been read. Until then the command may have the file open, or may have
// swapped it and left the mount on a decoy.
func (g *Guard) confirmRemounts() {
	for w := range g.everyWatch {
		w.unconfirmed = slices.DeleteFunc(w.unconfirmed, func(c cover) bool {
			e := g.entryAt(&w.plan.scope, c.path)
			if e == nil || e.serial != c.serial || e.doubtful || e.condemned || e.tree.polled || g.eventsLost {
				return true
			}
			if g.saves[c.path] != nil {
				return false
			}
			w.guarded[c.id] = c.view
			return true
		})
	}
}

// retryOrFail lets a failed mount be tried again if its file has since gone, as
// an editor's temporary files do.
func (w *Watch) retryOrFail(missing []cover, cause error) error {
	g := w.guard
	if slices.ContainsFunc(missing, func(c cover) bool {
		info, err := nofollow.Stat(c.path)
		return nofollow.Gone(err) || err == nil && info.ID != c.id
	}) && !errors.Is(cause, errors.ErrUnsupported) && w.failedMounts < maxRounds {
		w.failedMounts++
		g.version++
		return nil
	}
	return fmt.Errorf("%s changed while the command ran, and could not be protected again: %w; run the command again", g.display(missing[0].path), cause)
}

// lacks reports whether the container needs c, after the earlier covers.
func (w *Watch) lacks(c cover, earlier []cover) bool {
	if isBuried(c, earlier) {
		return true
	}
	if w.mounted[c.path] == c || c.serial == 0 {
		return false
	}
	if c.isDir && (c.view == writable && w.mounted[c.path].id == c.id || c.view != writable && w.guarded[c.id] == c.view) {
		return false // the mount has followed the folder
	}
	e := w.guard.entryAt(&w.plan.scope, c.path)
	// One about to be held needs hiding only if it is a secret. A package's file
	// that was just installed is left alone, since hiding it would need pins.
	isWaiting := e.unjudged && (e.kind != secret || e.IsDir())
	isJustInstalled := e.installed && e.since >= w.firstSerial && w.plan.mode == InPlace && !w.plan.inClone(c.path)
	return !isWaiting && !isJustInstalled && w.viewAround(e.tree, e.path) != hidden
}

// isBuried is true of a cover in a folder that gets a new mount.
func isBuried(c cover, earlier []cover) bool {
	return slices.ContainsFunc(earlier, func(above cover) bool { return above.isDir && isBelow(c.path, above.path) })
}

func isBelow(path, dir string) bool {
	return len(path) > len(dir) && path[len(dir)] == '/' && path[:len(dir)] == dir
}
