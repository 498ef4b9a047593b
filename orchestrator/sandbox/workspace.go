package sandbox

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/koloni-dev/koloni/mounts"
	"github.com/koloni-dev/koloni/netpolicy"
	"github.com/koloni-dev/koloni/orchestrator/engine"
)

const (
	// spaceIdleTime is how long a workspace keeps its containers ready after its last turn or command.
	spaceIdleTime = 5 * time.Minute
	// maxPools is how many different Views a workspace keeps containers ready for.
	// A turn has two, as its read-only commands have their own, and a branch has one for koloni's scripts.
	maxPools = 7
)

// A Workspace runs commands in one project, with one home, /tmp and loopback.
// It takes resources only while it is in use, and is safe for concurrent use.
type Workspace struct {
	host    *Host
	project string
	dir     string
	// engine, if set, takes the place of the Host's.
	engine func() (engine.Engine, error)
	// pinned, if set, take the place of the project's rules.
	pinned *Rules
	// original is set if this is the throwaway copy of another, for a trial run.
	original *Workspace
	// gateway is nil for one with no way out.
	gateway *netpolicy.Gateway

	// Lock using before mu. Only mu is held while the engine works.
	using sync.Mutex
	users int
	idle  *time.Timer
	guard *sharedGuard // nil while the workspace rests

	cachesStale atomic.Bool // see refreshCaches

	branch atomic.Pointer[Branch] // nil in place
	points filePoints
	empty  sync.Map // see emptyFolder
	// processes counts those that have a container, or are about to.
	processes atomic.Int32

	mu    sync.Mutex
	space engine.Space
	pools []*pool // the most recently used last
	// attached says that gateway serves space.
	attached bool
	lowers   lowers
}

// A pool holds containers for one View, as the project stood at one Plan.
type pool struct {
	*engine.Pool
	key  string
	plan *mounts.Plan
	layout
}

// Workspace returns the workspace that keeps its own files in dir.
func (h *Host) Workspace(project, dir string) *Workspace {
	return &Workspace{host: h, project: project, dir: dir}
}

// RunOn must come before the first use. It calls find each time that the workspace wakes from rest.
func (w *Workspace) RunOn(find func() (engine.Engine, error)) { w.engine = find }

// Pin must come before the first use. From then on, no settings file bears on what the workspace's guard hides.
func (w *Workspace) Pin(rules *Rules) { w.pinned = rules }

// ProjectGuard is Guard for a workspace that need not be retained.
func (w *Workspace) ProjectGuard() (*mounts.Guard, error) {
	shared := w.host.acquirePinned(w.project, w.pinned)
	defer w.host.releaseGuard(shared)
	return shared.open(w.host)
}

// Retain keeps the workspace ready until release is called.
func (w *Workspace) Retain() (release func()) {
	w.using.Lock()
	defer w.using.Unlock()
	if w.users++; w.guard == nil {
		w.guard = w.host.acquirePinned(w.project, w.pinned)
	}
	return sync.OnceFunc(func() {
		w.using.Lock()
		defer w.using.Unlock()
		if w.users--; w.users > 0 {
			return
		}
		if w.idle == nil {
			w.idle = time.AfterFunc(spaceIdleTime, w.Rest)
		}
		w.idle.Reset(spaceIdleTime)
	})
}

// Rest frees what the workspace holds, unless it is retained.
func (w *Workspace) Rest() {
	w.using.Lock()
	defer w.using.Unlock()
	if w.users > 0 || w.guard == nil {
		return
	}
	w.idle.Stop()
	w.host.releaseGuard(w.guard)
	w.guard = nil
	w.mu.Lock()
	defer w.mu.Unlock()
	w.closeSpace()
	w.host.running.pipes.Forget(w.dir)
}

// Remove deletes the workspace's home and other files. Release it first. The files at
// the top go last, so that after a crash they still say what the folder was.
func (w *Workspace) Remove() error {
	w.Rest()
	entries, _ := os.ReadDir(w.dir) // removeTree tells of a failure
	for _, entry := range entries {
		if entry.IsDir() {
			if err := removeTree(filepath.Join(w.dir, entry.Name())); err != nil {
				return err
			}
		}
	}
	return removeTree(w.dir)
}

func (w *Workspace) closeSpace() {
	for _, p := range w.pools {
		p.Close()
	}
	if w.attached {
		w.gateway.Detach()
	}
	if w.space != nil {
		w.space.Close()
	}
	w.pools, w.space, w.attached = nil, nil, false
}

// discard drops a pool whose containers have died, so that the next command gets a new one.
func (w *Workspace) discard(lost *pool) {
	lost.Close()
	w.mu.Lock()
	defer w.mu.Unlock()
	w.pools = slices.DeleteFunc(w.pools, func(p *pool) bool { return p == lost })
}

// OpenEarly starts the engine's side of a retained workspace in the background.
// If that fails, Start tries again and says why.
func (w *Workspace) OpenEarly(ctx context.Context) {
	w.cachesStale.Store(true)
	w.mu.Lock()
	go func() {
		defer w.mu.Unlock()
		_ = w.openSpace(ctx)
	}()
}

func (w *Workspace) openSpace(ctx context.Context) (err error) {
	if w.space != nil {
		return nil
	}
	e := w.host.engine
	if w.engine != nil {
		if e, err = w.engine(); err != nil {
			return err
		}
	}
	w.lowers.reset()
	w.space, err = e.Open(ctx, filepath.Join(w.dir, engineFolder))
	return err
}

