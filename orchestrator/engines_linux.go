package orchestrator

import (
	"github.com/koloni-dev/koloni/orchestrator/engine"
	"github.com/koloni-dev/koloni/orchestrator/engine/containerd"
	"github.com/koloni-dev/koloni/orchestrator/engine/native"
)

func newNative() engine.Engine { return native.New() }

func nativeRefusal() error { return native.Refusal() }

func (e *engines) newContainerd(at endpoint) describedRuntime {
	return containerd.New(containerd.Options{Address: at.address, Runtime: at.runtime, FindProgram: e.findProgram})
}
