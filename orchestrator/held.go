package orchestrator

import (
	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/mounts"
)

// Held lists a project's files that wait for the person's yes, with any that a
// crash has left in it.
func (o *Orchestrator) Held(dir string) ([]wire.HeldFile, error) {
	project, err := o.resolveProject(dir)
	if err != nil {
		return nil, err
	}
	if err := o.host.Recover(project); err != nil {
		return nil, err
	}
	return mounts.Show(o.dirs.Project(project))
}

// DecideHeld puts a held file back, or deletes it.
func (o *Orchestrator) DecideHeld(decision wire.HeldDecision) error {
	project, err := o.resolveProject(decision.Project)
	switch {
	case err != nil:
		return err
	case decision.Answer == "accept":
		return mounts.Accept(project, o.dirs.Project(project), decision.Path)
	case decision.Answer == "drop":
		return mounts.Drop(o.dirs.Project(project), decision.Path)
	}
	return fault.Invalid.Errorf("%.100q is no answer for a held file; say accept or drop", decision.Answer)
}
