package orchestrator

import (
	"slices"
	"testing"
	"time"
)

func TestIDsSortByTime(t *testing.T) {
	var ids []string
	for range 100 {
		ids = append(ids, newID("cmd"))
		time.Sleep(2 * time.Microsecond)
	}
	if !slices.IsSorted(ids) || len(slices.Compact(ids)) != 100 {
		t.Errorf("got %q", ids)
	}
}

func TestTheZeroCallerSeesNothing(t *testing.T) {
	if (Caller{}).sees("", "") || (Caller{}).sees("/p", "ws_1") || !Person.sees("/p", "ws_1") {
		t.Error("only the person sees every workspace")
	}
}
