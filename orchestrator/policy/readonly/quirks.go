package readonly

import (
	"fmt"
	"slices"
	"strings"

	"github.com/koloni-dev/koloni/orchestrator/policy/argv"
	"github.com/koloni-dev/koloni/orchestrator/policy/readonly/usage"
)

// quirkObjection covers what the tables cannot say.
func quirkObjection(in *usage.Invocation, args []argv.Word) string {
	program, _, _ := strings.Cut(in.Name, " ")
	switch program {
	case "git":
		for _, value := range in.Values {
			if value.Option == "-c" && !harmlessGitSetting(value.Word) {
				return fmt.Sprintf("git's setting %s could change what runs", show(value.Text))
			}
		}
	case "date":
		if len(in.Operands) > 0 && !strings.HasPrefix(in.Operands[0].Text, "+") {
			return "date sets the clock when its operand does not start with +"
		}
	case "less", "more":
		if slices.ContainsFunc(args, func(word argv.Word) bool { return strings.HasPrefix(word.Text, "+") }) {
			return program + " takes a word that starts with + as a command"
		}
	case "ar", "jar", "nm", "objdump", "readelf", "size":
		if slices.ContainsFunc(args, func(word argv.Word) bool { return strings.HasPrefix(word.Text, "@") }) {
			return program + " reads more options from a file that follows @"
		}
	case "bzip2", "bunzip2", "xz", "unxz":
		if in.HasOption("-d", "--decompress") && !in.HasOption("-c", "--stdout") {
			return program + "'s option -d may override the one that keeps it to reading"
		}
	case "printf":
		if len(in.Operands) > 0 && printfMaySet(in.Operands) {
			return "printf's format could make it set a variable"
		}
	case "set":
		if !harmlessSet(args) {
			return "set could change how the rest of the line runs"
		}
	case "tar":
		if slices.ContainsFunc(in.Values, func(value usage.Arg) bool {
			return (value.Option == "-f" || value.Option == "--file") && strings.ContainsAny(value.Text, ":"+argv.Hole)
		}) {
			return "tar's archive could be on another machine"
		}
	case "test", "[":
		for i := 1; i < len(args); i++ {
			if before := args[i-1].Text; (before == "-v" || before == "-R") && strings.ContainsAny(args[i].Text, "["+argv.Hole) {
				return "test runs what a variable's subscript holds"
			}
		}
	case "tree":
		if slices.ContainsFunc(args, func(word argv.Word) bool {
			// In -Lo, the o is an option of its own: tree takes each value from the next word.
			return strings.HasPrefix(word.Text, "-") && !strings.HasPrefix(word.Text, "--") && strings.ContainsAny(word.Text, "oR")
		}) {
			return "tree's options -o and -R write files"
		}
	case "xmllint":
		if slices.ContainsFunc(in.Operands, func(file usage.Arg) bool { return strings.Contains(file.Text, "://") }) {
			return "xmllint fetches an address that it is given"
		}
	case "unzip":
		if before, _ := (argv.Syntax{InOrder: true}).Split(args); !before.Has("-l", "-p", "-t", "-v", "-Z") {
			return "unzip takes an option after the archive as a name to extract"
		}
	}
	return ""
}

func harmlessGitSetting(setting argv.Word) bool {
	key, value, _ := strings.Cut(strings.ToLower(setting.Text), "=")
	if !setting.Known() || setting.Glob != "" {
		return false
	}
	switch key {
	case "core.quotepath", "core.abbrev", "diff.renames", "diff.renamelimit", "diff.algorithm", "diff.context", "diff.noprefix",
		"diff.mnemonicprefix", "log.date", "log.decorate", "grep.linenumber", "status.short", "status.showuntrackedfiles":
		return true
	case "core.pager":
		return HarmlessVariable("PAGER", argv.Word{Text: value})
	case "core.fsmonitor", "log.showsignature":
		return value == "false"
	}
	return strings.HasPrefix(key, "color.") || strings.HasPrefix(key, "advice.") || strings.HasPrefix(key, "pager.") && value == "false"
}

// printfMaySet reports whether the format could be -v, or hold %n, which stores a count in the variable named.
func printfMaySet(operands []usage.Arg) bool {
	format := operands[0]
	if !format.Known() {
		return len(operands) > 1 || format.Splits
	}
	for _, conversion := range strings.Split(strings.ReplaceAll(format.Text, "%%", ""), "%")[1:] {
		if strings.HasPrefix(strings.TrimLeft(conversion, "#'-+ .*0123456789hjlLtz"), "n") {
			return true
		}
	}
	return false
}

func harmlessSet(args []argv.Word) bool {
	for i := 0; i < len(args); i++ {
		text := args[i].Text
		if len(text) < 2 || text[0] != '-' && text[0] != '+' {
			return false
		}
		letters, named := strings.CutSuffix(text[1:], "o")
		if strings.Trim(letters, "eEuvx") != "" {
			return false
		}
		if named && i+1 < len(args) {
			if i++; !slices.Contains([]string{"errexit", "errtrace", "nounset", "pipefail", "verbose", "xtrace"}, args[i].Text) {
				return false
			}
		}
	}
	return true
}
