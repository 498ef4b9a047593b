package orchestrator

import (
	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/fault"
)

// ProjectSettings describes a project's own settings, and whether they are trusted.
func (o *Orchestrator) ProjectSettings(dir string) (wire.ProjectSettings, error) {
	project, err := o.resolveProject(dir)
	if err != nil {
		return wire.ProjectSettings{}, err
	}
	return o.host.Settings().Project(project)
}

// Trust accepts a project's settings as they are, or takes back all trust in the project.
func (o *Orchestrator) Trust(decision wire.TrustDecision) (settings wire.ProjectSettings, err error) {
	if decision.Project, err = o.resolveProject(decision.Project); err != nil {
		return settings, err
	}
	defer o.refresh(decision.Project)
	if settings, err = o.host.Settings().Trust(decision); err == nil && decision.Revoke {
		err = o.buildTrust(decision.Project).Revoke()
	}
	return settings, err
}

// Init proposes settings for a project, and saves them if asked.
func (o *Orchestrator) Init(request wire.NewSettings) (settings wire.ProjectSettings, err error) {
	if request.Project, err = o.resolveProject(request.Project); err != nil {
		return settings, err
	}
	if request.Write && o.host.WouldHold(request.Project) {
		return settings, fault.Conflict.Errorf("nothing was written: a command runs in this project's folder, and while one does, new settings are moved aside; stop it, and run koloni init again")
	}
	return o.host.Settings().Init(request)
}

// DotenvKeys lists the keys in a project's .env files, with their marks.
func (o *Orchestrator) DotenvKeys(dir string) ([]wire.DotenvKey, error) {
	project, err := o.resolveProject(dir)
	if err != nil {
		return nil, err
	}
	return o.host.DotenvKeys(project)
}

// MarkDotenv says which keys are harmless or for a host. A placeholder whose mark is gone stops working at once.
func (o *Orchestrator) MarkDotenv(marks wire.DotenvMarks) (_ []wire.DotenvKey, err error) {
	if marks.Project, err = o.resolveProject(marks.Project); err != nil {
		return nil, err
	}
	if err := o.host.MarkDotenv(marks.Project, marks); err != nil {
		return nil, err
	}
	o.refresh(marks.Project)
	return o.host.DotenvKeys(marks.Project)
}

// refresh has a project's live turns take up its settings and secret files now, and not at their next action.
func (o *Orchestrator) refresh(project string) {
	for _, t := range o.liveTurns() {
		if t.workspace.stored.Project != project {
			continue
		}
		if live, stop := t.life.begin(); stop == nil {
			_, _ = o.currentView(t) // its next action meets the same failure
			live.end(nil)
		}
	}
}
