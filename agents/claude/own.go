package claude

import (
	"cmp"
	"encoding/json"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/koloni-dev/koloni/agents"
	"github.com/koloni-dev/koloni/internal/fault"
)

type object = map[string]any

// own is what the person has set up in Claude Code.
type own struct {
	dir string
	// state is their .claude.json, with the account and the MCP servers.
	state, settings object
	// env includes the variables of their settings.
	env agents.Env
}

func readOwn(person agents.Person) (own, error) {
	moved := person.Env.Get("CLAUDE_CONFIG_DIR")
	o := own{dir: cmp.Or(moved, filepath.Join(person.Home, ".claude")), env: person.Env}
	state, settings := o.stateFile(person), filepath.Join(o.dir, "settings.json")
	if err := person.CheckOwn(state, settings); err != nil {
		return o, err
	}
	err := cmp.Or(agents.ReadSettings(state, &o.state), agents.ReadSettings(settings, &o.settings))
	for _, key := range loginCommands {
		if command, _ := o.settings[key].(string); person.AgentsWrite(command) {
			return o, fault.Refused.Errorf("%s in %s names a place where agents can write, and claude would run it on the host. Move that program out of the project", key, settings)
		}
	}
	for _, file := range []object{o.state, o.settings} {
		variables, _ := file["env"].(object)
		for _, name := range slices.Sorted(maps.Keys(variables)) {
			// The launch has taken out of PATH what an agent can write.
			if name != "PATH" {
				safe, _ := person.Guarded(agents.Env{name + "=" + asText(variables[name])})
				o.env = o.env.With(safe...)
			}
		}
	}
	return o, err
}

func (o own) stateFile(person agents.Person) string {
	return filepath.Join(cmp.Or(person.Env.Get("CLAUDE_CONFIG_DIR"), person.Home), stateName)
}

// asText takes a number or a truth value for its text, as Claude Code does.
func asText(value any) string {
	if text, is := value.(string); is {
		return text
	}
	text, _ := json.Marshal(value) // It came from JSON.
	return string(text)
}

// loginCommands are the settings that carry over although they run on the host.
var loginCommands = []string{"apiKeyHelper", "awsAuthRefresh", "awsCredentialExport", "gcpAuthRefresh", "proxyAuthHelper", "customHeadersHelper", "otelHeadersHelper"}

// keptSettings are about the login, the model and the looks. The rest could load code or give tools.
var keptSettings = []string{
	"forceLoginMethod", "forceLoginOrgUUID", "forceLoginGatewayUrl",
	"model", "fallbackModel", "availableModels", "modelOverrides", "modelPicker", "modelSettings", "effortLevel", "alwaysThinkingEnabled", "fastMode",
	"autoCompactEnabled", "autoCompactWindow", "cleanupPeriodDays", "language", "outputStyle", "attribution", "includeCoAuthoredBy", "skillOverrides",
	"theme", "tui", "editorMode", "verbose", "viewMode", "showThinkingSummaries", "spinnerTipsEnabled", "spinnerVerbs", "prefersReducedMotion",
	"syntaxHighlightingDisabled", "preferredNotifChannel",
}

func (o own) carriedSettings() object {
	kept := object{}
	for _, key := range slices.Concat(loginCommands, keptSettings) {
		if value, set := o.settings[key]; set {
			kept[key] = value
		}
	}
	if o.loginKey() != "" {
		kept["apiKeyHelper"] = `printf %s "$` + keyVariable + `"`
	}
	return kept
}

// loginKey returns the API key that /login left in the state, unless another login comes before it.
// It goes by a variable, since a copy in a file would outlast a launch that is killed.
func (o own) loginKey() string {
	if o.settings["apiKeyHelper"] != nil || o.env.Get("CLAUDE_CODE_OAUTH_TOKEN") != "" || o.env.Get("ANTHROPIC_AUTH_TOKEN") != "" {
		return ""
	}
	key, _ := o.state["primaryApiKey"].(string)
	return key
}

// carriedState knows of no project but dir, which it trusts.
func (o own) carriedState(dir string) object {
	state := object{}
	maps.Copy(state, o.state)
	for _, key := range []string{"primaryApiKey", "mcpServers", "env", "autoConnectIde", "claudeInChromeDefaultEnabled", "remoteControlAtStartup", "githubRepoPaths"} {
		delete(state, key)
	}
	state["hasCompletedOnboarding"] = true
	state["projects"] = object{dir: object{"hasTrustDialogAccepted": true, "hasCompletedProjectOnboarding": true}}
	return state
}

// keptVariables are how the names start, after CLAUDE_CODE_, that are about the login, the provider and the model.
var keptVariables = []string{
	"OAUTH_", "API_KEY_", "CLIENT_CERT", "CLIENT_KEY", "CERT_STORE", "PROXY_", "ENABLE_PROXY_AUTH_HELPER", "CUSTOM_HEADERS_", "ENABLE_GATEWAY_",
	"USE_ANTHROPIC_", "USE_BEDROCK", "USE_FOUNDRY", "USE_GATEWAY", "USE_MANTLE", "USE_VERTEX",
	"SKIP_ANTHROPIC_", "SKIP_BEDROCK_", "SKIP_FOUNDRY_", "SKIP_MANTLE_", "SKIP_VERTEX_",
	"MAX_", "EFFORT_LEVEL", "SUBAGENT_MODEL", "AUTO_COMPACT_", "EXTRA_BODY", "ATTRIBUTION_HEADER", "ENABLE_TELEMETRY", "OTEL_", "ACCESSIBILITY", "DISABLE_",
}

// carriedEnv leaves out Claude Code's other variables, of which there are hundreds: some load plugins, add tools or turn hooks off.
func (o own) carriedEnv() agents.Env {
	return slices.DeleteFunc(slices.Clone(o.env), func(variable string) bool {
		return strings.HasPrefix(variable, "CLAUDE") &&
			!slices.ContainsFunc(keptVariables, func(start string) bool { return strings.HasPrefix(variable, "CLAUDE_CODE_"+start) })
	})
}
