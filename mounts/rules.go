package mounts

import (
	"iter"
	"path/filepath"
	"slices"

	"github.com/koloni-dev/koloni/internal/nofollow"
	"github.com/koloni-dev/koloni/mounts/pathkind"
)

// A rule protects a path for a reason that its name does not show: it is a
// blocked place, a protected link leads to it, or git's settings name it. The
// path need not exist yet.
type rule struct {
	path   string
	kind   kind
	name   string // for messages
	origin string
	// passage marks a step on the way to such a path. A link there would
	// redirect it, and so is steering.
	passage   bool
	gitConfig bool
}

// A ruleSet holds rules by folded folder, and then by folded name.
type (
	ruleSet     map[string]folderRules
	folderRules map[string]rule
)

// A ruleChange spans the entries that the last applyRules brought in.
type ruleChange struct {
	before                  ruleSet
	firstSerial, lastSerial uint64
}

func (rs ruleSet) at(dir, name string) (rule, bool) { return rs[pathkind.Fold(dir)].at(name) }

func (rs folderRules) at(name string) (rule, bool) {
	if len(rs) == 0 {
		return rule{}, false
	}
	r, ok := rs[pathkind.Fold(name)]
	return r, ok
}

func (rs folderRules) names() iter.Seq[nofollow.Name] {
	return func(yield func(nofollow.Name) bool) {
		for _, r := range rs {
			if !yield(nofollow.Name{Text: filepath.Base(r.path)}) {
				return
			}
		}
	}
}

func (rs ruleSet) add(r rule) {
	dir, name := pathkind.Fold(filepath.Dir(r.path)), pathkind.Fold(filepath.Base(r.path))
	if rs[dir] == nil {
		rs[dir] = folderRules{}
	}
	if old, ok := rs[dir][name]; ok {
		passage, gitConfig := r.passage || old.passage, r.gitConfig || old.gitConfig
		if old.kind >= r.kind {
			r = old
		}
		r.passage, r.gitConfig = passage, gitConfig
	}
	rs[dir][name] = r
}

// addPlace adds a rule for a path below root, and for the way there.
func (rs ruleSet) addPlace(root string, r rule) {
	rs.add(r)
	for dir := filepath.Dir(r.path); len(dir) > len(root); dir = filepath.Dir(dir) {
		rs.add(rule{path: dir, name: "the way to " + r.name, passage: true})
	}
}

// updateRules works out what the index implies. It may make the rules stale
// again, as a link can lead to more links.
func (g *Guard) updateRules() {
	g.rulesStale = false
	g.version++
	g.leads = g.withLeadsInUse(g.findLeads())
	g.applyRules()
}

// applyRules makes the rules for the present trees, and rescans where they changed.
func (g *Guard) applyRules() {
	rules := g.placeRules()
	for _, l := range g.leads {
		g.addRoute(rules, l.route, l.rule)
	}

	old := g.rules
	g.rules = rules
	g.ruleChange = ruleChange{before: old, firstSerial: g.serial + 1}
	defer func() { g.ruleChange.lastSerial = g.serial }()
	for _, pair := range [][2]ruleSet{{rules, old}, {old, rules}} {
		for dir, inFolder := range pair[0] {
			for name, r := range inFolder {
				if pair[1][dir][name] != r {
					g.rescanEverywhere(r.path)
				}
			}
		}
	}
	g.updateHardLinks()
	g.rescanTroubled()
}

func (g *Guard) rescanEverywhere(path string) {
	for _, t := range g.trees {
		if !pathkind.Within(path, t.root) || !t.scanned {
			continue
		}
		// Below a folder that is not indexed, only a lent path may need to go deeper.
		if in, name := t.nearest(path); in == nil || in.child(name) == path || t.role == lentRole {
			g.rescanName(t, in, name, false)
		}
	}
}

// placeRules returns the rules for the blocked places in each tree.
func (g *Guard) placeRules() ruleSet {
	rules := ruleSet{}
	for _, t := range g.trees {
		places := append(g.matcher.BlockedBelow(t.root), g.state.dir)
		for _, place := range append(places, g.mountTable.kernelPoints...) {
			if place != t.root && pathkind.Within(pathkind.Fold(place), pathkind.Fold(t.root)) {
				rules.addPlace(t.root, rule{path: place, kind: blocked, name: "a blocked place"})
			}
		}
	}
	return rules
}

// addRoute protects where a route leads, and each step, as far as those are indexed.
func (g *Guard) addRoute(rules ruleSet, route nofollow.Route, r rule) {
	for _, step := range route.Steps {
		for _, t := range g.trees {
			if t.role >= gitRole && step != t.root && step != r.origin && pathkind.Within(step, t.root) {
				rules.add(rule{path: step, name: "the way to " + r.name, origin: r.origin, passage: true})
				// A link is judged before anything is protected on its word.
				if before, _ := g.rules.at(filepath.Dir(step), filepath.Base(step)); !before.passage && slices.Contains(route.Links, step) {
					g.rulesStale = true
					return
				}
			}
		}
	}
	for _, t := range g.trees {
		if r.path = route.Target; !pathkind.Within(r.path, t.root) {
			continue
		}
		// A project's link must not make a folder of the image vanish.
		if info, err := nofollow.Stat(r.path); t.role >= gitRole || r.kind >= control && (err != nil || !info.IsDir()) {
			rules.addPlace(t.root, r)
		}
	}
}
