package opencode

import (
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/koloni-dev/koloni/agents"
)

// carriedKeys are those of the person's settings that are about the model, words and looks, or that the plugin narrows.
var carriedKeys = []string{
	"model", "small_model", "provider", "providers", "disabled_providers", "compaction", "attachment",
	"agent", "agents", "mode", "default_agent", "permission", "command", "commands", "instructions", "skills",
	"username", "logLevel", "theme", "keybinds", "tui",
}

// lock is the only provider that is enabled until the plugin has set the limits. opencode goes on without a plugin that fails.
const lock = "koloni-plugin-did-not-load"

// settings returns the opencode.json that takes the place of the person's.
func settings(o own) object {
	carried := maps.Clone(o.settings)
	maps.DeleteFunc(carried, func(key string, _ any) bool { return !slices.Contains(carriedKeys, key) })
	carried["enabled_providers"] = []string{lock}
	carried["plugin"], _ = o.loginPlugins()
	return carried
}

// secretPrefix starts the names of the variables that moveSecrets sets.
const secretPrefix = "KOLONI_OPENCODE_"

// moveSecrets takes the strings that may be keys out of settings, which are written to a file. It returns env with them, for opencode to fill in.
func moveSecrets(settings object, env agents.Env) agents.Env {
	holders := []any{settings["provider"], settings["providers"]}
	plugins, _ := settings["plugin"].([]any)
	for _, entry := range plugins {
		if withOptions, _ := entry.([]any); len(withOptions) > 1 {
			holders = append(holders, withOptions[1:])
		}
	}
	rewrite(holders, func(text string) string {
		if strings.Contains(text, "{env:") || strings.Contains(text, "{file:") {
			return text
		}
		// It fills variables into the raw text.
		name, quoted := secretPrefix+strconv.Itoa(len(env)), strings.TrimSpace(asJSON(text))
		env = append(env, name+"="+quoted[1:len(quoted)-1])
		return "{env:" + name + "}"
	})
	return env
}

// loginPlugins returns the npm packages that have the word auth in their names. Only running a plugin would tell more.
func (o own) loginPlugins() (entries []any, names []string) {
	login := regexp.MustCompile(`^(@[\w.-]+/)?(\w[\w.]*-)*o?auth(-[\w.-]+)?(@[\w.^~-]+)?$`)
	all, _ := o.settings["plugin"].([]any)
	entries = []any{}
	for _, entry := range all {
		name, _ := entry.(string)
		if withOptions, _ := entry.([]any); len(withOptions) > 0 {
			name, _ = withOptions[0].(string)
		}
		if login.MatchString(name) {
			entries, names = append(entries, entry), append(names, name)
		}
	}
	return entries, names
}

// asJSON encodes what cannot fail to be encoded. It escapes no more than it must, since opencode looks for {file:PATH} in the raw text.
func asJSON(value any) string {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value)
	return text.String()
}
