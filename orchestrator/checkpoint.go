package orchestrator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"slices"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/orchestrator/branches"
	"github.com/koloni-dev/koloni/orchestrator/checkpoints"
	"github.com/koloni-dev/koloni/orchestrator/secrets/sweep"
)

func (o *Orchestrator) checkpointsDir(workspaceID string) string {
	return filepath.Join(o.workspaceDir(workspaceID), "checkpoints")
}

// withCheckpoints calls use with w's store, which nobody else has meanwhile. On a branch,
// b is needed for all but a checkpoint within a turn, and must be locked.
func (o *Orchestrator) withCheckpoints(ctx context.Context, w *workspace, b *branches.Branch, use func(*checkpoints.Store) error) (err error) {
	folder := checkpoints.Folder{Path: w.stored.Project}
	if w.stored.InPlace {
		defer w.sandbox.Retain()()
		if folder.Guard, err = w.sandbox.Guard(); err != nil {
			return err
		}
		program, _ := o.git() // without it, an undo merges no lines
		folder.Git = program.At(o.checkpointsDir(w.stored.ID))
	} else {
		b = cmp.Or(b, &branches.Branch{Dir: o.workspaceDir(w.stored.ID)})
		folder.Path, folder.Git, folder.Lent = b.Tree(), b.Quarantine(), cmp.Or(b.Base, b.Start)
	}
	store, err := checkpoints.Open(ctx, o.checkpointsDir(w.stored.ID), folder)
	if err != nil {
		return err
	}
	return errors.Join(use(store), store.Close())
}

func newCheckpoint(w *workspace, cause, turnID string) checkpoints.Checkpoint {
	return checkpoints.Checkpoint{Checkpoint: wire.Checkpoint{ID: newID("cp"), Workspace: w.stored.ID, Cause: cause, Turn: turnID}}
}

// holdsLent returns a test for the secrets that live turns could have put in w's files, or nil.
func (o *Orchestrator) holdsLent(w *workspace, except *turn) func([]byte) bool {
	var lent []sweep.Secret
	for _, t := range o.liveTurns() {
		if of := t.workspace; t != except && (of == w || w.stored.InPlace && of.stored.InPlace && of.stored.Project == w.stored.Project) {
			lent = append(lent, t.secrets.current().ByValue()...)
		}
	}
	return sweep.Holds(lent)
}

// checkpointTurn takes a checkpoint at the start or the end of a turn that should have one.
// On a branch it is called with the branch locked.
func (o *Orchestrator) checkpointTurn(ctx context.Context, t *turn, isEnd bool) error {
	return o.checkpointEdge(ctx, t, t.workspace.hold.branch, isEnd)
}

// checkpointBranchEnd is checkpointTurn for the end of a turn on b. If nothing else has the clone, and no
// secret was lent, the turn's end does not wait for the walk: whoever wants the branch next does.
func (o *Orchestrator) checkpointBranchEnd(ctx context.Context, t *turn, b *branches.Branch) error {
	w := t.workspace
	if b.Stale || w.errand != nil || w.hold.users > 1 || len(t.secrets.current().ByValue()) > 0 {
		return o.checkpointEdge(ctx, t, b, true)
	}
	life, stop := w.life.begin()
	if stop != nil {
		return o.checkpointEdge(ctx, t, b, true)
	}
	unlock := w.hold.unlock
	w.hold.unlock = func() {}
	w.hold.walking.Lock()
	go func() {
		defer life.end(nil)
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), haulTime)
		defer cancel()
		err := o.checkpointEdge(ctx, t, b, true)
		unlock()
		w.hold.walking.Unlock()
		if err != nil {
			o.alert(t.event(wire.EventWorkTrouble, w.masker.text(fmt.Sprintf("the workspace %s has no checkpoint from its turn's end: %.2000v", w.stored.Name, err))))
		}
	}()
	return nil
}

// awaitCheckpoint waits for the one that checkpointBranchEnd may have left running.
func (h *branchHold) awaitCheckpoint() {
	h.walking.Lock()
	defer h.walking.Unlock()
}

