package orchestrator

import (
	"cmp"
	"context"
	"errors"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/internal/hostos"
	"github.com/koloni-dev/koloni/orchestrator/config"
	"github.com/koloni-dev/koloni/orchestrator/engine"
	"github.com/koloni-dev/koloni/orchestrator/engine/daemon"
	"github.com/koloni-dev/koloni/orchestrator/engine/docker"
)

// An endpoint is where an engine's containers are made. Empty fields leave the choice to the engine.
type endpoint struct{ engine, address, runtime string }

// endpointOf lets address, which is the caller's own, win over the controller's, and that over the settings.
func endpointOf(name, address string, settings *config.Settings) endpoint {
	address = cmp.Or(address, os.Getenv(wire.AddressVariable(name)))
	switch name {
	case wire.EngineDocker:
		return endpoint{engine: name, address: cmp.Or(address, settings.Docker.Host)}
	case wire.EngineContainerd:
		return endpoint{name, cmp.Or(address, settings.Containerd.Address), settings.Containerd.Runtime}
	}
	return endpoint{engine: name}
}

// A describedRuntime can say what it is, and fails to if it does not answer.
type describedRuntime interface {
	daemon.Runtime
	Describe(context.Context) (string, error)
}

func (e *engines) newRuntime(at endpoint) describedRuntime {
	if at.engine == wire.EngineContainerd {
		return e.newContainerd(at)
	}
	return docker.New(docker.Options{Host: at.address})
}

// An engineInUse is one that has been asked for.
type engineInUse struct {
	engine.Engine
	describe func(context.Context) (string, error)
}

// engines makes each on first use.
type engines struct {
	stateDir string
	// nativeRefusal says why the native engine cannot work here, or is nil.
	nativeRefusal func() error
	// findProgram passes over those that an agent could have written.
	findProgram func(name string) (string, error)

	mu    sync.Mutex
	inUse map[endpoint]engineInUse
}

func newEngines(stateDir string, findProgram func(string) (string, error)) *engines {
	builtIn := engineInUse{newNative(), func(context.Context) (string, error) { return "the native engine", nil }}
	return &engines{stateDir: stateDir, findProgram: findProgram, nativeRefusal: sync.OnceValue(nativeRefusal), inUse: map[endpoint]engineInUse{{engine: wire.EngineNative}: builtIn}}
}

func (e *engines) native() engine.Engine { return e.at(endpoint{engine: wire.EngineNative}).Engine }

func (e *engines) at(where endpoint) engineInUse {
	e.mu.Lock()
	defer e.mu.Unlock()
	found, known := e.inUse[where]
	if !known {
		runtime := e.newRuntime(where)
		found = engineInUse{daemon.New(runtime, e.stateDir), runtime.Describe}
		e.inUse[where] = found
		go found.Sweep()
	}
	return found
}

// CheckEngine refuses a name that no engine has.
func CheckEngine(name string) error {
	if !slices.Contains(wire.Engines, name) {
		return fault.Invalid.Errorf("there is no engine %.100q; choose from %s", name, strings.Join(wire.Engines, ", "))
	}
	return nil
}

// choose returns the name of the engine for one that was asked for, which may be auto or "". If that is not
// the native one for want of it, note says so. Only auto ever falls back, and never to the host.
func (e *engines) choose(ctx context.Context, asked, dockerHost string, settings *config.Settings) (name, note string, err error) {
	asked = cmp.Or(asked, settings.Engine)
	if err := CheckEngine(asked); err != nil {
		return "", "", err
	} else if hostos.IsMac() {
		return e.chooseOnMac(ctx, asked, endpointOf(wire.EngineDocker, dockerHost, settings))
	} else if asked != wire.EngineAuto {
		return asked, "", nil
	}
	refusal := e.nativeRefusal()
	if refusal == nil {
		return wire.EngineNative, "", nil
	}
	other, err := e.at(endpointOf(wire.EngineDocker, dockerHost, settings)).describe(ctx)
	if err != nil {
		return "", "", errors.Join(refusal, fault.Unavailable.Errorf("Just now, %w", err))
	}
	return wire.EngineDocker, "the native engine cannot run here, so commands run on " + other + "; koloni doctor says why", nil
}

// narrowed takes auto for native where there is no daemon to fall back on, which saves the probe:
// a refusal then comes from the first container. It does not suit a choice that is to be stored.
func narrowed(asked, dockerHost string, settings *config.Settings) string {
	if cmp.Or(asked, settings.Engine) == wire.EngineAuto && !docker.MayAnswer(endpointOf(wire.EngineDocker, dockerHost, settings).address) {
		return wire.EngineNative
	}
	return asked
}

// sweepUsual clears away what was left on the engine that the settings lead to.
func (e *engines) sweepUsual(settings *config.Settings) {
	if name, _, err := e.choose(context.Background(), "", "", settings); err == nil {
		e.at(endpointOf(name, "", settings)) // whose first use sweeps it
	}
}

// Engine returns the name of the one that a workspace gets if it names none.
func (o *Orchestrator) Engine(ctx context.Context) (string, error) {
	rules, err := o.host.Rules()
	if err != nil {
		return "", err
	}
	name, _, err := o.engines.choose(ctx, "", "", rules.Settings)
	return name, err
}

// engineOf returns the one that w's containers are made by, under the settings as they are now.
func (o *Orchestrator) engineOf(w *workspace) (engine.Engine, error) {
	rules, err := o.rulesOf(w)
	if err != nil {
		return nil, err
	}
	var address string
	if given := w.daemon.Load(); given != nil {
		address = *given
	}
	return o.engines.at(endpointOf(w.stored.Engine, address, rules.Settings)).Engine, nil
}
