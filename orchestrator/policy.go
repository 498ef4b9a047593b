package orchestrator

import (
	"cmp"
	"fmt"
	"path/filepath"
	"sync"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/mounts"
	"github.com/koloni-dev/koloni/orchestrator/policy"
	"github.com/koloni-dev/koloni/orchestrator/sandbox"
	"github.com/koloni-dev/koloni/orchestrator/shell"
)

// policyOf gathers what holds in a workspace now. guard is called only if a path must be looked up.
func (o *Orchestrator) policyOf(w wire.Workspace, settings *sandbox.Rules, access mounts.Access, guard func() (*mounts.Guard, error)) (*policy.Policy, error) {
	o.mu.Lock()
	inUse := o.workspaces[w.ID]
	o.mu.Unlock()
	var rules []policy.Rule
	var err error
	if inUse != nil && inUse.errand != nil {
		rules = rulesIn(w.Project, settings.Settings)
	} else {
		rules, err = o.rulesInForce(w.Project, settings.Settings)
	}
	p := &policy.Policy{
		Workspace: w.ID, Level: w.Level, MostLevel: settings.MostLevel, InPlace: w.InPlace, DeletesAllowed: settings.DeletesAllowed, Rules: rules,
		Places: policy.Places{
			Project: w.Project, Home: settings.Home, Matcher: settings.Matcher,
			Place: func(path string) (mounts.Place, error) {
				g, err := guard()
				if err != nil {
					return mounts.Place{}, err
				}
				return g.Place(access, path)
			},
			TrackedSteering: func(top string) []mounts.Place {
				g, err := guard()
				if err != nil {
					return nil
				}
				return g.TrackedSteering(top)
			},
			Glob: func(pattern string) []string { return shell.Glob(w.Project, pattern) },
		},
	}
	if !w.InPlace && w.ID != "" {
		if inUse == nil {
			return nil, notFound("workspace", w.ID, nil)
		}
		lookInClone(&p.Places, inUse.sandbox, access, guard)
	}
	return p, err
}

// lookInClone has places look paths up as the commands of a branch workspace see them.
func lookInClone(places *policy.Places, w *sandbox.Workspace, access mounts.Access, guard func() (*mounts.Guard, error)) {
	access.OnBranch = true
	clone := sync.OnceValues(func() (*mounts.Clone, error) {
		g, err := guard()
		return w.Clone(g), err
	})
	places.Place = func(path string) (mounts.Place, error) {
		c, err := clone()
		if err != nil {
			return mounts.Place{}, err
		}
		return c.Place(access, path)
	}
	places.Glob = func(pattern string) []string { return shell.Glob(w.Files(), pattern) }
}

// Explain says what would happen to an agent's shell line. It runs nothing, not even a hook.
// For a branch, the project's files stand for those of a new clone.
func (o *Orchestrator) Explain(request wire.NewExplanation) (wire.Explanation, error) {
	project, unfit := o.resolveProject(request.Project)
	if unfit != nil {
		// In a folder that cannot be a project, paths are judged by name.
		project = filepath.Clean(request.Project)
	}
	settings, err := o.host.RulesFor(project)
	if err = cmp.Or(err, checkLevel(request.Level)); err != nil {
		return wire.Explanation{}, err
	}
	guard := sync.OnceValues(func() (*mounts.Guard, error) {
		if unfit != nil {
			return nil, unfit
		}
		return o.host.Guard(project)
	})
	w := wire.Workspace{Project: project, Level: cmp.Or(request.Level, settings.Level), InPlace: request.InPlace}
	p, err := o.policyOf(w, settings, settings.Access(project), guard)
	if err != nil {
		return wire.Explanation{}, err
	}
	command := policy.Command{Line: request.Command, Cwd: absolute(project, request.Cwd)}
	var v policy.Verdict
	if err = command.Validate(); err == nil {
		v, err = p.Command(command)
	}
	if class := fault.ClassOf(err); class == fault.Invalid || class == fault.TooLarge {
		return wire.Explanation{Decision: wire.DecisionDeny, Reasons: []string{err.Error()}, Level: p.LevelInForce()}, nil
	}
	return wire.Explanation{
		Decision: v.Decision, ReadOnly: v.ReadOnly, RuleEligible: v.RuleEligible, Harmful: v.Harmful, NamesSecretFile: v.NamesSecretFile,
		Reasons: inWords(v), Level: v.Level, Opens: v.Opens, Offers: v.Offers,
	}, err
}

func inWords(v policy.Verdict) (reasons []string) {
	for _, reason := range v.Reasons {
		reasons = append(reasons, reason.String())
	}
	switch {
	case v.Decision == wire.DecisionAsk && !v.RuleEligible:
		return append(reasons, "no rule for a program can cover it: "+v.NoRule)
	case v.Decision == wire.DecisionAsk && !v.Ordinary:
		return append(reasons, "no rule spares it this card")
	case v.Decision != wire.DecisionRun:
		return reasons
	case v.AllowedBy == policy.ByReadOnly:
		return []string{"it only reads, so it runs on read-only mounts, with no network"}
	case v.AllowedBy == policy.ByLevel:
		return []string{fmt.Sprintf("the level %s lets it run", v.Level)}
	}
	return []string{fmt.Sprintf("an allow rule covers it (%s)", v.AllowedBy)}
}

// absolute takes path from the project, unless it is absolute.
func absolute(project, path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(project, path)
}
