package main

import (
	"context"
	"errors"

	"github.com/koloni-dev/koloni/api"
	"github.com/koloni-dev/koloni/api/client"
	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/cmd/koloni/stdio"
	"github.com/koloni-dev/koloni/orchestrator"
	"github.com/koloni-dev/koloni/orchestrator/config"
)

// A backend does the person's work, by the same routes with or without a controller.
type backend struct {
	*client.Client
	// own is the orchestrator in this process, or nil if a controller does the work.
	own *orchestrator.Orchestrator
}

// openBackend returns the controller if one is up, or else an orchestrator
// in this process.
func openBackend(dirs config.Dirs) (backend, error) {
	return openBackendWith(orchestrator.Options{Dirs: dirs})
}

func openBackendWith(options orchestrator.Options) (backend, error) {
	controller, err := mindVersion(client.FindIn(options.Dirs.State))
	if errors.Is(err, client.ErrNoController) {
		return openLocalWith(options)
	}
	return backend{Client: controller}, err
}

func openLocal(dirs config.Dirs) (backend, error) {
	return openLocalWith(orchestrator.Options{Dirs: dirs})
}

func openLocalWith(options orchestrator.Options) (backend, error) {
	o, err := orchestrator.New(options)
	return backend{api.InProcess(o), o}, err
}

// with lends use the backend that open gives.
func with(open func(config.Dirs) (backend, error), use func(backend) error) error {
	dirs, err := config.FindDirs()
	if err != nil {
		return err
	}
	b, err := open(dirs)
	if err != nil {
		return err
	}
	return errors.Join(use(b), b.Close())
}

// ask makes one call of a backend, as in ask(ctx, backend.Rules, project).
func ask[In, Out any](ctx context.Context, method func(backend, context.Context, In) (Out, error), in In) (answer Out, err error) {
	err = with(openBackend, func(b backend) (err error) {
		answer, err = method(b, ctx, in)
		return err
	})
	return answer, err
}

// Start runs the person's command, whose streams need a socket or a direct call.
func (b backend) Start(ctx context.Context, command wire.NewRun, streams client.Streams) (stdio.Program, error) {
	if b.own != nil {
		return b.own.Run(ctx, command, orchestrator.Streams(streams))
	}
	return b.Run(ctx, command, streams)
}

// DecideHeld avoids JSON where it can, which would damage a path that is not UTF-8.
func (b backend) DecideHeld(ctx context.Context, decision wire.HeldDecision) error {
	if b.own != nil {
		return b.own.DecideHeld(decision)
	}
	return b.Client.DecideHeld(ctx, decision)
}

func (b backend) Close() error {
	if b.own != nil {
		return b.own.Close()
	}
	return nil
}
