package agents

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/fault"
)

type baseFiles map[string]string

func (b baseFiles) BasePaths(context.Context) ([]string, error) {
	return slices.Sorted(maps.Keys(b)), nil
}

func (b baseFiles) ReadBase(_ context.Context, path string, most int) (string, error) {
	if len(b[path]) > most {
		return "", fault.TooLarge.Errorf("too long")
	}
	return b[path], nil
}

func TestAnUnwatchedModelGetsEachInstructionOnce(t *testing.T) {
	text, notes, err := BriefUnwatched(t.Context(), wire.Workspace{}, baseFiles{
		"AGENTS.md": "\ufeffTop. See @a/style.md, @../out and @missing", "CLAUDE.md": "\ufeffTop. See @a/style.md, @../out and @missing",
		"a/style.md": "Style. @../AGENTS.md", "a/CLAUDE.md": "Deeper.", "README.md": "Unnamed.",
		"GEMINI.md": "\xff\xfeU\x00", "b/AGENTS.md": strings.Repeat("x", mostInstructionBytes),
	})
	for want, times := range map[string]int{"\nTop.": 1, "Style.": 1, "Deeper.": 1, "Unnamed.": 0, "xxx": 0, "\xff": 0} {
		if got := strings.Count(text, want); got != times {
			t.Errorf("%q is there %d times, in:\n%s", want, got, text)
		}
	}
	if err != nil || len(notes) != 2 || !strings.Contains(notes[0], `"GEMINI.md" is not UTF-8`) || !strings.Contains(notes[1], "b/AGENTS.md") {
		t.Errorf("got %q, %v", notes, err)
	}

	many := baseFiles{}
	for i := range 2 * mostDeeperFiles {
		many[fmt.Sprintf("%d/AGENTS.md", i)] = "The same."
	}
	if _, notes, err := BriefUnwatched(t.Context(), wire.Workspace{}, many); err != nil || len(notes) != 1 {
		t.Errorf("past the limit on files, got %q, %v", notes, err)
	}
}
