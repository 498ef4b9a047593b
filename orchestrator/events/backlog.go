package events

import "github.com/koloni-dev/koloni/api/wire"

// Output has its own allowance, so that a flood of it pushes out no other event.
const (
	keptBytes       = 2 << 20
	keptOutputBytes = 4 << 20
	// eventOverhead is about what an event takes besides its text.
	eventOverhead = 256
	batchBytes    = 64 << 10
)

// A backlog holds the latest events, which it shares with other backlogs.
type backlog struct{ others, output queue }

// A queue holds events in order of id.
type queue struct {
	events []*wire.Event
	bytes  int
	// lostID is the last id that may be missing.
	lostID int64
}

func sizeOf(e *wire.Event) int { return eventOverhead + len(e.Text) }

func (b *backlog) add(event *wire.Event) {
	q, limit := &b.others, keptBytes
	if event.Type == wire.EventCommandOutput {
		q, limit = &b.output, keptOutputBytes
	}
	for q.events, q.bytes = append(q.events, event), q.bytes+sizeOf(event); q.bytes > limit; {
		q.lostID = q.take().ID
	}
}

// take removes the oldest event. It returns nil if there is none.
func (b *backlog) take() *wire.Event {
	switch others, output := b.others.events, b.output.events; {
	case len(others) > 0 && (len(output) == 0 || others[0].ID < output[0].ID):
		return b.others.take()
	case len(output) > 0:
		return b.output.take()
	}
	return nil
}

func (q *queue) take() *wire.Event {
	event := q.events[0]
	q.events[0] = nil
	q.events, q.bytes = q.events[1:], q.bytes-sizeOf(event)
	return event
}
