package orchestrator

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"maps"
	"net"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/mounts"
	"github.com/koloni-dev/koloni/netpolicy"
	"github.com/koloni-dev/koloni/orchestrator/branches"
	"github.com/koloni-dev/koloni/orchestrator/engine"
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
	masker  masker
	notices notices
	gateway *netpolicy.Gateway
	// link is nil in the person's own workspace, where each turn has one.
	link *link
	// hookSlots holds a token for each hook that runs.
	hookSlots chan struct{}
	fetching  *semaphore.Weighted
	hold      branchHold
	servers   toolServers
	// keptSecrets are those of its MCP servers and in its variables, under the Orchestrator's lock.
	keptSecrets []string
	// changedLevel, once set, counts in place of stored.Level. Read it with level.
	changedLevel atomic.Pointer[wire.Level]
	// daemon, if set, is the address of its engine's, as the person last gave it.
	daemon atomic.Pointer[string]
	// discarded says that its files are about to be deleted.
	discarded atomic.Bool
	// errand is set in an Errand's workspace, and in that of its checks.
	errand *Errand
	// turn is the agent's live one and client its session, under the Orchestrator's lock.
	turn   *turn
	client *session
}

func (w *workspace) event(kind wire.EventType) wire.Event {
	return wire.Event{Type: kind, Project: w.stored.Project, Workspace: w.stored.ID}
}

// noteDaemon takes effect when w's containers are next made from nothing.
func (w *workspace) noteDaemon(addresses map[string]string) {
	if address := addresses[w.stored.Engine]; address != "" {
		w.daemon.Store(&address)
	}
}

// personsGrants are those of its grants that keep other keys from starting its turns.
func (w *workspace) personsGrants() wire.Grants {
	g := combine(w.stored.Grants, wire.Grants{})
	g.Secrets = w.stored.Secrets
	return g
}

// describe needs the Orchestrator's lock.
func (w *workspace) describe() wire.Workspace {
	info := w.stored.Workspace
	info.Level = w.level()
	if info.Turn = ""; w.turn != nil {
		info.Turn = w.turn.info.ID
	}
	return info
}

// CreateWorkspace makes a workspace for an agent.
func (o *Orchestrator) CreateWorkspace(ctx context.Context, caller Caller, request wire.NewWorkspace) (wire.Workspace, error) {
	project, err := o.resolveProject(request.Project)
	// A key learns nothing of the folders that it does not reach.
	if !caller.mayManage(project) {
		return wire.Workspace{}, fault.Refused.Errorf("this key cannot make workspaces in %.200q; ask the person for one that can", request.Project)
	}
	if !caller.person {
		request.Daemons = nil // A daemon is told of the person's files, and decides what contains a command.
	}
	if err = cmp.Or(err, checkLevel(request.Level), CheckGrants(request.Grants)); err == nil && request.InPlace {
		err = sandbox.CheckInPlace()
	}
	if err != nil {
		return wire.Workspace{}, err
	}
	rules, err := o.host.RulesFor(project)
	if err != nil {
		return wire.Workspace{}, err
	}
	on, err := o.choosePlatform(ctx, caller, rules, platform{request.Engine, request.Image}, request.Daemons[wire.EngineDocker], func(text string) { o.tell(project, text) })
	if err != nil {
		return wire.Workspace{}, err
	}
	stored := onBranch(project, request.Name, on)
	if request.InPlace {
		stored = inPlace(stored.ID, project, on)
		stored.Name = cmp.Or(request.Name, filepath.Base(project))
	}
	stored.Level = cmp.Or(request.Level, rules.Level.AtMost(caller.limits().Level)).AtMost(rules.MostLevel)
	if err := cmp.Or(checkGrantor(caller, stored.Level, request.Grants), checkChoice(caller, rules, project)); err != nil {
		return wire.Workspace{}, err
	}
	stored.Grants, stored.EnvNames = request.Grants, slices.Sorted(maps.Keys(request.Env))
	for _, secret := range request.Secrets {
		stored.Secrets = append(stored.Secrets, wire.Secret{Name: secret.Name, Host: secret.Host})
	}
	// Grants that cannot be honoured are refused now, not at the first turn.
	if err := cmp.Or(o.host.CheckWants(rules, project, agentWants(request.Grants, on.image)), o.checkAllPublished(request.Publish)); err != nil {
		return wire.Workspace{}, err
	}
	record, err := o.record()
	if err == nil && request.InPlace {
		err = record.SaveWorkspace(stored)
	} else if err == nil {
		if _, err = o.cloneProject(ctx, stored); errors.Is(err, errNameTaken) {
			err = fault.Conflict.Errorf("the project has a workspace called %s already; choose another name, or start a turn in that one", stored.Name)
		}
	}
	if err == nil {
		err = o.storeGrants(made(caller.name(), grantsIn(request.Grants, grantFor(project, stored.ID, ""))...)...)
	}
	var w *workspace
	if err == nil {
		w, err = o.adopt(stored)
	}
	if err != nil {
		return wire.Workspace{}, err
	}
	w.noteDaemon(request.Daemons)
	o.events.Publish(w.event(wire.EventWorkspaceCreated))
	return o.withWork(stored.Workspace), nil
}

