package sandbox

import (
	"cmp"
	"context"
	"path/filepath"
	"slices"

	"github.com/koloni-dev/koloni/mounts"
	"github.com/koloni-dev/koloni/orchestrator/engine"
)

// maxPools is how many different Views a workspace keeps containers ready for.
// A turn has two, as its read-only commands have their own, and a branch has one for koloni's scripts.
const maxPools = 7

// A pool holds containers for one View, as the project stood at one Plan.
type pool struct {
	*engine.Pool
	key  string
	plan *mounts.Plan
	layout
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

// discard drops a pool whose containers have died, so that the next command gets a new one.
func (w *Workspace) discard(lost *pool) {
	lost.Close()
	w.mu.Lock()
	defer w.mu.Unlock()
	w.pools = slices.DeleteFunc(w.pools, func(p *pool) bool { return p == lost })
}
