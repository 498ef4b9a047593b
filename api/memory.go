package api

import (
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync/atomic"
	"time"

	"github.com/koloni-dev/koloni/api/wire"
)

const (
	// calmTime without an event ends a burst.
	calmTime = 3 * time.Second
	// burstBytes of growth are worth a collection.
	burstBytes = 16 << 20
)

// A releaser gives the machine back what a burst of work has taken. Go alone would take many minutes over it.
type releaser struct {
	timer *time.Timer
	// least is what the process held after the last release.
	least atomic.Uint64
	freed atomic.Bool
}

func newReleaser() *releaser {
	shedStart()
	r := &releaser{}
	r.least.Store(burstBytes) // about what a start takes
	r.timer = time.AfterFunc(calmTime, r.release)
	return r
}

func (r *releaser) note(event wire.Event) {
	if r.timer.Reset(calmTime); event.Type == wire.EventWorkspaceDeleted {
		r.freed.Store(true)
	}
}

func (r *releaser) release() {
	// Deleting a workspace frees memory without any growth.
	if r.freed.Swap(false) && heldBytes() > 2*burstBytes || heldBytes() > r.least.Load()+burstBytes {
		runtime.GC() // What lies in a sync.Pool outlives one collection.
		debug.FreeOSMemory()
		r.least.Store(heldBytes())
	}
}

func heldBytes() uint64 {
	samples := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	metrics.Read(samples)
	return samples[0].Value.Uint64() - samples[1].Value.Uint64()
}
