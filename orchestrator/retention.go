package orchestrator

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/channel"
	"github.com/koloni-dev/koloni/internal/logs"
	"github.com/koloni-dev/koloni/orchestrator/store"
)

const (
	// firstPruning leaves a controller's start alone.
	firstPruning = time.Minute
	pruningGap   = time.Hour
	// partingPruning is the most that the end of a koloni with no controller is put off by.
	partingPruning = 20 * time.Millisecond
	// rowBytes is about what an action takes in the record, beside its texts.
	rowBytes = 512
	// The record's size is looked at whenever it has grown by this part of its limit.
	growthShare = 32
	// One turn's output may take this part of the record, so that a flood of it does not push out all else.
	turnShare = 4
)

// growth is what has been written to the record since its size was looked at.
type growth struct {
	bytes atomic.Int64
	due   chan struct{}
}

// withinShare counts a result that is about to be recorded, and leaves its output out if its turn has had its share.
func (o *Orchestrator) withinShare(a *action, result wire.Command) wire.Command {
	limit, output := a.view.Rules.Record.Bytes, int64(len(result.Stdout)+len(result.Stderr))
	if output > rowBytes && a.turn.recordedOutput.Add(output)-output > limit/turnShare {
		result.Stdout, result.Stderr, output = "", "", 0
		result.Reason = joinNotes(result.Reason, "its output is not recorded, since its turn has filled a quarter of record.size; send long output to a file")
	}
	added := rowBytes + int64(len(result.Command)) + output
	if a.ticket != nil { // Its card holds the whole request.
		added += int64(a.size)
	}
	if o.growth.bytes.Add(added) > limit/growthShare {
		o.growth.bytes.Store(0)
		channel.Offer(o.growth.due, struct{}{})
	}
	return result
}

// keepPruning goes on until life ends. What fails, as on a full disk, is tried again the next time.
func (o *Orchestrator) keepPruning(life *lifetime, record *store.Store) {
	defer life.end(nil)
	prune := func(byAge bool) {
		if _, err := o.prune(life.ctx, record, byAge); life.ctx.Err() == nil {
			logs.Failure(err, "cannot prune the record")
		}
	}
	for timer := time.NewTimer(firstPruning); ; {
		select {
		case <-timer.C:
			prune(true)
			timer.Reset(pruningGap)
		case <-o.growth.due:
			prune(false)
		case <-life.ctx.Done():
			return
		}
	}
}

// pruneInParting is for those who never start a controller. It joins the
// checkpoint that the end of one koloni in some dozens has to make anyway.
func (o *Orchestrator) pruneInParting(record *store.Store) {
	if o.desk == nil && record.ClosingCheckpoints() {
		ctx, cancel := context.WithTimeout(context.Background(), partingPruning)
		defer cancel()
		_, _ = o.prune(ctx, record, true) // A later one goes on from there.
	}
}

func (o *Orchestrator) prune(ctx context.Context, record *store.Store, byAge bool) (rows int64, err error) {
	rules, err := o.host.Rules()
	if err != nil {
		return 0, err
	}
	keep := store.Retention{Bytes: rules.Record.Bytes}
	if byAge {
		keep.Since = stamp(time.Now().Add(-rules.Record.Age))
	}
	return record.Prune(ctx, keep)
}

// collectHistory is koloni gc's pruning.
func (o *Orchestrator) collectHistory(ctx context.Context, record *store.Store) (removed []wire.Collected, err error) {
	rows, err := o.prune(ctx, record, true)
	if rows > 0 {
		removed = []wire.Collected{{ID: "record", Why: fmt.Sprintf("actions, cards and turns past record.age or record.size: %d", rows)}}
	}
	if err == nil {
		err = record.Compact()
	}
	return removed, err
}
