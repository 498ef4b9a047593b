package gemini

import (
	"cmp"
	"slices"
	"strings"

	"github.com/koloni-dev/koloni/agents"
	"github.com/koloni-dev/koloni/internal/fault"
)

// Gemini takes many spellings of each flag, so only those that are known to leave the limits alone pass.
var (
	promptFlags  = []string{"-p", "--prompt", "-i", "--prompt-interactive"}
	sessionFlags = []string{"-r", "--resume", "--session-id", "--session-file", "--list-sessions", "--delete-session"}
	valueFlags   = []string{"-m", "--model", "-o", "--output-format", "--approval-mode"}
	plainFlags   = []string{"-y", "--yolo", "-d", "--debug", "--screen-reader", "--skip-trust", "--list-models", "-h", "--help", "-v", "--version"}
)

// choices are what the person's arguments settle in koloni's place.
type choices struct{ message, conversation bool }

func checkArgs(args []string) (chosen choices, err error) {
	for i := 0; i < len(args) && args[i] != "--"; i++ {
		flag, _, joined := strings.Cut(args[i], "=")
		takesValue := true
		switch {
		case !strings.HasPrefix(flag, "-"):
			chosen.message, takesValue = true, false
		case slices.Contains(promptFlags, flag):
			chosen.message = true
		case slices.Contains(sessionFlags, flag):
			chosen.conversation = true
		case slices.Contains(plainFlags, flag):
			takesValue = false
		case !slices.Contains(valueFlags, flag):
			return chosen, fault.Refused.Errorf("gemini's %s is refused: %s. Leave it out", flag, whyRefused(flag))
		}
		// Gemini takes no flag for a value.
		if takesValue && !joined && i+1 < len(args) && !strings.HasPrefix(args[i+1], "-") {
			i++
		}
	}
	return chosen, nil
}

func checkHeadless(args []string) error {
	chosen, err := checkArgs(args)
	return cmp.Or(err, agents.OnlyFlags("gemini", chosen.message || slices.Contains(args, "--"), chosen.conversation))
}

func whyRefused(flag string) string {
	switch flag {
	case "--policy", "--admin-policy", "--allowed-tools":
		return "it could give the model tools that work outside the sandbox"
	case "-e", "--extensions", "--allowed-mcp-server-names":
		return "it would start programs outside the sandbox, and koloni offers your MCP servers itself"
	case "--include-directories", "-w", "--worktree":
		return "gemini would load a project's files on the host"
	case "-s", "--sandbox":
		return "gemini could not reach koloni from its own container, and commands run in koloni's already"
	}
	return "it could undo koloni's limits. These pass, each on its own: " + strings.Join(slices.Concat(promptFlags, sessionFlags, valueFlags, plainFlags), " ")
}
