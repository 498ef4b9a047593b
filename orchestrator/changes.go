package orchestrator

import (
	"context"
	"time"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/orchestrator/checkpoints"
)

// Changes lists the files that the ended turns of a workspace in place have changed since a time.
func (o *Orchestrator) Changes(ctx context.Context, id string, since time.Time) (changed wire.Paths, err error) {
	w, err := o.findWorkspace(Person, id)
	if err != nil {
		return changed, err
	} else if !w.stored.InPlace || w.stored.Personal {
		return changed, fault.Invalid.Errorf("%s is not an agent's workspace in place; for one on a branch, use koloni diff", w.stored.Name)
	}
	err = o.withCheckpoints(ctx, w, nil, func(store *checkpoints.Store) error {
		paths, err := store.Changed(since)
		changed.Count = len(paths)
		for _, path := range paths[:min(len(paths), wire.MaxPageItems)] {
			changed.First = append(changed.First, w.masker.text(path))
		}
		return err
	})
	return changed, err
}
