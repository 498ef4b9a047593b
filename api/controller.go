// Package api serves the orchestrator over HTTP, on loopback only.
//
// A request passes these in order, and each can only refuse or pass it on:
//
//   - Host and Origin must be the controller's own, so no web page can call it.
//   - The key or turn token is checked before the body is read. Only the page's files and its sign-in need none.
//     A webhook's delivery has a signature in the place of both checks.
//   - A route is the person's unless it was registered for other callers too.
//   - A repeated Idempotency-Key gets the first reply.
//   - The body must fit its size limit and its schema.
package api

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"log/slog"
	"net"
	"net/http"
	"strconv"
	"sync"
	"syscall"
	"time"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/internal/logs"
	"github.com/koloni-dev/koloni/internal/presence"
	"github.com/koloni-dev/koloni/internal/tokens"
	"github.com/koloni-dev/koloni/internal/visible"
	"github.com/koloni-dev/koloni/orchestrator"
	"github.com/koloni-dev/koloni/orchestrator/config"
)

const (
	headerTimeout = 10 * time.Second
	bodyTimeout   = 30 * time.Second
	idleTimeout   = 2 * time.Minute
	// lastReplyTimeout is how long a stopping controller waits for slow readers.
	lastReplyTimeout = 2 * time.Second
)

// Options say how to start a Controller.
type Options struct {
	Dirs config.Dirs
	// Port 0 picks a free one.
	Port    int
	Version string
	// Log takes failures that no caller is told in full, and news of held files and of secrets at risk.
	// Requests wait for it, so it must never block.
	Log *slog.Logger
	// OnEvent, if set, hears of each event but output, with the controller's address. A slow one holds up no command.
	OnEvent func(url string, event wire.Event)
	// Unattended, if set, starts what runs triggers and tasks.
	Unattended func(*orchestrator.Orchestrator, *slog.Logger) Unattended
}

// A Controller is the one server of a state folder.
type Controller struct {
	claim    *presence.Claim
	listener net.Listener
	server   *server
	events   iter.Seq[[]wire.Event] // from the start
}

// Start claims the state folder and the port, and makes the controller known
// to clients. Their requests wait until Serve, which must be called.
func Start(options Options) (_ *Controller, err error) {
	claim, err := presence.Acquire(options.Dirs.State)
	if err != nil {
		return nil, err
	}
	defer onError(&err, claim.Release)

	listener, err := listen(options.Port)
	if err != nil {
		return nil, err
	}
	defer onError(&err, func() { listener.Close() })

	options.Log = cmp.Or(options.Log, slog.Default())
	notice := func(project, text string) {
		options.Log.Log(context.Background(), logs.LevelNotice, text, "project", project)
	}
	// The file may be the person's own, and they may be reading no agent's replies.
	announce := func(project string, file wire.HeldFile) {
		notice(project, fmt.Sprintf("moved %q out of %q: %s. See it there with: koloni held", file.Path, project, file.Reason))
	}
	alert := func(project, text string) { options.Log.Warn(fmt.Sprintf("in %q: %s", project, visible.Line(text))) }
	o, err := orchestrator.New(orchestrator.Options{Dirs: options.Dirs, Serve: true, OnHeld: announce, OnAlert: alert})
	if err != nil {
		return nil, err
	}
	defer onError(&err, func() { o.Close() })

	key, port := tokens.NewKey(), listener.Addr().(*net.TCPAddr).Port
	o.ServesOn(port)
	server := newServer(o, options, key, port)
	if err := claim.Announce(server.url, key, options.Version); err != nil {
		return nil, fmt.Errorf("cannot write to the state folder: %w", err)
	}
	events := o.Events(context.Background(), orchestrator.Person, 0, true)
	if options.Unattended != nil {
		server.unattended = options.Unattended(o, options.Log)
	}
	return &Controller{claim: claim, listener: listener, server: server, events: events}, nil
}

func onError(err *error, undo func()) {
	if *err != nil {
		undo()
	}
}

func listen(port int) (net.Listener, error) {
	const pickAnother = "Choose another with --port N, or any free one with --port 0"
	if port < 0 || port > 65535 {
		return nil, fault.Invalid.Errorf("%d is not a port, which is at most 65535. %s", port, pickAnother)
	}
	listener, err := net.Listen("tcp4", "127.0.0.1:"+strconv.Itoa(port))
	switch {
	case errors.Is(err, syscall.EADDRINUSE):
		return nil, fault.Conflict.Errorf("port %d is in use by another program. %s", port, pickAnother)
	case err != nil:
		return nil, fault.Unavailable.Errorf("%w. %s", err, pickAnother)
	}
	return listener, nil
}

// URL returns the controller's address.
func (c *Controller) URL() string { return c.server.url }

// KeyFile returns the path of the file that holds the page key.
func (c *Controller) KeyFile() string { return presence.KeyFile(c.server.options.Dirs.State) }

// Serve answers requests until ctx ends or the person asks for a shutdown.
// When it returns, no command is left and another controller can start.
func (c *Controller) Serve(ctx context.Context) error {
	defer c.claim.Release()
	s := c.server
	// There is no WriteTimeout, since a reply waits for its command.
	web := &http.Server{
		Handler:           s.router,
		ReadHeaderTimeout: headerTimeout,
		ReadTimeout:       bodyTimeout,
		IdleTimeout:       idleTimeout,
		MaxHeaderBytes:    64 << 10,
		ErrorLog:          slog.NewLogLogger(s.options.Log.Handler(), slog.LevelError),

		DisableGeneralOptionsHandler: true, // it would answer without a key
	}
	var observing sync.WaitGroup
	defer observing.Wait() // for the events of the stop
	observing.Go(func() { s.observe(c.events) })
	failed := make(chan error, 1)
	go func() { failed <- web.Serve(c.listener) }()

	var err error
	select {
	case err = <-failed:
	case <-ctx.Done():
	case <-s.stopping.Done():
	}
	c.claim.Withdraw()
	s.stop()
	if s.unattended != nil {
		s.unattended.Close() // Its runs clear up through the orchestrator.
	}
	// Commands end first, so that those who wait for one still get their reply.
	err = errors.Join(err, s.orchestrator.Close())
	grace, cancel := context.WithTimeout(context.Background(), lastReplyTimeout)
	defer cancel()
	if web.Shutdown(grace) != nil {
		web.Close()
	}
	s.upgraded.Lock() // waits for the runs, which Shutdown does not know
	defer s.upgraded.Unlock()
	return err
}
