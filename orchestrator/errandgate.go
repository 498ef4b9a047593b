package orchestrator

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/images"
	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/internal/mask"
	"github.com/koloni-dev/koloni/orchestrator/branches/gate"
	"github.com/koloni-dev/koloni/orchestrator/branches/github"
	"github.com/koloni-dev/koloni/orchestrator/branches/merge"
)

// ErrMayHoldSecret is for work that is not shown.
var ErrMayHoldSecret = errors.New("the work holds a secret, or could not be searched for one")

// checkGrants are the turn's, less all by which a check could get a secret or change what lies outside. No Errand gives none.
func (e *Errand) checkGrants() wire.Grants {
	if e == nil {
		return wire.Grants{}
	}
	grants := e.request.Grants
	grants.Secrets, grants.Write, grants.Publish = nil, nil, nil
	return grants
}

// Judge runs the gate on the ended turn's commits. If they pass it runs the checks, unless it is told not to.
// A check that fails is no finding, but the Gate has not passed.
func (e *Errand) Judge(withChecks bool) (g wire.Gate, err error) {
	o, w, b := e.o, e.w, e.w.hold.branch
	g = wire.Gate{Passed: true, Changed: []string{}, Findings: []wire.Finding{}}
	switch {
	case b.Block != nil:
		why := strings.TrimSuffix(b.Block.Reason, ". "+waysOutOfBlock(b, ""))
		w.addFindings(&g, blocking(wire.Reason{Rule: "given-secret", Why: why, Next: "Its work was deleted. Lend the secret for a host, so that no command holds it."}))
	case b.Stale:
		// Another try would come after the turn's secrets have been forgotten.
		why, _, _ := strings.Cut(cmp.Or(e.turn.alert, "the work could not be brought out"), "; mend ")
		w.addFindings(&g, blocking(wire.Reason{Rule: "stays-behind", Why: why}))
	case b.Tip == cmp.Or(b.Base, b.Start):
		e.clean, g.Result = true, b.Tip
	default:
		if g, e.plan, err = e.passGate(); err != nil {
			return g, err
		}
		e.clean = e.plan != nil && len(e.plan.Findings) == 0 && !slices.ContainsFunc(g.Findings, gate.MayBeSecret)
		patch := "the file that --patch writes"
		if e.request.Triggered {
			patch = "changes.patch in the run's folder"
		}
		for i, f := range g.Findings { // Nobody can say yes here, or come back to this workspace.
			if g.Findings[i].Next = "Have the turn do without it."; f.Severity == wire.SeverityAsk && e.clean {
				g.Findings[i].Next = "If you want this change, read " + patch + ", and apply it yourself."
			}
		}
	}
	if b.Block == nil && !b.Stale && e.turn != nil && e.turn.alert != "" {
		e.request.OnNotice(e.turn.alert)
	}
	if g.Result = cmp.Or(g.Result, e.start); e.heard != nil {
		w.addFindings(&g, e.heard.Findings...)
		g.Checks = e.heard.Checks
	} else if g.Passed && withChecks && e.tripped.Load() == nil {
		g.Checks, err = o.runChecks(e.ctx, w, b, g.Result, images.FilterEnv(os.Environ()))
	}
	if stop := e.tripped.Load(); stop != nil {
		w.addFindings(&g, blocking(wire.Reason{Rule: "canary", Why: stop.Reason, Next: "The transcript shows what sent it."}))
	}
	g.Passed = g.Passed && withChecks && err == nil && !slices.ContainsFunc(g.Checks, func(c wire.CheckRun) bool { return c.ExitCode != 0 })
	e.passed = g.Passed
	return g, err
}

// passGate takes in the uncommitted work that the turn saw, but only if checks must see it too or the turn's own rests on it.
func (e *Errand) passGate() (wire.Gate, *merge.Plan, error) {
	b := e.w.hold.branch
	request := wire.NewMerge{Keep: true, IncludeMyChanges: b.Base != "" && len(e.rules.Merge.Checks) > 0}
	g, plan, err := e.o.passGate(e.ctx, e.w, b, request, false)
	if err != nil || !slices.ContainsFunc(g.Findings, func(f wire.Finding) bool { return f.Rule == merge.RuleRests }) {
		return g, plan, err
	}
	request.IncludeMyChanges = true
	return e.o.passGate(e.ctx, e.w, b, request, false)
}

// result is the commit that was judged.
func (e *Errand) result() string {
	if e.plan == nil {
		return e.start
	}
	return e.plan.Result
}

// WritePatch writes the work as one patch, or returns ErrMayHoldSecret, after which what it wrote must be dropped.
func (e *Errand) WritePatch(ctx context.Context, to io.Writer) error {
	if !e.clean {
		return ErrMayHoldSecret
	}
	// The gate reads what is added. A patch also shows the lines that go, and those around them.
	values := mask.Values{Hidden: e.given()}
	if files := e.w.masker.files.Load(); files != nil {
		values.Hidden = append(values.Hidden, files.Values...)
	}
	set, plain, masked := mask.New(values), sha256.New(), sha256.New()
	masking := mask.NewWriter(masked, func() *mask.Set { return set })
	err := cmp.Or(e.w.hold.branch.WritePatch(ctx, io.MultiWriter(to, plain, masking), e.result()), masking.Close())
	if err == nil && !slices.Equal(plain.Sum(nil), masked.Sum(nil)) {
		return ErrMayHoldSecret
	}
	return err
}

var errNotPassed = fault.Conflict.Errorf("the work has not passed, so it stays in its workspace")

// WriteBundle writes work that has passed as a bundle, which rests on the start.
func (e *Errand) WriteBundle(ctx context.Context, to io.Writer) error {
	if !e.passed {
		return errNotPassed
	}
	return e.w.hold.branch.WriteBundle(ctx, to, e.result())
}

// WillPropose has Keep open a pull request into the remote's branch base, or with "" the one that is
// checked out. Called before Begin, it tells of a missing remote or token before the turn is spent.
func (e *Errand) WillPropose(base string) (err error) {
	b := e.w.hold.branch
	if base == "" && b.Target == "HEAD" {
		return fault.Invalid.Errorf("the turn starts on no branch, so there is none to propose its work for; name the remote's with --pr-base")
	}
	request := wire.NewPullRequest{Base: base}
	request.Token, request.APIURL = github.TokenInEnv()
	e.publication, err = e.o.newPublication(e.ctx, e.w, b, request)
	return err
}

// Keep leaves work that has passed as the project's branch, and returns the address of its pull request, if any.
func (e *Errand) Keep() (pullRequest string, err error) {
	b, plan := e.w.hold.branch, e.plan
	switch {
	case !e.passed:
		return "", errNotPassed
	case e.ctx.Err() != nil:
		return "", context.Cause(e.ctx)
	case plan == nil || plan.Result == plan.Onto:
		return "", merge.KeepStart(context.WithoutCancel(e.ctx), b, e.base.repo)
	}
	// Another job may have taken the name meanwhile, and then none of this one's objects must come in.
	unlock, err := e.o.lockInProject(e.ctx, b.Project, "merging")
	if err != nil {
		return "", err
	}
	defer unlock()
	if err := merge.CheckNew(e.ctx, e.base.repo, b.Name); err != nil {
		return "", err
	}
	if e.publication == nil {
		return "", plan.Keep(context.WithoutCancel(e.ctx))
	}
	pull, err := e.publication.publish(e.ctx, plan)
	return pull.URL, err
}
