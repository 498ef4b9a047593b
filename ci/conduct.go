package ci

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/orchestrator"
)

// conduct takes a turn from its start to its branch, and fills in r on the way.
func (t *turn) conduct(ctx context.Context, request orchestrator.NewErrand, do work, r *wire.TaskReport) (err error) {
	if err := t.findClient(); err != nil {
		return err
	}
	if t.errand, err = t.o.OpenErrand(ctx, request); err != nil {
		return err
	}
	e := t.errand
	t.workspace, r.Start = e.Workspace(), e.Start()
	if t.job.PullRequest {
		if err := e.WillPropose(t.job.PullRequestBase); err != nil {
			return err
		}
	}
	failure, broken := t.take(do, r)
	if t.info.ID == "" || ctx.Err() != nil {
		return cmp.Or(ctx.Err(), broken)
	}
	return t.conclude(ctx, failure, broken, r)
}

// conclude judges the work of a turn that has ended, and delivers it.
func (t *turn) conclude(ctx context.Context, failure string, broken error, r *wire.TaskReport) error {
	gate, err := t.errand.Judge(failure == "" && broken == nil)
	r.Commit, r.Changed, r.Findings, r.Checks = gate.Result, gate.Changed, gate.Findings, gate.Checks
	if ctx.Err() != nil {
		return ctx.Err()
	} else if err = cmp.Or(err, t.exportPatch(ctx)); err != nil {
		return err
	}
	switch failed := slices.IndexFunc(gate.Checks, func(c wire.CheckRun) bool { return c.ExitCode != 0 }); {
	case len(gate.Findings) > 0:
		r.Outcome, r.Reason = wire.OutcomeBlocked, explainFindings(gate.Findings)
	case failed >= 0:
		r.Reason = fmt.Sprintf("the check `%s` ended with the status %d on the result", gate.Checks[failed].Command, gate.Checks[failed].ExitCode)
	case !gate.Passed:
		r.Reason = failure
		return broken
	default:
		if r.Verified = len(gate.Checks) > 0; t.job.NoEmptyBranch && len(r.Changed) == 0 {
			r.Outcome = wire.OutcomePassed
			return nil
		}
		return t.deliver(ctx, r)
	}
	return nil
}

// take runs the turn. failure says why its work cannot pass, and broken what koloni could not do.
func (t *turn) take(do work, r *wire.TaskReport) (failure string, broken error) {
	var live context.Context
	if t.info, live, broken = t.errand.Begin(); broken != nil {
		return "", broken
	}
	if outside := t.job.Outside; outside != nil {
		t.outside = t.errand.Frame(outside.Source, outside.Text)
	}
	r.ExitCode, broken = do(live, t)
	commands, stopped := t.errand.End()
	switch r.Commands = commands; {
	case stopped != "":
		return "the turn was stopped, because " + stopped, nil
	case broken == nil && r.ExitCode != 0:
		failure = fmt.Sprintf("%s ended with the status %d", cmp.Or(t.job.Agent, "the program"), r.ExitCode)
		return strings.TrimSuffix(failure+": "+t.why, ": "), nil
	}
	return "", broken
}

func runProgram(ctx context.Context, t *turn) (int, error) {
	var stdin io.Reader
	if t.outside != "" {
		stdin = strings.NewReader(t.outside)
	}
	ended, err := t.errand.Run(ctx, t.job.Program, stdin, t.log)
	if err != nil {
		return 0, err
	}
	t.why = ended.Reason
	return *ended.ExitCode, nil
}

func explainFindings(findings []wire.Finding) string {
	first := findings[0].Reason
	first.Next = ""
	text := "the gate stopped the work: " + first.String()
	if more := len(findings) - 1; more > 0 {
		text += fmt.Sprintf(". There are %d more findings", more)
	}
	return text
}

func (t *turn) exportPatch(ctx context.Context) error {
	err := Export(t.job.Project, t.job.Patch, func(w io.Writer) error { return t.errand.WritePatch(ctx, w) })
	if errors.Is(err, orchestrator.ErrMayHoldSecret) {
		t.tell("there is no patch, since " + orchestrator.ErrMayHoldSecret.Error())
		return nil
	}
	return err
}

// deliver makes the branch last, so that a failure leaves none.
func (t *turn) deliver(ctx context.Context, r *wire.TaskReport) (err error) {
	if err := Export(t.job.Project, t.job.Bundle, func(w io.Writer) error { return t.errand.WriteBundle(ctx, w) }); err != nil {
		return err
	}
	if t.job.Landing != nil {
		err = t.job.Landing(*r)
	}
	if err == nil {
		r.PullRequest, err = t.errand.Keep()
	}
	if err != nil {
		return errors.Join(err, ClearExports(t.job.Project, t.job.Bundle))
	}
	r.Outcome, r.Branch = wire.OutcomePassed, t.workspace.Branch
	return nil
}
