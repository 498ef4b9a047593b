package orchestrator

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/orchestrator/config"
	"github.com/koloni-dev/koloni/orchestrator/policy"
	"github.com/koloni-dev/koloni/orchestrator/policy/rule"
)

// A rulebook keeps the record's rules in memory. While a controller is up, it
// is the only one to change them.
type rulebook struct {
	changing sync.Mutex // held across a look and the write that follows from it

	mu     sync.Mutex
	stored map[string][]policy.Rule // by project
}

func (b *rulebook) forget() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.stored = nil
}

// add spares a reading of all the others. One that came after the rule was recorded has it already.
func (b *rulebook) add(r policy.Rule) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if rules, known := b.stored[r.Project]; known && !slices.ContainsFunc(rules, func(old policy.Rule) bool { return old.ID == r.ID }) {
		b.stored[r.Project] = slices.Clip(append(rules, r))
	}
}

func readRule(r wire.Rule) (read policy.Rule, err error) {
	if read.Rule = r; r.Scope == wire.ScopeProgram {
		read.Words, err = rule.Parse(r.Pattern)
	}
	return read, err
}

// storedRules returns a slice that must not be changed.
func (o *Orchestrator) storedRules(project string) ([]policy.Rule, error) {
	b := &o.rulebook
	b.mu.Lock()
	defer b.mu.Unlock()
	if rules, known := b.stored[project]; known {
		return rules, nil
	}
	record, err := o.record()
	if err != nil {
		return nil, err
	}
	stored, err := record.Rules(project)
	if err != nil {
		return nil, err
	}
	rules := make([]policy.Rule, len(stored))
	for i, r := range stored {
		if rules[i], err = readRule(r); err != nil {
			return nil, fault.Invalid.Errorf("the rule %s cannot be read (%w); remove it with koloni rules remove %[1]s", r.ID, err)
		}
	}
	if b.stored == nil {
		b.stored = map[string][]policy.Rule{}
	}
	b.stored[project] = rules
	return rules, nil
}

// rulesInForce are those of the settings, and then those of the record.
func (o *Orchestrator) rulesInForce(project string, settings *config.Settings) ([]policy.Rule, error) {
	stored, err := o.storedRules(project)
	if err != nil || len(settings.Rules) == 0 {
		return stored, err
	}
	return append(rulesIn(project, settings), stored...), nil
}

func rulesIn(project string, settings *config.Settings) []policy.Rule {
	rules := make([]policy.Rule, 0, len(settings.Rules))
	for _, r := range settings.Rules {
		rules = append(rules, policy.Rule{Words: r.Pattern, Rule: wire.Rule{Project: project, Effect: r.Effect, Scope: wire.ScopeProgram, Source: r.File}})
	}
	return rules
}

// Rules lists those that apply in a project.
func (o *Orchestrator) Rules(dir string) ([]wire.Rule, error) {
	project, err := o.resolveProject(dir)
	if err != nil {
		return nil, err
	}
	settings, err := o.host.RulesFor(project)
	if err != nil {
		return nil, err
	}
	rules, err := o.rulesInForce(project, settings.Settings)
	listed := make([]wire.Rule, len(rules))
	for i, r := range rules {
		if listed[i] = r.Rule; r.Words != nil {
			listed[i].Pattern = r.Words.String()
		}
	}
	return listed, err
}

// AddRule makes a rule of the person's own wording.
func (o *Orchestrator) AddRule(request wire.NewRule) (wire.Rule, error) {
	project, err := o.resolveProject(request.Project)
	if err != nil {
		return wire.Rule{}, err
	}
	pattern, err := rule.Parse(request.Pattern)
	if err == nil && request.Effect == wire.RuleAllow {
		err = pattern.CheckAllow()
	} else if err == nil && request.Effect != wire.RuleDeny {
		err = fmt.Errorf("a rule is to allow or to deny, not to %.100q", request.Effect)
	}
	if err != nil {
		return wire.Rule{}, fault.Invalid.Errorf("%w", err)
	}
	return o.keepRule(wire.Rule{Project: project, Effect: request.Effect, Scope: wire.ScopeProgram, Pattern: pattern.String(), Source: Person.name()})
}

// takeOffer makes the rule that a command's card offered.
func (o *Orchestrator) takeOffer(w *workspace, c policy.Command, offer wire.Offer, by string) (string, error) {
	r := wire.Rule{Project: w.stored.Project, Effect: wire.RuleAllow, Scope: offer.Scope, Pattern: offer.Pattern, Source: by}
	if offer.Scope == wire.ScopeLine {
		r.Workspace, r.Digest, r.Pattern = w.stored.ID, c.Digest(), fmt.Sprintf("%.1000s", c.Line)
	}
	r, err := o.keepRule(r)
	return r.ID, err
}

// keepRule returns the rule that says the same, if there is one.
func (o *Orchestrator) keepRule(r wire.Rule) (wire.Rule, error) {
	o.rulebook.changing.Lock()
	defer o.rulebook.changing.Unlock()
	stored, err := o.storedRules(r.Project)
	if err != nil {
		return wire.Rule{}, err
	}
	if i := slices.IndexFunc(stored, func(old policy.Rule) bool {
		return old.Effect == r.Effect && old.Scope == r.Scope && old.Pattern == r.Pattern && old.Workspace == r.Workspace && old.Digest == r.Digest
	}); i >= 0 {
		return stored[i].Rule, nil
	}
	record, err := o.record()
	if err != nil {
		return wire.Rule{}, err
	}
	r.ID, r.CreatedAt = newID("rule"), time.Now().UTC()
	added, err := readRule(r)
	if err == nil {
		err = record.AddRule(r)
	}
	if err == nil {
		o.rulebook.add(added)
	}
	return r, err
}

// RemoveRule removes one from the record.
func (o *Orchestrator) RemoveRule(id string) error {
	record, err := o.record()
	if err != nil {
		return err
	}
	o.rulebook.changing.Lock()
	defer o.rulebook.changing.Unlock()
	defer o.rulebook.forget()
	return record.DeleteRule(id)
}
