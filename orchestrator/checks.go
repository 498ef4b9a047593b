package orchestrator

import (
	"cmp"
	"context"
	"errors"
	"os"
	"slices"
	"strings"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/internal/gitrepo"
	"github.com/koloni-dev/koloni/orchestrator/branches"
	"github.com/koloni-dev/koloni/orchestrator/branches/clone"
	"github.com/koloni-dev/koloni/orchestrator/config"
	"github.com/koloni-dev/koloni/orchestrator/engine"
	"github.com/koloni-dev/koloni/orchestrator/output"
	"github.com/koloni-dev/koloni/orchestrator/policy"
	"github.com/koloni-dev/koloni/orchestrator/sandbox"
	"github.com/koloni-dev/koloni/orchestrator/shell"
)

// setUp runs the settings' setup in a branch workspace, unless it has run there.
// hostEnv is as in sandbox.Wants.
func (o *Orchestrator) setUp(ctx context.Context, w *workspace, hostEnv []string) error {
	if w.stored.InPlace {
		return nil
	}
	rules, err := o.rulesOf(w)
	if err != nil || len(rules.Workspace.Setup) == 0 {
		return err
	}
	return o.withBranch(ctx, w, func(b *branches.Branch) error {
		// A child starts at an agent's code, which must not get the setup's grants just by asking for one.
		// Beside a live turn, nothing would tell its files from the setup's.
		if b.SetUp || b.Parent != "" || w.hold.turns > 0 {
			return nil
		}
		if err := o.checkUsable(w, b); err != nil {
			return err
		}
		defer w.sandbox.Retain()()
		b.Stale = true
		if err := cmp.Or(b.Save(), w.sandbox.ClearAfterCrash()); err != nil {
			return err
		}
		err := ignoringNewFiles(ctx, o.inside(w, nil), func() error {
			failed, err := o.runSetup(ctx, w, rules.Workspace, hostEnv)
			if failed != nil {
				return fault.Conflict.Errorf("the setup of the workspace %s failed: `%s` ended with the status %d. Mend [workspace] in the settings; it is tried again next time.\n%s",
					b.Name, failed.Command, failed.ExitCode, failed.Output)
			}
			return err
		})
		if err != nil {
			return err
		}
		b.SetUp = true
		return b.Save()
	})
}

// ignoringNewFiles has the clone's git ignore the files that run adds, even if it fails, so that they are not taken for the agent's work.
func ignoringNewFiles(ctx context.Context, inside branches.Inside, run func() error) error {
	untracked := func(ctx context.Context) ([]string, error) {
		list := output.NewBuffer(4<<20, 0)
		err := inside(ctx, "git ls-files -z --others --exclude-standard --directory --no-empty-directory", nil, nil, list)
		text, _, cut := list.Text()
		if cut {
			return nil, fault.TooLarge.Errorf("the names of the workspace's untracked files take over 4 MiB; put what the setup makes in .gitignore")
		}
		return slices.Sorted(strings.FieldsFuncSeq(text, func(r rune) bool { return r == 0 })), err
	}
	listing, cancel := context.WithTimeout(ctx, haulTime)
	defer cancel()
	before, err := untracked(listing)
	if err != nil {
		return err
	}
	failure := run()
	listing, cancel = context.WithTimeout(context.WithoutCancel(ctx), haulTime)
	defer cancel()
	added, err := untracked(listing)
	added = slices.DeleteFunc(added, func(path string) bool {
		_, had := slices.BinarySearch(before, path)
		return had
	})
	if err == nil && len(added) > 0 {
		err = inside(listing, "mkdir -p .git/info && cat >>.git/info/exclude", nil, strings.NewReader("\n# Made by the setup\n"+gitrepo.Patterns("", added)), nil)
	}
	return cmp.Or(failure, err)
}

// runSetup returns the line that failed, if one did.
func (o *Orchestrator) runSetup(ctx context.Context, w *workspace, settings config.Workspace, hostEnv []string) (*wire.CheckRun, error) {
	grants, callers := settings.Grants, shell.Variables{}
	callers.Add(slices.Concat(os.Environ(), hostEnv))
	grants.Env = map[string]string{}
	config.AddVariables(grants.Env, settings.Env, func(name string) (string, bool) {
		value, has := callers[name]
		return value, has
	})
	for _, line := range settings.Setup {
		if run, err := o.runSettingsLine(ctx, w, line, grants, hostEnv); err != nil {
			return nil, err
		} else if run.ExitCode != 0 {
			return &run, nil
		}
	}
	return nil, nil
}

