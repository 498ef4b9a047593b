package orchestrator

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"

	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/internal/filelock"
	"github.com/koloni-dev/koloni/internal/logs"
	"github.com/koloni-dev/koloni/orchestrator/branches"
	"github.com/koloni-dev/koloni/orchestrator/branches/merge"
	"github.com/koloni-dev/koloni/orchestrator/sandbox"
)

// unrecordedMark is a file in the folder of a workspace that is not in the record. Nobody
// else can find such a one, and its maker holds its lock, so that without the lock it is garbage.
const unrecordedMark = "unrecorded"

var errInUse = errors.New("it is in use")

// makeUnrecorded makes and locks w's folder. Even with an error, call removeUnrecorded, and then unlock.
func (o *Orchestrator) makeUnrecorded(ctx context.Context, w *workspace) (unlock func(), err error) {
	dir := o.workspaceDir(w.stored.ID)
	if err = os.MkdirAll(dir, 0o700); err == nil {
		unlock, err = filelock.Lock(ctx, dir)
	}
	if err != nil {
		return func() {}, err
	}
	return unlock, o.markUnrecorded(w.stored.ID)
}

func (o *Orchestrator) markUnrecorded(id string) error {
	return os.WriteFile(filepath.Join(o.workspaceDir(id), unrecordedMark), nil, 0o600)
}

func (o *Orchestrator) removeUnrecorded(w *workspace, why string) error {
	w.discarded.Store(true)
	w.life.end(&sandbox.Stop{Reason: why})
	defer func() {
		o.mu.Lock()
		defer o.mu.Unlock()
		delete(o.workspaces, w.stored.ID)
	}()
	return w.sandbox.Remove()
}

func (o *Orchestrator) isUnrecorded(id string) bool {
	_, err := os.Lstat(filepath.Join(o.workspaceDir(id), unrecordedMark))
	return err == nil
}

// removeAbandoned deletes an unrecorded workspace whose maker was killed, or else returns errInUse.
func (o *Orchestrator) removeAbandoned(ctx context.Context, id string, dryRun bool) error {
	dir := o.workspaceDir(id)
	unlock, err := filelock.Try(dir)
	if err != nil {
		return errInUse
	}
	defer unlock()
	// Its maker may have finished since the mark was seen, and a loss of power can bring a deleted mark back.
	record, err := o.record()
	if err != nil {
		return err
	}
	if _, err := record.Workspace(id); !errors.Is(err, fault.NotFound) {
		if err == nil && !dryRun {
			_ = os.Remove(filepath.Join(dir, unrecordedMark)) // it is most likely gone
		}
		return cmp.Or(err, errInUse)
	}
	if dryRun {
		return nil
	}
	if merge.Interrupted(dir) {
		program, _ := o.git() // without it, a branch is only not settled
		if b, err := branches.Load(dir, program); err == nil {
			_, _ = openProject(ctx, b) // the project may be gone, and only a ref was being made
		}
	}
	o.engines.native().Sweep()
	return o.host.Workspace("", dir).Remove()
}

// clearAbandoned leaves for koloni gc what it cannot delete.
func (o *Orchestrator) clearAbandoned(ctx context.Context) {
	dirs, _ := os.ReadDir(o.workspacesDir()) // there may be none
	for _, dir := range dirs {
		o.mu.Lock()
		isOwn := o.workspaces[dir.Name()] != nil
		o.mu.Unlock()
		if !isOwn && ctx.Err() == nil && o.isUnrecorded(dir.Name()) {
			if err := o.removeAbandoned(ctx, dir.Name(), false); ctx.Err() == nil && !errors.Is(err, errInUse) {
				logs.Failure(err, "cannot delete an abandoned workspace", "workspace", dir.Name())
			}
		}
	}
}
