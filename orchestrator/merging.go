package orchestrator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/images"
	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/mounts"
	"github.com/koloni-dev/koloni/mounts/pathkind"
	"github.com/koloni-dev/koloni/orchestrator/branches"
	"github.com/koloni-dev/koloni/orchestrator/branches/gate"
	"github.com/koloni-dev/koloni/orchestrator/branches/merge"
	"github.com/koloni-dev/koloni/orchestrator/branches/project"
)

// leastCommitDigits keeps an agent from making another commit whose id starts as the reviewed one's does.
const leastCommitDigits = 20

// A GateError says that the merge gate did not pass.
type GateError struct{ Gate wire.Gate }

func (e *GateError) Error() string {
	open := slices.DeleteFunc(slices.Clone(e.Gate.Findings), func(f wire.Finding) bool { return f.Accepted })
	text := "the work did not pass the gate: " + open[0].String()
	if len(open) > 1 {
		text += fmt.Sprintf(" There are %d more findings.", len(open)-1)
	}
	return text
}

func (e *GateError) Unwrap() error { return fault.Conflict }

// refusedBy returns nil for a Gate that passed.
func refusedBy(g wire.Gate) error {
	if g.Passed {
		return nil
	}
	return &GateError{g}
}

// onBranchOf calls use with a branch workspace of the person's, held.
func (o *Orchestrator) onBranchOf(ctx context.Context, id string, use func(*workspace, *branches.Branch) error) error {
	w, err := o.findWorkspace(Person, id)
	if err != nil {
		return err
	}
	return o.withBranch(ctx, w, func(b *branches.Branch) error { return use(w, b) })
}

// Check runs the gate, and changes nothing in the project.
func (o *Orchestrator) Check(ctx context.Context, id string, request wire.NewMerge) (g wire.Gate, err error) {
	err = o.onBranchOf(ctx, id, func(w *workspace, b *branches.Branch) (err error) {
		g, _, err = o.passGate(ctx, w, b, request, false)
		return err
	})
	return g, err
}

// Merge moves the project to exactly the commit that has just passed the gate, or else returns a *GateError.
func (o *Orchestrator) Merge(ctx context.Context, id string, request wire.NewMerge) (g wire.Gate, err error) {
	err = o.onBranchOf(ctx, id, func(w *workspace, b *branches.Branch) (err error) {
		// Merges into one project take turns, or each would move the target under the next.
		unlock, err := o.lockInProject(ctx, b.Project, "merging")
		if err != nil {
			return err
		}
		defer unlock()
		var plan *merge.Plan
		if g, plan, err = o.passGate(ctx, w, b, request, true); err != nil || !g.Passed {
			return cmp.Or(err, refusedBy(g))
		}
		if plan.Result == plan.Onto {
			return nil
		}
		// From here on a caller that leaves must not stop it halfway.
		if g.Merged, err = o.land(context.WithoutCancel(ctx), w, plan, request.Keep, &g); err != nil || !g.Merged {
			return cmp.Or(err, refusedBy(g))
		}
		event := w.event(wire.EventWorkspaceMerged)
		event.Text = g.Result
		o.events.Publish(event)
		return nil
	})
	return g, err
}

func (o *Orchestrator) land(ctx context.Context, w *workspace, plan *merge.Plan, keep bool, g *wire.Gate) (landed bool, err error) {
	if keep {
		err = plan.Keep(ctx)
		return err == nil, err
	}
	guard, err := w.sandbox.ProjectGuard()
	if err != nil {
		return false, err
	}
	findings, err := plan.Land(ctx, guard)
	w.addFindings(g, findings...)
	return err == nil && g.Passed, err
}

// addFindings makes g fail unless each is accepted.
func (w *workspace) addFindings(g *wire.Gate, findings ...wire.Finding) {
	for _, f := range findings {
		f.Reason, f.Path = w.masker.reason(f.Reason), w.masker.text(f.Path)
		g.Findings, g.Passed = append(g.Findings, f), g.Passed && f.Accepted
	}
}

