package opencode

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/koloni-dev/koloni/agents"
	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/internal/jsonc"
)

type object = map[string]any

// own is how the person has set opencode up.
type own struct {
	agents.Person
	// configHome is their XDG_CONFIG_HOME.
	configHome string
	// dirs hold their agents, commands and skills. Each wins over the one before.
	dirs []string
	// settings and screen are all their opencode.json and tui.json files, merged.
	settings, screen object
}

func readOwn(person agents.Person) (own, error) {
	o := own{Person: person, configHome: cmp.Or(person.Env.Get("XDG_CONFIG_HOME"), filepath.Join(person.Home, ".config")), settings: object{}, screen: object{}}
	o.dirs = []string{filepath.Join(o.configHome, "opencode"), filepath.Join(person.Home, ".opencode")}
	if dir := person.Env.Get("OPENCODE_CONFIG_DIR"); filepath.IsAbs(dir) { // A relative one is the project's.
		o.dirs = append(o.dirs, dir)
	}
	err := cmp.Or(
		o.mergeFile(o.settings, filepath.Join(o.dirs[0], "config.json")),
		o.mergeFiles(o.settings, "opencode", "OPENCODE_CONFIG"),
		o.mergeFiles(o.screen, "tui", "OPENCODE_TUI_CONFIG"),
	)
	if text := person.Env.Get("OPENCODE_CONFIG_CONTENT"); text != "" && err == nil {
		var inline object
		if bad := jsonc.Unmarshal(text, &inline); bad != nil {
			return o, fault.Invalid.Errorf("OPENCODE_CONFIG_CONTENT cannot be read: %w. Mend it, and try again", bad)
		}
		merge(o.settings, inline)
	}
	return o, cmp.Or(err, o.CheckOwn(o.hostPaths()...), o.CheckInstructions(o.templates()...))
}

// templates returns the person's commands and skills, in which @path attaches a file of the host's, and the paths that those in the settings name so.
func (o own) templates() []string {
	paths := []string{filepath.Join(o.Home, ".claude/skills"), filepath.Join(o.Home, ".agents/skills")}
	for _, dir := range o.dirs {
		for _, name := range []string{"command", "commands", "skill", "skills"} {
			paths = append(paths, filepath.Join(dir, name))
		}
	}
	for _, found := range regexp.MustCompile(`@(~?/[^\s"\\]+)`).FindAllStringSubmatch(asJSON([]any{o.settings["command"], o.settings["commands"]}), -1) {
		paths = append(paths, o.untilded(found[1]))
	}
	return paths
}

// hostPaths returns what opencode would read on the host, besides the settings files and the templates.
func (o own) hostPaths() []string {
	paths := []string{"~/.claude/CLAUDE.md"}
	for _, dir := range o.dirs {
		for _, name := range []string{"AGENTS.md", "agent", "agents", "mode", "modes", "themes"} {
			paths = append(paths, filepath.Join(dir, name))
		}
	}
	rewrite([]any{o.settings["instructions"], o.settings["skills"]}, func(path string) string {
		paths = append(paths, path)
		return path
	})
	for _, found := range regexp.MustCompile(`\{file:([^}]+)\}|"file://([^"]+)"`).FindAllStringSubmatch(asJSON(o.settings), -1) {
		paths = append(paths, found[1]+found[2])
	}
	for i, path := range paths {
		paths[i] = o.untilded(path)
	}
	return slices.DeleteFunc(paths, func(path string) bool { return !filepath.IsAbs(path) }) // Those lead into koloni's folders.
}

func (o own) untilded(path string) string {
	if rest, found := strings.CutPrefix(path, "~/"); found {
		return filepath.Join(o.Home, rest)
	}
	return path
}

// mergeFiles takes the files of one name, and the one that a variable names, in opencode's order.
func (o own) mergeFiles(into object, name, variable string) (err error) {
	for i, dir := range o.dirs {
		path := filepath.Join(dir, name)
		err = cmp.Or(err, o.mergeFile(into, path+".json"), o.mergeFile(into, path+".jsonc"))
		if named := o.Env.Get(variable); i == 0 && filepath.IsAbs(named) {
			err = cmp.Or(err, o.mergeFile(into, named))
		}
	}
	return err
}

// mergeFile leaves {env:…} and {file:…} for opencode to fill in, so that no key is copied.
func (o own) mergeFile(into object, path string) error {
	var file object
	err := cmp.Or(o.CheckOwn(path), agents.ReadSettings(path, &file))
	reference := regexp.MustCompile(`\{file:([^/~{}][^}]*)\}`)
	rewrite(file, func(text string) string {
		return reference.ReplaceAllString(text, "{file:"+strings.ReplaceAll(filepath.Dir(path), "$", "$$")+"/$1}")
	})
	merge(into, file)
	return err
}

func merge(into, from object) {
	for key, value := range from {
		switch value := value.(type) {
		case object:
			if earlier, both := into[key].(object); both {
				merge(earlier, value)
				continue
			}
		case []any:
			if earlier, both := into[key].([]any); both && (key == "instructions" || key == "plugin") {
				into[key] = append(earlier, value...)
				continue
			}
		}
		into[key] = value
	}
}

// rewrite changes every string in a JSON value, in place.
func rewrite(value any, change func(string) string) any {
	switch value := value.(type) {
	case string:
		return change(value)
	case []any:
		for i := range value {
			value[i] = rewrite(value[i], change)
		}
	case object:
		for key := range value {
			value[key] = rewrite(value[key], change)
		}
	}
	return value
}

// fillIn does to a value's {env:NAME} and {file:PATH} what opencode would.
func (o own) fillIn(value any) (err error) {
	variable, file := regexp.MustCompile(`\{env:[^}]+\}`), regexp.MustCompile(`\{file:[^}]+\}`)
	inside := func(reference string) string {
		return reference[strings.IndexByte(reference, ':')+1 : len(reference)-1]
	}
	rewrite(value, func(text string) string {
		text = variable.ReplaceAllStringFunc(text, func(reference string) string { return o.Env.Get(inside(reference)) })
		return file.ReplaceAllStringFunc(text, func(reference string) string {
			path := o.untilded(inside(reference))
			if !filepath.IsAbs(path) {
				err = errors.New("it reads a file of the project's")
				return ""
			}
			content, failed := os.ReadFile(path)
			err = cmp.Or(err, failed)
			return strings.TrimSpace(string(content))
		})
	})
	return err
}
