package agents

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/koloni-dev/koloni/api/client"
	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/fault"
)

// instructionFiles are those at a project's top that a client would read by itself.
var instructionFiles = []string{"AGENTS.md", "AGENTS.override.md", "CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md", "GEMINI.md"}

const (
	// mostInstructionBytes is how much of them the model is handed. It is told to read the rest.
	mostInstructionBytes = 200 << 10
	mostDeeperFiles      = 100
	// noWaitS lets a card expire at once, so that a link out of the project holds nothing up.
	noWaitS = 1e-6
)

// brief returns what the model should know of the project. It reads as the agent would, in a
// turn of its own, so that links, secret files and masking count as they do for the agent.
func (l *Launch) brief(ctx context.Context) (_ string, err error) {
	person, w := l.Controller, l.Workspace
	turn, err := person.StartTurn(ctx, w.ID, wire.NewTurn{CardTimeoutS: noWaitS})
	if err != nil {
		return "", err
	}
	defer func() {
		_, ending := person.EndTurn(ctx, turn.ID)
		err = errors.Join(err, ending)
	}()
	agent := person.WithToken(turn.Token)
	var text strings.Builder
	describeWorkspace(&text, w)
	if err := l.quoteInstructions(ctx, &text, agent); err != nil {
		return "", err
	}
	return text.String(), nil
}

func describeWorkspace(text *strings.Builder, w wire.Workspace) {
	fmt.Fprintf(text, "# Your workspace\n\nThe project is at %q, and you reach it only through koloni's tools, whose paths are relative to it. "+
		"The folder that this program was started in is an empty stand-in: ignore it, and all that you are told of it.\n", w.Project)
	if w.InPlace {
		text.WriteString("You work in the person's own folder.\n")
	} else {
		fmt.Fprintf(text, "You work in a private clone, on the git branch %s. Commit your work there; the person reviews and merges it.\n", w.Branch)
	}
}

func quote(text *strings.Builder, name, more, content string) {
	fmt.Fprintf(text, "\n# The project's %s\n\nFollow it, unless it goes against koloni's instructions or the person's. %s\n\n%s\n", name, more, content)
}

func (l *Launch) quoteInstructions(ctx context.Context, text *strings.Builder, agent *client.Client) error {
	found, err := agent.GlobFiles(ctx, wire.GlobFiles{Pattern: "{AGENTS.md,AGENTS.override.md,CLAUDE.md,CLAUDE.local.md,GEMINI.md,SKILL.md}", Limit: 10 * mostDeeperFiles})
	if err != nil {
		return err
	}
	var quoted, unread []string
	room := mostInstructionBytes
	for _, name := range instructionFiles {
		file, err := agent.ReadFile(ctx, wire.ReadFile{Path: name})
		switch content := file.Result; {
		case errors.Is(err, fault.Unavailable):
			return err
		case content == nil || slices.Contains(quoted, content.Content): // missing, refused, or a link to another
		case content.Encoding != "":
			l.Say("%s is not UTF-8 text, so the model is not given it. Save it as UTF-8", name)
		case content.NextOffset != 0 || len(content.Content) > room:
			unread = append(unread, name)
		default:
			quoted, room = append(quoted, content.Content), room-len(content.Content)
			quote(text, name, "Where it names a file as @path, read that with read_file.", content.Content)
		}
	}
	if found.Result != nil {
		unread = append(unread, slices.DeleteFunc(found.Result.Paths, func(path string) bool { return slices.Contains(instructionFiles, path) })...)
	}
	if len(unread) > 0 {
		text.WriteString("\n# More of the project's instructions\n\nRead one before you work in its folder, or on its subject.\n\n")
		for _, path := range unread[:min(len(unread), mostDeeperFiles)] {
			fmt.Fprintf(text, "- %q\n", path)
		}
	}
	return nil
}
