package sandbox

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/koloni-dev/koloni/mounts"
	"github.com/koloni-dev/koloni/netpolicy"
	"github.com/koloni-dev/koloni/orchestrator/engine"
)

// spaceIdleTime is how long a workspace keeps its containers ready after its last turn or command.
const spaceIdleTime = 5 * time.Minute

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