// plan returns the mounts that a retained workspace needs at this moment.
func (w *Workspace) plan(view *View) (*mounts.Guard, *mounts.Plan, error) {
	guard, err := w.Guard()
	// koloni's own scripts see nothing of the project, and must bring the work out even when that is gone.
	if view.sealed && w.branch.Load() != nil && mounts.IsGone(w.project) {
		guard, err = w.host.guardOfNothing()
	}
	if err == nil && w.branch.Load() == nil {
		err = CheckInPlace()
	}
	if err != nil {
		return nil, nil, err
	}
	plan, err := guard.Plan(w.Access(view))
	return guard, plan, err
}

// poolOf returns the pool for view and plan. One without a key is new, and the
// caller must close it. ownDir, if set, takes the place of the workspace's folder
// for the home and /tmp.
func (w *Workspace) poolOf(ctx context.Context, view *View, plan *mounts.Plan, fit fitting, ownDir string) (p *pool, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if outdated, err := w.lowers.outdated(w.project, fit, plan); outdated && w.processes.Load() == 1 {
		w.closeSpace()
	} else if err != nil && w.space != nil {
		return nil, err
	}
	if err = w.openSpace(ctx); err == nil {
		err = w.refreshCaches(ctx, view, fit)
	}
	switch {
	case err != nil:
	case ownDir == "" && view.key != "":
		p, err = w.poolFor(ctx, view, plan, fit)
	default:
		p, err = w.newPool(ctx, view, plan, fit, cmp.Or(ownDir, w.dir), "")
	}
	if isLost(err) {
		w.closeSpace()
	}
	return p, err
}

// refreshCaches shows what the host has downloaded since a turn began or a
// command failed. A view remembers the files that it did not find.
func (w *Workspace) refreshCaches(ctx context.Context, view *View, fit fitting) error {
	if len(view.caches)+len(fit.dependencies) == 0 || !w.cachesStale.Swap(false) {
		return nil
	}
	for _, d := range fit.dependencies {
		if w.lowers.has(d.rel) {
			if _, err := w.space.CopyOnWrite(ctx, filepath.Join(w.project, d.rel)); err != nil {
				return err
			}
		}
	}
	for _, cache := range view.caches {
		if _, err := w.space.CopyOnWrite(ctx, cache.Source); err != nil {
			return err
		}
	}
	return nil
}

func (w *Workspace) poolFor(ctx context.Context, view *View, plan *mounts.Plan, fit fitting) (*pool, error) {
	var p *pool
	if i := slices.IndexFunc(w.pools, func(p *pool) bool { return p.key == view.key }); i >= 0 {
		if p = w.pools[i]; p.plan != plan || !p.fitting.equal(fit) {
			p.Close()
			p = nil
		}
		w.pools = slices.Delete(w.pools, i, i+1)
	}
	if p == nil {
		var err error
		if p, err = w.newPool(ctx, view, plan, fit, w.dir, view.key); err != nil {
			return nil, err
		}
	}
	if w.pools = append(w.pools, p); len(w.pools) > maxPools {
		w.pools[0].Close()
		w.pools = slices.Delete(w.pools, 0, 1)
	}
	return p, nil
}

func (w *Workspace) newPool(ctx context.Context, view *View, plan *mounts.Plan, fit fitting, ownDir, key string) (*pool, error) {
	laid, err := w.layOut(ctx, view, plan, fit, ownDir)
	if err != nil {
		return nil, err
	}
	spec, err := engine.Sandbox{
		Rootfs: laid.rootfs, Mounts: slices.Concat(laid.beneath, laid.mounts), Umask: view.umask, Aloof: view.isReadOnly() || view.sealed,
		MemoryBytes: view.MemoryBytes, Pids: view.Pids, FileBytes: view.diskBytes,
	}.Spec(ctx)
	if err != nil {
		return nil, err
	}
	if view.sealed {
		delete(spec.Annotations, engine.WritesOnlyIn)
	}
	template, err := w.space.Load(ctx, spec)
	if err != nil {
		return nil, err
	}
	// By now the Space is known to work, and nobody waits for it to start.
	if err := w.attach(ctx); err != nil {
		template.Close()
		return nil, err
	}
	return &pool{engine.NewPool(template, min(w.host.poolSize, view.Rules.Warm)), key, plan, laid}, nil
}

// Warm does all the waiting that the first commands with this View and its
// read-only form would otherwise do, and returns the error that they would meet.
func (w *Workspace) Warm(ctx context.Context, view *View) error {
	defer w.Retain()()
	w.cachesStale.Store(true)
	w.host.clearTrials()
	for _, view := range []*View{view, view.ReadOnly()} {
		p, err := w.prepare(ctx, view)
		if err != nil {
			return err
		}
		p.release()
	}
	return nil
}

// newOwnDir makes a place for the home of one command alone.
func (w *Workspace) newOwnDir() (string, error) {
	if err := os.MkdirAll(w.dir, 0o700); err != nil {
		return "", fmt.Errorf("make the workspace's folder: %w", err)
	}
	return os.MkdirTemp(w.dir, "apart-")
}

// Guard returns the project's guard, for a workspace that is retained.
func (w *Workspace) Guard() (*mounts.Guard, error) {
	w.using.Lock()
	shared := w.guard
	w.using.Unlock()
	return shared.open(w.host)
}

// Tmp returns the host's folder that commands see as /tmp.
func (w *Workspace) Tmp() string { return filepath.Join(w.dir, tmpFolder) }
