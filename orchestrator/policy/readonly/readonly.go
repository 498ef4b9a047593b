// Package readonly tells whether a call's text makes it certain that it only
// reads files and prints. Such a call must also work on read-only mounts with no
// network. The list of programs and options is data: see usage/readers.txt.
package readonly

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/koloni-dev/koloni/orchestrator/policy/argv"
	"github.com/koloni-dev/koloni/orchestrator/policy/readonly/usage"
)

// Check reports whether the call is read-only, or else why not. What find's
// -exec runs is not judged here: it is a call of its own.
func Check(call argv.Call) (ok bool, why string) {
	why = objection(call)
	return why == "", why
}

// RunsOthers reports whether a reading program is told to run another, or is
// given a script that could do so unseen.
func RunsOthers(call argv.Call) bool {
	in := usage.Parse(call)
	script, _ := in.Script()
	return in.Given.Has(usage.Runs) || script.Runs || script.Unclear ||
		slices.ContainsFunc(in.Values, func(value usage.Arg) bool { return value.Role == usage.Command })
}

// IsSystemProgram reports whether the call's program is given by its bare name, or in /bin or /usr/bin.
func IsSystemProgram(call argv.Call) bool {
	folder, _ := path.Split(call.Words[0].Text)
	return folder == "" || folder == "/bin/" || folder == "/usr/bin/"
}

// objection, like the functions that it calls, returns "" if it has none.
func objection(call argv.Call) string {
	for _, variable := range call.Env {
		if !HarmlessVariable(variable.Name, variable.Value) {
			return fmt.Sprintf("the variable %s could change what runs", show(variable.Name))
		}
	}
	if !IsSystemProgram(call) {
		return show(call.Words[0].Text) + " is given by a path, so it could be any program"
	}
	if asksVersion(call) {
		return ""
	}
	in := usage.Parse(call)
	if !in.Program.Has(usage.Listed) {
		if in.HasSubcommands() && len(in.Operands) > 0 {
			in.Name += " " + in.Operands[0].Text
		}
		return show(in.Name) + " is not on the list of commands that only read"
	}
	if args := call.Args(); len(args) == 1 && (args[0].Text == "--help" || args[0].Text == "--version") {
		return ""
	}
	return cmp.Or(optionObjection(in), scriptObjection(in), wordObjection(in), quirkObjection(in, call.Args()))
}

func optionObjection(in *usage.Invocation) string {
	for _, option := range in.Options {
		if option.Has(usage.Unlisted | usage.Refused | usage.Runs | usage.Edits) {
			return fmt.Sprintf("%s's option %s is not one that only reads", in.Name, show(option.Typed))
		}
	}
	if in.LacksNeeded() {
		return in.Name + " has no option that keeps it to reading"
	}
	return ""
}

func scriptObjection(in *usage.Invocation) string {
	script, found := in.Script()
	if !found {
		return ""
	}
	switch {
	case script.Runs:
		return in.Name + "'s script runs another program"
	case slices.ContainsFunc(script.Writes, func(file string) bool { return file != "/dev/stdout" && file != "/dev/stderr" }):
		return in.Name + "'s script writes a file"
	case script.Unclear,
		// To gawk, a name under /inet is a network connection.
		slices.ContainsFunc(script.Reads, func(file string) bool { return file == argv.Hole || strings.HasPrefix(file, "/inet") }),
		// More words than one would take the script's place.
		slices.ContainsFunc(in.Values, func(value usage.Arg) bool { return value.Glob != "" }):
		return "what " + in.Name + "'s script does cannot be told from the text"
	}
	return ""
}

func wordObjection(in *usage.Invocation) string {
	for _, args := range [][]usage.Arg{in.Values, in.Operands} {
		for _, arg := range args {
			switch {
			case arg.Role == usage.Write && arg.Text != "/dev/null":
				return fmt.Sprintf("%s writes %s", in.Name, show(arg.Text))
			case arg.Role == usage.Extra:
				return fmt.Sprintf("%s does more than read when it is given %s", in.Name, show(arg.Text))
			case arg.Role == usage.Variable && !HarmlessShellVariable(arg.Text):
				return fmt.Sprintf("the variable %s could change what runs", show(arg.Text))
			case !in.Program.Has(usage.Tame) && mayHideMore(in, arg):
				return fmt.Sprintf("%s's argument %s is not known from the text, and could make it do more than read", in.Name, show(arg.Text))
			}
		}
	}
	return ""
}

// mayHideMore reports whether the word could become an option, a subcommand or
// one operand too many. A wildcard is trusted to match ordinary file names,
// unless it is a lone *, which matches whatever the folder holds.
func mayHideMore(in *usage.Invocation, arg usage.Arg) bool {
	switch {
	case in.Counted() && (arg.Splits || arg.Glob != ""):
		return true
	case arg.Known() && arg.Glob != "*":
		return false
	case arg.Option != "" && arg.Role != usage.Command: // a word of find's -exec could be the ; that ends it
		return arg.Splits
	}
	return !arg.Settled && (arg.MayBeOption() || in.HasSubcommands())
}

// show makes a word fit for a message.
func show(text string) string {
	const most = 60
	if len(text) > most {
		text = strings.ToValidUTF8(text[:most], "") + "…"
	}
	return strings.ReplaceAll(text, argv.Hole, "…")
}
