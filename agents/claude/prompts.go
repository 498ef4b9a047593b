package claude

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/koloni-dev/koloni/agents"
)

// linkedNames are in the person's folder, and hold only words and looks.
var linkedNames = []string{"CLAUDE.md", "rules", "output-styles", "keybindings.json", "themes"}

// keptFields are those of a skill, a command or a sub-agent that reach nothing. Others run hooks and
// MCP servers on the host, and "tools: Grep" gives a sub-agent that tool even if the session lacks it.
var keptFields = []string{
	"name", "description", "when_to_use", "argument-hint", "arguments", "disable-model-invocation", "user-invocable",
	"model", "effort", "context", "agent", "skills", "maxTurns", "color",
}

// deepestPrompt ends a circle of links.
const deepestPrompt = 4

// carryPrompts gives the folder to the instructions, skills, commands and sub-agents of the person's folder from.
// It leaves out, with a note, those that an agent could turn into a link to any file of the host's.
func carryPrompts(person agents.Person, from, to string) (notes []string, err error) {
	leftOut := func(why error) bool {
		if why != nil {
			notes = append(notes, "left out: "+why.Error())
		}
		return why != nil
	}
	for _, name := range linkedNames {
		source, link := filepath.Join(from, name), filepath.Join(to, name)
		if err = cmp.Or(err, os.RemoveAll(link)); !leftOut(person.CheckInstructions(source)) {
			err = cmp.Or(err, os.Symlink(source, link))
		}
	}
	for _, kind := range []struct{ folder, pattern string }{{"skills", "SKILL.md"}, {"commands", "*.md"}, {"agents", "*.md"}} {
		err = cmp.Or(err, os.RemoveAll(filepath.Join(to, kind.folder)))
		source, pattern := os.DirFS(filepath.Join(from, kind.folder)), kind.pattern
		for range deepestPrompt {
			names, _ := fs.Glob(source, pattern) // It follows links, and the pattern is sound.
			for _, name := range names {
				if !leftOut(person.CheckOwn(filepath.Join(from, kind.folder, name))) {
					err = cmp.Or(err, copyPrompt(source, name, filepath.Join(to, kind.folder, name)))
				}
			}
			pattern = "*/" + pattern
		}
	}
	return notes, err
}

func copyPrompt(source fs.FS, name, target string) error {
	if info, err := fs.Stat(source, name); errors.Is(err, fs.ErrNotExist) || err == nil && !info.Mode().IsRegular() {
		return nil
	}
	text, err := fs.ReadFile(source, name)
	if err != nil {
		return err
	}
	return cmp.Or(os.MkdirAll(filepath.Dir(target), 0o700), os.WriteFile(target, []byte(withKeptFields(string(text))), 0o600))
}

// withKeptFields goes by lines, since Claude Code also takes front matter that is not valid YAML.
// It always writes front matter, so that nothing in the rest can count as that.
func withKeptFields(text string) string {
	text = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(strings.TrimPrefix(text, "\ufeff"))
	first, rest, _ := strings.Cut(text, "\n")
	fields, body, closed := strings.Cut("\n"+rest, "\n---")
	if strings.TrimSpace(first) != "---" || !closed {
		fields, body = "", "\n"+text
	}
	var kept strings.Builder
	keeping := false
	for line := range strings.SplitSeq(fields, "\n") {
		if continues := line == "" || strings.ContainsRune(" \t-", rune(line[0])); !continues {
			key, _, _ := strings.Cut(line, ":")
			keeping = slices.Contains(keptFields, key)
		}
		if keeping {
			kept.WriteString(line + "\n")
		}
	}
	return "---\n" + cmp.Or(kept.String(), "{}\n") + "---" + body
}
