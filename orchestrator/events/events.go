// Package events keeps the recent events of a controller in memory, and lets
// any number of readers follow them. Each reader has a bounded backlog of just what
// it wants, so another's flood neither wakes it nor pushes its events out.
// A slow reader holds nobody up: it falls behind, and is told so.
package events

import (
	"context"
	"iter"
	"sync"
	"time"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/channel"
)

// A Log is safe for concurrent use.
type Log struct {
	mu     sync.Mutex
	lastID int64
	// history is for readers that resume.
	history backlog
	readers map[*reader]struct{}
}

// A Filter says which events a reader wants.
type Filter struct {
	// Quiet leaves out commands' output.
	Quiet bool
	// Hears is called under the Log's lock.
	Hears func(wire.Event) bool
}

func (f Filter) wants(e wire.Event) bool {
	return (!f.Quiet || e.Type != wire.EventCommandOutput) && f.Hears(e)
}

type reader struct {
	Filter
	backlog
	// at is the id of the last event that it was given, and toldLostID the last loss that it was told of.
	at, toldLostID int64
	changed        chan struct{}
}

// NewLog starts its ids from the clock, so that they grow across restarts.
func NewLog() *Log {
	l := &Log{lastID: time.Now().UnixMicro(), readers: map[*reader]struct{}{}}
	l.history.others.lostID = l.lastID
	return l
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
	l.history.add(&event)
	for r := range l.readers {
		if r.wants(event) {
			r.add(&event)
			channel.Offer(r.changed, struct{}{})
		}
	}
}

// Follow yields, in batches, the wanted events after afterID, or after this
// call if that is 0. When ctx ends, which it must, it yields what is left, and stops.
func (l *Log) Follow(ctx context.Context, afterID int64, filter Filter) iter.Seq[[]wire.Event] {
	r := l.join(afterID, filter)
	left := make(chan struct{})
	context.AfterFunc(ctx, func() {
		defer close(left)
		l.mu.Lock()
		defer l.mu.Unlock()
		delete(l.readers, r)
	})
	return func(yield func([]wire.Event) bool) {
		for ended := false; ; {
			if batch := l.read(r); len(batch) > 0 {
				if !yield(batch) {
					return
				}
				continue
			} else if ended {
				return
			}
			select {
			case <-r.changed:
			case <-left:
				ended = true
			}
		}
	}
}

func (l *Log) join(afterID int64, filter Filter) *reader {
	l.mu.Lock()
	defer l.mu.Unlock()
	r := &reader{Filter: filter, at: l.lastID, changed: make(chan struct{}, 1)}
	if l.readers[r] = struct{}{}; afterID == 0 || afterID >= l.lastID {
		return r
	}
	if r.at, r.others.lostID = afterID, l.history.others.lostID; !r.Quiet {
		r.output.lostID = l.history.output.lostID
	}
	for _, kept := range [][]*wire.Event{l.history.others.events, l.history.output.events} {
		for _, event := range kept {
			if event.ID > afterID && r.wants(*event) {
				r.add(event)
			}
		}
	}
	return r
}

func (l *Log) read(r *reader) (batch []wire.Event) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if lostID := max(r.others.lostID, r.output.lostID); lostID > max(r.at, r.toldLostID) {
		batch, r.toldLostID = append(batch, wire.Event{ID: r.at, Type: wire.EventGap, Time: time.Now().UTC()}), lostID
	}
	for bytes := 0; bytes < batchBytes; {
		event := r.take()
		if event == nil {
			break
		}
		batch, bytes, r.at = append(batch, *event), bytes+sizeOf(event), event.ID
	}
	return batch
}
