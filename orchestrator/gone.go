package orchestrator

import (
	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/mounts"
)

// explainGone puts the cause in the place of an error, if a branch workspace's project is no longer there.
func explainGone(err error, project, name string) error {
	if err == nil || !mounts.IsGone(project) {
		return err
	}
	return fault.Conflict.Errorf("the project %q was moved or deleted, and the workspace %s still has its work; move the project back, "+
		"or make a repository at that path with git init, and run there: koloni merge %[2]s --keep", project, name)
}

func (w *workspace) explainGone(err error) error {
	if w.stored.InPlace {
		return err
	}
	return explainGone(err, w.stored.Project, w.stored.Name)
}
