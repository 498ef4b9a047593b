package mounts

import (
	"maps"
	"slices"
	"time"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"github.com/koloni-dev/koloni/internal/nofollow"
	"github.com/koloni-dev/koloni/mounts/internal/sockets"
	"github.com/koloni-dev/koloni/mounts/pathkind"
)

const (
	// maxPlans is how many different Accesses keep their Plan and their trees.
	maxPlans = 32
	// probePeriod is how often hidden sockets are checked for having died.
	probePeriod = time.Second
)

// A Plan is the mounts for one Access, as the project was at one time. It never changes.
type Plan struct {
	// Mounts holds the project, the Read and Write paths and the protections,
	// but not the Lent paths. Pass them through Arrange.
	Mounts []specs.Mount
	// Insets are for a branch, whose Mounts has nothing in the project. They have parents first.
	Insets []Inset
	// OpensProtected says that a Write path opens a steering or secret path.
	OpensProtected bool

	project string
	access  Access
	asked   []grant // before rootsFor added to them
	scope
	covers      []cover
	byPath      map[string]cover
	pins        map[string]nofollow.ID
	guarded     map[nofollow.ID]view
	pinned      map[nofollow.ID]bool
	lentSockets []cover
	// rootIDs and mountChanges tell plans apart whose mounts only read the same.
	rootIDs      []nofollow.ID
	mountChanges uint64

	checkedAt uint64 // the last version of the index that it was true of; under the Guard's lock
}

// Folders returns the project, and the Read and Write paths, without links. On a branch it has only those outside.
func (p *Plan) Folders() []string {
	folders := []string{p.project}
	for _, grant := range p.grants {
		folders = append(folders, grant.path)
	}
	return slices.DeleteFunc(folders, p.inClone)
}

// Plan returns the mounts for a command. While nothing relevant has changed,
// it returns the same Plan for an equal Access.
func (g *Guard) Plan(access Access) (*Plan, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.currentPlan(access)
}

// Forget drops a Plan that was for one command, so that it crowds out no other.
func (g *Guard) Forget(plan *Plan) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.plans = slices.DeleteFunc(g.plans, func(p *Plan) bool { return p.access.equal(plan.access) })
	g.dropUnusedTrees()
}

func (g *Guard) currentPlan(access Access) (*Plan, error) {
	if g.closed {
		return nil, errClosed
	}
	if err := g.recoverOthers(); err != nil {
		return nil, err
	}
	g.forgetDeadSockets()
	g.settle(true)
	if err := g.checkProject(); err != nil {
		return nil, err
	}
	asked, err := g.resolveGrants(access)
	if err != nil {
		return nil, err
	}
	var plan *Plan
	at := slices.IndexFunc(g.plans, func(p *Plan) bool { return p.access.equal(access) })
	if at >= 0 {
		plan = g.plans[at]
	}
	if plan == nil || plan.checkedAt != g.version || !slices.Equal(plan.asked, asked) || plan.lostLentSocket() {
		defer g.dropUnusedTrees()
		fresh, err := g.newPlan(access, asked)
		if err != nil {
			return nil, err
		}
		if !fresh.Same(plan) {
			plan = fresh
		}
		plan.checkedAt = g.version
	}
	if at < 0 && len(g.plans) == maxPlans {
		at = 0
	}
	if at >= 0 {
		g.plans = slices.Delete(g.plans, at, at+1)
	}
	g.plans = append(g.plans, plan)
	return plan, nil
}

func (g *Guard) newPlan(access Access, asked []grant) (*Plan, error) {
	p := &Plan{project: g.project, access: access.clone(), asked: asked, mountChanges: g.mountChanges}
	p.scope = g.scopeFor(access, access.Lent, asked)
	var keys []treeKey
	for _, r := range p.roots {
		keys = append(keys, r.treeKey)
	}
	g.addTrees(keys...)
	for _, key := range keys {
		p.rootIDs = append(p.rootIDs, g.trees[key].id)
	}
	g.findAjar(&p.scope)
	var err error
	if p.covers, err = g.layout(&p.scope); err != nil {
		return nil, err
	}
	p.byPath = byPath(p.covers)
	g.hideLentSockets(p)

	p.pins, p.pinned, p.guarded = map[string]nofollow.ID{}, map[nofollow.ID]bool{}, map[nofollow.ID]view{}
	for _, c := range p.covers {
		if !p.inClone(c.path) {
			p.Mounts = append(p.Mounts, c.mount())
		} else if c.path != p.clone {
			p.Insets = append(p.Insets, c.inset())
		}
		if c.view != writable && !c.forGit {
			p.guarded[c.id] = c.view
		}
		for _, pin := range pinsFor(c, p.byPath) {
			if _, known := p.pins[pin]; known {
				break
			}
			info, err := nofollow.Stat(pin)
			p.pins[pin], p.pinned[info.ID] = info.ID, err == nil
		}
	}
	p.OpensProtected = p.mode == InPlace && slices.ContainsFunc(p.grants, func(grant grant) bool { return grant.write && g.opensProtected(p, grant) })
	return p, nil
}