func blocking(reason wire.Reason) wire.Finding {
	return wire.Finding{ID: gate.FindingID(reason.Rule, reason.Matched), Reason: reason, Severity: wire.SeverityBlocked}
}

// openProject also clears up after a merge that was killed.
func openProject(ctx context.Context, b *branches.Branch) (project.Repo, error) {
	repo, err := project.Open(b.Project, b.Git)
	if err == nil {
		err = merge.Recover(ctx, b, repo)
	}
	return repo, explainGone(err, b.Project, b.Name)
}

// passGate builds the commit that a merge would move to, and checks it. The Plan may be nil unless the Gate passed.
// landing says that Plan.Land follows, which finds the obstacles itself.
func (o *Orchestrator) passGate(ctx context.Context, w *workspace, b *branches.Branch, request wire.NewMerge, landing bool) (g wire.Gate, plan *merge.Plan, err error) {
	if b.Parent != "" {
		return g, nil, fault.Conflict.Errorf("the workspace %s is a child, whose work reaches the project only through its parent; run koloni merge-back %[1]s, and merge the parent", b.Name)
	}
	if n := len(request.Commit); n > 0 && n < leastCommitDigits {
		return g, nil, fault.Invalid.Errorf("%q is too short to be sure of a commit; give all of its id, as koloni diff prints it", request.Commit)
	}
	if request.Message != "" && !request.Squash {
		return g, nil, fault.Invalid.Errorf("a message is only for the one commit of a squash; add --squash, or leave the message out")
	}
	defer w.sandbox.Retain()()
	repo, err := openProject(ctx, b)
	if err = cmp.Or(err, o.readSecretFiles(w)); err != nil {
		return g, nil, err
	}
	err = o.freshen(ctx, w, b)
	g = wire.Gate{Workspace: w.stored.ID, Passed: true, Commit: b.Tip, Target: strings.TrimPrefix(b.Target, "refs/heads/"), Changed: []string{}, Findings: []wire.Finding{}}
	switch {
	case b.Block != nil:
		next := waysOutOfBlock(b, b.Block.Scrubbed)
		w.addFindings(&g, blocking(wire.Reason{Rule: "given-secret", Matched: b.Block.Turn, Why: strings.TrimSuffix(b.Block.Reason, ". "+next), Next: next}))
		return g, nil, nil
	case errors.Is(err, fault.Conflict), errors.Is(err, fault.TooLarge):
		why, next, _ := strings.Cut(err.Error(), "; ") // as every fault is worded
		w.addFindings(&g, blocking(wire.Reason{Rule: "stays-behind", Matched: b.Name, Why: why, Next: "Next, " + next}))
		return g, nil, nil
	case err != nil:
		return g, nil, err
	case !strings.HasPrefix(b.Tip, strings.ToLower(request.Commit)):
		w.addFindings(&g, blocking(wire.Reason{Rule: "moved", Matched: request.Commit, Why: "the branch is no longer at the commit that was reviewed, but at " + b.Tip, Next: "Review it again."}))
		return g, nil, nil
	}
	if err := repo.LendTarget(ctx, b); err != nil {
		return g, nil, err
	}
	if plan, err = merge.Prepare(ctx, b, repo, merge.Options{Squash: request.Squash, Message: request.Message, IncludeMyChanges: request.IncludeMyChanges}); err != nil {
		return g, nil, err
	}
	if w.addFindings(&g, plan.Findings...); plan.Result == "" || plan.Result == plan.Onto {
		return g, plan, nil
	}
	g.Result = plan.Result
	if err := o.scan(ctx, w, b, repo, plan, request.Accept, &g); err != nil {
		return g, nil, err
	}
	rules, err := o.rulesOf(w)
	if err != nil {
		return g, nil, err
	}
	if landsNext := landing && g.Passed && len(rules.Merge.Checks) == 0; !request.Keep && !landsNext {
		guard, err := w.sandbox.ProjectGuard()
		var obstacles []wire.Finding
		if err == nil {
			obstacles, err = plan.Obstacles(ctx, guard)
		}
		if w.addFindings(&g, obstacles...); err != nil {
			return g, nil, err
		}
	}
	// What has not had its yes is not run either.
	if g.Passed && w.errand == nil {
		g.Checks, err = o.runChecks(ctx, w, b, plan.Result, images.FilterEnv(orElse(request.HostEnv, os.Environ())))
	}
	for _, check := range g.Checks {
		if check.ExitCode != 0 {
			why := fmt.Sprintf("this check of the project's ended with the status %d on the merged result", check.ExitCode)
			w.addFindings(&g, blocking(wire.Reason{Rule: "check", Matched: check.Command, Why: why, Next: "Have the agent mend it, and try again."}))
		}
	}
	return g, plan, err
}

