package codex

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/koloni-dev/koloni/internal/fault"
)

// Each release brings flags, some of them hidden, so only those that are known to leave the limits alone pass.
var (
	plainFlags = []string{"--json", "--ephemeral", "--oss", "--no-alt-screen", "--strict-config", "--ignore-rules", "--help", "-h", "--version", "-V"}
	// pickFlags are those of resume and fork.
	pickFlags  = []string{"--last", "--all", "--include-non-interactive"}
	valueFlags = []string{"--model", "--local-provider", "--color", "--thread-source", "--config", "--profile"}
	pathFlags  = []string{"--image", "--output-schema", "--output-last-message"}
	// givenFlags are passed anyway, where they apply.
	givenFlags = []string{"--skip-git-repo-check", "--no-daemon"}
	// otherCommands would be sent as a message, which is not what the person means.
	otherCommands = []string{
		"agents", "review", "login", "logout", "mcp", "plugin", "app-server", "remote-control", "completion", "update", "doctor", "sandbox", "debug",
		"queue", "archive", "delete", "unarchive", "migrate-rollouts", "migrate-nfs-db", "exec-server", "features", "help",
	}
)

// choices are the person's arguments.
type choices struct {
	exec bool
	// pick is resume or fork, if they pick a conversation themselves.
	pick, profile string
	// Each flag is one word with its value. overrides are those of --config.
	flags, pickFlags, overrides, words []string
}

func readArgs(args []string) (chosen choices, err error) {
	for len(args) > 0 && err == nil {
		arg := args[0]
		switch args = args[1:]; {
		case arg == "--":
			chosen.words, args = append(chosen.words, args...), nil
		case arg == "-" || !strings.HasPrefix(arg, "-"):
			err = chosen.readWord(arg)
		default:
			args, err = chosen.readFlag(arg, args)
		}
	}
	return chosen, err
}

func (c *choices) readWord(word string) error {
	switch first := len(c.words) == 0 && c.pick == ""; {
	case first && !c.exec && (word == "exec" || word == "e"):
		c.exec = true
	case first && (word == "resume" || word == "fork"):
		c.pick = word
	case first && (word == "review" || !c.exec && slices.Contains(otherCommands, word)):
		return fault.Refused.Errorf("codex %s is no conversation in the workspace. Run it without koloni", word)
	default:
		c.words = append(c.words, word)
	}
	return nil
}

// readFlag returns the arguments after the flag's value.
func (c *choices) readFlag(arg string, rest []string) ([]string, error) {
	flag, value, joined := splitFlag(arg)
	switch {
	case slices.Contains(givenFlags, arg):
		return rest, nil
	case slices.Contains(pickFlags, arg):
		c.pickFlags = append(c.pickFlags, arg)
		return rest, nil
	case slices.Contains(plainFlags, arg):
		c.flags = append(c.flags, arg)
		return rest, nil
	case !slices.Contains(valueFlags, flag) && !slices.Contains(pathFlags, flag):
		return nil, fault.Refused.Errorf("codex's %s is refused: %s. Leave it out", arg, whyRefused(flag))
	case !joined && len(rest) > 0:
		value, rest = rest[0], rest[1:]
	}
	if value == "" {
		return nil, fault.Invalid.Errorf("codex's %s needs a value. Add one", flag)
	}
	return rest, c.set(flag, value)
}

// splitFlag reads --name=value, -nvalue and -n=value, and gives the long name of a flag that passes.
func splitFlag(arg string) (flag, value string, joined bool) {
	if strings.HasPrefix(arg, "--") {
		return strings.Cut(arg, "=")
	}
	flag = arg[:2]
	if long, has := map[string]string{"-m": "--model", "-c": "--config", "-p": "--profile", "-i": "--image", "-o": "--output-last-message"}[flag]; has {
		flag = long
	}
	return flag, strings.TrimPrefix(arg[2:], "="), len(arg) > 2
}

func (c *choices) set(flag, value string) error {
	switch {
	case flag == "--profile":
		c.profile = value
	case flag == "--config":
		key, _, _ := strings.Cut(value, "=")
		top, below, _ := strings.Cut(strings.TrimSpace(key), ".")
		if !slices.Contains(keptKeys, top) && !slices.Contains(keptParts()[top], below) {
			return fault.Refused.Errorf("codex's --config %s is refused: only keys about the login, the model and the looks pass, since others could undo koloni's limits. Leave it out", key)
		}
		c.overrides = append(c.overrides, flag+"="+value)
	case slices.Contains(pathFlags, flag):
		paths := []string{value}
		if flag == "--image" {
			paths = strings.Split(value, ",")
		}
		for _, path := range paths {
			path, err := filepath.Abs(path) // Codex starts in another folder.
			if err != nil {
				return err
			}
			c.flags = append(c.flags, flag+"="+path)
		}
	default:
		c.flags = append(c.flags, flag+"="+value)
	}
	return nil
}

func whyRefused(flag string) string {
	switch flag {
	case "--search", "--enable", "--disable", "--ignore-user-config":
		return "it could give the model tools that work outside the sandbox, or turn off the hooks that mark each turn"
	case "-C", "--cd", "--add-dir", "--worktree", "--trust", "--dangerously-bypass-hook-trust":
		return "codex could load a project's files and hooks on the host"
	case "--remote", "--remote-auth-token-env", "--cloud", "--env":
		return "the conversation would go on where koloni cannot hold it"
	case "-s", "--sandbox", "-a", "--ask-for-approval", "--approve-for-me", "--full-auto", "--yolo", "--dangerously-bypass-approvals-and-sandbox":
		return "codex runs and asks nothing here, and koloni's own --level says what needs a card"
	}
	return "it could undo koloni's limits. These pass, each on its own: " + strings.Join(slices.Concat(plainFlags, pickFlags, valueFlags, pathFlags), " ")
}

// args go on with conversation and send message, where these are set and the person chose no others.
func (c choices) args(conversation, message string) []string {
	command, given := []string{}, "--no-daemon" // A shared server would have the person's own tools.
	if c.exec {
		command, given = []string{"exec"}, "--skip-git-repo-check"
	}
	if c.pick == "" && len(c.words) > 1 {
		c.words = []string{strings.Join(c.words, " ")}
	} else if c.pick == "" && len(c.words) == 0 && message != "" {
		c.words = []string{message}
	}
	if c.pick == "" && conversation != "" {
		c.pick, c.words = "resume", append([]string{conversation}, c.words...)
	}
	command = slices.Concat(command, []string{given}, c.overrides, c.flags)
	if c.pick != "" {
		command = append(command, c.pick)
	}
	return slices.Concat(command, c.pickFlags, []string{"--"}, c.words)
}
