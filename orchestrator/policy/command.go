package policy

import (
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/internal/visible"
	"github.com/koloni-dev/koloni/orchestrator/policy/argv"
	"github.com/koloni-dev/koloni/orchestrator/policy/harm"
	"github.com/koloni-dev/koloni/orchestrator/policy/operands"
	"github.com/koloni-dev/koloni/orchestrator/policy/reader"
	"github.com/koloni-dev/koloni/orchestrator/policy/readonly"
	"github.com/koloni-dev/koloni/orchestrator/policy/rule"
)

// A Command is an agent's shell line.
type Command struct {
	Line, Stdin string
	// Cwd is absolute.
	Cwd string
	// Carried spells the variables that earlier commands have changed.
	Carried string
	// Read and Write are the paths that the agent asks to have opened.
	Read, Write []string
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
	if v.Ordinary {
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

const (
	notReadOnly = "it may do more than read"
	untoldFile  = "the text does not tell which file it opens"
)

// findWriters notes each part that keeps the line from being read-only, and reports whether there is none.
func findWriters(line *reader.Line, found *findings) (readOnly bool) {
	readOnly = len(line.Doubts) == 0
	note := func(source, why string) {
		// A graver reason for the same part says it all.
		readOnly = false
		if !slices.ContainsFunc(found.list, func(f finding) bool { return f.concern == harmful && f.Matched == source }) {
			found.add(runsCommand, source, why)
		}
	}
	for _, part := range line.Parts {
		if part.Role == reader.Wrapper || part.Remote {
			note(part.Source, notReadOnly)
		} else if part.Role == reader.Program {
			if ok, why := readonly.Check(part.Call); !ok {
				note(part.Source, why)
			} else if readsUntoldFiles(part) {
				note(part.Source, untoldFile)
			}
		} else if slices.ContainsFunc(part.Env, isRisky) {
			note(part.Source, "it sets a variable that can change what programs do")
		}
	}
	for _, redirect := range line.Redirects {
		if redirect.Write && !isSink(redirect.Path.Text) {
			note(redirect.Source, "it writes a file")
		} else if strings.HasPrefix(redirect.Path.Text, "/dev/tcp/") || strings.HasPrefix(redirect.Path.Text, "/dev/udp/") {
			note(redirect.Source, "it uses the network")
		} else if !redirect.Path.Known() {
			note(redirect.Source, untoldFile)
		}
	}
	for _, set := range line.Assignments {
		if isRisky(set.Assignment) && (set.Exported || !readonly.HarmlessShellVariable(set.Name)) {
			note(set.Source, "it sets a variable that can change what later commands do")
		}
	}
	for _, unsure := range line.Unsure {
		note(unsure.Source, unsure.Why)
	}
	return readOnly
}

// readsUntoldFiles is true of `cat "$f"`. It is not of `echo "$f"`, nor of the
// names that find and xargs pass on, which the line has itself asked for.
func readsUntoldFiles(part reader.Part) bool {
	return slices.ContainsFunc(part.Words, func(word argv.Word) bool { return !word.Known() }) && expansion().MatchString(part.Source) &&
		slices.ContainsFunc(operands.Of(part.Call), func(o operands.Operand) bool { return !o.Path.Known() && o.Use != operands.Mention })
}

var expansion = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile("`|[$][[:word:]({@*]") })

func isRisky(set argv.Assignment) bool {
	// Where bash does arithmetic on a variable, it runs what a subscript in its value holds.
	return !readonly.HarmlessVariable(set.Name, set.Value) || strings.ContainsAny(set.Value.Text, "$`")
}

// MayCarry reports whether a variable is too harmless to change what a command
// that is approved later does.
func MayCarry(name, value string) bool {
	return name == "OLDPWD" && !strings.ContainsAny(value, "$`") || !isRisky(argv.Assignment{Name: name, Value: argv.Word{Text: value}})
}

func isSink(path string) bool {
	return slices.Contains([]string{"/dev/null", "/dev/stdout", "/dev/stderr", "/dev/fd/1", "/dev/fd/2"}, path)
}