// runChecks runs the project's checks on a commit of b's quarantine, up to the first that fails. A setup that
// fails counts as one. They get a workspace of their own, so that nothing but that commit comes from the agent.
func (o *Orchestrator) runChecks(ctx context.Context, w *workspace, b *branches.Branch, commit string, hostEnv []string) (runs []wire.CheckRun, err error) {
	rules, err := o.rulesOf(w)
	if err != nil || len(rules.Merge.Checks) == 0 {
		return nil, err
	}
	err = o.withThrowaway(ctx, w, b, commit, func(clean *workspace) error {
		if failed, err := o.runSetup(ctx, clean, rules.Workspace, hostEnv); err != nil {
			return err
		} else if failed != nil {
			runs = append(runs, *failed)
			return nil
		}
		for _, line := range rules.Merge.Checks {
			run, err := o.runSettingsLine(ctx, clean, line, w.errand.checkGrants(), hostEnv)
			if err != nil {
				return err
			}
			if runs = append(runs, run); run.ExitCode != 0 {
				break
			}
		}
		return nil
	})
	return runs, err
}

// withThrowaway calls use with a workspace at a commit of from's quarantine. It is not recorded.
func (o *Orchestrator) withThrowaway(ctx context.Context, like *workspace, from *branches.Branch, commit string, use func(*workspace) error) (err error) {
	stored := onBranch(from.Project, from.Name, platformOf(like.stored.Workspace))
	dir := o.workspaceDir(stored.ID)
	w, err := o.adoptFor(like.errand, stored)
	if err != nil {
		return err
	}
	w.daemon.Store(like.daemon.Load())
	unlock, err := o.makeUnrecorded(ctx, w)
	defer func() {
		defer unlock()
		err = errors.Join(err, o.removeUnrecorded(w, "the checks ended"))
	}()
	if err != nil {
		return err
	}
	options, err := o.cloneOptions(w)
	if err != nil {
		return err
	}
	if like.errand != nil {
		// Or a stranger's link .env would keep any file from the checks. What is committed can be read from git anyway.
		whole := *from
		whole.Hidden, from = nil, &whole
	}
	b, err := clone.Derive(ctx, from, commit, dir, options)
	if err != nil {
		return err
	}
	w.show(b)
	return use(w)
}

// runSettingsLine runs a line of the settings as a turn of its own, in a workspace whose files the caller has
// to itself. Unlike a koloni run, it is lent no standing secret, and its end commits nothing.
func (o *Orchestrator) runSettingsLine(ctx context.Context, w *workspace, line string, grants wire.Grants, hostEnv []string) (wire.CheckRun, error) {
	t, project := &turn{workspace: w, grants: grants, wants: wantsOf(grants, w.stored.Image, hostEnv, agentUmask)}, w.stored.Project
	if err := o.beginTurn(t, wire.LongestTime); err != nil {
		return wire.CheckRun{}, err
	}
	defer t.life.end(&sandbox.Stop{Reason: "its command ended"})
	t.link.begin(t, made("settings", grantsIn(grants, grantFor(project, w.stored.ID, t.info.ID))...))
	o.hidePassed(t, nil)
	view, err := o.currentView(t)
	if err = cmp.Or(err, o.recordTurn(t)); err != nil {
		return wire.CheckRun{}, err
	}
	if err := view.CheckShell(); err != nil {
		return wire.CheckRun{}, err
	}
	args := shell.Script(view.Shell, line)
	c := &command{program: args[0], timeout: cmp.Or(seconds(grants.TimeoutS), view.Rules.Limits.Timeout), action: action{
		turn: t, view: view, stdout: output.NewBuffer(0, explainedBytes), stderr: output.NewBuffer(0, 0),
		info:  wire.Command{Action: wire.ActionCommand, Command: line, Cwd: project},
		shown: func() wire.Action { return wire.Action{Action: wire.ActionCommand, Command: line, Cwd: project} },
		judge: func(p *policy.Policy) (policy.Verdict, error) { return p.Personal(args), nil },
	}}
	if err := o.submit(ctx, &c.action, t.life); err != nil {
		return wire.CheckRun{}, err
	}
	both := c.masked(alsoTo(c.stdout, w.errand.log()), false)
	o.start(c, func(bool) engine.Process {
		return engine.Process{Args: args, Env: c.environment(nil).List(), Cwd: project, Stdout: both}
	}, nil)
	outcome, err := c.await(ctx)
	ended := o.finish(c, outcome, err)
	run := wire.CheckRun{Command: ended.Command, ExitCode: *ended.ExitCode}
	if run.ExitCode != 0 {
		run.Output = joinNotes(strings.TrimSpace(strings.ToValidUTF8(string(c.stdout.Last(explainedBytes)), "")), ended.Reason)
	}
	return run, context.Cause(ctx)
}
