package orchestrator

import (
	"cmp"
	"context"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/orchestrator/branches"
	"github.com/koloni-dev/koloni/orchestrator/branches/merge"
	"github.com/koloni-dev/koloni/orchestrator/branches/review"
)

// Review exports a branch workspace's files, before and after its unmerged work, for the person's editor.
func (o *Orchestrator) Review(ctx context.Context, id string, request wire.NewReview) (exported wire.Review, err error) {
	err = o.onBranchOf(ctx, id, func(w *workspace, b *branches.Branch) error {
		// An editor or an agent looks for settings in the folders above, too.
		if o.programs.agentsWrite(o.dirs.State) {
			return fault.Conflict.Errorf("koloni's folder %s lies in a project, so a review there would not be safe to open; move KOLONI_HOME out, or use koloni diff", o.dirs.State)
		}
		rules, err := o.rulesOf(w)
		leftBehind, freshErr := o.freshenToShow(ctx, w, b)
		if err = cmp.Or(err, freshErr); err != nil {
			return err
		}
		from, to, err := merge.Changes(ctx, b)
		if err != nil {
			return err
		}
		exported, err = review.Export(ctx, b, review.Options{From: from, To: to, All: request.All, Matcher: rules.Matcher, Mask: w.masker.set()})
		exported.Workspace, exported.Commit, exported.LeftBehind = w.stored.ID, b.Tip, leftBehind
		return err
	})
	return exported, err
}
