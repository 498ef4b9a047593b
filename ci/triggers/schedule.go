package triggers

import (
	"context"
	"time"
)

// followSchedule keeps looking at the clock, since a timer stands still while the machine sleeps.
// However many times were missed then, they make one run.
func (m *Manager) followSchedule(ctx context.Context, t *trigger, a *armed) {
	var before, next time.Time
	for ctx.Err() == nil {
		now := m.now()
		_, err := m.host.Project(a.Project)
		due := err == nil && !next.IsZero() && !now.Before(next)
		if due {
			m.fire(ctx, t, &run{cause: "its schedule"})
		}
		if wasSetBack := now.Before(before); due || next.IsZero() || wasSetBack {
			next = a.Schedule.Next(now)
			m.mu.Lock()
			a.next = next
			m.mu.Unlock()
		}
		m.setProblem(ctx, t, a, err)
		wait := tick
		if before = now; next.After(now) {
			wait = min(wait, next.Sub(now))
		}
		sleep(ctx, wait)
	}
}
