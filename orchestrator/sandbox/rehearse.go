package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/filelock"
	"github.com/koloni-dev/koloni/mounts"
	"github.com/koloni-dev/koloni/mounts/pathkind"
	"github.com/koloni-dev/koloni/orchestrator/engine"
)

// Nobody has approved the command of a trial run, so it gets less than a real one.
const (
	trialMemoryBytes = 2 << 30
	trialPids        = 1024
	trialDiskBytes   = 1 << 30
	maxTrials        = 4 // at once

	// maxNamed is how many paths of each kind a trial run names.
	maxNamed = 100
	// maxNameBytes keeps a card small. A longer path loses its middle.
	maxNameBytes = 512
	// listingTime is how long the changes may take to list once time is up. A
	// caller that has cancelled has only a shortWait.
	listingTime = 5 * time.Second
	shortWait   = 200 * time.Millisecond
)

// Rehearse runs process on a throwaway copy of the workspace until it or ctx
// ends, and tells what it did to the files. It has a network of its own and no
// secret files, and its output is discarded.
func (w *Workspace) Rehearse(ctx context.Context, view *View, process engine.Process) wire.Trial {
	trial, err := w.rehearse(ctx, view, process)
	if err != nil {
		return wire.Trial{State: wire.TrialUnavailable, Note: err.Error()}
	}
	return trial
}

func (w *Workspace) rehearse(ctx context.Context, view *View, process engine.Process) (trial wire.Trial, err error) {
	vacate, err := w.host.running.awaitTrialSlot(ctx)
	if err != nil {
		return trial, err
	}
	dir, unlock, err := w.host.newTrialFolder()
	if err != nil {
		vacate()
		return trial, fmt.Errorf("make a folder for the trial run: %w", err)
	}
	defer briefly(func() {
		_ = removeTree(dir) // clearTrials tries again
		unlock()
		vacate()
	})
	double := &Workspace{host: w.host, project: w.project, dir: dir, engine: w.engine, original: w}
	double.branch.Store(w.branch.Load())
	defer double.Rest()
	defer double.Retain()()

	p, err := double.Start(ctx, Launch{View: view.forTrial(), Describe: func(bool) engine.Process {
		return engine.Process{Args: process.Args, Env: process.Env, Cwd: process.Cwd, Stdin: process.Stdin, Stdout: io.Discard}
	}})
	var outcome Outcome
	if err == nil {
		outcome, err = p.Wait()
	}
	if err != nil {
		return trial, fmt.Errorf("the command could not be tried: %w", err)
	}
	trial.State = wire.TrialCutShort
	if outcome.Stopped == nil && outcome.Limit == "" {
		trial.State, trial.ExitCode = wire.TrialDone, &outcome.Code
	}
	listing, cancel := outlast(ctx)
	defer cancel()
	switch err = double.listChanges(listing, p.pool.copies, &trial); {
	case err == nil || listing.Err() == nil:
		return trial, err
	case trial.Created.Count+trial.Changed.Count+trial.Deleted.Count == 0:
		// Empty lists would say that nothing changed.
		return trial, errors.New("its list is incomplete: time ran out before any change was found")
	}
	trial.State, trial.Note = wire.TrialCutShort, "The list is incomplete: time ran out before all changes were found. It is a guide, not a promise."
	return trial, nil
}

func (n *neighbourhood) awaitTrialSlot(ctx context.Context) (vacate func(), err error) {
	n.mu.Lock()
	if n.trials == nil {
		n.trials = make(chan struct{}, maxTrials)
	}
	n.mu.Unlock()
	select {
	case n.trials <- struct{}{}:
		return func() { <-n.trials }, nil
	case <-ctx.Done():
		return nil, fmt.Errorf("its time was up before it could start; %d trial runs can go on at once", maxTrials)
	}
}

func (v *View) forTrial() *View {
	trial := *v
	trial.key, trial.access.Mode = "", mounts.OnCopy
	trial.MemoryBytes, trial.Pids, trial.diskBytes = min(v.MemoryBytes, trialMemoryBytes), min(v.Pids, trialPids), trialDiskBytes
	return &trial
}

// outlast returns a context that ends a little after ctx.
func outlast(ctx context.Context) (context.Context, context.CancelFunc) {
	longer, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() {
		grace := shortWait
		if errors.Is(ctx.Err(), context.DeadlineExceeded) {
			grace = listingTime
		}
		time.AfterFunc(grace, cancel)
	})
	return longer, func() { stop(); cancel() }
}

var errNoLayers = errors.New("this engine cannot tell what a command changes")

// A throwaway is a copy-on-write view of the host's folder dir.
type throwaway struct {
	dir, source string
	// name is what the person calls dir, with a final slash; "" for the project.
	name     string
	unlisted bool
}

