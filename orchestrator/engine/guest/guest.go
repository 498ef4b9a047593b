// Package guest is the host's end of koloni's binary inside a daemon's container.
//
// There the binary is process 1: the init of one command, or the anchor that
// holds a Space's network. Package inside is that half, and package link joins
// the two over the container's standard streams. Both guests exit when their
// standard input ends. Nothing that a guest says is trusted.
//
// A connection that ends by itself is left open until Close or Kill, so that its
// owner can still ask the daemon why.
package guest

import (
	"context"
	"fmt"
	"time"

	"github.com/koloni-dev/koloni/orchestrator/engine"
	"github.com/koloni-dev/koloni/orchestrator/engine/guest/inside"
	"github.com/koloni-dev/koloni/orchestrator/engine/guest/link"
)

// Path is where the binary must be mounted, read-only.
const Path = link.Path

// Threads is what the init itself takes of a limit on processes.
const Threads = inside.Threads

// InitArgs starts process 1 of a command's container.
func InitArgs() (args, env []string) { return []string{Path, link.InitRole}, environment() }

// AnchorArgs starts process 1 of a Space's anchor. It needs CAP_NET_ADMIN and CAP_NET_BIND_SERVICE.
func AnchorArgs() (args, env []string) { return []string{Path, link.AnchorRole}, environment() }

// environment bounds a guest's threads. An init ignores signals, the runtime's own too.
func environment() []string { return []string{"GOMAXPROCS=1", "GODEBUG=asyncpreemptoff=1"} }

// patience is how long a guest may take over what needs no waiting, before it counts as lost.
const patience = 30 * time.Second

// promptly closes l unless step, which must end with it, is done in time.
func promptly(l *link.Link, step func() error) error {
	defer time.AfterFunc(patience, func() { l.Close() }).Stop()
	return step()
}

// greet is promptly for the first exchange, which also ends with ctx.
func greet(ctx context.Context, l *link.Link, exchange func() error) error {
	stop := context.AfterFunc(ctx, func() { l.Close() })
	err := promptly(l, exchange)
	if !stop() {
		return ctx.Err()
	}
	return err
}

func lost(role string, cause error) error {
	return fmt.Errorf("%w: its %s does not answer: %w", engine.ErrLost, role, cause)
}