func (g *Guard) opensProtected(p *Plan, grant grant) bool {
	if grant.outside && g.matcher.Classify(grant.path[1:], grant.isDir).Kind != pathkind.Ordinary {
		return true
	}
	r, ok := p.rootOf(grant.path)
	return ok && g.isProtectedPath(g.trees[r.treeKey], grant.path)
}

// Same reports whether other, which may be nil, has the same mounts of the same files.
func (p *Plan) Same(other *Plan) bool {
	return other != nil && slices.Equal(p.covers, other.covers) && maps.Equal(p.pins, other.pins) && maps.Equal(p.ajar, other.ajar) &&
		slices.Equal(p.roots, other.roots) && slices.Equal(p.rootIDs, other.rootIDs) && slices.Equal(p.grants, other.grants) &&
		p.mountChanges == other.mountChanges && p.OpensProtected == other.OpensProtected
}

// hideLentSockets hides the sockets in lent paths that lie deeper than the index looks.
func (g *Guard) hideLentSockets(p *Plan) {
	if len(p.access.Lent) == 0 {
		return
	}
	bound, _ := sockets.BoundPaths() // a kernel without the list has no such sockets
	for _, path := range bound {
		if path[0] != '/' {
			continue
		}
		path = nofollow.Trace(path).Target
		isLent := slices.ContainsFunc(p.access.Lent, func(l Lent) bool { return pathkind.Within(path, l.Path) })
		if !isLent || slices.ContainsFunc(p.covers, func(c cover) bool { return pathkind.Within(path, c.path) }) {
			continue
		}
		if info, err := nofollow.Stat(path); err == nil && info.Type() == unix.S_IFSOCK {
			c := cover{path: path, source: g.state.hiddenSource(false), view: hidden, id: info.ID, kind: socket, rule: "a socket of the host"}
			p.covers, p.byPath[path], p.lentSockets = append(p.covers, c), c, append(p.lentSockets, c)
		}
	}
}

// lostLentSocket reports whether one of those has gone, of which no event tells.
func (p *Plan) lostLentSocket() bool {
	return slices.ContainsFunc(p.lentSockets, func(c cover) bool {
		info, err := nofollow.Stat(c.path)
		return err != nil || info.ID != c.id
	})
}

// forgetDeadSockets unhides sockets whose server has gone, so that a command
// can remove them and listen there itself.
func (g *Guard) forgetDeadSockets() {
	if time.Since(g.probedAt) < probePeriod {
		return
	}
	g.probedAt = time.Now()
	if len(g.plans) == 0 {
		return
	}
	for _, c := range g.plans[len(g.plans)-1].covers {
		if c.kind == socket && !sockets.Live(c.path) {
			g.rescanEverywhere(c.path)
		}
	}
}

// dropUnusedTrees gives back the watches of trees that no plan mounts.
func (g *Guard) dropUnusedTrees() {
	used := map[treeKey]bool{g.projectKey(): true}
	plans := slices.Clone(g.plans)
	for w := range g.everyWatch {
		plans = append(plans, w.plan)
	}
	for _, p := range plans {
		for _, r := range p.roots {
			used[r.treeKey] = true
		}
	}
	for key, t := range g.trees {
		if !used[key] {
			g.replace(t, finding{t.entries[t.root], t.top}, finding{}, false)
			t.top = nil
			delete(g.trees, key)
			maps.DeleteFunc(g.modeChanged, func(at location, _ struct{}) bool { return at.tree == t })
		}
	}
}
