package sandbox

import (
	"context"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/orchestrator/engine"
)

// Rehearse runs process on a throwaway copy of the workspace, and tells what it did there.
func (w *Workspace) Rehearse(context.Context, *View, engine.Process) wire.Trial {
	return wire.Trial{State: wire.TrialUnavailable, Note: "this engine cannot tell what a command changes"}
}
