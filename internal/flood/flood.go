// Package flood widens a pipe once much passes through it quickly, which saves
// most system calls and wake-ups. Other pipes stay as they are: the kernel limits
// the size of all a user's pipes together, and a slow reader should not have more
// to catch up with after a Ctrl-C.
package flood

import (
	"sync"
	"syscall"
	"time"
)

// PipeBytes is what a widened pipe holds: the most that Linux allows by default.
const PipeBytes = 1 << 20

// A flood is so many bytes in so little time.
const (
	floodBytes = 2 << 20
	floodTime  = 100 * time.Millisecond
)

// A Gauge watches one pipe. Its zero value is ready, and it is safe for concurrent use.
type Gauge struct {
	mu      sync.Mutex
	bytes   int
	since   time.Time
	flooded bool
}

// Passed notes that n more bytes have passed through pipe, and reports whether
// there has been a flood.
func (g *Gauge) Passed(pipe syscall.Conn, n int) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.bytes == 0 {
		g.since = time.Now()
	}
	if g.bytes += n; !g.flooded && g.bytes >= floodBytes {
		if g.bytes, g.flooded = 0, time.Since(g.since) < floodTime; g.flooded {
			widen(pipe)
		}
	}
	return g.flooded
}