func orElse(list, other []string) []string {
	if len(list) == 0 {
		return other
	}
	return list
}

// scan reads the commits that would come along, and keeps the person's yeses to what it finds.
func (o *Orchestrator) scan(ctx context.Context, w *workspace, b *branches.Branch, repo project.Repo, plan *merge.Plan, accept []string, g *wire.Gate) error {
	rules, err := o.rulesOf(w)
	guard, guardErr := w.sandbox.ProjectGuard()
	settings, settingsErr := repo.Settings(ctx)
	if err = cmp.Or(err, guardErr, settingsErr); err != nil {
		return err
	}
	// An LFS object that was lent does not come out again, but it does go along.
	commits := gate.Range{Repo: b.Quarantine(), Tip: plan.Result, Not: []string{plan.Onto}, LFS: []string{b.Lent() + "/lfs/objects"}}
	wanted := gate.Rules{Matcher: rules.Matcher, Mask: w.masker.set(), Project: repo.Top, Steers: steersIn(guard, repo.Top)}
	wanted.HooksPath = pathkind.Relative(repo.Top, settings.Get("core.hooksPath"))
	secretFiles, err := guard.SecretFiles()
	if err != nil {
		return err
	}
	for _, file := range secretFiles.List {
		// Those outside the project, and git's own config, are in no commit.
		if !filepath.IsAbs(file.Path) && !strings.HasPrefix(file.Path, ".git/") {
			wanted.SecretFiles = append(wanted.SecretFiles, file.Path)
		}
	}
	if files := w.masker.files.Load(); files != nil {
		wanted.FileValues = files.Values
	}
	wanted.Given = slices.Clone(w.errand.hidden())
	for _, t := range o.liveTurns() {
		if t.workspace.stored.Project == w.stored.Project {
			wanted.Given = append(wanted.Given, t.secrets.all()...)
		}
	}
	report, err := gate.Scan(ctx, commits, wanted)
	if err != nil {
		return err
	}
	known := len(b.Accepted)
	for _, f := range report.Findings {
		if f.Severity != wire.SeverityBlocked {
			if f.Accepted = slices.Contains(b.Accepted, f.ID); !f.Accepted && slices.Contains(accept, f.ID) {
				f.Accepted, b.Accepted = true, append(b.Accepted, f.ID)
			}
		}
		w.addFindings(g, f)
	}
	g.Commits = report.Commits
	for _, path := range report.Changed {
		g.Changed = append(g.Changed, w.masker.text(path))
	}
	if len(b.Accepted) > known {
		return b.Save()
	}
	return nil
}

// steersIn judges a path as for a command that works in the project itself.
func steersIn(guard *mounts.Guard, top string) func(path string) (string, error) {
	return func(path string) (string, error) {
		is, err := guard.Place(mounts.Access{}, filepath.Join(top, path))
		switch {
		case errors.Is(err, syscall.ENOTDIR):
			return "", nil
		case is.Kind == mounts.Instructions || is.Kind == mounts.Steering:
			return is.Rule, err
		}
		return "", err
	}
}

// recoverMerge clears up after one that a crash has cut short.
func (o *Orchestrator) recoverMerge(id string) error {
	if !merge.Interrupted(o.workspaceDir(id)) {
		return nil
	}
	return o.onBranchOf(o.life.ctx, id, func(_ *workspace, b *branches.Branch) error {
		_, err := openProject(o.life.ctx, b)
		return err
	})
}
