package orchestrator

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/internal/filelock"
	"github.com/koloni-dev/koloni/internal/logs"
	"github.com/koloni-dev/koloni/orchestrator/branches"
	"github.com/koloni-dev/koloni/orchestrator/branches/clone"
	"github.com/koloni-dev/koloni/orchestrator/branches/git"
	"github.com/koloni-dev/koloni/orchestrator/sandbox"
	"github.com/koloni-dev/koloni/orchestrator/store"
)

// branchWait is how long a koloni process waits for another to be done with a workspace.
const branchWait = 10 * time.Second

// A branchHold is this process's use of a branch workspace. Only one process has one at a time.
type branchHold struct {
	// mu is held for all work on the Branch.
	mu    sync.Mutex
	users int
	// These two are nil while there are no users.
	unlock func()
	branch *branches.Branch
	// turns are the users that are live turns.
	turns int
	// walking is held, with the lock on the folder, by a checkpoint that outlasts its turn.
	walking sync.Mutex
}

// release ends one use. The caller holds mu.
func (h *branchHold) release() {
	if h.users--; h.users == 0 {
		h.unlock()
		h.unlock, h.branch = nil, nil
	}
}

// git finds it anew each time, since the places that agents can write grow.
func (o *Orchestrator) git() (git.Program, error) {
	runner, err := o.programs.runner()
	if err != nil {
		return git.Program{}, err
	}
	path, searchPath, err := runner.Find("git")
	if err != nil {
		return git.Program{}, fault.Unavailable.Errorf("branch workspaces need git, and %w; install it", err)
	}
	program := git.Program{Path: path, SearchPath: searchPath}
	if _, passed := o.programs.newEnoughGits.Load(path); !passed {
		if _, err := program.Version(); err != nil {
			return git.Program{}, err
		}
		o.programs.newEnoughGits.Store(path, true)
	}
	return program, nil
}

// withBranch calls use with w's Branch, which nobody else works on meanwhile.
func (o *Orchestrator) withBranch(ctx context.Context, w *workspace, use func(*branches.Branch) error) error {
	if w.stored.InPlace {
		return fault.Invalid.Errorf("the workspace %s works in the project itself, and has no branch; look at the project with git", w.stored.Name)
	}
	h := &w.hold
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.awaitCheckpoint(); h.users == 0 {
		if err := o.takeBranch(ctx, w); err != nil {
			return err
		}
	}
	h.users++
	defer h.release()
	b := h.branch
	tip, merged, block, inTurn := b.Tip, b.Merged, b.Block, h.turns > 0
	err := use(b)
	// What a turn changes is announced by its end.
	if !inTurn && (b.Tip != tip || b.Merged != merged || b.Block != block) {
		o.events.Publish(w.event(wire.EventWorkspaceChanged))
	}
	return err
}

func (o *Orchestrator) takeBranch(ctx context.Context, w *workspace) error {
	program, err := o.git()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, branchWait)
	defer cancel()
	unlock, err := filelock.Lock(ctx, o.workspaceDir(w.stored.ID))
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return fault.Conflict.Errorf("another koloni is at work in the workspace %s; wait for it, or start koloni up, through which commands can share one", w.stored.Name)
	case errors.Is(err, os.ErrNotExist):
		return notFound("workspace", w.stored.ID, nil)
	case err != nil:
		return err
	}
	b, err := branches.Load(o.workspaceDir(w.stored.ID), program)
	if err != nil {
		unlock()
		return err
	}
	w.hold.unlock, w.hold.branch = unlock, b
	w.show(b)
	return nil
}

// show has w's commands see b.
func (w *workspace) show(b *branches.Branch) {
	w.sandbox.OnBranch(sandbox.Branch{Tree: b.Tree(), Lent: b.Lent(), Dependencies: b.Dependencies})
}

func (o *Orchestrator) workspaceDir(id string) string { return filepath.Join(o.workspacesDir(), id) }

// CheckBranchName allows only what is safe in a ref, a path and a command line.
func CheckBranchName(name string) error {
	const allowed = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-/"
	fits := len(name) <= 100 && strings.Trim(name, allowed) == "" && !strings.Contains(name, "..") && !strings.HasPrefix(name, "ws_")
	for part := range strings.SplitSeq(name, "/") {
		fits = fits && part != "" && !strings.ContainsAny(part[:1], ".-") && !strings.HasSuffix(part, ".") && !strings.HasSuffix(part, ".lock")
	}
	if !fits {
		return fault.Invalid.Errorf("%.120q cannot name a branch workspace; use up to 100 letters, digits and . _ - /, as in fix-login", name)
	}
	return nil
}

// onBranch returns the row of a new branch workspace. With no name it makes one up.
func onBranch(project, name string, on platform) store.Workspace {
	stored := inPlace(newID("ws"), project, on)
	stored.Name = cmp.Or(name, "agent-"+stored.ID[len(stored.ID)-6:])
	stored.InPlace, stored.Branch = false, "koloni/"+stored.Name
	return stored
}

