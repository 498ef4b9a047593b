package agents

import (
	"context"
	"fmt"
	"sync"

	"github.com/koloni-dev/koloni/api/client"
	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/channel"
)

// A conversation has one turn at a time in its workspace.
type conversation struct {
	person    *client.Client
	workspace string
	// started tells a Plan's Watch of each start.
	started chan []byte

	mu   sync.Mutex
	live string
}

// start ends the turn before, whose end an interrupt may have left unmarked.
func (c *conversation) start(ctx context.Context, hookInput []byte) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	channel.Offer(c.started, hookInput) // A start can take long, and an interrupt meanwhile is this turn's.
	if err := c.endLocked(ctx); err != nil {
		return err
	}
	turn, err := c.person.StartTurn(ctx, c.workspace, wire.NewTurn{})
	if err != nil {
		return fmt.Errorf("no turn could start: %w", err)
	}
	c.live = turn.ID
	return nil
}

// end returns once the turn's work has been put away.
func (c *conversation) end(ctx context.Context) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.endLocked(ctx)
}

// endSeen is end for who reads started. An interrupt that it saw before the latest start was meant for an earlier turn.
func (c *conversation) endSeen(ctx context.Context) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.started) > 0 {
		return nil
	}
	return c.endLocked(ctx)
}

func (c *conversation) endLocked(ctx context.Context) error {
	if c.live == "" {
		return nil
	}
	if _, err := c.person.EndTurn(ctx, c.live); err != nil {
		return fmt.Errorf("the turn could not be ended: %w", err)
	}
	c.live = ""
	return nil
}