// swapForCopies makes every mount in all that shows one of those in swapped, or
// a part of one, show a copy. That goes for a read-only folder too, whose named
// pipes and locks would otherwise be the real ones. swapped has parents first.
func (w *Workspace) swapForCopies(ctx context.Context, all, swapped []specs.Mount) ([]throwaway, error) {
	if _, can := w.space.(engine.Layered); !can {
		return nil, errNoLayers
	}
	var copies []throwaway
	sources := map[[2]string]string{} // by a mount's source and destination
	for _, m := range swapped {
		// The home, /tmp and stand-ins come from koloni's state, which could lie in the project.
		isOwn, isWritable := m.Source != m.Destination, !slices.Contains(m.Options, "ro")
		at := -1
		for i, c := range copies {
			if !isOwn && m.Source != w.project && pathkind.Within(m.Source, c.dir) && (at < 0 || len(c.dir) > len(copies[at].dir)) {
				at = i
			}
		}
		if at < 0 && !isWritable && (isOwn || !isFolder(m.Source)) {
			continue
		} else if at < 0 {
			c, err := w.copyOf(ctx, m)
			if err != nil {
				return nil, err
			}
			at, copies = len(copies), append(copies, c)
		}
		sources[[2]string{m.Source, m.Destination}] = filepath.Join(copies[at].source, m.Source[len(copies[at].dir):])
	}
	for i, m := range all {
		all[i].Source = cmp.Or(sources[[2]string{m.Source, m.Destination}], m.Source)
	}
	return copies, nil
}

// copyOf copies a single file by way of its folder, of which the command sees nothing else.
func (w *Workspace) copyOf(ctx context.Context, m specs.Mount) (c throwaway, err error) {
	c.dir, c.name = m.Source, m.Destination
	if !isFolder(c.dir) {
		c.dir, c.name = filepath.Dir(c.dir), filepath.Dir(c.name)
	}
	if c.name = strings.TrimSuffix(c.name, "/") + "/"; c.dir == w.Files() {
		c.name = ""
	}
	c.unlisted = c.dir == filepath.Join(w.original.dir, homeFolder)
	c.source, err = w.space.CopyOnWrite(ctx, c.dir)
	return c, err
}

// isFolder is also true of a path that has gone, so that mounting it fails.
func isFolder(path string) bool {
	info, err := os.Lstat(path)
	return err != nil || info.IsDir()
}

// listChanges names the project's first, then those of other write grants and /tmp.
func (w *Workspace) listChanges(ctx context.Context, copies []throwaway, trial *wire.Trial) error {
	slices.SortStableFunc(copies, func(a, b throwaway) int { return min(len(a.name), 1) - min(len(b.name), 1) })
	lists := [...]*wire.Paths{engine.Created: &trial.Created, engine.Changed: &trial.Changed, engine.Deleted: &trial.Deleted}
	for _, c := range copies {
		if c.unlisted {
			continue
		}
		if err := w.space.(engine.Layered).Changes(ctx, c.dir, func(change engine.Change) {
			list := lists[change.Kind]
			if list.Count++; list.Count <= maxNamed {
				list.First = append(list.First, shortened(c.name+change.Path))
			}
		}); err != nil {
			return err
		}
	}
	return nil
}

func shortened(path string) string {
	if len(path) <= maxNameBytes {
		return path
	}
	return path[:maxNameBytes/2] + "…" + path[len(path)-maxNameBytes/2:]
}

func (h *Host) trialsFolder() string { return filepath.Join(h.dirs.State, "trials") }

// newTrialFolder holds a shared lock on the folder of all trial runs, until unlock.
func (h *Host) newTrialFolder() (dir string, unlock func(), err error) {
	h.clearTrials()
	if err := os.MkdirAll(h.trialsFolder(), 0o700); err != nil {
		return "", nil, err
	}
	lock, err := filelock.Await(context.Background(), h.trialsFolder(), filelock.Shared)
	if err != nil {
		return "", nil, err
	}
	if dir, err = os.MkdirTemp(h.trialsFolder(), ""); err != nil {
		filelock.Release(lock)
		return "", nil, err
	}
	return dir, func() { filelock.Release(lock) }, nil
}

// clearTrials removes what a killed koloni has left, unless a trial run is under way.
func (h *Host) clearTrials() {
	lock, err := filelock.Open(h.trialsFolder(), filelock.Exclusive)
	if err != nil {
		return
	}
	names, _ := lock.Readdirnames(0)
	filelock.Release(lock)
	briefly(func() {
		for _, name := range names {
			_ = removeTree(filepath.Join(h.trialsFolder(), name)) // the next call tries again
		}
	})
}

// briefly waits for work only if it is quick. A command can make files faster than they can be removed.
func briefly(work func()) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		work()
	}()
	select {
	case <-done:
	case <-time.After(shortWait):
	}
}
