package opencode

import (
	"slices"
	"strings"

	"github.com/koloni-dev/koloni/agents"
	"github.com/koloni-dev/koloni/internal/fault"
)

// opencode takes many spellings of each flag, so only those that are known to leave the limits alone pass.
var (
	valueFlags = []string{"-m", "--model", "--variant", "--agent", "--prompt", "--command", "-s", "--session", "-f", "--file", "--title", "--format", "--log-level"}
	plainFlags = []string{"-c", "--continue", "--fork", "--thinking", "--auto", "--print-logs", "-h", "--help", "-v", "--version"}
)

const resumeFlag, promptFlag = "--continue=true", "--prompt="

// choices are what the person's arguments settle in koloni's place.
type choices struct{ message, conversation bool }

// arguments returns the person's, with koloni's before them.
func arguments(s agents.Setup) (ours []string, err error) {
	theirs, messageFlag := s.Args, promptFlag
	if s.Headless { // Without a title, it would ask the model for one.
		theirs = append([]string{"run", "--title=koloni"}, theirs...)
	}
	oneShot := len(theirs) > 0 && theirs[0] == "run"
	if oneShot {
		ours, theirs, messageFlag = []string{"run"}, theirs[1:], ""
	}
	chosen, err := checkArgs(theirs, oneShot)
	if err != nil {
		return nil, err
	}
	// Its database has only this workspace's conversations, and the last one's id may have been deleted.
	if s.Conversation != "" && !chosen.conversation {
		ours = append(ours, resumeFlag)
	}
	if s.Message != "" && !chosen.message {
		ours = append(ours, messageFlag+s.Message)
	}
	return append(ours, theirs...), nil
}

func checkArgs(args []string, oneShot bool) (chosen choices, err error) {
	for i := 0; i < len(args); i++ {
		flag, _, joined := strings.Cut(args[i], "=")
		switch {
		case args[i] == "--" || !strings.HasPrefix(flag, "-"):
			if !oneShot {
				return chosen, fault.Refused.Errorf("opencode would take %q for a folder to work in, or for a command that koloni cannot limit. "+
					"Only run passes, as the first argument. Give a first message with --prompt", args[i])
			} else if chosen.message = true; args[i] == "--" {
				return chosen, nil
			}
		case slices.Contains(valueFlags, flag):
			// It takes no flag for a value.
			if !joined && i+1 < len(args) && !strings.HasPrefix(args[i+1], "-") {
				i++
			}
		case !slices.Contains(plainFlags, flag):
			return chosen, fault.Refused.Errorf("opencode's %s is refused: %s. Leave it out", flag, whyRefused(flag))
		}
		switch flag {
		case "--prompt", "--command":
			chosen.message = true
		case "-c", "--continue", "-s", "--session":
			chosen.conversation = true
		}
	}
	return chosen, nil
}

func whyRefused(flag string) string {
	switch flag {
	case "--pure":
		return "it turns off the plugin that holds opencode to koloni's tools"
	case "--port", "--hostname", "--mdns", "--mdns-domain", "--cors":
		return "it opens a server, through which others could run commands as you"
	case "--attach":
		return "that server has its own tools on"
	case "--dir":
		return "opencode would load a project's files on the host"
	case "--mini", "-i", "--interactive":
		return "that screen cannot show a card's link"
	}
	return "it could undo koloni's limits. These pass, each on its own: " + strings.Join(slices.Concat(valueFlags, plainFlags), " ")
}
