package orchestrator

import (
	"os"
	"path/filepath"

	"github.com/koloni-dev/koloni/internal/logs"
	"github.com/koloni-dev/koloni/mounts"
)

// clearUpAfterCrash is for a controller's start. What fails here is tried again at the next use, which says why it cannot be done.
func (o *Orchestrator) clearUpAfterCrash() {
	left, _ := os.ReadDir(o.workspacesDir()) // there may be none
	for _, dir := range left {
		logs.Failure(o.host.Workspace("", o.workspaceDir(dir.Name())).ClearAfterCrash(), "cannot clear up after a crash", "workspace", dir.Name())
		logs.Failure(o.recoverMerge(dir.Name()), "cannot settle an interrupted merge", "workspace", dir.Name())
	}
	projects, _ := os.ReadDir(o.dirs.Projects())
	for _, dir := range projects {
		state := filepath.Join(o.dirs.Projects(), dir.Name())
		for _, folder := range mounts.Interrupted(state) {
			if o.dirs.Project(folder) == state {
				o.holdAfterCrash(folder)
			}
		}
	}
	if clearing, stop := o.life.begin(); stop == nil {
		go func() {
			defer clearing.end(nil)
			o.clearAbandoned(clearing.ctx)
		}()
	}
}

// holdAfterCrash does not wait for the project's next command, since the person's editor or git may come first.
func (o *Orchestrator) holdAfterCrash(project string) {
	before, _ := mounts.Held(o.dirs.Project(project)) // with an error, all count as new
	after, err := o.Held(project)
	logs.Failure(err, "cannot look for new steering files after a crash", "project", project)
	if len(after) > len(before) {
		o.tell(project, "koloni was killed during a command, and has moved new steering files out of the project. See them there with: koloni held")
	}
}
