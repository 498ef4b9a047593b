// Package policy decides whether an action runs, asks or is refused. It changes
// nothing, and enforces nothing: containers and the file tools do that.
//
// Blocked places and deny rules come first, then the level, then allow rules.
package policy

import (
	"fmt"
	"slices"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/visible"
)

// A concern is a row in the table of levels. A greater one is graver.
type concern uint8

const (
	writesFile concern = iota
	runsCommand
	writesInstructions
	inDoubt
	writesGit
	readsOutside
	writesSteering
	opensSecret
	harmful
	refused
)

// concerns is the table of levels. What only reads the workspace has no concern.
var concerns = [...]struct {
	rule string
	// runsFrom is the lowest level at which it needs no card, or "" for none.
	runsFrom wire.Level
}{
	writesFile:         {"level", wire.LevelAutoEdit},
	runsCommand:        {"level", wire.LevelFullAuto},
	writesInstructions: {"instruction-file", wire.LevelFullAuto},
	inDoubt:            {"unreadable", ""},
	writesGit:          {"git-in-place", ""},
	readsOutside:       {"outside-project", ""},
	writesSteering:     {"steering-file", ""},
	opensSecret:        {"secret-file", ""},
	harmful:            {"harmful", ""},
	refused:            {},
}

func (c concern) asksAt(level wire.Level) bool {
	from := concerns[c].runsFrom
	return from == "" || from.AtMost(level) != from
}

// What can let an action run, besides a rule or a card.
const (
	ByReadOnly = "read-only"
	ByLevel    = "level"
	ByPerson   = "person"
)

// A Policy is what holds in one workspace, at one moment.
type Policy struct {
	Workspace string
	// Level is the workspace's own, and MostLevel the project's ceiling or "".
	Level, MostLevel wire.Level
	InPlace          bool
	DeletesAllowed   bool
	Rules            []Rule
	Places           Places
}

// A Verdict is the decision on one action.
type Verdict struct {
	Decision wire.Decision
	// Reasons say why it asks or is refused, the gravest first.
	Reasons []wire.Reason
	// Level is the one that applied.
	Level wire.Level
	// AllowedBy is set if it runs.
	AllowedBy string
	// Ordinary is for a command that asks only because of the level.
	Ordinary bool
	Offers   []wire.Offer
	// Opens holds absolute paths.
	Opens wire.Opens
	// OpensFiles are those that must be regular files, since anything else there would take another card.
	OpensFiles []string

	ReadOnly, RuleEligible, Harmful, NamesSecretFile bool
	// WritesProtected is for an action that writes a steering or secret path.
	WritesProtected bool
	// WritesGit is for a line with a git command that writes, in place.
	WritesGit bool
	// SetsNothing is for a line that cannot change the shell's folder or variables.
	SetsNothing bool
	// NoRule is why it is not RuleEligible.
	NoRule string

	// removes is for RemovesFrom, and may be relative to the folder in which the line starts.
	removes []string
}

// Refuse returns the Verdict for a refusal that came before the policy.
func Refuse(reason wire.Reason) Verdict {
	return Verdict{Decision: wire.DecisionDeny, Reasons: []wire.Reason{reason}}
}

// Ask makes a card of what would run, and takes a card out of a model's hands.
func (v *Verdict) Ask(reason wire.Reason) {
	if v.Decision == wire.DecisionDeny {
		return
	}
	at := slices.IndexFunc(v.Reasons, func(r wire.Reason) bool { return r.Rule == concerns[runsCommand].rule })
	if at < 0 {
		at = len(v.Reasons)
	}
	v.Decision, v.Reasons = wire.DecisionAsk, slices.Insert(v.Reasons, at, reason)
	v.AllowedBy, v.Ordinary, v.Offers = "", false, nil
}

// A finding is one thing about an action that may need a card, or refuses it.
type finding struct {
	concern
	wire.Reason
}

// maxFindings is how many reasons of one concern are given.
const maxFindings = 10

// findings are those about one action.
type findings struct {
	list   []finding
	counts [len(concerns)]int
}

func (f *findings) add(c concern, matched, why string) {
	f.addReason(c, wire.Reason{Rule: concerns[c].rule, Matched: matched, Why: why})
}

func (f *findings) addReason(c concern, reason wire.Reason) {
	reason.Matched = Excerpt(reason.Matched)
	if found := (finding{c, reason}); !slices.Contains(f.list, found) {
		if f.counts[c]++; f.counts[c] <= maxFindings {
			f.list = append(f.list, found)
		}
	}
}

// Excerpt cuts text to the length that a reason quotes.
func Excerpt(text string) string { return visible.Clip(text, 300) }

// decide applies the table of levels.
func (f *findings) decide(level wire.Level) Verdict {
	v := Verdict{Decision: wire.DecisionAsk, Level: level, Ordinary: true}
	for i, count := range slices.Backward(f.counts[:]) {
		c := concern(i)
		if count == 0 || !c.asksAt(level) {
			continue
		}
		for _, found := range f.list {
			if found.concern == c {
				v.Reasons = append(v.Reasons, found.Reason)
			}
		}
		if v.Ordinary = v.Ordinary && c == runsCommand; c == refused {
			v.Decision = wire.DecisionDeny
			return v
		}
		if more := count - maxFindings; more > 0 {
			v.Reasons = append(v.Reasons, wire.Reason{Rule: concerns[c].rule, Why: fmt.Sprintf("and %d more of this kind", more)})
		}
	}
	switch {
	case len(v.Reasons) > 0:
	case len(f.list) == 0:
		v.run(ByReadOnly)
	default:
		v.run(ByLevel)
	}
	return v
}

func (v *Verdict) run(by string) {
	v.Decision, v.AllowedBy, v.Reasons, v.Ordinary = wire.DecisionRun, by, nil, false
}

// trustsBranches reports whether the person has taken a card's offer for this project's branches.
func (p *Policy) trustsBranches() bool {
	return !p.InPlace && slices.ContainsFunc(p.Rules, func(r Rule) bool { return r.Scope == wire.ScopeBranches })
}

// LevelInForce is the workspace's level, after the project's rules and ceiling.
func (p *Policy) LevelInForce() wire.Level {
	if p.trustsBranches() {
		return wire.LevelFullAuto.AtMost(p.MostLevel)
	}
	return p.Level.AtMost(p.MostLevel)
}
