// Package readonly is the allow-list of calls that only read files and print.
package readonly

import "github.com/koloni-dev/koloni/orchestrator/policy/argv"

// Check reports whether the text makes it certain that the call only reads and prints.
func Check(call argv.Call) (ok bool, why string) {
	for _, variable := range call.Env {
		if !HarmlessVariable(variable.Name, variable.Value) {
			return false, "the variable " + variable.Name + " could change what runs"
		}
	}
	switch call.Words[0].Text {
	case "cat", "ls", "pwd", "echo", "grep", "head", "tail", "wc", "cd", "true", "false":
		return true, ""
	}
	return false, call.Program() + " is not a program that only reads"
}

// RunsOthers reports whether a reading program is told to run another.
func RunsOthers(call argv.Call) bool {
	switch call.Program() {
	case "sed", "awk", "rg", "sort":
		return true
	}
	return false
}
