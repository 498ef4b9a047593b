package ci

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/images"
	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/orchestrator"
)

const mostChecks, mostPromptBytes = 100, 1 << 20

// Validate returns all that can be said against a task before anything starts.
func Validate(task wire.Task) error {
	return cmp.Or(validateWork(task), validateRest(task))
}

func validateWork(task wire.Task) error {
	switch hasProgram := len(task.Program) > 0; {
	case task.Agent == "" && (!hasProgram || task.Program[0] == ""):
		return fault.Invalid.Errorf("the task has neither a program nor an agent; name one")
	case task.Agent == "" && (task.Prompt != "" || len(task.AgentArgs) > 0):
		return fault.Invalid.Errorf("a prompt and a client's arguments are only for an agent; name one, or leave them out")
	case task.Agent == "":
		return nil
	case hasProgram:
		return fault.Invalid.Errorf("the task has both a program and an agent; keep one")
	case strings.TrimSpace(task.Prompt) == "":
		return fault.Invalid.Errorf("the agent's prompt is empty; say what it is to do")
	case len(task.Prompt) > mostPromptBytes:
		return fault.TooLarge.Errorf("the prompt is over 1 MiB; commit the long part as a file, and name that")
	}
	return validateAgent(task)
}

// validateRest is for all but the program or the agent.
func validateRest(task wire.Task) error {
	switch {
	case slices.ContainsFunc(slices.Concat(task.Program, task.AgentArgs, task.Checks, []string{task.Base}), func(s string) bool { return strings.ContainsRune(s, 0) }):
		return fault.Invalid.Errorf("an argument, a check or the base has a NUL character, which no program can be given; remove it")
	case slices.ContainsFunc(task.Checks, func(line string) bool { return strings.TrimSpace(line) == "" }):
		return fault.Invalid.Errorf("a check is empty, and so would always succeed; give a shell line, or leave it out")
	case len(task.Checks) > mostChecks:
		return fault.TooLarge.Errorf("there are %d checks, and the limit is %d; put them in a script", len(task.Checks), mostChecks)
	case !(task.DeadlineS >= 0 && task.DeadlineS <= wire.LongestTime.Seconds()):
		return fault.Invalid.Errorf("a deadline must be above zero and at most a year; %g seconds is not", task.DeadlineS)
	case task.MaxCommands < 0:
		return fault.Invalid.Errorf("the limit on commands must be above zero; %d is not", task.MaxCommands)
	}
	if err := orchestrator.CheckEngine(cmp.Or(task.Engine, wire.EngineAuto)); err != nil {
		return err
	}
	if err := images.CheckCacheNames(task.Cache); err != nil {
		return err
	}
	if task.Name != "" {
		if err := orchestrator.CheckBranchName(task.Name); err != nil {
			return err
		}
	}
	return cmp.Or(orchestrator.CheckGrants(task.Grants), orchestrator.CheckGrants(task.Model), keepJobsOwnOut(slices.Sorted(maps.Keys(task.Env)), task.Secrets))
}
