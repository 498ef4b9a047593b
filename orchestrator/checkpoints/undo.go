package checkpoints

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/fault"
)

// A span is the time between two checkpoints.
type span struct{ from, to Checkpoint }

// isOwn reports whether what changed in a span between neighbours counts as the workspace's doing.
func (p span) isOwn() bool {
	return p.from.IsInTurn() || p.from.Cause == wire.CheckpointUndo || p.to.Cause == wire.CheckpointTurnEnd
}

// IsInTurn reports whether a turn went on after c.
func (c Checkpoint) IsInTurn() bool {
	return c.Cause == wire.CheckpointTurnStart || c.Cause == wire.CheckpointHarmful && c.Turn != ""
}

// Target returns the checkpoint with an id. With none it returns where an undo that was cut
// short was going, or else the start of the last turn that changed anything and still stands.
func (s *Store) Target(id string) (Checkpoint, error) {
	list := s.saved.List
	if id == "" && s.Last().Cause == wire.CheckpointUndo {
		id = s.Last().Target
	}
	if i := s.index(id); i >= 0 {
		return list[i], nil
	} else if id != "" {
		return Checkpoint{}, fault.NotFound.Errorf("the workspace has no checkpoint %.100q", id)
	}
	changed := false
	for i := len(list) - 2; i >= 0; i-- {
		between := span{list[i], list[i+1]}
		if between.from.Cause == wire.CheckpointUndo {
			i, changed = s.index(between.from.Target), false
			continue
		}
		if !changed && between.isOwn() {
			var err error
			if changed, err = s.differs(between); err != nil {
				return Checkpoint{}, err
			}
		}
		if changed && between.from.Cause == wire.CheckpointTurnStart {
			return between.from, nil
		}
	}
	return Checkpoint{}, fault.Conflict.Errorf("there is no turn left to undo that changed a file which checkpoints cover")
}

// Undo goes back to a checkpoint of the list. It calls take for a checkpoint before, and for one after.
func (s *Store) Undo(ctx context.Context, to Checkpoint, take func(Checkpoint) (Checkpoint, error)) (wire.Undone, error) {
	now, err := take(Checkpoint{Checkpoint: wire.Checkpoint{Cause: wire.CheckpointUndo}, Target: to.ID})
	if err != nil {
		return wire.Undone{}, err
	}
	list := s.saved.List[s.index(to.ID):]
	// One that was cut short is worked out again from where it began.
	for n := len(list); n > 1 && list[n-2].Cause == wire.CheckpointUndo && list[n-2].Target == to.ID; n-- {
		list = list[:n-1]
	}
	began, spans := list[len(list)-1], []span{{to, now}}
	if s.folder.isClone() {
		began = now
	} else {
		spans = nil
		for i := len(list) - 1; i > 0; i-- {
			if between := (span{list[i-1], list[i]}); between.isOwn() {
				spans = append(spans, between)
			}
		}
	}
	done, err := s.reverse(ctx, began, spans, now)
	if err == nil {
		_, err = take(Checkpoint{Checkpoint: wire.Checkpoint{Cause: wire.CheckpointUndoEnd}})
	}
	done.To, done.Saved = to.Shown(), list[len(list)-1].ID
	return done, err
}

// A step is one change to a path, which is to be taken back.
type step struct{ from, to entry }

// A move is what is to be done to a path.
type move struct {
	path      string
	now, want entry
	draft     string
	// arrived is when the span began that brought the content which is to go, if that was new then.
	arrived time.Time
}

// reverse takes back what changed in the spans, which come newest first and end by
// began. It keeps all else, and what has changed from began to now.
func (s *Store) reverse(ctx context.Context, began Checkpoint, spans []span, now Checkpoint) (wire.Undone, error) {
	steps, arrivals := map[string][]step{}, map[string]time.Time{}
	for _, between := range spans {
		isNew := map[string]bool{} // by sum
		err := s.compare("", between.from.root(), between.to.root(), func(path string, from, to entry) {
			isNew[from.sum] = false
			if _, seen := isNew[to.sum]; !seen && to.kind() == unix.S_IFREG && to.Size > 0 {
				isNew[to.sum] = true
			}
			if later := steps[path]; len(later) > 0 && later[len(later)-1].from.equal(to) {
				later[len(later)-1].from = from
			} else {
				steps[path] = append(later, step{from, to})
			}
		})
		if err != nil {
			return wire.Undone{}, err
		}
		for sum, arrived := range isNew {
			if arrived && !s.folder.isClone() {
				arrivals[sum] = between.from.TakenAt
			}
		}
	}
	r := &report{isClone: s.folder.isClone(), Undone: wire.Undone{Changed: []string{}, Left: []wire.LeftPath{}, NotCovered: []wire.LeftPath{}}}
	then, present := s.finderOf(began), s.finderOf(now)
	var moves []move
	for _, path := range slices.Sorted(maps.Keys(steps)) {
		first, err := then.at(path)
		m := move{path: path, draft: draftName(began.ID)}
		if err == nil {
			m.now, err = present.at(path)
		}
		if err == nil {
			m.want, err = s.takeBack(ctx, first, steps[path]...)
		}
		if err == nil {
			m.want, err = s.takeBack(ctx, m.now, step{m.want, first})
		}
		switch left, isLeft := errors.AsType[notCovered](err); {
		case isLeft:
			r.NotCoveredCount = note(&r.NotCovered, r.NotCoveredCount, path, left)
		case errors.Is(err, errConflict):
			r.leave(path, err)
		case err != nil:
			return r.Undone, err
		case !m.want.equal(m.now):
			if m.want.sum != m.now.sum {
				m.arrived = arrivals[m.now.sum]
			}
			moves = append(moves, m)
		}
	}
	err := s.restore(ctx, moves, r)
	slices.Sort(r.Changed)
	return r.Undone, err
}

// notCovered is the error for a path that a checkpoint left out.
type notCovered omission

func (n notCovered) Error() string { return omission(n).String() }

// takeBack returns what e would be without the steps.
func (s *Store) takeBack(ctx context.Context, e entry, steps ...step) (entry, error) {
	for _, change := range steps {
		var err error
		switch left := max(change.from.left, change.to.left, e.left); {
		case change.from.equal(change.to) || e.equal(change.from):
		case left != covered:
			err = notCovered(left)
		case e.equal(change.to):
			e = change.from
		default:
			e, err = s.merge(ctx, change.to, e, change.from)
		}
		if err != nil {
			return e, err
		}
	}
	return e, nil
}

// mostNamed bounds each list of a report.
const mostNamed = 1000

type report struct {
	wire.Undone
	isClone bool
}

func note(list *[]wire.LeftPath, count int, path string, why error) int {
	if before, _, isHidden := strings.Cut(path, hiddenPrefix); isHidden {
		path = before + "***"
	}
	if count < mostNamed {
		*list = append(*list, wire.LeftPath{Path: path, Why: why.Error()})
	}
	return count + 1
}

func (r *report) leave(path string, why error) { r.LeftCount = note(&r.Left, r.LeftCount, path, why) }

func (r *report) change(path string) {
	if r.isClone && strings.HasPrefix(path+"/", ".git/") {
		return
	}
	if r.ChangedCount++; r.ChangedCount <= mostNamed {
		r.Changed = append(r.Changed, path)
	}
}
