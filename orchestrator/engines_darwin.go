package orchestrator

import (
	"context"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/orchestrator/engine"
	"github.com/koloni-dev/koloni/orchestrator/engine/daemon"
)

func newNative() engine.Engine { return absentEngine{wire.EngineNative} }

func nativeRefusal() error { return needsLinux(wire.EngineNative) }

func (*engines) newContainerd(endpoint) describedRuntime {
	return absentRuntime{absentEngine{wire.EngineContainerd}}
}

// An absentEngine refuses all, as for a workspace in a state folder that came from Linux.
type absentEngine struct{ name string }

func (a absentEngine) Open(context.Context, string) (engine.Space, error) {
	return nil, needsLinux(a.name)
}
func (absentEngine) Check(context.Context) []wire.Check { return nil }
func (absentEngine) Sweep()                             {}

type absentRuntime struct{ absentEngine }

func (a absentRuntime) Describe(context.Context) (string, error)     { return "", needsLinux(a.name) }
func (absentRuntime) Sweep(context.Context, func(string) bool) error { return nil }

func (a absentRuntime) Start(context.Context, daemon.Request) (daemon.Instance, error) {
	return nil, needsLinux(a.name)
}

func (a absentRuntime) Overlay(context.Context, daemon.Layers) (string, func(), error) {
	return "", nil, needsLinux(a.name)
}
