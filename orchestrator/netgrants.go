package orchestrator

import (
	"cmp"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/netpolicy/hosts"
	"github.com/koloni-dev/koloni/orchestrator/sandbox"
)

// mostNetworkGrants is how many one request may have.
const mostNetworkGrants = 1000

// accessLevels are in the order of netpolicy's.
var accessLevels = []wire.Access{wire.AccessFetch, wire.AccessSend, wire.AccessTunnel}

func isPreset(target string) bool { return strings.HasPrefix(target, "@") }

// checkTarget returns a grant's target in its one spelling.
func checkTarget(access wire.Access, target string) (string, error) {
	switch {
	case access == wire.AccessPublish:
		port, err := parsePort(target)
		return strconv.Itoa(int(port)), err
	case access == wire.AccessService:
		service, err := hosts.ParseService(target)
		return service.String(), err
	case !slices.Contains(accessLevels, access):
		return "", fault.Invalid.Errorf("there is no access %.100q; choose fetch, send, tunnel, service or publish", access)
	case !isPreset(target):
		pattern, err := hosts.ParsePattern(target)
		return pattern.String(), err
	case !slices.Contains(wire.Presets, target):
		return "", fault.Invalid.Errorf("there is no preset %.100q; choose from %s", target, strings.Join(wire.Presets, ", "))
	case access != wire.AccessFetch:
		return "", fault.Invalid.Errorf("the preset %s only fetches; to send, name the host itself", target)
	}
	return target, nil
}

// grantsIn lists the network grants in g, each like model in all else.
func grantsIn(g wire.Grants, model wire.NetworkGrant) (grants []wire.NetworkGrant) {
	add := func(access wire.Access, targets ...string) {
		for _, target := range targets {
			model.Access, model.Target = access, target
			grants = append(grants, model)
		}
	}
	add(wire.AccessFetch, g.Net...)
	add(wire.AccessSend, g.Send...)
	add(wire.AccessTunnel, g.Tunnel...)
	add(wire.AccessService, g.Service...)
	for _, port := range g.Publish {
		add(wire.AccessPublish, strconv.Itoa(port))
	}
	return grants
}

func settingsGrants(s *sandbox.Rules) wire.Grants {
	return wire.Grants{Net: s.Net, Send: s.Send, Tunnel: s.Tunnel, Service: s.Service, Publish: s.Publish}
}

// made completes grants that were checked.
func made(source string, grants ...wire.NetworkGrant) []wire.NetworkGrant {
	for i, g := range grants {
		g.ID, g.Source, g.CreatedAt = newID("grant"), source, time.Now().UTC()
		g.Target, _ = checkTarget(g.Access, g.Target)
		switch {
		case g.Turn != "":
			g.Lifetime = wire.LifetimeTurn
		case g.Workspace != "":
			g.Lifetime = wire.LifetimeWorkspace
		default:
			g.Lifetime = wire.LifetimeAlways
		}
		grants[i] = g
	}
	return grants
}

// grantFor returns a grant with no access or target yet. An empty workspace or turn makes it wider.
func grantFor(project, workspace, turn string) wire.NetworkGrant {
	return wire.NetworkGrant{NewNetworkGrant: wire.NewNetworkGrant{Project: project, Workspace: workspace, Turn: turn}}
}

// storedGrants returns those of the record that apply in a workspace, or with "" in any.
func (o *Orchestrator) storedGrants(project, workspace string) ([]wire.NetworkGrant, error) {
	record, err := o.record()
	if err != nil {
		return nil, err
	}
	grants, err := record.Grants(project)
	return slices.DeleteFunc(grants, func(g wire.NetworkGrant) bool {
		return workspace != "" && g.Workspace != "" && g.Workspace != workspace
	}), err
}

// NetworkGrants lists those in force in a project, or for an agent in its workspace.
func (o *Orchestrator) NetworkGrants(caller Caller, dir string) (grants []wire.NetworkGrant, err error) {
	var project, workspace string
	switch {
	case caller.turn != nil:
		project, workspace = caller.turn.workspace.stored.Project, caller.turn.info.Workspace
	case !caller.person:
		return nil, fault.Refused.Errorf("only the person and agents can list grants")
	case dir != "":
		if project, err = o.resolveProject(dir); err != nil {
			return nil, err
		}
	}
	settings, err := o.host.Rules()
	if project != "" {
		settings, err = o.host.RulesFor(project)
	}
	if err != nil {
		return nil, err
	}
	model := grantFor(project, "", "")
	model.Lifetime, model.Source = wire.LifetimeAlways, "settings"
	stored, err := o.storedGrants(project, workspace)
	grants = append(grantsIn(settingsGrants(settings), model), stored...)
	for _, l := range o.liveLinks() {
		if w := l.workspace.stored; cmp.Or(project, w.Project) == w.Project && cmp.Or(workspace, w.ID) == w.ID {
			l.mu.Lock()
			grants = slices.Concat(grants, l.sessionGrants, l.turnGrants)
			l.mu.Unlock()
		}
	}
	return grants, err
}

