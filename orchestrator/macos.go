package orchestrator

import (
	"context"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/internal/hostos"
	"github.com/koloni-dev/koloni/orchestrator/sandbox"
)

// toolsImage has the bash and git for koloni's own scripts on macOS. A workspace's image may lack them, and is not trusted.
const toolsImage = "buildpack-deps:bookworm-scm"

func needsLinux(engine string) error {
	return fault.Unavailable.Errorf("the %s engine needs Linux; on macOS, leave the engine out or choose docker", engine)
}

// chooseOnMac is choose where there is only one.
func (e *engines) chooseOnMac(ctx context.Context, asked string, docker endpoint) (name, note string, err error) {
	switch asked {
	case wire.EngineDocker:
		return asked, "", nil
	case wire.EngineAuto:
		found, err := e.at(docker).describe(ctx)
		if err != nil {
			return "", "", err
		}
		return wire.EngineDocker, "on macOS, commands run on " + found, nil
	}
	return "", "", needsLinux(asked)
}

// scriptImage returns the image for koloni's own scripts.
func scriptImage() string {
	if hostos.IsMac() {
		return toolsImage
	}
	return wire.HostImage
}

// checkOnMac tries a command in the image of koloni's own scripts, and lists what macOS lacks.
func (o *Orchestrator) checkOnMac(ctx context.Context, rules *sandbox.Rules) []wire.Check {
	name, _, err := o.engines.choose(ctx, "", "", rules.Settings)
	checks := []wire.Check{check("containers", "", wire.CheckFailed, err)}
	if err == nil {
		e := o.engines.at(endpointOf(name, "", rules.Settings))
		checks = append(o.checkImage(ctx, e, rules, "containers", toolsImage), o.checkImage(ctx, e, rules, "image", rules.Image)...)
		checks = append(checks, e.Check(ctx)...)
	}
	lack := func(name, detail, cure string) {
		checks = append(checks, wire.Check{Name: name, Result: wire.CheckWarning, Detail: detail, Cure: cure})
	}
	lack("workspaces", "on macOS none works in place, and no command is given a path outside the project", "Use a branch workspace: -w NAME.")
	lack("host image", "on macOS commands need a Linux image", "Run koloni init in each project, or give --image.")
	lack("caches", "on macOS no package cache or dependency folder is lent, and cards have no trial run", "Install dependencies with workspace.setup, as koloni init proposes.")
	lack("watching", "on macOS each command pays for a walk of the project, and one that meets a limit is not told which", "")
	return checks
}
