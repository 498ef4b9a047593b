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
	for batch := range log.Follow(t.Context(), afterID, Filter{Hears: wanted}) {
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
	follow := log.Follow(ctx, 0, Filter{Hears: all})
	log.Publish(wire.Event{Text: "after"})
	cancel()
	if events := slices.Concat(slices.Collect(follow)...); len(events) != 1 || events[0].Text != "after" {
		t.Errorf("got %+v", events)
	}
}

func TestAFloodCostsOnlyItsOwnReadersTheirEvents(t *testing.T) {
	log := NewLog()
	ctx, cancel := context.WithCancel(t.Context())
	of := func(workspace string) func(wire.Event) bool {
		return func(e wire.Event) bool { return e.Workspace == workspace }
	}
	modest, stalled, quiet := log.Follow(ctx, 0, Filter{Hears: of("modest")}), log.Follow(ctx, 0, Filter{Hears: of("flood")}), log.Follow(ctx, 0, Filter{Quiet: true, Hears: all})
	log.Publish(wire.Event{Type: wire.EventCommandOutput, Workspace: "modest", Text: "hello"})
	log.Publish(wire.Event{Type: wire.EventCardRaised, Workspace: "modest"})
	chunk := strings.Repeat("x", 64<<10)
	for range 1000 {
		log.Publish(wire.Event{Type: wire.EventCommandOutput, Workspace: "flood", Text: chunk})
	}
	cancel()
	if events := slices.Concat(slices.Collect(modest)...); len(events) != 2 || events[0].Text != "hello" {
		t.Errorf("the other workspace got %d events", len(events))
	}
	if events := slices.Concat(slices.Collect(quiet)...); len(events) != 1 || events[0].Type != wire.EventCardRaised {
		t.Errorf("the quiet reader got %d events", len(events))
	}
	if events := slices.Concat(slices.Collect(stalled)...); events[0].Type != wire.EventGap || len(events) > 1+keptOutputBytes/len(chunk) {
		t.Errorf("the stalled reader got %d events, starting with %s", len(events), events[0].Type)
	}
	if len(log.readers) > 0 {
		t.Errorf("%d readers are left", len(log.readers))
	}
}
