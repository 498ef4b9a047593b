package orchestrator

import (
	"context"
	"sync"

	"github.com/koloni-dev/koloni/orchestrator/sandbox"
)

// A lifetime is the span of a controller, workspace, turn or command. Ending
// one ends those within it, and waits until they have cleared up.
type lifetime struct {
	// ctx ends first, with a *sandbox.Stop as its cause.
	ctx    context.Context
	cancel context.CancelCauseFunc
	// over ends once all within has cleared up, and the owner has too.
	over    context.Context
	setOver context.CancelFunc
	parent  *lifetime

	mu       sync.Mutex // orders joining against ending
	members  sync.WaitGroup
	ending   sync.Once
	clearUp  func(why *sandbox.Stop)
	unlisten func() bool
}

func newLifetime(parent *lifetime) *lifetime {
	l := &lifetime{parent: parent}
	base := context.Background()
	if parent != nil {
		base = parent.ctx
	}
	l.ctx, l.cancel = context.WithCancelCause(base)
	l.over, l.setOver = context.WithCancel(context.Background())
	return l
}

// begin starts a lifetime within l, whose owner must end it. If l is ending,
// it returns the reason.
func (l *lifetime) begin() (*lifetime, *sandbox.Stop) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.ctx.Err() != nil {
		return nil, sandbox.StopOf(l.ctx)
	}
	l.members.Add(1)
	return newLifetime(l), nil
}

// endWithParent is for an owner that does not watch ctx itself. clearUp, if
// not nil, runs once all within has ended.
func (l *lifetime) endWithParent(clearUp func(why *sandbox.Stop)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.clearUp = clearUp
	l.unlisten = context.AfterFunc(l.ctx, func() { l.end(nil) })
}

// end may be called any number of times. The first reason counts.
func (l *lifetime) end(why *sandbox.Stop) {
	l.ending.Do(func() {
		l.mu.Lock()
		if l.unlisten != nil {
			l.unlisten()
		}
		if why == nil {
			l.cancel(nil)
		} else {
			l.cancel(why)
		}
		clearUp := l.clearUp
		l.mu.Unlock()
		l.members.Wait()
		if clearUp != nil {
			clearUp(sandbox.StopOf(l.ctx))
		}
		l.setOver()
		if l.parent != nil {
			l.parent.members.Done()
		}
	})
}
