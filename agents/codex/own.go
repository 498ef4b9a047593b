package codex

import (
	"cmp"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"github.com/koloni-dev/koloni/agents"
	"github.com/koloni-dev/koloni/internal/fault"
)

const (
	configName = "config.toml"
	storeKey   = "cli_auth_credentials_store"
)

type table = map[string]any

// part returns the table under a key, or nil.
func part(whole table, key string) table {
	found, _ := whole[key].(table)
	return found
}

// own is what the person has set up in Codex.
type own struct {
	dir, home string
	config    table
}

func ownDir(person agents.Person) string {
	return cmp.Or(person.Env.Get("CODEX_HOME"), filepath.Join(person.Home, ".codex"))
}

// readOwn lays the profile, if one is named, over the person's settings.
func readOwn(person agents.Person, profile string) (own, error) {
	dir, err := filepath.Abs(ownDir(person))
	o := own{dir: dir, home: person.Home, config: table{}}
	if err = cmp.Or(err, readTOML(person, filepath.Join(dir, configName), &o.config)); err != nil || profile == "" {
		return o, err
	}
	path, over := filepath.Join(dir, profile+"."+configName), table{}
	if _, err := os.Stat(path); err != nil {
		return o, fault.Invalid.Errorf("codex has no profile %q (%w). Name another", profile, err)
	}
	err = readTOML(person, path, &over)
	merge(o.config, over)
	return o, err
}

// readTOML changes nothing if the file is missing.
func readTOML(person agents.Person, path string, into any) error {
	if err := person.CheckOwn(path); err != nil {
		return err
	}
	data, err := os.ReadFile(path)
	if err == nil {
		err = toml.Unmarshal(data, into)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fault.Invalid.Errorf("%s cannot be read: %w. Mend it, and try again", path, err)
	}
	return nil
}

// merge lays one table over another, as Codex does with its layers.
func merge(base, over table) {
	for key, value := range over {
		below, isTable := base[key].(table)
		if above, bothAre := value.(table); isTable && bothAre {
			merge(below, above)
		} else {
			base[key] = value
		}
	}
}

// keptKeys are about the login, the model and the looks. The rest could load code or give tools.
var keptKeys = []string{
	"forced_login_method", "forced_chatgpt_workspace_id", "chatgpt_base_url", "openai_base_url",
	"model", "model_provider", "model_providers", "oss_provider", "service_tier", "personality",
	"model_reasoning_effort", "model_reasoning_summary", "model_verbosity", "plan_mode_reasoning_effort", "compact_prompt",
	"model_context_window", "model_auto_compact_token_limit", "model_auto_compact_token_limit_scope", "model_post_turn_compact_threshold_percent",
	"tui", "notice", "history", "file_opener", "disable_paste_burst", "hide_agent_reasoning", "show_raw_agent_reasoning", "analytics", "feedback", "otel",
}

// fileKeys are kept too, and name files.
var fileKeys = []string{"model_instructions_file", "experimental_compact_prompt_file", catalogKey}

// keptParts are the harmless keys of tables that are not kept whole. An agent's role is a layer of settings, which could turn tools on.
func keptParts() map[string][]string {
	return map[string][]string{
		"agents":   {"enabled", "max_threads", "max_concurrent_threads_per_session", "default_subagent_model", "default_subagent_reasoning_effort"},
		"features": {"respect_system_proxy", "prevent_idle_sleep", "secret_auth_storage", "fast_mode"},
		"skills":   {"config"},
	}
}

func (o own) carriedConfig() table {
	kept := only(o.config, keptKeys)
	kept[storeKey] = o.loginStore()
	for key, parts := range keptParts() {
		kept[key] = only(part(o.config, key), parts)
	}
	for _, key := range fileKeys {
		if path, set := o.config[key].(string); set {
			kept[key] = o.resolve(path)
		}
	}
	return kept
}

func only(whole table, keys []string) table {
	kept := table{}
	maps.Copy(kept, whole)
	maps.DeleteFunc(kept, func(key string, _ any) bool { return !slices.Contains(keys, key) })
	return kept
}

// resolve reads a path as Codex does in the person's settings.
func (o own) resolve(path string) string {
	if rest, inHome := strings.CutPrefix(path, "~/"); inHome {
		return filepath.Join(o.home, rest)
	} else if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(o.dir, path)
}

// instructions are those for all the person's projects.
func (o own) instructions() (string, error) {
	for _, name := range []string{"AGENTS.override.md", "AGENTS.md"} {
		data, err := os.ReadFile(filepath.Join(o.dir, name))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return "", err
		} else if text := strings.TrimSpace(string(data)); text != "" {
			return text, nil
		}
	}
	return "", nil
}

// linkInto makes links, not copies: a refresh of a copied login would sign the original out.
func (o own) linkInto(home string) error {
	skills := filepath.Join(home, "skills")
	if err := cmp.Or(os.RemoveAll(skills), os.Mkdir(skills, 0o700)); err != nil {
		return err
	}
	entries, err := os.ReadDir(o.dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	} else if len(entries) == 0 {
		return nil
	}
	names := []string{"auth.json", "auth.lock", ".env", "themes"}
	entries, _ = os.ReadDir(filepath.Join(o.dir, "skills")) // They may have none.
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), ".") { // Codex rewrites .system, which has its own.
			names = append(names, filepath.Join("skills", entry.Name()))
		}
	}
	for _, name := range names {
		link := filepath.Join(home, name)
		if err := cmp.Or(os.RemoveAll(link), os.Symlink(filepath.Join(o.dir, name), link)); err != nil {
			return err
		}
	}
	return nil
}

// keptVariables are about the login and the provider.
var keptVariables = []string{
	"CODEX_API_KEY", "CODEX_ACCESS_TOKEN", "CODEX_CA_CERTIFICATE", "CODEX_OSS_BASE_URL", "CODEX_OSS_PORT",
	"CODEX_REFRESH_TOKEN_URL_OVERRIDE", "CODEX_REVOKE_TOKEN_URL_OVERRIDE", "CODEX_TUI_DISABLE_KEYBOARD_ENHANCEMENT",
}

// carriedEnv leaves out Codex's other variables, some of which choose where commands run. A provider's key may have any name.
func (o own) carriedEnv(env agents.Env) agents.Env {
	kept := slices.Clone(keptVariables)
	for _, value := range part(o.config, "model_providers") {
		provider, _ := value.(table)
		kept = append(kept, strings.Fields(words([]any{provider["env_key"], provider["env_http_headers"]}))...)
	}
	return slices.DeleteFunc(slices.Clone(env), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return strings.HasPrefix(name, "CODEX_") && !slices.Contains(kept, name)
	})
}

// loginStore is where Codex looks for the person's login. With "auto" a refresh could move it out of their file.
func (o own) loginStore() string {
	store, _ := o.config[storeKey].(string)
	if _, err := os.Stat(filepath.Join(o.dir, "auth.json")); store == "" || store == "auto" && err == nil {
		return "file"
	}
	return store
}

// notes tell of what cannot carry over.
func (o own) notes() []string {
	if store := o.loginStore(); store == "keyring" || store == "auto" {
		return []string{`codex ties a login in the keyring to its home folder, so it asks you to sign in once for each workspace. ` +
			`To share one login, set ` + storeKey + ` = "file" and run: codex login`}
	}
	return nil
}
