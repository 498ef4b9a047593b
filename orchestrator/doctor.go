package orchestrator

import (
	"context"
	"slices"
	"strings"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/mounts"
)

// Doctor tries what commands need, and says how to mend what does not work.
func (o *Orchestrator) Doctor(ctx context.Context) wire.Report {
	rules, err := o.host.Rules()
	checks := []wire.Check{check("settings", o.dirs.File(), wire.CheckFailed, err)}
	_, err = o.record()
	checks = append(checks, check("record", "in "+o.dirs.State, wire.CheckFailed, err))
	if rules != nil {
		found := o.host.Diagnose(ctx, rules, agentWants(wire.Grants{}))
		checks = append(checks, check("containers", "the native engine ran a command", wire.CheckFailed, found.Container))
		if found.Container == nil {
			checks = append(checks, check("caches", "package caches can be lent copy-on-write", wire.CheckWarning, found.CopyOnWrite))
		}
	}
	checks = slices.Concat(checks, o.engine.Check(ctx), mounts.Check())
	return wire.Report{Checks: checks, OK: !slices.ContainsFunc(checks, func(c wire.Check) bool { return c.Result == wire.CheckFailed })}
}

// check takes any lines of an error after the first for its cure.
func check(name, whenOK string, otherwise wire.CheckResult, err error) wire.Check {
	if err == nil {
		return wire.Check{Name: name, Result: wire.CheckOK, Detail: whenOK}
	}
	detail, cure, _ := strings.Cut(err.Error(), "\n")
	return wire.Check{Name: name, Result: otherwise, Detail: detail, Cure: cure}
}
