package orchestrator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/internal/filelock"
	"github.com/koloni-dev/koloni/orchestrator/branches"
	"github.com/koloni-dev/koloni/orchestrator/branches/haul"
	"github.com/koloni-dev/koloni/orchestrator/sandbox"
)

// errLeftBehind comes with a Tip that is up to date, but is not all of the work.
var errLeftBehind = errors.New("not all of the work can come out")

// freshenToShow is freshen for showing the work, where some that stays behind is only worth a note.
func (o *Orchestrator) freshenToShow(ctx context.Context, w *workspace, b *branches.Branch) (leftBehind string, err error) {
	if err = o.readSecretFiles(w); err == nil {
		err = o.freshen(ctx, w, b)
	}
	if errors.Is(err, errLeftBehind) {
		return err.Error(), nil
	}
	return "", err
}

// checkUsable refuses a turn, a merge or a check on a branch that is blocked.
func (o *Orchestrator) checkUsable(w *workspace, b *branches.Branch) error {
	exposed := strings.Fields(b.Exposed)
	if i := slices.IndexFunc(exposed, func(id string) bool { return o.liveTurn(id) == nil }); i >= 0 && b.Block == nil {
		b.Block, b.Exposed = crashBlock(b, exposed[i]), ""
		if err := cmp.Or(b.Save(), haul.Clean(b)); err != nil {
			return err
		}
		o.announce(w, wire.EventWorkspaceBlocked, b.Block.Turn, blockedError(b).Error())
	}
	return blockedError(b)
}

func crashBlock(b *branches.Branch, turnID string) *wire.Block {
	return newBlock(b, turnID, "koloni stopped while a turn held a secret, and can no longer search for copies of it", "")
}

// blockOf returns the block that checkUsable would find, for a b that was read without its lock.
func blockOf(b *branches.Branch) *wire.Block {
	if b.Block != nil || b.Exposed == "" {
		return b.Block
	}
	// A live turn holds the lock, in whatever process it is.
	unlock, err := filelock.Try(b.Dir)
	if err != nil {
		return nil
	}
	defer unlock()
	if b, err = branches.Load(b.Dir, b.Git); err != nil {
		return nil
	} else if turnID, _, _ := strings.Cut(b.Exposed, " "); turnID != "" {
		return cmp.Or(b.Block, crashBlock(b, turnID))
	}
	return b.Block
}

func blockedError(b *branches.Branch) error {
	if b.Block == nil {
		return nil
	}
	return fault.Conflict.Errorf("the workspace %s is blocked: %s", b.Name, b.Block.Reason)
}

func newBlock(b *branches.Branch, turnID, why, scrubbed string) *wire.Block {
	return &wire.Block{Turn: turnID, Reason: why + ". " + waysOutOfBlock(b, scrubbed), Scrubbed: scrubbed}
}

func waysOutOfBlock(b *branches.Branch, scrubbed string) string {
	next := fmt.Sprintf("koloni undo %s takes that turn back, and koloni discard %[1]s deletes the workspace", b.Name)
	if scrubbed != "" {
		next = fmt.Sprintf("koloni scrub %s keeps the work without the value, %s", b.Name, next)
	}
	return next
}

func (o *Orchestrator) announce(w *workspace, kind wire.EventType, turnID, text string) {
	event := w.event(kind)
	event.Turn, event.Text = turnID, text
	o.events.Publish(event)
}

// noteExposed is called before t's commands get a secret by value.
func (o *Orchestrator) noteExposed(t *turn) error {
	if t.workspace.stored.InPlace {
		return nil
	}
	// Whoever has the branch may be ending t, and waiting for the caller.
	noted := make(chan error, 1)
	go func() {
		noted <- o.withBranch(t.life.ctx, t.workspace, func(b *branches.Branch) error {
			if t.life.ctx.Err() != nil {
				return turnIsOver(sandbox.StopOf(t.life.ctx))
			}
			b.Exposed = strings.TrimSpace(b.Exposed + " " + t.info.ID)
			return b.Save()
		})
	}()
	select {
	case err := <-noted:
		return err
	case <-t.life.ctx.Done():
		return turnIsOver(sandbox.StopOf(t.life.ctx))
	}
}

// clearBlock is for a branch that was scrubbed, or taken back to before the turn that blocked it.
func (o *Orchestrator) clearBlock(_ context.Context, w *workspace, b *branches.Branch) error {
	// koloni may have died between the block and the search of the home and /tmp.
	if err := cmp.Or(haul.Clean(b), w.sandbox.ClearAfterCrash()); err != nil {
		return err
	}
	b.Block, b.Exposed, b.Stale = nil, "", true
	return b.Save()
}

// Scrub clears a workspace's block, and adopts the history that was made without the secret.
func (o *Orchestrator) Scrub(ctx context.Context, caller Caller, workspaceID string) (wire.Workspace, error) {
	w, err := o.findWorkspace(caller, workspaceID)
	if err != nil {
		return wire.Workspace{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, haulTime)
	defer cancel()
	err = o.withBranch(ctx, w, func(b *branches.Branch) error {
		if err := o.checkUsable(w, b); b.Block == nil {
			return fault.Conflict.Errorf("the workspace %s is not blocked, so there is nothing to scrub", b.Name)
		} else if b.Block.Scrubbed == "" {
			return err
		}
		in, err := haul.Out(ctx, b, o.inside(w, nil), "")
		if err != nil {
			return err
		}
		defer in.Drop()
		if in.Tip != b.Block.Scrubbed {
			return fault.Conflict.Errorf("the workspace %s has changed since it was blocked, and cannot be searched again; use koloni undo or koloni discard", b.Name)
		}
		if err := in.Accept(ctx); err != nil {
			return err
		}
		return o.clearBlock(ctx, w, b)
	})
	if err != nil {
		return wire.Workspace{}, err
	}
	return o.Workspace(caller, workspaceID)
}