// resolveProject returns dir without links, if it can be a project. It does not
// read the project's own settings, so that broken ones can be mended.
func (o *Orchestrator) resolveProject(dir string) (string, error) {
	if !filepath.IsAbs(dir) {
		return "", fault.Invalid.Errorf("the project %.200q is not an absolute path; give it in full", dir)
	}
	rules, err := o.host.Rules()
	if err != nil {
		return "", err
	}
	return mounts.CheckProject(rules.Matcher, dir)
}

func (o *Orchestrator) workspacesDir() string { return filepath.Join(o.dirs.State, "workspaces") }

func inPlace(id, project string, on platform) store.Workspace {
	return store.Workspace{Workspace: wire.Workspace{
		ID: id, Project: project, Level: wire.LevelFullAuto, InPlace: true, Engine: on.engine, Image: on.image, CreatedAt: time.Now().UTC(),
	}}
}

// personalWorkspace returns the one in which the person's own commands run.
// Every koloni process comes to the same id, and so to the same home. Each engine has one, and a run brings its image.
func (o *Orchestrator) personalWorkspace(project, engine string) (*workspace, error) {
	key := project
	if engine != wire.EngineNative {
		key += "\x00" + engine
	}
	hash := sha256.Sum256([]byte(key))
	stored := inPlace("ws_"+idEncoding.EncodeToString(hash[:10]), project, platform{engine, wire.HostImage})
	stored.Name, stored.Personal = filepath.Base(project), true
	return o.adopt(stored)
}

// adopt returns the workspace in use for stored, starting to use it if need be.
func (o *Orchestrator) adopt(stored store.Workspace) (*workspace, error) {
	return o.adoptFor(nil, stored)
}

func (o *Orchestrator) adoptFor(e *Errand, stored store.Workspace) (*workspace, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if w := o.workspaces[stored.ID]; w != nil {
		return w, nil
	}
	life, stop := o.life.begin()
	if stop != nil {
		return nil, fault.Unavailable.Errorf("%w; start it again", stop)
	}
	w := &workspace{
		stored: stored, life: life, hookSlots: make(chan struct{}, maxHooks),
		fetching: semaphore.NewWeighted(fetchRoom), sandbox: o.host.Workspace(stored.Project, o.workspaceDir(stored.ID)),
	}
	if w.errand = e; e != nil {
		w.sandbox.Pin(e.rules)
	}
	w.sandbox.RunOn(func() (engine.Engine, error) { return o.engineOf(w) })
	if !stored.InPlace {
		w.show(&branches.Branch{Dir: o.workspaceDir(stored.ID)}) // so that nothing can ever act on the project itself
	}
	w.gateway = netpolicy.NewGateway(func(conn net.Conn) *netpolicy.Session { return o.sessionOf(w, conn) })
	if w.sandbox.ConnectTo(w.gateway); !stored.Personal {
		w.link = o.newLink(w)
	}
	life.endWithParent(func(*sandbox.Stop) {
		if w.link != nil {
			w.link.close()
		}
	})
	o.programs.noteWritable(stored.Project)
	o.workspaces[stored.ID] = w
	return w, nil
}

// rulesOf returns those that hold in w now.
func (o *Orchestrator) rulesOf(w *workspace) (*sandbox.Rules, error) {
	if w.errand != nil {
		return w.errand.rules, nil
	}
	return o.host.RulesFor(w.stored.Project)
}

// workspacesIn lists those of a project that are in use.
func (o *Orchestrator) workspacesIn(project string) []*workspace {
	o.mu.Lock()
	defer o.mu.Unlock()
	return slices.DeleteFunc(slices.Collect(maps.Values(o.workspaces)), func(w *workspace) bool { return w.stored.Project != project })
}

func (o *Orchestrator) storedWorkspace(caller Caller, id string) (store.Workspace, error) {
	if w := caller.workspace(); w != nil && w.errand != nil && w.stored.ID == id {
		return w.stored, nil // which is not in the record
	}
	record, err := o.record()
	if err != nil {
		return store.Workspace{}, err
	}
	stored, err := record.Workspace(id)
	if err != nil || !caller.sees(stored.Project, id) {
		return store.Workspace{}, notFound("workspace", id, err)
	}
	return stored, nil
}

// findWorkspace returns one that the caller may start turns in, and delete.
func (o *Orchestrator) findWorkspace(caller Caller, id string) (*workspace, error) {
	stored, err := o.storedWorkspace(caller, id)
	if err != nil {
		return nil, err
	}
	if !caller.mayManage(stored.Project) || stored.Personal && !caller.person {
		return nil, fault.Refused.Errorf("this key cannot change the workspace %s; ask the person to", id)
	}
	return o.adopt(stored)
}

// Workspace returns one that the caller may see.
func (o *Orchestrator) Workspace(caller Caller, id string) (wire.Workspace, error) {
	stored, err := o.storedWorkspace(caller, id)
	if err != nil {
		return wire.Workspace{}, err
	}
	return o.withWork(stored.Workspace), nil
}

// Workspaces lists those that the person or a key may see, newest first.
func (o *Orchestrator) Workspaces(caller Caller, cursor string, limit int) (wire.Page[wire.Workspace], error) {
	record, err := o.record()
	if err != nil {
		return wire.Page[wire.Workspace]{}, err
	}
	page, err := record.Workspaces(cursor, limit, caller.limits().Projects...)
	for i, info := range page.Items {
		page.Items[i] = o.withWork(info)
	}
	return page, err
}
