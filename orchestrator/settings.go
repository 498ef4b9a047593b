package orchestrator

import "github.com/koloni-dev/koloni/api/wire"

// ProjectSettings describes a project's own settings, and whether they are trusted.
func (o *Orchestrator) ProjectSettings(dir string) (wire.ProjectSettings, error) {
	project, err := o.resolveProject(dir)
	if err != nil {
		return wire.ProjectSettings{}, err
	}
	return o.host.Settings().Project(project)
}

// Trust accepts a project's settings as they are, or takes that back.
func (o *Orchestrator) Trust(decision wire.TrustDecision) (settings wire.ProjectSettings, err error) {
	if decision.Project, err = o.resolveProject(decision.Project); err != nil {
		return settings, err
	}
	return o.host.Settings().Trust(decision)
}

// Init proposes settings for a project, and saves them if asked.
func (o *Orchestrator) Init(request wire.NewSettings) (settings wire.ProjectSettings, err error) {
	if request.Project, err = o.resolveProject(request.Project); err != nil {
		return settings, err
	}
	return o.host.Settings().Init(request)
}
