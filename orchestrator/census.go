package orchestrator

import (
	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/logs"
	"github.com/koloni-dev/koloni/orchestrator/engine"
	"github.com/koloni-dev/koloni/orchestrator/store"
)

// A Census counts what an Orchestrator holds now.
type Census struct {
	wire.Load
	Turns, Cards int
	Pool         engine.PoolCounts
	// Record is nil if it cannot be read.
	Record *store.Size
}

// Census waits for no command and no engine.
func (o *Orchestrator) Census() Census {
	census := Census{Load: o.Load(), Pool: engine.CountPools()}
	if o.desk != nil {
		census.Cards = o.desk.Count()
	}
	record, err := o.record()
	if err == nil {
		census.Record, err = record.Size()
	}
	logs.Failure(err, "cannot measure the record")
	o.mu.Lock()
	defer o.mu.Unlock()
	census.Turns = len(o.turns)
	return census
}
