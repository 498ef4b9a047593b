package policy

import (
	"slices"
	"strings"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/internal/visible"
	"github.com/koloni-dev/koloni/orchestrator/policy/harm"
	"github.com/koloni-dev/koloni/orchestrator/policy/reader"
	"github.com/koloni-dev/koloni/orchestrator/policy/rule"
	"github.com/koloni-dev/koloni/orchestrator/shell"
)

// A Command is an agent's shell line.
type Command struct {
	Line, Stdin string
	// Cwd is absolute.
	Cwd string
	// Read and Write are the paths that the agent asks to have opened.
	Read, Write []string
	// NoBash says that another sh runs the line, which is still read as bash would.
	NoBash bool
}

// Validate refuses what is no command at all.
func (c Command) Validate() error {
	switch {
	case len(c.Line) > wire.MaxCommandBytes:
		return fault.TooLarge.Errorf("the command has %d bytes, and the limit is %d; send long text as stdin", len(c.Line), wire.MaxCommandBytes)
	case strings.TrimSpace(c.Line) == "":
		return fault.Invalid.Errorf(`the command is empty; give a line for bash, such as "ls"`)
	case strings.ContainsRune(c.Line, 0) || strings.ContainsRune(c.Cwd, 0):
		return fault.Invalid.Errorf("the command or its cwd has a NUL character, which bash cannot take; send such data as stdin")
	}
	return nil
}

// Command judges a shell line that is valid.
func (p *Policy) Command(c Command) (Verdict, error) {
	line, err := reader.Read(c.Line, c.Stdin)
	if err != nil {
		return Verdict{}, err
	}
	var found findings
	p.applyDenyRules(line, &found)
	for _, doubt := range line.Doubts {
		found.add(inDoubt, doubt.Source, doubt.Why)
	}
	isHarmful, onlyDeletes := p.findHarm(line, &found)
	paths := naming{policy: p, found: &found, cwd: c.Cwd}
	if err := paths.judge(c, line); err != nil {
		return Verdict{}, err
	}
	readOnly := findWriters(line, &found) && !isHarmful && len(paths.opens.Write) == 0
	if !readOnly && len(found.list) == 0 {
		found.add(runsCommand, c.Line, notReadOnly)
	}

	v := found.decide(p.LevelInForce())
	v.ReadOnly, v.Harmful, v.NamesSecretFile, v.Opens = readOnly, isHarmful, paths.namesSecret, paths.opens
	v.OpensFiles, v.WritesProtected, v.SetsNothing = paths.files, len(paths.opens.Write) > 0, setsNothing(line)
	if v.WritesGit = paths.writesGit; v.Decision == wire.DecisionDeny {
		v.Opens = wire.Opens{}
	}
	if !p.InPlace && isHarmful {
		v.removes = removedFirst(line)
	}
	var pattern rule.Pattern
	switch {
	case !line.Plain || c.Stdin != "" || len(line.Parts) != 1:
		v.NoRule = "it is not one plain command"
	case isHarmful:
		v.NoRule = "it is harmful"
	case paths.namesProtected:
		v.NoRule = "it names a secret or steering file"
	default:
		pattern, v.NoRule = rule.For(line.Parts[0].Call)
	}
	v.RuleEligible = pattern != nil

	// Text that hides from its reader is for a person to judge, each time.
	if v.Decision == wire.DecisionAsk && visible.Hides(c.Line) {
		v.Ask(wire.Reason{Rule: "hidden-characters", Why: "it has control, invisible or direction-changing characters, which are shown as escapes"})
	}
	if v.Ordinary && c.NoBash && shell.MeansOtherToSh(c.Line) {
		v.RuleEligible, v.NoRule = false, "the image's sh may read it otherwise than bash"
	} else if v.Ordinary {
		p.applyAllowRules(c, line, pattern, &v)
	}
	if v.Decision == wire.DecisionAsk && (v.Ordinary || isHarmful && onlyDeletes) {
		p.offerBranches(&v)
	}
	return v, nil
}

// findHarm also reports whether all the harm is to files in the workspace.
func (p *Policy) findHarm(line *reader.Line, found *findings) (isHarmful, onlyDeletes bool) {
	onlyDeletes = true
	mayDelete := !p.InPlace && (p.DeletesAllowed || p.trustsBranches()) && p.LevelInForce() == wire.LevelFullAuto
	note := func(h harm.Harm, source string, remote bool) {
		deletes := h.Kind == harm.DeletesFiles && !remote
		if isHarmful, onlyDeletes = true, onlyDeletes && deletes; !deletes || !mayDelete {
			found.add(harmful, source, h.Why)
		}
	}
	for _, part := range line.Parts {
		if h, is := harm.Of(part.Call); is {
			note(h, part.Source, part.Remote)
		}
	}
	for _, redirect := range line.Redirects {
		if h, is := harm.OfRedirect(redirect.Path, redirect.Write); is {
			note(h, redirect.Source, redirect.Remote)
		}
	}
	return isHarmful, onlyDeletes
}

func setsNothing(line *reader.Line) bool {
	return len(line.Assignments)+len(line.Unsure)+len(line.Doubts) == 0 &&
		!slices.ContainsFunc(line.Parts, func(part reader.Part) bool { return shell.MayChangeShell(part.Program()) })
}
