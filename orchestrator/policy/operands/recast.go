package operands

import (
	"slices"
	"strings"

	"github.com/koloni-dev/koloni/orchestrator/policy/argv"
	"github.com/koloni-dev/koloni/orchestrator/policy/readonly/usage"
)

// recast corrects the roles that depend on more than the tables can say.
func recast(in *usage.Invocation) {
	switch in.Name {
	case "dd":
		for i, operand := range in.Operands {
			key, value, _ := strings.Cut(operand.Text, "=")
			in.Operands[i] = usage.Arg{Word: argv.Word{Text: value}, Role: usage.Text}
			switch key {
			case "if":
				in.Operands[i].Role = usage.Read
			case "of":
				in.Operands[i].Role = usage.Write
			}
		}
	case "env": // the operands are a call of their own
		in.Operands = nil
	case "find":
		in.Operands = slices.DeleteFunc(in.Operands, func(operand usage.Arg) bool {
			return slices.Contains([]string{"(", ")", "!", ","}, operand.Text)
		})
		// With a test, only some of the files below are deleted.
		if len(in.Options) == 1 && in.HasOption("-delete") {
			setRoles(in.Operands, usage.Write)
		}
	case "git checkout":
		if paths := slices.IndexFunc(in.Operands, func(operand usage.Arg) bool { return operand.Settled }); paths > 0 {
			in.Operands = in.Operands[paths:]
		}
	case "tar":
		if extracts(in) || in.HasOption("--remove-files") {
			setRoles(in.Operands, usage.Write)
		}
		if at := slices.IndexFunc(in.Values, isArchive); at >= 0 && in.HasOption("-c", "-r", "-u", "-A", "--create", "--append", "--update", "--delete") {
			in.Values[at].Role = usage.Write
		}
	}
}

func setRoles(args []usage.Arg, role usage.Role) {
	for i := range args {
		args[i].Role = role
	}
}

func extracts(in *usage.Invocation) bool {
	return in.Name == "tar" && in.HasOption("-x", "--extract", "--get") && !in.HasOption("-O", "--to-stdout")
}

func isArchive(value usage.Arg) bool { return value.Option == "-f" || value.Option == "--file" }
