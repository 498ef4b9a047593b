package logs

import (
	"io"
	"sync"
	"time"
)

const (
	backlogBytes = 1 << 20
	// flushTimeout is how long a stopped controller waits for a stalled reader.
	flushTimeout = time.Second
)

// A Queue is a writer that never blocks. A Write that does not fit in its backlog is only counted.
type Queue struct {
	// OnLoss hears of such writes, once there is room to say so.
	OnLoss func(lost int)
	To     io.Writer

	mu      sync.Mutex
	backlog []byte
	lost    int
	drained chan struct{} // nil while nothing is being written
}

func (q *Queue) Write(p []byte) (int, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.backlog) >= backlogBytes {
		q.lost++
		return len(p), nil
	}
	if q.backlog = append(q.backlog, p...); q.drained == nil {
		q.drained = make(chan struct{})
		go q.drain()
	}
	return len(p), nil
}

func (q *Queue) drain() {
	q.mu.Lock()
	defer q.mu.Unlock()
	for len(q.backlog) > 0 {
		text, lost := q.backlog, q.lost
		q.backlog, q.lost = nil, 0
		q.mu.Unlock()
		if lost > 0 {
			q.OnLoss(lost)
		}
		_, _ = q.To.Write(text) // There is nowhere else to say that it failed.
		q.mu.Lock()
	}
	close(q.drained)
	q.drained = nil
}

// Flush waits a little for the backlog to be written.
func (q *Queue) Flush() {
	q.mu.Lock()
	drained := q.drained
	q.mu.Unlock()
	if drained != nil {
		select {
		case <-drained:
		case <-time.After(flushTimeout):
		}
	}
}
