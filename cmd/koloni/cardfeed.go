package main

import (
	"context"
	"slices"
	"time"

	"github.com/koloni-dev/koloni/api/client"
	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/fault"
)

// reconnectPause keeps a stopping controller from being asked in a tight loop.
const reconnectPause = 100 * time.Millisecond

// A cardFeed tells of each pending card that it was raised, and then that it
// ended. Where events were lost, it makes them up from the list of cards.
type cardFeed struct {
	controller *client.Client
	project    string // "" for all
	news       chan wire.Event
	pending    map[string]bool
}

// followCards returns the alerts, and the events about cards, from those that
// wait now. The channel closes when the controller has gone.
func followCards(ctx context.Context, controller *client.Client, project string) (<-chan wire.Event, error) {
	events, err := controller.QuietEvents(ctx, 0)
	if err != nil {
		return nil, err
	}
	f := &cardFeed{controller, project, make(chan wire.Event), map[string]bool{}}
	go func() {
		defer close(f.news)
		// The controller drops a reader that stalls, as after Ctrl-Z.
		for err := error(nil); err == nil; events, err = controller.QuietEvents(ctx, 0) {
			f.follow(ctx, events)
			time.Sleep(reconnectPause)
		}
	}()
	return f.news, nil
}

func controllerStopped() error {
	return fault.Unavailable.Errorf("the controller has stopped, and its cards ended with it. Start it again with: koloni up")
}

// follow returns when the stream, or a list, fails.
func (f *cardFeed) follow(ctx context.Context, events *client.Events) {
	defer events.Close()
	for event, err := (wire.Event{Type: wire.EventGap}), error(nil); err == nil; event, err = events.Next() {
		if event.Type != wire.EventGap {
			f.pass(ctx, event)
		} else if f.catchUp(ctx) != nil {
			return
		}
	}
}

func (f *cardFeed) catchUp(ctx context.Context) error {
	var raised []wire.Event
	listed := map[string]bool{}
	for query := (wire.CardQuery{State: wire.CardPending, Project: f.project}); ; {
		page, err := f.controller.Cards(ctx, query)
		if err != nil {
			return err
		}
		for _, c := range page.Items {
			raised, listed[c.ID] = append(raised, wire.Event{Type: wire.EventCardRaised, Card: c.ID, CardKind: c.Kind, Project: c.Project, Workspace: c.Workspace}), true
		}
		if query.Cursor = page.Next; page.Next == "" {
			break
		}
	}
	for id := range f.pending {
		if !listed[id] {
			f.pass(ctx, wire.Event{Type: wire.EventCardEnded, Card: id})
		}
	}
	for _, event := range slices.Backward(raised) {
		f.pass(ctx, event)
	}
	return nil
}

// pass hands on an event if it is news.
func (f *cardFeed) pass(ctx context.Context, event wire.Event) {
	watched := f.project == "" || f.project == event.Project
	switch known := f.pending[event.Card]; {
	case isAlert(event) && watched:
	case event.Type == wire.EventCardRaised && !known && watched:
		f.pending[event.Card] = true
	case event.Type == wire.EventCardEnded && known:
		delete(f.pending, event.Card)
	case event.Type == wire.EventApproverFailed && known:
	default:
		return
	}
	select {
	case f.news <- event:
	case <-ctx.Done():
	}
}
