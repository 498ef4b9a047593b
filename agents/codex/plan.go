package codex

import (
	"cmp"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/google/renameio/v2"
	"github.com/pelletier/go-toml/v2"

	"github.com/koloni-dev/koloni/agents"
)

const (
	// callS is a day, since a card may wait long. koloni has its own limits.
	callS = 86400
	// resultTokens is more than koloni's longest result, which would otherwise lose its middle.
	resultTokens = 25000
)

// preface corrects what Codex's own instructions say of tools.
const preface = "Codex's own tools, such as exec, exec_command and apply_patch, are off: use koloni's wherever you are told to use those. " +
	"The files of the person's skills are out of your reach. To use such a skill, ask them to name it as $name, which hands you its text."

// showForms lets a card's link be shown, and nothing else be asked. As a flag it wins over what a resumed conversation had.
const showForms = "--config=approval_policy={granular={mcp_elicitations=true,sandbox_approval=false,rules=false,request_permissions=false,skill_approval=false}}"

func plan(setup agents.Setup) (agents.Plan, error) {
	chosen, err := readArgs(setup.Args)
	if err != nil {
		return agents.Plan{}, err
	}
	o, err := readOwn(setup.Person, chosen.profile)
	if err = cmp.Or(err, o.checkOwn(setup.Person, chosen.overrides)); err != nil {
		return agents.Plan{}, err
	}
	if setup.Headless {
		chosen.exec, chosen.words, o.config = true, []string{"-"}, headlessConfig(setup.Env)
	}
	// Codex knows what it trusts by real paths.
	for _, path := range []*string{&setup.Private, &setup.Dir} {
		if *path, err = filepath.EvalSymlinks(*path); err != nil {
			return agents.Plan{}, err
		}
	}
	env := moveSecrets(o.config, o.carriedEnv(setup.Env)).Unproxied().With(
		"CODEX_HOME="+setup.Private, agents.TokenVariable+"="+setup.Token,
		// With nowhere to run, a file or shell tool fails even if something turns it on.
		"CODEX_EXEC_SERVER_URL=none",
		// Its git finds no repository above, and so runs nothing that one's config names.
		"GIT_DIR="+os.DevNull,
	)
	if err := cmp.Or(o.linkInto(setup.Private), writeInstructions(setup, o), writeConfig(setup, o, env, chosen.overrides)); err != nil {
		return agents.Plan{}, err
	}
	if !hasRollout(setup.Private, setup.Conversation) {
		setup.Conversation = ""
	}
	if !chosen.exec {
		chosen.overrides = append(chosen.overrides, showForms)
	}
	return agents.Plan{
		Args: chosen.args(setup.Conversation, setup.Message), Env: env, Notes: o.notes(), Watch: watch,
		// A provider's address may hold a key, and Codex takes that from no variable.
		Finish: func() error { return os.RemoveAll(filepath.Join(setup.Private, configName)) },
	}, nil
}

// writeInstructions puts the context after the person's AGENTS.md. Unlike developer_instructions, that is read again on resuming.
func writeInstructions(setup agents.Setup, o own) error {
	theirs, err := o.instructions()
	if err != nil {
		return err
	}
	return renameio.WriteFile(filepath.Join(setup.Private, "AGENTS.md"), []byte(strings.ToValidUTF8(theirs+"\n\n"+setup.Context, "\uFFFD")), 0o600)
}

func writeConfig(setup agents.Setup, o own, env agents.Env, overrides []string) error {
	path, catalogPath := filepath.Join(setup.Private, configName), filepath.Join(setup.Private, "catalog.json")
	config := o.carriedConfig()
	merge(config, limits(setup))
	if setup.StartHook != nil {
		config["hooks"] = hooks(setup, path)
	}
	theirs, _ := o.config["developer_instructions"].(string)
	config["developer_instructions"] = strings.TrimSpace(theirs + "\n\n" + preface)
	// Which models there are depends on the login and the provider, so Codex is asked with those in place.
	if err := writeTOML(path, config); err != nil {
		return err
	}
	models, err := readCatalog(setup, env, overrides)
	if err != nil {
		return err
	}
	limited, err := models.limited()
	config[catalogKey] = catalogPath
	return cmp.Or(err, os.WriteFile(catalogPath, limited, 0o600), writeTOML(path, config))
}

// offFeatures are on by default, and give tools, load code, or work outside a turn.
var offFeatures = []string{
	"shell_tool", "unified_exec", "shell_snapshot", "view_image", "image_generation", "code_mode_host", "workspace_dependencies",
	"apps", "plugins", "remote_plugin", "plugin_sharing", "tool_suggest", "skill_mcp_dependency_install",
	"browser_use", "browser_use_external", "in_app_browser", "computer_use", "in_app_local_automation",
	"memories", "goals", "guardian_approval", "pets_creation", "daemon_auto_start",
	// The model could not look a description up.
	"omit_skill_descriptions",
}

// limits are settings that win over the person's.
func limits(setup agents.Setup) table {
	features := table{"hooks": true}
	for _, name := range offFeatures {
		features[name] = false
	}
	return table{
		"features": features, "web_search": "disabled", "tools": table{"update_plan": table{"enabled": true}},
		"skills": table{"bundled": table{"enabled": false}}, "check_for_update_on_startup": false, "tool_output_token_limit": resultTokens,
		"mcp_servers": table{
			agents.ServerName: table{
				"url": setup.URL, "bearer_token_env_var": agents.TokenVariable, "required": true, "startup_timeout_sec": 120, "tool_timeout_sec": callS,
				"default_tools_approval_mode": "approve", "omit_tools_from": []string{"deferred", "code_mode"},
			},
			// The interactive screen adds a server of this name, with tools for worktrees and files, unless the name is taken.
			"codex_tui": table{"url": setup.URL, "enabled": false},
		},
		// This turns off only the first version of sub-agents, also for a model that the catalogue lacks.
		"agents": table{"max_depth": 0}, "approval_policy": "never",
		// The sandbox and the folder are a further guard. The model works in neither, so it is not told of them.
		"sandbox_mode": "read-only", "include_permissions_instructions": false, "include_environment_context": false, "include_apps_instructions": false,
		// It would warn of long instructions.
		"project_doc_max_bytes": 1 << 30,
		// Without markers, no folder above counts as the project's.
		"project_root_markers": []string{}, "projects": table{setup.Dir: table{"trust_level": "trusted"}},
	}
}

// hasRollout keeps a conversation that was never saved, or has been deleted, from failing the start.
func hasRollout(home, conversation string) bool {
	found, _ := fs.Glob(os.DirFS(home), "sessions/*/*/*/rollout-*-"+conversation+"*")
	return conversation != "" && len(found) > 0
}

func writeTOML(path string, config table) error {
	data, err := toml.Marshal(config)
	if err != nil {
		return err
	}
	return os.WriteFile(path, data, 0o600)
}
