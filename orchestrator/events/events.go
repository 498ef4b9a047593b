// Package events keeps the recent events of a controller in memory, and lets
// any number of readers follow them. A slow reader holds nobody up: it falls
// behind, and is told so.
package events

import (
	"cmp"
	"context"
	"iter"
	"slices"
	"sync"
	"time"

	"github.com/koloni-dev/koloni/api/wire"
)

// Output has its own allowance, so that a flood of it pushes out no other event.
const (
	keptBytes       = 2 << 20
	keptOutputBytes = 4 << 20
	// eventOverhead is about what an event takes besides its text.
	eventOverhead = 256
	maxBatch      = 256
)

// A Log is safe for concurrent use.
type Log struct {
	mu             sync.Mutex
	lastID         int64
	others, output queue
	changed        chan struct{} // nil while nobody waits
}

// A queue holds events in order of id, up to a size.
type queue struct {
	events       []wire.Event
	bytes, limit int
	// lostID is the last id that may be missing.
	lostID int64
}

// NewLog starts its ids from the clock, so that they grow across restarts.
func NewLog() *Log {
	start := time.Now().UnixMicro()
	return &Log{lastID: start, others: queue{limit: keptBytes, lostID: start}, output: queue{limit: keptOutputBytes, lostID: start}}
}

// Publish gives event its id and time. A nil Log drops it.
func (l *Log) Publish(event wire.Event) {
	if l == nil {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.lastID++
	event.ID, event.Time = l.lastID, time.Now().UTC()
	if event.Type == wire.EventCommandOutput {
		l.output.add(event)
	} else {
		l.others.add(event)
	}
	if l.changed != nil {
		close(l.changed)
		l.changed = nil
	}
}

func (q *queue) add(event wire.Event) {
	q.events = append(q.events, event)
	for q.bytes += eventOverhead + len(event.Text); q.bytes > q.limit; q.events = q.events[1:] {
		q.bytes -= eventOverhead + len(q.events[0].Text)
		q.lostID, q.events[0] = q.events[0].ID, wire.Event{}
	}
}

func (q *queue) after(id int64) []wire.Event {
	first, _ := slices.BinarySearchFunc(q.events, id+1, func(e wire.Event, id int64) int { return cmp.Compare(e.ID, id) })
	return q.events[first:min(first+maxBatch, len(q.events))]
}

// Follow yields, in batches, the wanted events after afterID, or after this
// call if that is 0. When ctx ends it yields what is left, and stops.
func (l *Log) Follow(ctx context.Context, afterID int64, wanted func(wire.Event) bool) iter.Seq[[]wire.Event] {
	l.mu.Lock()
	if afterID == 0 || afterID > l.lastID {
		afterID = l.lastID
	}
	l.mu.Unlock()
	return func(yield func([]wire.Event) bool) {
		reader := cursor{id: afterID}
		for {
			ended := ctx.Err() != nil
			batch, changed := l.read(&reader)
			batch = slices.DeleteFunc(batch, func(e wire.Event) bool { return e.Type != wire.EventGap && !wanted(e) })
			if len(batch) > 0 && !yield(batch) || ended {
				return
			}
			if changed != nil {
				select {
				case <-changed:
				case <-ctx.Done():
				}
			}
		}
	}
}

// A cursor is a reader's place, and the last loss that it was told of.
type cursor struct{ id, toldLostID int64 }

// read returns the next events, or else a channel that closes when there are some.
func (l *Log) read(c *cursor) (batch []wire.Event, changed <-chan struct{}) {
	l.mu.Lock()
	defer l.mu.Unlock()
	batch = slices.Concat(l.others.after(c.id), l.output.after(c.id))
	slices.SortFunc(batch, func(a, b wire.Event) int { return cmp.Compare(a.ID, b.ID) })
	batch = batch[:min(len(batch), maxBatch)]
	if lostID := max(l.others.lostID, l.output.lostID); lostID > max(c.id, c.toldLostID) {
		batch = slices.Insert(batch, 0, wire.Event{ID: c.id, Type: wire.EventGap, Time: time.Now().UTC()})
		if l.others.lostID <= c.id {
			batch[0].Text = wire.GapInOutput
		}
		c.toldLostID = lostID
	}
	if len(batch) > 0 {
		c.id = batch[len(batch)-1].ID
		return batch, nil
	}
	if l.changed == nil {
		l.changed = make(chan struct{})
	}
	return nil, l.changed
}
