package checkpoints

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/internal/hostos"
	"github.com/koloni-dev/koloni/orchestrator/secrets/sweep"
)

// DropHolding deletes the checkpoints that are tainted, or store a name or content that holds says has a secret in it.
func (s *Store) DropHolding(ctx context.Context, holds func([]byte) bool) error {
	known := map[extent]bool{}
	var has func(e entry) bool
	has = func(e entry) bool {
		found, isKnown := known[e.extent]
		if isKnown || e.Size == 0 {
			return found
		}
		// What cannot be checked goes too.
		content, err := s.get(e.extent)
		entries, listErr := s.listing(e)
		found = cmp.Or(err, listErr, ctx.Err()) != nil || holds(content) || slices.ContainsFunc(entries, has)
		known[e.extent] = found
		return found
	}
	list := s.List()
	return s.drop(func(i int) bool { return list[i].Tainted || has(list[i].root()) })
}

// DropTainted deletes the checkpoints that are tainted.
func (s *Store) DropTainted() error {
	return s.drop(func(i int) bool { return s.saved.List[i].Tainted })
}

// DropTurn takes a clone back to the start of a turn, and keeps nothing of what
// came since, in the store or in the files that no checkpoint covers. It can be repeated.
func (s *Store) DropTurn(ctx context.Context, turn string) (wire.Undone, error) {
	list := s.List()
	first := slices.IndexFunc(list, func(c Checkpoint) bool {
		return c.Turn == turn && (c.Cause == wire.CheckpointTurnStart || c.Cause == wire.CheckpointUndoEnd)
	})
	if first < 0 || !s.folder.isClone() {
		return wire.Undone{}, fault.Conflict.Errorf("there is no checkpoint from the start of the turn %s; koloni discard deletes the workspace", turn)
	}
	start := &list[first]
	start.Cause = wire.CheckpointUndoEnd
	s.saved.Untidy = true
	if err := s.save(list[:first+1]); err != nil {
		return wire.Undone{}, err
	}
	if err := cmp.Or(s.tidy(), sweep.Wipe(s.folder.Path, start.TakenAt)); err != nil {
		return wire.Undone{}, err
	}
	// What is left gets into no list, and so goes when the store is closed.
	now, err := (&walk{Store: s, ctx: ctx, began: start.TakenAt}).run(start.root())
	if err != nil {
		return wire.Undone{}, err
	}
	left := Checkpoint{Checkpoint: wire.Checkpoint{ID: rand.Text()}, Root: now}
	done, err := s.reverse(ctx, left, []span{{*start, left}}, left)
	if err == nil && len(done.Left) > 0 {
		err = fmt.Errorf("%d paths could not be taken back to the start of the turn, the first because %s; koloni discard deletes the workspace", done.LeftCount, done.Left[0].Why)
	}
	return wire.Undone{To: start.Shown(), Changed: []string{}, Left: []wire.LeftPath{}, NotCovered: []wire.LeftPath{}}, cmp.Or(err, s.rollBack())
}

// Shown returns c as callers see it. One that a dropped turn began with is no longer of that turn.
func (c Checkpoint) Shown() wire.Checkpoint {
	if c.Cause == wire.CheckpointUndoEnd {
		c.Turn = ""
	}
	return c.Checkpoint
}

// drop deletes checkpoints, by their index, and all that only they had.
func (s *Store) drop(goes func(i int) bool) error {
	var kept []Checkpoint
	for i, c := range s.saved.List {
		if !goes(i) {
			kept = append(kept, c)
		}
	}
	if len(kept) == len(s.saved.List) {
		return nil
	}
	s.saved.Untidy = true
	if err := s.save(kept); err != nil {
		return err
	}
	return s.tidy()
}

// tidy erases all of the content that the list does not need.
func (s *Store) tidy() error {
	needed := []extent{{At: s.saved.End}}
	seen := map[extent]bool{}
	var mark func(e entry) error
	mark = func(e entry) error {
		if e.Size == 0 || seen[e.extent] {
			return nil
		}
		seen[e.extent], needed = true, append(needed, e.extent)
		entries, err := s.listing(e)
		for _, below := range entries {
			err = cmp.Or(err, mark(below))
		}
		return err
	}
	for _, c := range s.saved.List {
		if err := mark(c.root()); err != nil {
			return err
		}
	}
	slices.SortFunc(needed, func(a, b extent) int { return cmp.Compare(a.At, b.At) })
	var at int64
	for _, next := range needed {
		if next.At > at {
			if err := s.erase(at, next.At); err != nil {
				return fmt.Errorf("erase dropped checkpoints: %w", err)
			}
		}
		at = next.At + next.Size
	}
	if err := s.content.Sync(); err != nil {
		return err
	}
	s.saved.Untidy = false
	return s.save(s.saved.List)
}

func (s *Store) erase(from, to int64) error {
	err := hostos.PunchHole(int(s.content.Fd()), from, to-from)
	if !errors.Is(err, unix.EOPNOTSUPP) {
		return err
	}
	for zeros := make([]byte, min(to-from, 1<<20)); from < to; from += int64(len(zeros)) {
		if _, err := s.content.WriteAt(zeros[:min(int64(len(zeros)), to-from)], from); err != nil {
			return err
		}
	}
	return nil
}
