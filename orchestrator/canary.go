package orchestrator

import (
	"fmt"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/mask"
	"github.com/koloni-dev/koloni/netpolicy"
	"github.com/koloni-dev/koloni/orchestrator/sandbox"
)

// Tripped implements netpolicy.Owner. It ends the turn, and stops what sent the canary.
func (l *link) Tripped(need netpolicy.Need) { l.trip(need.String(), l.actionsBehind(need)) }

func (l *link) trip(destination string, behind []*action) {
	host := l.hideCanary(destination)
	stop := &sandbox.Stop{Reason: "a request to " + host + " would have carried out the canary, a made-up key that only a thief has a use for"}
	alert := "stopped a request to " + host + " that carried the canary, a made-up key in the commands' variables"
	if e := l.workspace.errand; e != nil {
		e.tripped.CompareAndSwap(nil, stop)
	}
	first := false
	for _, a := range behind {
		if a.trouble.trip(stop.Reason) {
			first, alert = true, alert+fmt.Sprintf("; it came from %s, %.200q", a.info.ID, a.summary().Command)
		}
		a.life.cancel(stop)
	}
	event := l.workspace.event(wire.EventCanaryTripped)
	if t := l.turn.Load(); t != nil && t.life.ctx.Err() == nil {
		first, event.Turn = true, t.info.ID
		t.life.cancel(stop)
		_ = l.update() // which fails closed
	}
	if first {
		event.Text = l.hideCanary(alert) + ". The turn has ended. Look at what it ran before you go on"
		l.o.alert(event)
	}
}

func (l *link) hideCanary(text string) string {
	return l.workspace.masker.text(mask.New(mask.Values{Held: []string{string(l.canary)}}).Text(text))
}
