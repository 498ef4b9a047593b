package orchestrator

import (
	"context"
	"errors"
	"strings"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/orchestrator/branches"
	"github.com/koloni-dev/koloni/orchestrator/branches/merge"
)

// maxDiffBytes is the most of a diff that is given.
const maxDiffBytes = 16 << 20

// Diff returns a branch workspace's unmerged work as a patch, or with stat as a list of files.
func (o *Orchestrator) Diff(ctx context.Context, id string, stat bool) (diff wire.Diff, err error) {
	err = o.onBranchOf(ctx, id, func(w *workspace, b *branches.Branch) error {
		if diff.LeftBehind, err = o.freshenToShow(ctx, w, b); err != nil {
			return err
		}
		from, to, err := merge.Changes(ctx, b)
		if diff.Commit = b.Tip; err != nil || from == to {
			return err
		}
		rules, err := o.rulesOf(w)
		diff.RunsChecks = err != nil || len(rules.Merge.Checks) > 0 // The gate tells of broken settings.
		form := "--patch"
		if stat {
			form = "--stat=120"
		}
		var text cappedText
		masked := w.masker.writer(&text)
		err = b.Quarantine().Stream(ctx, nil, masked, "-c", "core.bigFileThreshold=32m", "diff-tree", "-r", "--find-renames", "--no-ext-diff", "--no-textconv", form, from, to)
		if err = errors.Join(err, masked.Close()); text.full {
			err = nil
		}
		diff.Patch, diff.Truncated = text.String(), text.full
		return err
	})
	return diff, err
}

// cappedText stops its writer at maxDiffBytes.
type cappedText struct {
	strings.Builder
	full bool
}

func (t *cappedText) Write(p []byte) (int, error) {
	if t.full = t.full || t.Len()+len(p) > maxDiffBytes; t.full {
		return 0, errors.New("the diff is too long")
	}
	return t.Builder.Write(p)
}
