package orchestrator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/orchestrator/branches"
	"github.com/koloni-dev/koloni/orchestrator/checkpoints"
	"github.com/koloni-dev/koloni/orchestrator/sandbox"
)

// Undo takes a workspace's files back to a checkpoint. Once it has begun, only the workspace's end stops it.
func (o *Orchestrator) Undo(caller Caller, workspaceID string, request wire.NewUndo) (done wire.Undone, err error) {
	w, err := o.findWorkspace(caller, workspaceID)
	switch {
	case err != nil:
		return done, err
	case w.stored.Personal:
		return done, fault.Invalid.Errorf("a plain koloni run takes no checkpoints, so there is nothing to undo; a run with --workspace takes them")
	case w.stored.InPlace && !caller.person:
		return done, fault.Refused.Errorf("an undo in place changes the person's own files; ask them to run: koloni undo %s", w.stored.ID)
	}
	life, stop := w.life.begin()
	if stop != nil {
		return done, fault.Conflict.Errorf("nothing can be undone, because %w", stop)
	}
	defer life.end(nil)
	if w.stored.InPlace {
		done, err = o.undo(life.ctx, w, nil, request.To)
	} else {
		err = o.withBranch(life.ctx, w, func(b *branches.Branch) (err error) {
			done, err = o.undoOnBranch(life.ctx, w, b, request.To)
			return err
		})
	}
	for i, path := range done.Changed {
		done.Changed[i] = w.masker.text(path)
	}
	for _, list := range [][]wire.LeftPath{done.Left, done.NotCovered} {
		for i := range list {
			list[i].Path = w.masker.text(list[i].Path)
		}
	}
	return done, err
}

// handle is what names w on a command line. Workspaces in place may share a name.
func (w *workspace) handle() string {
	if w.stored.InPlace {
		return w.stored.ID
	}
	return w.stored.Name
}

func (o *Orchestrator) checkNoTurn(w *workspace) error {
	turns := o.liveTurns()
	if i := slices.IndexFunc(turns, func(t *turn) bool { return t.workspace == w }); i >= 0 {
		return fault.Conflict.Errorf("the workspace %s has the live turn %s; wait for its end, or end it with DELETE /v1/turns/%[2]s", w.stored.Name, turns[i].info.ID)
	}
	return nil
}

func (o *Orchestrator) undoOnBranch(ctx context.Context, w *workspace, b *branches.Branch, to string) (wire.Undone, error) {
	if err := o.checkNoTurn(w); err != nil {
		return wire.Undone{}, err
	}
	// That also blocks a branch whose turn was never searched.
	if err := o.checkUsable(w, b); err == nil {
		return o.undo(ctx, w, b, to)
	} else if b.Block == nil {
		return wire.Undone{}, err
	}
	if to != "" {
		return wire.Undone{}, fault.Conflict.Errorf("the workspace is blocked, and so can only go back to the start of the turn %s; first run: koloni undo %s", b.Block.Turn, w.stored.Name)
	}
	done, err := o.goBackBefore(ctx, w, b, b.Block.Turn)
	if err == nil {
		err = o.clearBlock(ctx, w, b)
	}
	return done, err
}

// undo is for a workspace that is in place, or whose branch b is locked and not blocked.
func (o *Orchestrator) undo(ctx context.Context, w *workspace, b *branches.Branch, to string) (done wire.Undone, err error) {
	// A turn that begins now waits for the store.
	err = o.withCheckpoints(ctx, w, b, func(store *checkpoints.Store) error {
		if err := o.checkNoTurn(w); err != nil {
			return err
		}
		take := func(c checkpoints.Checkpoint) (checkpoints.Checkpoint, error) {
			c.Checkpoint = newCheckpoint(w, c.Cause, "").Checkpoint
			return store.Take(ctx, c, o.holdsLent(w, nil))
		}
		if store.Last().IsInTurn() { // which koloni did not outlive
			if _, err := take(newCheckpoint(w, wire.CheckpointTurnEnd, "")); err != nil {
				return err
			}
		}
		target, err := store.Target(to)
		if errors.Is(err, fault.NotFound) || errors.Is(err, fault.Conflict) {
			return fmt.Errorf("%w; to see the checkpoints: koloni undo %s --list", err, w.handle())
		} else if err != nil {
			return err
		}
		stopped, err := o.readyForUndo(w, b)
		if err == nil {
			done, err = store.Undo(ctx, target, take)
		}
		done.Stopped, done.WasMerged = stopped, b != nil && len(b.Landed) > 0
		return err
	})
	return done, err
}

// dropTurn takes b, which must be locked, back to the start of a turn, and keeps nothing of what came since.
func (o *Orchestrator) dropTurn(ctx context.Context, w *workspace, b *branches.Branch, turnID string) error {
	_, err := o.goBackBefore(ctx, w, b, turnID)
	return err
}

func (o *Orchestrator) goBackBefore(ctx context.Context, w *workspace, b *branches.Branch, turnID string) (done wire.Undone, err error) {
	stopped, err := o.readyForUndo(w, b)
	if err != nil {
		return done, err
	}
	err = o.withCheckpoints(ctx, w, b, func(store *checkpoints.Store) (err error) {
		done, err = store.DropTurn(ctx, turnID)
		return err
	})
	done.Stopped = stopped
	return done, cmp.Or(err, w.sandbox.ClearAfterCrash())
}

// readyForUndo stops w's commands, and returns how many there were. b is nil in place.
func (o *Orchestrator) readyForUndo(w *workspace, b *branches.Branch) (stopped int, err error) {
	var running []*action
	o.mu.Lock()
	for _, a := range o.running {
		if a.turn.workspace == w {
			running = append(running, a)
		}
	}
	o.mu.Unlock()
	for _, a := range running {
		a.life.cancel(&sandbox.Stop{Reason: "its workspace is being taken back to a checkpoint"})
	}
	for _, a := range running {
		<-a.life.over.Done()
	}
	if b != nil {
		w.sandbox.Rest() // its waiting containers have mounts on folders that may go
		b.Stale = true
		err = b.Save()
	}
	return len(running), err
}
