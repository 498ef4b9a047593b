package mounts

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/koloni-dev/koloni/internal/gitrepo"
	"github.com/koloni-dev/koloni/internal/nofollow"
	"github.com/koloni-dev/koloni/mounts/pathkind"
)

// A lead goes from something protected to a path that must be as well.
type lead struct {
	route nofollow.Route
	rule  rule
}

const leadFormat = "%d %t %q %q %q"

func (l lead) String() string {
	fields := []string{fmt.Sprintf(leadFormat, l.rule.kind, l.rule.gitConfig, l.rule.name, l.rule.origin, l.route.Target)}
	for _, step := range l.route.Steps {
		fields = append(fields, strconv.Quote(step))
	}
	return strings.Join(fields, " ")
}

func parseLead(text string) (l lead) {
	fields := strings.NewReader(text)
	_, err := fmt.Fscanf(fields, leadFormat, &l.rule.kind, &l.rule.gitConfig, &l.rule.name, &l.rule.origin, &l.route.Target)
	for err == nil {
		var step string
		if _, err = fmt.Fscanf(fields, "%q", &step); err == nil {
			l.route.Steps = append(l.route.Steps, step)
		}
	}
	return l
}

// withLeadsInUse adds the leads that running commands began with. A command can
// keep a link or git's config from being read, by shutting a folder or taking a
// lease, and must not shed a protection that way.
func (g *Guard) withLeadsInUse(leads []lead) []lead {
	inUse := g.leadsOfOthers()
	if len(g.watches) > 0 {
		inUse = append(inUse, g.leads...)
	}
	known := map[string]bool{}
	for _, l := range leads {
		known[l.String()] = true
	}
	found := len(leads)
	for _, l := range inUse {
		if key := l.String(); !known[key] {
			known[key], leads = true, append(leads, l)
		}
	}
	g.keepsOldLeads = len(leads) > found
	return leads
}

// findLeads follows the protected links, and what repositories' own files name.
func (g *Guard) findLeads() []lead {
	var leads []lead
	home := g.matcher.Home()
	repos := map[gitrepo.Repo]bool{}
	if top, ok := gitrepo.TopLevel(filepath.Dir(g.project), home); ok {
		repos[gitrepo.At(top)] = true
	}
	g.influential = g.influentialEntries()
	for _, e := range g.influential {
		if l, ok := g.linkLead(e); ok {
			leads = append(leads, l)
		}
		if isDotGit(e) {
			repos[gitrepo.At(filepath.Dir(e.path))] = true
		} else if e.repository {
			repos[gitrepo.Bare(e.path)] = true
		}
	}
	g.worktrees = map[string]gitFiles{}
	if len(repos) == 0 {
		return leads
	}
	user := gitrepo.UserConfig(home)
	byPlace := func(a, b gitrepo.Repo) int {
		return cmp.Or(comparePaths(a.Worktree, b.Worktree), comparePaths(a.GitDir, b.GitDir))
	}
	for _, repo := range slices.SortedFunc(maps.Keys(repos), byPlace) {
		leads = append(leads, g.gitLeads(repo, user)...)
		if repo.Worktree != repo.GitDir {
			g.worktrees[repo.Worktree] = gitFilesOf(repo)
		}
	}
	return leads
}

// influentialEntries returns those that may give rise to rules, in a fixed order.
func (g *Guard) influentialEntries() []*entry {
	var entries []*entry
	for _, t := range g.trees {
		for _, e := range t.entries {
			if e.isProtected() && !e.condemned && !e.unjudged && (e.IsLink() || e.repository || isDotGit(e) || e.IsRegular() && e.Links > 1) {
				entries = append(entries, e)
			}
		}
	}
	slices.SortFunc(entries, func(a, b *entry) int { return comparePaths(a.path, b.path) })
	return entries
}

func isDotGit(e *entry) bool { return pathkind.Fold(filepath.Base(e.path)) == ".git" }

func (g *Guard) linkLead(link *entry) (lead, bool) {
	// One that lies on another route is covered by that.
	if !link.IsLink() || link.kind > secret || link.derived && !link.inherited {
		return lead{}, false
	}
	route := nofollow.Trace(link.path)
	// A link back up to an enclosing folder adds nothing to what its own folder
	// means, and a secret is never the whole project.
	if pathkind.Within(link.path, route.Target) && (link.inherited || link.kind == secret) {
		route.Target = ""
	}
	return lead{route, rule{
		kind: link.kind, name: "the target of " + g.display(link.path), origin: link.path,
		gitConfig: link.kind == control && isGitConfig(filepath.Base(link.path)),
	}}, true
}

func (g *Guard) gitLeads(repo gitrepo.Repo, user gitrepo.Config) []lead {
	var leads []lead
	dotGit := repo.Worktree + "/.git"
	for _, dir := range []string{repo.GitDir, repo.CommonDir} {
		if dir != dotGit && dir != repo.Worktree {
			leads = append(leads, lead{nofollow.Trace(dir), rule{kind: steering, name: "the git folder of " + g.display(repo.Worktree), origin: dotGit}})
		}
	}
	config := repo.Config(g.matcher.Home())
	for _, hooks := range slices.Concat(config.HooksPaths, user.HooksPaths) {
		l := lead{nofollow.Trace(nofollow.From(repo.Worktree, hooks)), rule{kind: steering, name: "git's core.hooksPath"}}
		if pathkind.Within(l.route.Target, nofollow.Trace(repo.CommonDir).Target) {
			l.rule.kind = control // so that opening .git does not open it
		}
		leads = append(leads, l)
	}
	for _, include := range slices.Concat(config.Includes, user.Includes) {
		leads = append(leads, lead{nofollow.Trace(include), rule{kind: control, name: "a file that git's config includes", gitConfig: true}})
	}
	return leads
}
