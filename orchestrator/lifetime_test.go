package orchestrator

import (
	"slices"
	"testing"

	"github.com/koloni-dev/koloni/orchestrator/sandbox"
)

func TestEndingALifetimeClearsUpFromTheInsideOut(t *testing.T) {
	var order []string
	controller := newLifetime(nil)
	turn, _ := controller.begin()
	turn.endWithParent(func(why *sandbox.Stop) { order = append(order, "turn: "+why.Reason) })
	command, _ := turn.begin()
	go func() {
		<-command.ctx.Done()
		order = append(order, "command: "+sandbox.StopOf(command.ctx).Reason)
		command.end(nil)
	}()

	controller.end(&sandbox.Stop{Reason: "first"})
	turn.end(&sandbox.Stop{Reason: "second"})
	if !slices.Equal(order, []string{"command: first", "turn: first"}) || turn.over.Err() == nil {
		t.Errorf("got %q", order)
	}
	if late, why := turn.begin(); late != nil || why.Reason != "first" {
		t.Errorf("a command could begin after the end: %v", why)
	}
}
