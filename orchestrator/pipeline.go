package orchestrator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/internal/logs"
	"github.com/koloni-dev/koloni/orchestrator/files"
	"github.com/koloni-dev/koloni/orchestrator/hooks"
	"github.com/koloni-dev/koloni/orchestrator/policy"
	"github.com/koloni-dev/koloni/orchestrator/sandbox"
)

// Every action takes the same seven steps, and each can only refuse or pass on:
//
//	schema      the front's, from package wire's types
//	validate    Execute, Run, doFile, Fetch and the requests, each for its own kind of request
//	sanitize    the same: paths are resolved, and what the action depends on is fixed
//	pre-hooks   submit
//	permission  submit, and permitted for a card or a place in the queue
//	execute     the action's own
//	post-hooks and record    conclude

// submit takes a as far as a decision or a card. The action will end with
// within at the latest, and its wait for a card or a place with ctx. Unless submit
// returns an error, the caller must call permitted, and then conclude.
func (o *Orchestrator) submit(ctx context.Context, a *action, within *lifetime) (err error) {
	var stop *sandbox.Stop
	if a.life, stop = within.begin(); stop != nil {
		return turnIsOver(stop)
	}
	w := a.turn.workspace
	a.caller = ctx
	a.info.ID, a.info.Workspace, a.info.Turn, a.info.Project = newID("cmd"), w.stored.ID, a.turn.info.ID, w.stored.Project
	logs.Note(ctx, "command", a.info.ID)
	a.info.Command, a.info.Status, a.info.StartedAt = a.mask(a.info.Command), wire.StatusRunning, time.Now().UTC()
	if err = o.decide(a); err == nil && w.errand != nil {
		err = w.errand.admit(a)
	}
	if err == nil {
		switch a.verdict.Decision {
		case wire.DecisionRun:
			a.info.AllowedBy = a.verdict.AllowedBy
			err = o.joinQueue(a)
		case wire.DecisionAsk:
			err = o.raiseCard(ctx, a)
		}
	}
	if err != nil {
		a.life.end(nil)
		return err
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	o.running[a.info.ID] = a
	a.alone = len(o.running) == 1
	return nil
}

var errNoTurn = fault.Refused.Errorf("an action needs a turn; start one with POST /v1/workspaces/{id}/turns, and send its token")

func turnIsOver(why *sandbox.Stop) error {
	return fault.Conflict.Errorf("it was not run, because %w; ask for a new turn", why)
}

// decide runs the pre-hooks, and then the policy.
func (o *Orchestrator) decide(a *action) (err error) {
	var refusal, ask *wire.Reason
	if pre := a.view.Rules.Hooks.Pre; len(pre) > 0 {
		err = o.programs.withHooks(a.turn.workspace, a.life.ctx.Done(), func(r hooks.Runner) { refusal, ask = r.Pre(a.life.ctx, pre, a.hookInput(wire.HookPre)) })
	}
	if reason := cmp.Or(refusal, ask); reason != nil {
		reason.Matched = policy.Excerpt(a.info.Command)
	}
	if err != nil {
		return err
	} else if refusal != nil {
		a.verdict = policy.Refuse(*refusal)
		return nil
	}
	if a.verdict, err = o.consultPolicy(a, a.view); ask != nil && !a.personal() {
		a.verdict.Ask(*ask)
	}
	return err
}

func (o *Orchestrator) consultPolicy(a *action, view *sandbox.View) (policy.Verdict, error) {
	w := a.turn.workspace
	p, err := o.policyOf(a.turn.workspaceInfo(), view.Rules, view.Access(), w.sandbox.Guard)
	if err != nil {
		return policy.Verdict{}, err
	}
	return a.judge(p)
}

// judgeAgain is for an action that has waited. It does not outrun a deny rule or a blocked place that came meanwhile.
func (o *Orchestrator) judgeAgain(a *action) (now policy.Verdict, err error) {
	view, err := o.currentView(a.turn)
	if err == nil {
		now, err = o.consultPolicy(a, view)
	}
	if err != nil {
		return now, err
	} else if now.Decision == wire.DecisionDeny {
		return now, &refusal{now.Reasons[0]}
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.view = view
	return now, nil
}

// permitted waits for a's card and its place, if it has to, and returns why a must not run.
func (o *Orchestrator) permitted(a *action) error {
	if a.ticket != nil {
		if err := o.awaitCard(a); err != nil {
			return err
		}
	} else if a.hadToWait() {
		if err := o.awaitQueue(a); err != nil {
			return err
		}
	}
	if a.verdict.Decision == wire.DecisionDeny {
		return &refusal{a.verdict.Reasons[0]}
	}
	if err := o.readSecretFiles(a.turn.workspace); err != nil {
		return err
	}
	if a.verdict.WritesProtected {
		a.beside = o.commandsIn(a.info.Project)
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.began = time.Now()
	return nil
}

// conclude runs the post-hooks, and records and announces how a ended.
func (o *Orchestrator) conclude(a *action, result wire.Command) wire.Command {
	a.place.Leave()
	notes := append([]string{result.Reason, a.explainStopped()}, a.notes...)
	if post := a.view.Rules.Hooks.Post; len(post) > 0 {
		input := a.hookInput(wire.HookPost)
		result.Reason = a.mask(result.Reason)
		input.Result = &result
		if err := o.programs.withHooks(a.turn.workspace, o.life.ctx.Done(), func(r hooks.Runner) { notes = append(notes, r.Post(o.life.ctx, post, input)...) }); err != nil {
			notes = append(notes, fmt.Sprintf("the post-hooks did not run: %v", err))
		}
	}
	result.Reason = a.mask(joinNotes(notes...))
	record, err := o.record()
	if err == nil {
		err = record.EndCommand(o.withinShare(a, a.forTheRecord(result)))
	}
	if err != nil {
		a.turn.workspace.logFailure(err, "cannot record the end of an action", "turn", result.Turn, "command", result.ID)
		result.Reason = joinNotes(result.Reason, fmt.Sprintf("this %s is missing from the record: %v", result.Action, err))
	}
	a.mu.Lock()
	a.info.Status, a.info.ExitCode, a.info.DurationMS = result.Status, result.ExitCode, result.DurationMS
	a.info.Reason, a.info.Limit, a.info.Held, a.info.Permission = result.Reason, result.Limit, result.Held, result.Permission
	a.mu.Unlock()

	o.mu.Lock()
	delete(o.running, result.ID)
	o.mu.Unlock()
	event := a.event(wire.EventCommandEnded, result.Reason)
	event.Action, event.DurationMS = result.Action, result.DurationMS
	switch event.Status, event.ExitCode = result.Status, result.ExitCode; result.Action {
	case wire.ActionCommand:
	case wire.ActionFetch, wire.ActionNetwork, wire.ActionSecret, wire.ActionTool:
		event.Type, event.Text = wire.EventRequestEnded, string(result.Action)+" "+result.Command
	default:
		event.Type, event.Text = wire.EventFileAction, string(result.Action)+" "+result.Command
	}
	o.events.Publish(event)
	if e := a.turn.workspace.errand; e != nil {
		e.concluded(a, result)
	}
	a.life.end(nil)
	return result
}

func (a *action) hookInput(phase wire.HookPhase) wire.HookInput {
	w, shown := a.turn.workspaceInfo(), a.shown().Rewritten(a.mask, a.mask)
	return wire.HookInput{
		Phase: phase, Project: w.Project, Workspace: w.ID, Turn: a.turn.info.ID, Personal: a.personal(),
		Level: cmp.Or(a.verdict.Level, w.Level.AtMost(a.view.Rules.MostLevel)), Action: shown,
	}
}

// A refusal is an action's result, not a fault in the request.
type refusal struct{ wire.Reason }

func (r *refusal) Error() string { return "refused: " + r.String() }
func (r *refusal) Unwrap() error { return fault.Refused }

func (r *refusal) describe(a *action, result *wire.Command) {
	reason := a.turn.workspace.masker.reason(r.Reason)
	result.Status, result.Refusal, result.Reason, result.AllowedBy = wire.StatusRefused, &reason, r.Error(), ""
	result.ExitCode = new(wire.ExitRefused)
}

// describeEndOf is for an action that is no command. It returns failure again, unless that is a refusal, which is a result.
func describeEndOf(a *action, failure error) (wire.Command, error) {
	ended := a.summary()
	ended.Status, ended.ExitCode = wire.StatusDone, new(0)
	if late, ok := errors.AsType[*files.Refusal](failure); ok {
		failure = &refusal{late.Reason}
	}
	if refused, ok := errors.AsType[*refusal](failure); ok {
		refused.describe(a, &ended)
		failure = nil
	} else if failure != nil {
		if errors.Is(failure, context.Canceled) {
			failure = fault.Conflict.Errorf("it was stopped, because %w", sandbox.StopOf(a.life.ctx))
		}
		ended.ExitCode, ended.Reason = new(1), failure.Error()
	}
	return ended, failure
}
