package orchestrator

import (
	"path/filepath"

	"github.com/koloni-dev/koloni/internal/fault"
)

// FindClient returns a coding agent's program and a PATH for it, neither of which lies where an agent can write, or will in project.
func (o *Orchestrator) FindClient(name, project string) (path, searchPath string, err error) {
	runner, err := o.programs.runner()
	if err != nil {
		return "", "", err
	}
	// Clients run what they find in the folders above their own.
	if o.programs.noteWritable(project); o.programs.agentsWrite(o.dirs.State) {
		return "", "", fault.Refused.Errorf("koloni's state folder %s lies in a project, whose hooks a client would find from there; set KOLONI_HOME to a folder outside every project", o.dirs.State)
	}
	if path, searchPath, err = runner.Find(name); err != nil {
		return "", "", fault.NotFound.Errorf("%s cannot be started: %w", name, err)
	}
	return path, searchPath, nil
}

// ClientDir is the folder for a client's files, which no command sees and which goes with the workspace.
func (o *Orchestrator) ClientDir(workspaceID, client string) string {
	return filepath.Join(o.workspaceDir(workspaceID), "clients", client)
}
