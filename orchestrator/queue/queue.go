// Package queue shares a controller's capacity between those who want it.
//
// One rule holds for running and for waiting alike: a lane gets more only while it has
// less than is still free. So the first to flood gets half, the next half of
// the rest, and there is room for one that asks for little.
package queue

import (
	"container/list"
	"errors"
	"sync"

	"github.com/koloni-dev/koloni/api/wire"
)

// weightBytes of a request count as one more that waits, which bounds the queue's memory.
const weightBytes = 128 << 10

// ErrFull says that the lane has its share of the queue.
var ErrFull = errors.New("the queue is full")

// Limits are for all lanes together.
type Limits struct{ Running, Queued int }

// A Request asks for a place.
type Request struct {
	Lane string
	// Bytes is the size of what it holds while it waits.
	Bytes int
	// Promised is for one that must not be refused. Make no promise while the lane IsBackedUp.
	Promised bool
}

// A Queue is safe for concurrent use. Its zero value is empty.
type Queue struct {
	mu     sync.Mutex
	limits Limits
	lanes  map[string]*lane
	// rotation holds the lanes in which some wait, the next to be served first.
	rotation list.List
	load     wire.Load
	weight   int
}

type lane struct {
	name            string
	running, weight int
	waiting         list.List
	inRotation      *list.Element
}

// A Place is one request's, from when it joins until it leaves.
type Place struct {
	queue  *Queue
	lane   *lane // nil once it has left
	weight int
	inLane *list.Element // nil unless it waits
	ready  chan struct{}
}

// Join never waits. The limits hold for all from now on. Call Leave unless there is an error.
func (q *Queue) Join(r Request, limits Limits) (*Place, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.limits != limits {
		q.limits = limits
		q.serve()
	}
	l := q.lanes[r.Lane]
	if l == nil {
		l = &lane{name: r.Lane}
	}
	p := &Place{queue: q, lane: l, weight: 1 + r.Bytes/weightBytes}
	switch {
	case q.mayRun(l): // Then none of its lane waits.
		q.run(l)
	case r.Promised || q.mayWait(l):
		q.enqueue(p)
	default:
		q.load.Refused++
		return nil, ErrFull
	}
	if q.lanes == nil {
		q.lanes = map[string]*lane{}
	}
	q.lanes[r.Lane] = l
	return p, nil
}

func (q *Queue) mayRun(l *lane) bool { return l.running < q.limits.Running-q.load.Running }

func (q *Queue) mayWait(l *lane) bool { return l.weight < q.limits.Queued-q.weight }

// IsBackedUp reports whether some of the lane wait, and have its share of the queue. That counts as a refusal.
func (q *Queue) IsBackedUp(name string) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if l := q.lanes[name]; l == nil || l.weight == 0 || q.mayWait(l) {
		return false
	}
	q.load.Refused++
	return true
}

func (q *Queue) run(l *lane) {
	l.running++
	q.load.Running++
}

func (q *Queue) enqueue(p *Place) {
	l := p.lane
	p.ready, p.inLane = make(chan struct{}), l.waiting.PushBack(p)
	if l.inRotation == nil {
		l.inRotation = q.rotation.PushBack(l)
	}
	l.weight, q.weight, q.load.Queued = l.weight+p.weight, q.weight+p.weight, q.load.Queued+1
}

func (q *Queue) dequeue(p *Place) {
	l := p.lane
	l.waiting.Remove(p.inLane)
	if p.inLane = nil; l.waiting.Len() == 0 {
		q.rotation.Remove(l.inRotation)
		l.inRotation = nil
	}
	l.weight, q.weight, q.load.Queued = l.weight-p.weight, q.weight-p.weight, q.load.Queued-1
}

// serve gives out the free places. A lane that is passed over keeps its turn.
func (q *Queue) serve() {
	for next := q.rotation.Front(); next != nil && q.load.Running < q.limits.Running; {
		l := next.Value.(*lane)
		if !q.mayRun(l) {
			next = next.Next()
			continue
		}
		p := l.waiting.Front().Value.(*Place)
		q.rotation.MoveToBack(next)
		q.dequeue(p)
		q.run(l)
		close(p.ready)
		next = q.rotation.Front()
	}
}

// Ready is closed when p may run. It is nil if p never had to wait.
func (p *Place) Ready() <-chan struct{} { return p.ready }

// Leave gives up the place, or the wait for one. It may be called twice, and on nil.
func (p *Place) Leave() {
	if p == nil {
		return
	}
	q := p.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	l := p.lane
	switch {
	case l == nil:
		return
	case p.inLane != nil:
		q.dequeue(p)
	default:
		l.running--
		q.load.Running--
		q.serve()
	}
	if p.lane = nil; l.running+l.waiting.Len() == 0 {
		delete(q.lanes, l.name)
	}
}

// Load counts those that run, wait, and were refused.
func (q *Queue) Load() wire.Load {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.load
}
