package claude

import (
	"cmp"
	"slices"
	"strings"

	"github.com/koloni-dev/koloni/agents"
	"github.com/koloni-dev/koloni/internal/fault"
)

// Each release brings flags, many of them hidden, so only those that are known to leave the limits alone pass.
var (
	plainFlags = []string{
		"-p", "--print", "-c", "--continue", "--fork-session", "--no-session-persistence", "--allow-account-switch", "--verbose", "--ax-screen-reader",
		"--include-partial-messages", "--include-hook-events", "--forward-subagent-text", "--replay-user-messages", "--disable-slash-commands",
		"-h", "--help", "-v", "--version",
	}
	valueFlags = []string{
		"--model", "--fallback-model", "--effort", "--autocompact", "--max-turns", "--max-budget-usd", "--agent", "-n", "--name",
		"--session-id", "--input-format", "--output-format", "--debug-file",
	}
	optionalValueFlags = []string{"-r", "--resume", "-d", "--debug"}
	conversationFlags  = []string{"-c", "--continue", "-r", "--resume", "--session-id"}
	// Claude Code takes a message that is one of these words for a command, even after --.
	commands = []string{
		"accept-program", "agents", "attach", "auth", "auto-mode", "daemon", "doctor", "gateway", "import", "install", "kill", "logs", "mcp", "plugin",
		"plugins", "purge", "rc", "remote-control", "respawn", "rm", "setup-token", "stop", "ultrareview", "update", "upgrade",
	}
)

// choices are the person's arguments.
type choices struct {
	flags, message []string
	// conversation is set if they pick one themselves.
	conversation bool
}

func readArgs(args []string) (chosen choices, err error) {
	for i := 0; i < len(args); i++ {
		arg, hasNext := args[i], i+1 < len(args)
		flag, _, joined := strings.Cut(arg, "=")
		switch {
		case arg == "--":
			chosen.message, i = append(chosen.message, args[i+1:]...), len(args)
			continue
		case !strings.HasPrefix(arg, "-"):
			chosen.message = append(chosen.message, arg)
			continue
		case joined && !strings.HasPrefix(arg, "--"): // -p=x would be read as several short flags.
			return chosen, fault.Invalid.Errorf("claude takes no = after %s. Put a space there", flag)
		case slices.Contains(valueFlags, flag) && !joined && !hasNext:
			return chosen, fault.Invalid.Errorf("claude's %s needs a value. Add one", flag)
		case slices.Contains(valueFlags, flag) && !joined,
			slices.Contains(optionalValueFlags, flag) && !joined && hasNext && !strings.HasPrefix(args[i+1], "-"):
			i++
			// Claude Code looks for some flags anywhere among its arguments, also in a value's place.
			if strings.HasPrefix(args[i], "-") {
				return chosen, fault.Invalid.Errorf("claude's %s needs a value, and %s is none. Add one", flag, args[i])
			}
			chosen.flags = append(chosen.flags, arg, args[i])
		case slices.Contains(passingFlags(), flag):
			chosen.flags = append(chosen.flags, arg)
		default:
			return chosen, fault.Refused.Errorf("claude's %s is refused: %s. Leave it out", flag, whyRefused(flag))
		}
		chosen.conversation = chosen.conversation || slices.Contains(conversationFlags, flag)
	}
	if len(chosen.message) > 0 && slices.Contains(commands, chosen.message[0]) {
		return chosen, fault.Refused.Errorf("claude %s is no conversation in the workspace. Run it without koloni", chosen.message[0])
	}
	return chosen, nil
}

func checkHeadless(args []string) error {
	chosen, err := readArgs(args)
	return cmp.Or(err, agents.OnlyFlags("claude", len(chosen.message) > 0, chosen.conversation))
}

func passingFlags() []string { return slices.Concat(plainFlags, valueFlags, optionalValueFlags) }

func whyRefused(flag string) string {
	switch flag {
	case "--tools", "--allowedTools", "--allowed-tools", "--agents", "--chrome", "--ide":
		return "it could give the model tools that work outside the sandbox"
	case "--mcp-config", "--plugin-dir", "--plugin-url", "--settings", "--setting-sources":
		return "it could start programs outside the sandbox. koloni offers your own MCP servers itself"
	case "--add-dir", "-w", "--worktree", "--tmux", "--from-pr":
		return "claude would work on a project's files on the host"
	case "--bare", "--safe-mode":
		return "it turns off the hooks that mark each turn"
	case "--bg", "--background", "--cloud", "--desktop", "--remote-control", "--teleport":
		return "the conversation would go on where koloni cannot hold it"
	case "--dangerously-skip-permissions", "--allow-dangerously-skip-permissions", "--permission-mode":
		return "claude asks nothing here, and koloni's own --level says what needs a card"
	case "--system-prompt", "--system-prompt-file", "--append-system-prompt", "--append-system-prompt-file":
		return "koloni passes the project's instructions that way. Yours can go in ~/.claude/CLAUDE.md"
	}
	return "it could undo koloni's limits. These pass, each on its own: " + strings.Join(passingFlags(), " ")
}
