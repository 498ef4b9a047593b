package mounts

import (
	"iter"
	"maps"
	"path/filepath"
	"slices"

	"github.com/koloni-dev/koloni/mounts/internal/gitrepo"
	"github.com/koloni-dev/koloni/mounts/internal/nofollow"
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

// A ruleChange spans the entries that the last updateRules brought in.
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

func (rs folderRules) names() iter.Seq[dirent] {
	return func(yield func(dirent) bool) {
		for _, r := range rs {
			if !yield(dirent{name: filepath.Base(r.path)}) {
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

// updateRules works out what the index implies, and rescans where that
// changed. It may make the rules stale again, as a link can lead to more links.
func (g *Guard) updateRules() {
	g.rulesStale = false
	entries := g.influentialEntries()
	rules := g.placeRules()
	for _, e := range entries {
		if e.IsLink() && e.kind <= secret {
			g.addLinkRules(rules, e)
		}
	}
	g.addGitRules(rules, entries)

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

// influentialEntries returns those that may give rise to rules, in a fixed order.
func (g *Guard) influentialEntries() []*entry {
	var entries []*entry
	for _, t := range g.trees {
		for _, e := range t.entries {
			if e.isProtected() && !e.condemned && !e.unjudged && (e.IsLink() || e.repository || isDotGit(e)) {
				entries = append(entries, e)
			}
		}
	}
	slices.SortFunc(entries, func(a, b *entry) int { return comparePaths(a.path, b.path) })
	return entries
}

func isDotGit(e *entry) bool { return pathkind.Fold(filepath.Base(e.path)) == ".git" }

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

func (g *Guard) addLinkRules(rules ruleSet, link *entry) {
	if link.derived && !link.inherited {
		return // it lies on another route, which covers all of its own
	}
	route := nofollow.Trace(link.path)
	// A link back up to an enclosing folder adds nothing to what its own folder
	// means, and a secret is never the whole project.
	if pathkind.Within(link.path, route.Target) && (link.inherited || link.kind == secret) {
		return
	}
	g.addRoute(rules, route, rule{kind: link.kind, name: "the target of " + g.display(link.path), origin: link.path, gitConfig: link.kind == control && isGitConfig(filepath.Base(link.path))})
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

// addGitRules protects what each repository's own files point to.
func (g *Guard) addGitRules(rules ruleSet, entries []*entry) {
	home := g.matcher.Home()
	repos := map[gitrepo.Repo]bool{}
	if top, ok := gitrepo.TopLevel(filepath.Dir(g.project), home); ok {
		repos[gitrepo.At(top)] = true
	}
	for _, e := range entries {
		if isDotGit(e) {
			repos[gitrepo.At(filepath.Dir(e.path))] = true
		} else if e.repository {
			repos[gitrepo.Bare(e.path)] = true
		}
	}
	if len(repos) == 0 {
		return
	}
	user := gitrepo.UserConfig(home)
	protect := func(path string, r rule) { g.addRoute(rules, nofollow.Trace(path), r) }
	for _, repo := range slices.SortedFunc(maps.Keys(repos), func(a, b gitrepo.Repo) int { return comparePaths(a.Worktree, b.Worktree) }) {
		dotGit := repo.Worktree + "/.git"
		for _, dir := range []string{repo.GitDir, repo.CommonDir} {
			if dir != dotGit && dir != repo.Worktree {
				protect(dir, rule{kind: steering, name: "the git folder of " + g.display(repo.Worktree), origin: dotGit})
			}
		}
		config := repo.Config(home)
		for _, hooks := range slices.Concat(config.HooksPaths, user.HooksPaths) {
			route, r := nofollow.Trace(nofollow.From(repo.Worktree, hooks)), rule{kind: steering, name: "git's core.hooksPath"}
			if pathkind.Within(route.Target, nofollow.Trace(repo.CommonDir).Target) {
				r.kind = control // so that opening .git does not open it
			}
			g.addRoute(rules, route, r)
		}
		for _, include := range slices.Concat(config.Includes, user.Includes) {
			protect(include, rule{kind: control, name: "a file that git's config includes", gitConfig: true})
		}
	}
}

// updateHardLinks notes which files are protected, so that scans know their
// other names. A file that already has some costs a second walk.
func (g *Guard) updateHardLinks() {
	old := g.inodes
	g.inodes = map[uint64]*entry{}
	var aliases []*entry
	for _, t := range g.trees {
		for _, e := range t.entries {
			first := g.inodes[e.ID.Inode]
			switch {
			case t.role == lentRole || !e.IsRegular() || !e.isProtected() || e.condemned || e.unjudged || e.installed:
			case e.alias:
				aliases = append(aliases, e)
			case first == nil || e.kind > first.kind || e.kind == first.kind && e.path < first.path:
				g.inodes[e.ID.Inode] = e
			}
		}
	}
	for inode, e := range g.inodes {
		if before := old[inode]; e.Links > 1 && (before == nil || before.ID != e.ID || before.kind != e.kind) {
			for _, t := range g.trees {
				if t.role != lentRole {
					g.rescan(t, t.root)
				}
			}
			return
		}
	}
	for _, e := range aliases {
		if first := g.inodes[e.ID.Inode]; first == nil || first.path != e.origin {
			g.rescan(e.tree, e.path)
		}
	}
}
