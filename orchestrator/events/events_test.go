package events

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/koloni-dev/koloni/api/wire"
)

func all(wire.Event) bool { return true }

// collect reads until an event has the text "last".
func collect(t *testing.T, log *Log, afterID int64, wanted func(wire.Event) bool) (events []wire.Event) {
	for batch := range log.Follow(t.Context(), afterID, wanted) {
		if events = append(events, batch...); events[len(events)-1].Text == "last" {
			break
		}
	}
	return events
}

func TestResumesInOrderAndFilters(t *testing.T) {
	log := NewLog()
	start := log.lastID
	go func() {
		for i := range 1000 {
			kind := []wire.EventType{wire.EventCommandOutput, wire.EventCommandEnded}[min(i%5, 1)]
			log.Publish(wire.Event{Type: kind, Workspace: "mine", Text: strconv.Itoa(i)})
			log.Publish(wire.Event{Type: kind, Workspace: "other"})
		}
		log.Publish(wire.Event{Workspace: "mine", Text: "last"})
	}()
	mine := func(e wire.Event) bool { return e.Workspace == "mine" }
	events := collect(t, log, start, mine)
	for i, event := range events[:len(events)-1] {
		if event.Text != strconv.Itoa(i) {
			t.Fatalf("event %d is %+v", i, event)
		}
	}
	if resumed := collect(t, log, events[499].ID, mine); len(events) != 1001 || !slices.Equal(resumed, events[500:]) {
		t.Errorf("got %d events, and %d after the 500th", len(events), len(resumed))
	}
}

func TestAFloodOfOutputLosesNoOtherEventAndIsAnnounced(t *testing.T) {
	log := NewLog()
	start := log.lastID
	log.Publish(wire.Event{Type: wire.EventCommandStarted})
	for range 200 {
		log.Publish(wire.Event{Type: wire.EventCommandOutput, Text: strings.Repeat("x", 64<<10)})
	}
	log.Publish(wire.Event{Type: wire.EventCommandEnded, Text: "last"})
	events := collect(t, log, start, all)
	if events[0].Type != wire.EventGap || events[1].Type != wire.EventCommandStarted || len(events) > 70 {
		t.Errorf("got %d events, starting with %s and %s", len(events), events[0].Type, events[1].Type)
	}
}

func TestAnIDFromBeforeARestartGivesAGap(t *testing.T) {
	log := NewLog()
	log.Publish(wire.Event{Text: "last"})
	if events := collect(t, log, 1, all); len(events) != 2 || events[0].Type != wire.EventGap {
		t.Errorf("got %+v", events)
	}
}

func TestStartsFromNowAndDeliversTheLastWords(t *testing.T) {
	log := NewLog()
	log.Publish(wire.Event{Text: "before"})
	ctx, cancel := context.WithCancel(t.Context())
	follow := log.Follow(ctx, 0, all)
	log.Publish(wire.Event{Text: "after"})
	cancel()
	if events := slices.Concat(slices.Collect(follow)...); len(events) != 1 || events[0].Text != "after" {
		t.Errorf("got %+v", events)
	}
}
