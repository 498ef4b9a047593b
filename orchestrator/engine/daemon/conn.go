package daemon

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/orchestrator/engine"
)

// A conn is an Instance whose Close waits for nothing.
type conn struct {
	Instance
	struck func() engine.Limit
	stop   context.CancelFunc
	// dead is closed once no process is left, or nothing more can be done about that.
	dead chan struct{}

	mu      sync.Mutex
	ended   bool  // its output has, or it was closed
	trouble error // set if the output ended first
}

// adopt has the instance end with the Space at the latest. It needs s.enter.
func (s *space) adopt(instance Instance) *conn {
	life, stop := context.WithCancel(s.life)
	c := &conn{Instance: instance, struck: sync.OnceValue(instance.Struck), stop: stop, dead: make(chan struct{})}
	s.busy.Add(1)
	context.AfterFunc(life, func() {
		defer s.busy.Done()
		c.noteEnd(func() error { return nil })
		c.struck()
		markDead := sync.OnceFunc(func() { close(c.dead) })
		if killer, can := instance.(Killer); can && killer.Kill() {
			markDead()
		}
		instance.Close() // what stays is left to a sweep
		markDead()
	})
	return c
}

func (c *conn) Read(p []byte) (int, error) {
	n, err := c.Instance.Read(p)
	if err != nil {
		c.noteEnd(c.Trouble)
	}
	return n, err
}

func (c *conn) noteEnd(why func() error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.ended {
		c.ended, c.trouble = true, why()
	}
}

func (c *conn) Close() error {
	c.stop()
	return nil
}

// explain gives the daemon's account of a loss, if it has one.
func (c *conn) explain(err error) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case !errors.Is(err, engine.ErrLost) || c.trouble == nil:
		return err
	case errors.Is(c.trouble, engine.ErrLost):
		return c.trouble
	}
	return fmt.Errorf("%w: %w", engine.ErrLost, c.trouble)
}

// explainStart calls it a loss only if the runtime does, since that has the caller try again.
func (c *conn) explainStart(ctx context.Context, err error) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		return fault.Unavailable.Errorf("a container did not come up in time; see that its daemon works, then try again")
	case errors.Is(c.trouble, engine.ErrLost):
		return c.trouble
	case c.trouble != nil:
		return fault.Unavailable.Errorf("a container ended as it started: %w", c.trouble)
	}
	return err
}
