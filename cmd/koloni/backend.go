package main

import (
	"context"
	"errors"

	"github.com/koloni-dev/koloni/api/client"
	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/stdio"
	"github.com/koloni-dev/koloni/orchestrator"
	"github.com/koloni-dev/koloni/orchestrator/config"
	"github.com/koloni-dev/koloni/orchestrator/store"
)

// A backend does the person's work, with or without a controller.
type backend interface {
	Start(context.Context, wire.NewRun, client.Streams) (stdio.Program, error)
	Command(ctx context.Context, id string) (wire.Command, error)
	Commands(context.Context, wire.CommandQuery) (wire.Page[wire.Command], error)
	Held(ctx context.Context, project string) ([]wire.HeldFile, error)
	DecideHeld(context.Context, wire.HeldDecision) error
	Doctor(context.Context) (wire.Report, error)
	Close() error
}

// openBackend returns the controller if one is up, or else an orchestrator
// in this process.
func openBackend(dirs config.Dirs) (backend, error) {
	controller, err := client.FindIn(dirs.State)
	if err == nil {
		return remote{controller}, nil
	} else if !errors.Is(err, client.ErrNoController) {
		return nil, err
	}
	return openLocal(dirs)
}

func openLocal(dirs config.Dirs) (backend, error) {
	o, err := orchestrator.New(orchestrator.Options{Dirs: dirs})
	return local{o}, err
}

// ask makes one use of a backend.
func ask[T any](use func(backend) (T, error)) (answer T, err error) {
	dirs, err := config.FindDirs()
	if err != nil {
		return answer, err
	}
	b, err := openBackend(dirs)
	if err != nil {
		return answer, err
	}
	answer, err = use(b)
	return answer, errors.Join(err, b.Close())
}

type remote struct{ *client.Client }

func (r remote) Start(ctx context.Context, command wire.NewRun, streams client.Streams) (stdio.Program, error) {
	return r.Run(ctx, command, streams)
}

func (remote) Close() error { return nil }

type local struct{ o *orchestrator.Orchestrator }

func (l local) Start(ctx context.Context, command wire.NewRun, streams client.Streams) (stdio.Program, error) {
	return l.o.Run(ctx, command, orchestrator.Streams(streams))
}

func (l local) Command(_ context.Context, id string) (wire.Command, error) {
	return l.o.Command(orchestrator.Person, id)
}

func (l local) Commands(_ context.Context, query wire.CommandQuery) (wire.Page[wire.Command], error) {
	return l.o.Commands(orchestrator.Person, store.CommandFilter(query))
}

func (l local) Held(_ context.Context, project string) ([]wire.HeldFile, error) {
	return l.o.Held(project)
}

func (l local) DecideHeld(_ context.Context, decision wire.HeldDecision) error {
	return l.o.DecideHeld(decision)
}

func (l local) Doctor(ctx context.Context) (wire.Report, error) { return l.o.Doctor(ctx), nil }

func (l local) Close() error { return l.o.Close() }
