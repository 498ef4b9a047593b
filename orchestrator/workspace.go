package orchestrator

import (
	"cmp"
	"context"
	"crypto/sha256"
	"maps"
	"path/filepath"
	"slices"
	"time"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/mounts"
	"github.com/koloni-dev/koloni/orchestrator/engine/native"
	"github.com/koloni-dev/koloni/orchestrator/sandbox"
	"github.com/koloni-dev/koloni/orchestrator/shell"
	"github.com/koloni-dev/koloni/orchestrator/store"
)

// A workspace is one that has been used since koloni started.
type workspace struct {
	stored  store.Workspace
	life    *lifetime
	sandbox *sandbox.Workspace
	session shell.Session

	// Under the Orchestrator's lock.
	turn    *turn // the agent's live one
	running int
}

// describe needs the Orchestrator's lock.
func (w *workspace) describe() wire.Workspace {
	info := w.stored.Workspace
	if info.Turn = ""; w.turn != nil {
		info.Turn = w.turn.info.ID
	}
	return info
}

// CreateWorkspace makes a workspace for an agent.
func (o *Orchestrator) CreateWorkspace(_ context.Context, request wire.NewWorkspace) (wire.Workspace, error) {
	if !request.InPlace || request.Level != wire.LevelFullAuto {
		return wire.Workspace{}, fault.Invalid.Errorf(`this version has no branch workspaces and no approval cards, so it takes only workspaces with "in_place": true and "level": "full-auto"; send both`)
	}
	rules, project, err := o.checkProject(request.Project)
	if err = cmp.Or(err, checkRuntime(request.Engine, request.Image), checkGrants(request.Grants)); err != nil {
		return wire.Workspace{}, err
	}
	stored := inPlace(newID("ws"), project)
	stored.Name = cmp.Or(request.Name, filepath.Base(project))
	stored.Grants, stored.EnvNames = request.Grants, slices.Sorted(maps.Keys(request.Env))
	// Grants that cannot be honoured are refused now, not at the first turn.
	if err := o.host.CheckWants(rules, project, agentWants(request.Grants)); err != nil {
		return wire.Workspace{}, err
	}
	record, err := o.record()
	if err == nil {
		err = record.SaveWorkspace(stored)
	}
	if err == nil {
		_, err = o.adopt(stored)
	}
	if err != nil {
		return wire.Workspace{}, err
	}
	o.events.Publish(wire.Event{Type: wire.EventWorkspaceCreated, Workspace: stored.ID})
	return stored.Workspace, nil
}

// checkProject returns the present rules, and dir without links.
func (o *Orchestrator) checkProject(dir string) (rules *sandbox.Rules, project string, err error) {
	if !filepath.IsAbs(dir) {
		return nil, "", fault.Invalid.Errorf("the project %.200q is not an absolute path; give it in full", dir)
	}
	if rules, err = o.host.Rules(); err != nil {
		return nil, "", err
	}
	project, err = mounts.CheckProject(rules.Matcher, dir)
	return rules, project, err
}

func inPlace(id, project string) store.Workspace {
	return store.Workspace{Workspace: wire.Workspace{
		ID: id, Project: project, Level: wire.LevelFullAuto, InPlace: true, Engine: native.Name, Image: hostImage, CreatedAt: time.Now().UTC(),
	}}
}

// personalWorkspace returns the one in which the person's own commands run.
// Every koloni process comes to the same id, and so to the same home.
func (o *Orchestrator) personalWorkspace(project string) (*workspace, error) {
	hash := sha256.Sum256([]byte(project))
	stored := inPlace("ws_"+idEncoding.EncodeToString(hash[:10]), project)
	stored.Name, stored.Personal = filepath.Base(project), true
	return o.adopt(stored)
}

// adopt returns the workspace in use for stored, starting to use it if need be.
func (o *Orchestrator) adopt(stored store.Workspace) (*workspace, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if w := o.workspaces[stored.ID]; w != nil {
		return w, nil
	}
	life, stop := o.life.begin()
	if stop != nil {
		return nil, fault.Unavailable.Errorf("%w; start it again", stop)
	}
	life.endWithParent(nil)
	w := &workspace{stored: stored, life: life, sandbox: o.host.Workspace(stored.Project, filepath.Join(o.dirs.State, "workspaces", stored.ID))}
	o.workspaces[stored.ID] = w
	return w, nil
}

func (o *Orchestrator) storedWorkspace(caller Caller, id string) (store.Workspace, error) {
	record, err := o.record()
	if err != nil {
		return store.Workspace{}, err
	}
	stored, err := record.Workspace(id)
	if err != nil || !caller.sees(id) {
		return store.Workspace{}, notFound("workspace", id, err)
	}
	return stored, nil
}

func (o *Orchestrator) findWorkspace(id string) (*workspace, error) {
	stored, err := o.storedWorkspace(Person, id)
	if err != nil {
		return nil, err
	}
	return o.adopt(stored)
}

// Workspace returns one that the caller may see.
func (o *Orchestrator) Workspace(caller Caller, id string) (wire.Workspace, error) {
	stored, err := o.storedWorkspace(caller, id)
	return stored.Workspace, err
}

// Workspaces lists them all, newest first.
func (o *Orchestrator) Workspaces(cursor string, limit int) (wire.Page[wire.Workspace], error) {
	record, err := o.record()
	if err != nil {
		return wire.Page[wire.Workspace]{}, err
	}
	return record.Workspaces(cursor, limit)
}

// DeleteWorkspace stops all that runs in it, and deletes its home and /tmp.
// The project and the record stay as they are.
func (o *Orchestrator) DeleteWorkspace(id string) error {
	w, err := o.findWorkspace(id)
	if err != nil {
		return err
	}
	w.life.end(&sandbox.Stop{Reason: "its workspace was deleted"})
	defer func() {
		o.mu.Lock()
		defer o.mu.Unlock()
		delete(o.workspaces, id)
	}()
	if err := w.sandbox.Remove(); err != nil {
		return err
	}
	record, err := o.record()
	if err == nil {
		err = record.DeleteWorkspace(id)
	}
	if err == nil {
		o.events.Publish(wire.Event{Type: wire.EventWorkspaceDeleted, Workspace: id})
	}
	return err
}
