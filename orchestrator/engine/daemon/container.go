package daemon

import (
	"errors"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/koloni-dev/koloni/orchestrator/engine"
	"github.com/koloni-dev/koloni/orchestrator/engine/guest"
)

// A container adds to its guest what only the host can know and do.
type container struct {
	*guest.Init
	space      *space
	conn       *conn
	links      []link
	takesTurns bool
	runsAlone  bool

	tried, started, killed atomic.Bool
	// Once no process is left, restore puts the links back, and endTurn lets another command run.
	restore func() error
	endTurn func()

	waiting sync.Once
	exit    engine.Exit
	waitErr error
}

func (c *container) Mount([]specs.Mount) error { return errors.ErrUnsupported }
func (c *container) Seal() error               { return errors.ErrUnsupported }

func (c *container) Start(p engine.Process) (err error) {
	if c.tried.Swap(true) {
		return errors.New("a container runs only one process")
	}
	if c.endTurn = func() {}; c.takesTurns {
		lack := noFence
		if c.space.canFence {
			lack = noSocketFence
		}
		if c.endTurn, err = takeTurn(c.runsAlone, lack); err != nil {
			return err
		}
	}
	if c.restore, err = c.space.keepNotedLinks(c.links, c.Kill); err != nil {
		c.endTurn()
		return err
	}
	if err := c.Init.Start(p); err != nil {
		c.endTurn()
		return errors.Join(c.explain(err), c.restore())
	}
	c.started.Store(true)
	return nil
}

func (c *container) explain(err error) error {
	if !errors.Is(err, engine.ErrLost) {
		return err
	}
	if explained := c.conn.explain(err); explained != err { //nolint:errorlint // it is the same one if nothing is known
		return explained
	}
	return c.space.blame(err)
}

func (c *container) Wait() (engine.Exit, error) {
	if !c.started.Load() {
		return engine.Exit{}, errors.New("the container was not started")
	}
	c.waiting.Do(func() {
		exit, err := c.Init.Wait()
		lost := errors.Is(err, engine.ErrLost)
		if lost || c.killed.Load() {
			// The guest could not say that all else had ended.
			c.conn.Close()
			<-c.conn.dead
		}
		if limit := c.conn.struck(); limit != "" {
			exit.Limit = limit
		}
		if lost && exit.Limit != "" {
			exit.Code, exit.Signal, err = 128+int(syscall.SIGKILL), syscall.SIGKILL, nil
		}
		c.endTurn()
		c.exit, c.waitErr = exit, errors.Join(c.explain(err), c.restore())
	})
	return c.exit, c.waitErr
}

func (c *container) Kill() {
	c.killed.Store(true)
	c.Init.Kill()
}

func (c *container) Close() error {
	if c.started.Load() {
		c.Kill()
		_, _ = c.Wait() // its result was Wait's to give
	}
	c.Init.Close()
	return c.conn.Close()
}
