package policy

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/koloni-dev/koloni/orchestrator/policy/argv"
	"github.com/koloni-dev/koloni/orchestrator/policy/operands"
	"github.com/koloni-dev/koloni/orchestrator/policy/reader"
	"github.com/koloni-dev/koloni/orchestrator/policy/readonly"
)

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
		if !slices.ContainsFunc(found.list, func(f finding) bool { return f.concern >= writesGit && f.Matched == source }) {
			found.add(runsCommand, source, why)
		}
	}
	for _, part := range line.Parts {
		if why := whyPartWrites(part); why != "" {
			note(part.Source, why)
		}
	}
	for _, redirect := range line.Redirects {
		switch path := redirect.Path.Text; {
		case redirect.Write && !isSink(path):
			note(redirect.Source, "it writes a file")
		case strings.HasPrefix(path, "/dev/tcp/"), strings.HasPrefix(path, "/dev/udp/"):
			note(redirect.Source, "it uses the network")
		case !redirect.Path.Known():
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

func whyPartWrites(part reader.Part) string {
	if part.Role == reader.Wrapper || part.Remote {
		return notReadOnly
	}
	if part.Role == reader.Program {
		if ok, why := readonly.Check(part.Call); !ok {
			return cmp.Or(why, notReadOnly)
		} else if readsUntoldFiles(part) {
			return untoldFile
		}
	}
	if slices.ContainsFunc(part.Env, isRisky) {
		return "it sets a variable that can change what programs do"
	}
	return ""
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
