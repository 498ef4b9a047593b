package client

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"os"
	"time"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/internal/presence"
	"github.com/koloni-dev/koloni/orchestrator/config"
)

// ErrNoController means that no controller is up, or not the one that the
// client was made for. The request was not sent.
var ErrNoController = presence.ErrAbsent

// Find returns a client with the page key of this user's controller, or
// ErrNoController. It honours KOLONI_HOME.
func Find() (*Client, error) {
	dirs, err := config.FindDirs()
	if err != nil {
		return nil, err
	}
	return FindIn(dirs.State)
}

// FindIn is like Find, for the controller of the given state folder.
func FindIn(state string) (*Client, error) {
	found, err := presence.Find(state)
	if err != nil {
		return nil, err
	}
	if found.Suspended() {
		return nil, fault.Unavailable.Errorf("the controller is suspended. Continue it with bg in its shell, or with: kill -CONT %d", found.PID)
	}
	key, err := os.ReadFile(presence.KeyFile(state))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, ErrNoController
	} else if err != nil {
		return nil, fmt.Errorf("cannot read the controller's key: %w", err)
	}
	c := newClient(found.URL, string(key), func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, address)
		// Asked after connecting: a controller that is still there now had
		// the port then, so the key cannot go to a stranger who took it over.
		if now, _ := presence.Find(state); now != found {
			if err == nil {
				conn.Close()
			}
			return nil, ErrNoController
		}
		return conn, err
	})
	c.state, c.version = state, found.Version
	return c, nil
}

// Version returns that of a controller that was found, or "" if it is too old to say.
func (c *Client) Version() string { return c.version }

// Shutdown stops the controller and all its commands. A client from Find
// returns once the controller is gone, and any other once it has agreed to go.
func (c *Client) Shutdown(ctx context.Context) error {
	var watch *presence.Watch
	if c.state != "" {
		var err error
		if watch, err = presence.NewWatch(c.state); err != nil {
			return err
		}
		defer watch.Close()
	}
	if _, err := call[wire.Status](ctx, c, http.MethodPost, "/v1/shutdown", nil); err != nil {
		return err
	}
	for watch != nil && !watch.Gone() {
		select {
		case <-ctx.Done():
			return fmt.Errorf("the controller (process %d) is still stopping: %w", watch.PID, ctx.Err())
		case <-time.After(5 * time.Millisecond):
		}
	}
	return nil
}
