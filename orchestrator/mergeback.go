package orchestrator

import (
	"context"
	"slices"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/orchestrator/branches"
	"github.com/koloni-dev/koloni/orchestrator/branches/gate"
	"github.com/koloni-dev/koloni/orchestrator/branches/intake"
	"github.com/koloni-dev/koloni/orchestrator/branches/merge"
)

// MergeBack merges a child's work into its parent, for the person or for the parent's agent.
func (o *Orchestrator) MergeBack(ctx context.Context, caller Caller, id string) (done wire.Update, err error) {
	if !o.isParent(caller, id) {
		if stored, err := o.storedWorkspace(caller, id); err != nil {
			return done, err
		} else if o.parentOf(id) == "" {
			return done, fault.Invalid.Errorf("the workspace %s is no child; the person merges it into the project with koloni merge", stored.Name)
		} else if !caller.person {
			return done, fault.Refused.Errorf("only its parent's agent can merge a child back; end your turn, and leave that to it")
		}
	}
	// A parent's branch is always taken before its child's.
	err = o.onOwnBranch(ctx, caller, o.parentOf(id), func(ctx context.Context, w *workspace, b *branches.Branch) error {
		return o.onBranchOf(ctx, id, func(cw *workspace, child *branches.Branch) error {
			if err := o.readyChild(ctx, w, cw, child); err != nil {
				return err
			} else if err := o.commitPresentWork(ctx, w, b, caller.turn); err != nil {
				return err
			}
			done = newUpdate(w, child.Ref(), child.Tip)
			if err := noteMergedBack(ctx, b, child, true); err != nil || child.Merged == child.Tip || child.Tip == child.Start {
				return err
			}
			if err := intake.FromChild(ctx, b, child, o.inside(w, caller.turn)); err != nil {
				return err
			}
			if err := o.mergeInside(ctx, w, b, caller.turn, &done); err != nil {
				return err
			} else if done.Status == wire.UpdateConflict {
				done.Next += " The child counts as merged once that is committed, and it is merged back again."
				return nil
			}
			child.Merged = child.Tip
			return child.Save()
		})
	})
	return done, err
}

// readyChild brings out the work of cw, and searches it for the secrets of its parent w too.
func (o *Orchestrator) readyChild(ctx context.Context, w, cw *workspace, child *branches.Branch) error {
	if err := o.checkNoTurn(cw); err != nil {
		return err
	} else if err := o.readSecretFiles(cw); err != nil {
		return err
	} else if err := o.freshen(ctx, cw, child); err != nil || child.Tip == child.Start {
		return err
	}
	given := (&admission{w: w}).secretsOf(slices.DeleteFunc(o.liveTurns(), func(t *turn) bool { return t.workspace != w }))
	findings, err := gate.FindGiven(ctx, gate.Range{Repo: child.Quarantine(), Tip: child.Tip, Not: []string{child.Start}}, given)
	if len(findings) > 0 {
		return fault.Conflict.Errorf("the work of %s cannot be merged back: %s; delete that workspace", child.Name, w.masker.text(findings[0].Why))
	}
	return err
}

// noteMergedBack makes child's Merged say whether its parent b has its work. A conflict
// may have been resolved since the last merge, or the parent have gone back.
// fresh says that b's Tip is up to date.
func noteMergedBack(ctx context.Context, b, child *branches.Branch, fresh bool) error {
	has, err := merge.Has(ctx, b, child.Tip)
	switch {
	case err != nil || child.Tip == child.Start || has == (child.Merged == child.Tip):
		return err
	case has:
		child.Merged = child.Tip
	case fresh:
		child.Merged = ""
	}
	return child.Save()
}
