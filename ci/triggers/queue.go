package triggers

import (
	"cmp"
	"context"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/fault"
)

// A run is one turn of a trigger's, from when it is set off.
type run struct {
	cause    string
	changed  changes
	delivery *delivery

	cancel context.CancelCauseFunc // once it has started
	done   chan struct{}
	result wire.TriggerRun
}

// offer starts r, or lets it wait behind the one that runs. It needs the lock, and a Manager that is not closed.
func (m *Manager) offer(t *trigger, r *run) error {
	if t.waiting != nil {
		return fault.Busy.Errorf("the trigger %s has a run under way and another waiting; try again when one has ended", t.name)
	}
	if r.done, t.waiting = make(chan struct{}), r; t.running == nil {
		m.advance(t)
	}
	return nil
}

// advance starts the run that waits, if one does. It needs the lock.
func (m *Manager) advance(t *trigger) {
	r := t.waiting
	if t.running, t.waiting = r, nil; r == nil {
		return
	}
	ctx, cancel := context.WithCancelCause(m.ctx)
	r.cancel = cancel
	m.work.Go(func() {
		defer close(r.done)
		defer cancel(nil)
		project := m.perform(ctx, t, r)
		m.mu.Lock()
		defer m.mu.Unlock()
		t.last = &r.result
		m.tellResult(t, project, r.result)
		m.advance(t)
	})
}

// fire is offer for a cause that the run which waits can stand for too. ctx is the one that t was armed with.
func (m *Manager) fire(ctx context.Context, t *trigger, r *run) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if ctx.Err() == nil && m.offer(t, r) != nil {
		t.waiting.changed = t.waiting.changed.with(r.changed)
	}
}

// RunTrigger runs one now, or next, and returns the result. The run goes on if ctx ends.
func (m *Manager) RunTrigger(ctx context.Context, name string) (wire.TriggerRun, error) {
	r := &run{cause: "a request of yours"}
	m.mu.Lock()
	err := m.refreshLocked()
	if t := m.triggers[name]; t == nil || t.armed == nil {
		err = cmp.Or(err, fault.NotFound.Errorf("there is no trigger %.100q in %s; koloni triggers lists those that there are", name, m.host.Dirs().File()))
	} else if err == nil {
		err = m.offer(t, r)
	}
	if m.mu.Unlock(); err != nil {
		return wire.TriggerRun{}, err
	}
	select {
	case <-r.done:
		return r.result, nil
	case <-ctx.Done():
		return wire.TriggerRun{}, ctx.Err()
	}
}
