package orchestrator

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/images/oci"
	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/internal/hostos"
	"github.com/koloni-dev/koloni/mounts"
	"github.com/koloni-dev/koloni/orchestrator/engine"
	"github.com/koloni-dev/koloni/orchestrator/sandbox"
)

// Doctor tries what commands need, and says how to mend what does not work.
// It runs no program of the project in dir, which may be "".
func (o *Orchestrator) Doctor(ctx context.Context, dir string) wire.Report {
	o.distrust(dir)
	rules, err := o.host.Rules()
	checks := []wire.Check{check("settings", o.dirs.File(), wire.CheckFailed, err)}
	_, err = o.record()
	checks = append(checks, check("record", "in "+o.dirs.State, wire.CheckFailed, err))
	switch {
	case rules == nil:
	case hostos.IsMac():
		checks = append(checks, o.checkOnMac(ctx, rules)...)
	default:
		checks = append(checks, o.checkEngine(ctx, rules)...)
	}
	checks = append(checks, o.checkGit())
	if !hostos.IsMac() {
		checks = append(checks, mounts.Check()...)
	}
	return wire.Report{Checks: checks, OK: !slices.ContainsFunc(checks, func(c wire.Check) bool { return c.Result == wire.CheckFailed })}
}

// checkGit only warns, since commands in place need none.
func (o *Orchestrator) checkGit() wire.Check {
	program, err := o.git()
	var version string
	if err == nil {
		version, err = program.Version()
	}
	return check("git", version+" at "+program.Path, wire.CheckWarning, err)
}

// checkEngine tries the one that the settings lead to.
func (o *Orchestrator) checkEngine(ctx context.Context, rules *sandbox.Rules) (checks []wire.Check) {
	name, note, err := o.engines.choose(ctx, "", "", rules.Settings)
	if err != nil {
		return []wire.Check{check("containers", "", wire.CheckFailed, err)}
	} else if note != "" {
		checks = append(checks, check("native", "", wire.CheckWarning, o.engines.nativeRefusal()))
	}
	e := o.engines.at(endpointOf(name, "", rules.Settings))
	what, err := e.describe(ctx)
	if err != nil {
		return append(checks, check("containers", "", wire.CheckFailed, err))
	}
	found := o.host.Diagnose(ctx, e.Engine, rules, agentWants(wire.Grants{}, wire.HostImage))
	if checks = append(checks, check("containers", what+" ran a command", wire.CheckFailed, found.Container)); found.Container == nil {
		checks = append(checks, check("caches", "package caches can be lent copy-on-write", wire.CheckWarning, found.CopyOnWrite))
		checks = append(checks, o.checkImage(ctx, e.Engine, rules, "image", rules.Image)...)
	}
	return append(checks, e.Check(ctx)...)
}

// checkImage tries an OCI image, and pulls none.
func (o *Orchestrator) checkImage(ctx context.Context, e engine.Engine, rules *sandbox.Rules, name, image string) []wire.Check {
	if image == wire.HostImage {
		return nil
	}
	err, otherwise := o.host.Diagnose(ctx, e, rules, agentWants(wire.Grants{}, image)).Container, wire.CheckFailed
	if errors.Is(err, fault.NotFound) && !oci.IsBareDigest(image) {
		err, otherwise = fmt.Errorf("%s is not on this machine yet\nYour first command pulls it, or run: koloni images pull %[1]s", image), wire.CheckWarning
	}
	return []wire.Check{check(name, image+" ran a shell line", otherwise, err)}
}

// check takes any lines of an error after the first for its cure.
func check(name, whenOK string, otherwise wire.CheckResult, err error) wire.Check {
	if err == nil {
		return wire.Check{Name: name, Result: wire.CheckOK, Detail: whenOK}
	}
	detail, cure, _ := strings.Cut(err.Error(), "\n")
	return wire.Check{Name: name, Result: otherwise, Detail: detail, Cure: cure}
}