// checkpointEdge takes nil for b in place.
func (o *Orchestrator) checkpointEdge(ctx context.Context, t *turn, b *branches.Branch, isEnd bool) error {
	w := t.workspace
	if w.stored.Personal || w.errand != nil || w.discarded.Load() {
		return nil
	}
	return o.withCheckpoints(ctx, w, b, func(store *checkpoints.Store) error {
		c, last := newCheckpoint(w, wire.CheckpointTurnStart, t.info.ID), store.Last()
		var settled string
		if b != nil && !b.Stale {
			settled = "at " + b.Tip
		}
		var searched *turn
		switch {
		case isEnd && b == nil && !slices.ContainsFunc(store.List(), func(c checkpoints.Checkpoint) bool { return c.Turn == t.info.ID }):
			return nil // it never started, so what has changed is the person's
		case isEnd && (last.Cause == wire.CheckpointUndo || last.Cause == wire.CheckpointUndoEnd):
			return nil // it was dropped
		case isEnd:
			if c.Cause, c.Settled = wire.CheckpointTurnEnd, settled; b != nil {
				searched = t
				if err := store.DropTainted(); err != nil {
					return err
				}
			}
		case last.Cause == wire.CheckpointUndo:
			return fault.Conflict.Errorf("an undo in the workspace was cut short; finish it with: koloni undo %s", w.stored.ID)
		case settled != "" && settled == last.Settled:
			return store.Repeat(c)
		}
		_, err := store.Take(ctx, c, o.holdsLent(w, searched))
		return err
	})
}

// checkpointCommand is called for a command that has been permitted and confined, and is about to start.
func (o *Orchestrator) checkpointCommand(c *command) error {
	t, w := c.turn, c.turn.workspace
	if w.stored.Personal || w.errand != nil {
		return nil
	}
	if c.verdict.Harmful {
		err := o.withCheckpoints(c.life.ctx, w, nil, func(store *checkpoints.Store) error {
			taken, last := newCheckpoint(w, wire.CheckpointHarmful, ""), store.Last()
			// One that waited in the background may start between turns, or in a later one.
			if taken.Command = c.info.ID; !w.stored.InPlace && t.life.over.Err() == nil {
				taken.Turn = t.info.ID
			} else if last.IsInTurn() && o.liveTurn(last.Turn) != nil {
				taken.Turn = last.Turn
			}
			_, err := store.Take(c.life.ctx, taken, o.holdsLent(w, nil))
			return err
		})
		if err != nil {
			return cmp.Or(context.Cause(c.life.ctx), fmt.Errorf("the command was not run, since it could not be undone: %w", err))
		}
	}
	if c.holdsValues && w.stored.InPlace {
		shortest := math.MaxInt
		for _, secret := range t.secrets.current().ByValue() {
			shortest = min(shortest, len(secret.Value))
		}
		return checkpoints.NoteExposed(o.checkpointsDir(w.stored.ID), t.info.ID, shortest)
	}
	return nil
}

// dropCheckpointsHolding deletes from the disk all that a branch's checkpoints keep of these secrets.
func (o *Orchestrator) dropCheckpointsHolding(ctx context.Context, w *workspace, secrets []sweep.Secret) error {
	holds := sweep.Holds(secrets)
	if holds == nil {
		return nil
	}
	return o.withCheckpoints(ctx, w, nil, func(store *checkpoints.Store) error { return store.DropHolding(ctx, holds) })
}

// Checkpoints lists a workspace's, the oldest first.
func (o *Orchestrator) Checkpoints(caller Caller, workspaceID string) (shown []wire.Checkpoint, err error) {
	if _, err := o.storedWorkspace(caller, workspaceID); err != nil {
		return nil, err
	}
	o.mu.Lock()
	w := o.workspaces[workspaceID]
	o.mu.Unlock()
	if w != nil {
		w.hold.awaitCheckpoint()
	}
	list, err := checkpoints.ListIn(o.checkpointsDir(workspaceID))
	for _, c := range list {
		shown = append(shown, c.Shown())
	}
	return shown, err
}