// errNameTaken comes with the workspace that has the name.
var errNameTaken = errors.New("the name is taken")

// makeBranch has create fill the folder of a new branch workspace, and then records it.
func (o *Orchestrator) makeBranch(ctx context.Context, stored store.Workspace, create func(dir string, program git.Program, options clone.Options) error) (store.Workspace, error) {
	o.programs.noteWritable(stored.Project)
	record, err := o.record()
	program, gitErr := o.git()
	if err = cmp.Or(CheckBranchName(stored.Name), err, gitErr); err != nil {
		return stored, err
	}
	dir := o.workspaceDir(stored.ID)
	unlockName, err := o.lockInProject(ctx, stored.Project, fmt.Sprintf("name-%.8x", sha256.Sum256([]byte(stored.Name))))
	if err != nil {
		return stored, err
	}
	defer unlockName()
	if taken, err := record.BranchNamed(stored.Project, stored.Name); !errors.Is(err, fault.NotFound) {
		return taken, cmp.Or(err, errNameTaken)
	}
	options, err := o.cloneOptions(&workspace{stored: stored, sandbox: o.host.Workspace(stored.Project, dir)})
	if err = cmp.Or(err, os.MkdirAll(dir, 0o700)); err != nil {
		return stored, err
	}
	// The lock tells a folder that is being made from one that a crash has left.
	unlock, err := filelock.Lock(ctx, dir)
	if err == nil {
		defer unlock()
		err = o.markUnrecorded(stored.ID)
	}
	if err == nil {
		err = create(dir, program, options)
	}
	if err == nil {
		err = os.Remove(filepath.Join(dir, unrecordedMark))
	}
	if err == nil {
		err = record.SaveWorkspace(stored)
	}
	if err != nil {
		logs.Failure(o.host.Workspace(stored.Project, dir).Remove(), "cannot delete an unfinished workspace, which is left for koloni gc", "workspace", stored.ID)
	}
	return stored, err
}

// lockInProject waits until no other koloni holds the project's lock of this name.
func (o *Orchestrator) lockInProject(ctx context.Context, project, name string) (unlock func(), err error) {
	dir := filepath.Join(o.dirs.Project(project), "locks", name)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	return filelock.Lock(ctx, dir)
}

func (o *Orchestrator) cloneOptions(w *workspace) (clone.Options, error) {
	rules, err := o.rulesOf(w)
	if err != nil {
		return clone.Options{}, err
	}
	guard, err := w.sandbox.ProjectGuard()
	return clone.Options{Name: w.stored.Name, Project: w.stored.Project, Guard: guard, Include: rules.Workspace.Include}, err
}

// cloneProject is makeBranch for a workspace that starts from the person's own work.
func (o *Orchestrator) cloneProject(ctx context.Context, stored store.Workspace) (store.Workspace, error) {
	return o.makeBranch(ctx, stored, func(dir string, program git.Program, options clone.Options) error {
		_, err := clone.Create(ctx, dir, program, options)
		return err
	})
}

// namedWorkspace returns the project's branch workspace with this name or id, and makes it on first use.
func (o *Orchestrator) namedWorkspace(ctx context.Context, project, name string, choose func() (platform, error)) (*workspace, error) {
	record, err := o.record()
	if err != nil {
		return nil, err
	}
	stored, err := record.BranchNamed(project, name)
	if !errors.Is(err, fault.NotFound) {
		if err != nil {
			return nil, err
		}
		return o.adopt(stored)
	}
	rules, err := o.host.RulesFor(project)
	if err != nil {
		return nil, err
	}
	on, err := choose()
	if err != nil {
		return nil, err
	}
	stored = onBranch(project, name, on)
	stored.Level = rules.Level.AtMost(rules.MostLevel)
	if stored, err = o.cloneProject(ctx, stored); err == nil {
		o.events.Publish(wire.Event{Type: wire.EventWorkspaceCreated, Project: project, Workspace: stored.ID})
	} else if !errors.Is(err, errNameTaken) {
		return nil, err
	}
	return o.adopt(stored)
}

// withWork adds what a branch workspace holds, as far as its state tells.
func (o *Orchestrator) withWork(info wire.Workspace) wire.Workspace {
	if info.InPlace {
		return info
	}
	info.Work = &wire.Work{Unmerged: true}
	if b, err := branches.Load(o.workspaceDir(info.ID), git.Program{}); err == nil {
		info.Work = &wire.Work{
			Target: strings.TrimPrefix(b.Target, "refs/heads/"), Commit: b.Tip, Block: blockOf(b),
			Unmerged: b.Stale || b.Block != nil || b.Tip != cmp.Or(b.Merged, b.Base, b.Start) && !slices.Contains(b.Taken, b.Tip),
		}
		info.Parent = b.Parent
	}
	return info
}
