package orchestrator

import (
	"cmp"
	"context"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/orchestrator/sandbox"
)

// A platform is what a workspace's commands run on, for as long as it lasts.
type platform struct{ engine, image string }

func platformOf(w wire.Workspace) platform { return platform{w.Engine, w.Image} }

// choosePlatform fills in what the caller left to the settings. tell hears what the person should know meanwhile.
func (o *Orchestrator) choosePlatform(ctx context.Context, caller Caller, rules *sandbox.Rules, asked platform, dockerHost string, tell func(string)) (chosen platform, err error) {
	var note string
	if chosen.engine, note, err = o.engines.choose(ctx, asked.engine, dockerHost, rules.Settings); err != nil {
		return chosen, err
	} else if note != "" {
		tell(note)
	}
	// The person may have chosen gVisor to keep agents off the kernel.
	if !caller.person && asked.engine != "" {
		if usual, _, _ := o.engines.choose(ctx, "", "", rules.Settings); chosen.engine != usual {
			return chosen, fault.Refused.Errorf("only the page key can choose another engine than the settings' own; leave the engine out")
		}
	}
	// Another image may hold what the person would not show an agent, and the host's shows their programs.
	image := cmp.Or(asked.image, rules.Image)
	if !caller.person && image != rules.Image {
		return chosen, fault.Refused.Errorf("only the page key can choose another image than the settings' own; leave the image out")
	}
	chosen.image, err = o.pinImages(ctx, caller, image, tell, nil)
	return chosen, err
}

// CheckPlatform refuses to run in w on another engine or image than its own.
func CheckPlatform(w wire.Workspace, engine, image string) error {
	if !w.RunsOn(engine, image) {
		return fault.Conflict.Errorf("the workspace %s has the engine %s and the image %s; leave out --engine and --image, or choose another name", w.Name, w.Engine, w.Image)
	}
	return nil
}