// liveLinks lists those that have a turn or a session, and so may have grants that are not in the record.
func (o *Orchestrator) liveLinks() (links []*link) {
	for _, t := range o.liveTurns() {
		links = append(links, t.link)
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, s := range o.sessions {
		if !slices.Contains(links, s.workspace.link) {
			links = append(links, s.workspace.link)
		}
	}
	return links
}

// AddNetworkGrant makes a grant of the person's own wording. It applies at once.
func (o *Orchestrator) AddNetworkGrant(request wire.NewNetworkGrant) (g wire.NetworkGrant, err error) {
	if request.Target, err = checkTarget(request.Access, request.Target); err != nil {
		return g, err
	}
	if request, err = o.completeScope(request); err != nil {
		return g, err
	}
	if port, _ := parsePort(request.Target); request.Access == wire.AccessPublish {
		if err := o.checkPublished(port); err != nil {
			return g, err
		}
	}
	g, isNew, err := o.keepGrant(wire.NetworkGrant{NewNetworkGrant: request}, Person.name())
	if err != nil {
		return g, err
	}
	// Only these can be the cause of a failure. Any other is told to the workspace that has it.
	if err := o.updateLinks(g); err != nil && (g.Access == wire.AccessService || isPreset(g.Target)) && isNew {
		_ = o.RevokeNetworkGrant(g.ID) // err is the one to tell
		return wire.NetworkGrant{}, err
	}
	return g, nil
}

// completeScope fills in the workspace of a turn, and the project of a workspace.
func (o *Orchestrator) completeScope(g wire.NewNetworkGrant) (_ wire.NewNetworkGrant, err error) {
	if g.Turn != "" {
		t := o.liveTurn(g.Turn)
		if t == nil {
			return g, fault.NotFound.Errorf("there is no live turn %.100q; koloni status lists them", g.Turn)
		}
		g.Project, g.Workspace = t.workspace.stored.Project, t.info.Workspace
		return g, nil
	}
	if g.Workspace == "" {
		g.Project, err = o.resolveProject(g.Project)
		return g, err
	}
	w, err := o.storedWorkspace(Person, g.Workspace)
	if g.Project = w.Project; err == nil && w.Personal {
		err = fault.Invalid.Errorf("the workspace %s belongs to koloni run, whose grants are its flags and the settings; use those", w.ID)
	}
	return g, err
}

// keepGrant returns the grant that says the same, if there is one. It applies only after updateLinks.
func (o *Orchestrator) keepGrant(g wire.NetworkGrant, source string) (_ wire.NetworkGrant, isNew bool, _ error) {
	o.changingGrants.Lock()
	defer o.changingGrants.Unlock()
	g = made(source, g)[0]
	same := func(old wire.NetworkGrant) bool { return old.NewNetworkGrant == g.NewNetworkGrant }
	if g.Turn != "" {
		t := o.liveTurn(g.Turn)
		if t == nil {
			return g, false, errTurnEnded
		}
		l := t.link
		l.mu.Lock()
		defer l.mu.Unlock()
		if i := slices.IndexFunc(l.turnGrants, same); i >= 0 {
			return l.turnGrants[i], false, nil
		} else if l.turn.Load() != t {
			return g, false, errTurnEnded
		}
		l.turnGrants = append(l.turnGrants, g)
	} else {
		stored, err := o.storedGrants(g.Project, g.Workspace)
		if i := slices.IndexFunc(stored, same); i >= 0 {
			return stored[i], false, nil
		} else if err == nil {
			err = o.storeGrants(g)
		}
		if err != nil {
			return g, false, err
		}
	}
	o.events.Publish(grantEvent(wire.EventGrantMade, g))
	return g, true, nil
}

var errTurnEnded = fault.Conflict.Errorf("the turn has ended, and its grants with it; ask again in a new one")

func (o *Orchestrator) storeGrants(grants ...wire.NetworkGrant) error {
	record, err := o.record()
	for _, g := range grants {
		if err == nil {
			err = record.AddGrant(g)
		}
	}
	return err
}

// RevokeNetworkGrant returns once the connections that rested on the grant are closed.
func (o *Orchestrator) RevokeNetworkGrant(id string) error {
	g, err := o.dropGrant(id)
	if err == nil {
		_ = o.updateLinks(g) // which fails closed
		o.events.Publish(grantEvent(wire.EventGrantRevoked, g))
	}
	return err
}

func (o *Orchestrator) dropGrant(id string) (wire.NetworkGrant, error) {
	o.changingGrants.Lock()
	defer o.changingGrants.Unlock()
	for _, l := range o.liveLinks() {
		if g, had := l.dropGrant(id); had {
			return g, nil
		}
	}
	record, err := o.record()
	if err != nil {
		return wire.NetworkGrant{}, err
	}
	return record.DeleteGrant(id)
}

func (l *link) dropGrant(id string) (g wire.NetworkGrant, had bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, grants := range []*[]wire.NetworkGrant{&l.turnGrants, &l.sessionGrants} {
		if i := slices.IndexFunc(*grants, func(g wire.NetworkGrant) bool { return g.ID == id }); i >= 0 {
			g, *grants = (*grants)[i], slices.Delete(*grants, i, i+1)
			return g, true
		}
	}
	return g, false
}

// updateLinks updates those that g applies to, and returns the failures of those that had none before.
func (o *Orchestrator) updateLinks(g wire.NetworkGrant) (failure error) {
	if t := o.liveTurn(g.Turn); t != nil {
		return t.link.updateSound()
	}
	for _, w := range o.workspacesIn(g.Project) {
		if w.link != nil && cmp.Or(g.Workspace, w.stored.ID) == w.stored.ID {
			failure = errors.Join(failure, w.link.updateSound())
		}
	}
	return failure
}

func grantEvent(kind wire.EventType, g wire.NetworkGrant) wire.Event {
	return wire.Event{Type: kind, Project: g.Project, Workspace: g.Workspace, Turn: g.Turn, Text: string(g.Access) + " " + g.Target}
}
