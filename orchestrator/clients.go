package orchestrator

import (
	"path/filepath"
	"slices"

	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/internal/nofollow"
)

// A FoundClient is a coding agent's program and a PATH for it, neither of which lies where an agent can write.
type FoundClient struct {
	Path, SearchPath string
	// Writable reports whether text names such a place.
	Writable func(text string) bool
}

// FindClient counts as writable what will be: project, the paths in write, and those that the settings open.
func (o *Orchestrator) FindClient(name, project string, write []string) (FoundClient, error) {
	rules, err := o.host.RulesFor(project)
	if err != nil {
		return FoundClient{}, err
	}
	return o.findClient(name, project, slices.Concat(write, rules.Write))
}

func (o *Orchestrator) findClient(name, project string, write []string) (found FoundClient, err error) {
	runner, err := o.programs.runner()
	if err != nil {
		return found, err
	}
	for _, path := range write {
		o.programs.noteWritable(placeOf(nofollow.From(project, path)))
	}
	// Clients run what they find in the folders above their own.
	if o.programs.noteWritable(project); o.programs.agentsWrite(o.dirs.State) {
		return found, fault.Refused.Errorf("koloni's state folder %s lies in a project, whose hooks a client would find from there; set KOLONI_HOME to a folder outside every project", o.dirs.State)
	}
	found.Writable = runner.NamesWritable
	if found.Path, found.SearchPath, err = runner.Find(name); err != nil {
		return found, fault.NotFound.Errorf("%s cannot be started: %w", name, err)
	}
	return found, nil
}

// ClientDir is the folder for a client's files, which no command sees and which goes with the workspace.
func (o *Orchestrator) ClientDir(workspaceID, client string) string {
	return filepath.Join(o.workspaceDir(workspaceID), "clients", client)
}
