package claude

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/koloni-dev/koloni/agents"
)

const (
	stateName     = ".claude.json"
	tokenVariable = "KOLONI_MCP_TOKEN"
	// callMS is a day, since a card may wait long. koloni has its own limits.
	callMS = "86400000"
	// hookS leaves time to put a turn's work away.
	hookS = 600
)

func plan(setup agents.Setup) (agents.Plan, error) {
	chosen, err := readArgs(setup.Args)
	if err != nil {
		return agents.Plan{}, err
	}
	o, err := readOwn(setup.Person)
	if err != nil {
		return agents.Plan{}, err
	}
	dir, contextFile, serverFile := setup.Private, filepath.Join(setup.Private, "context.md"), filepath.Join(setup.Private, "koloni.json")
	server := object{"type": "http", "url": setup.URL, "headers": object{"Authorization": "Bearer ${" + tokenVariable + "}"}, "alwaysLoad": true}
	if err := cmp.Or(
		carryPrompts(o.dir, dir),
		os.WriteFile(contextFile, []byte(setup.Context), 0o600),
		os.WriteFile(filepath.Join(dir, statusName), nil, 0o600),
		writeJSON(serverFile, object{"mcpServers": object{agents.ServerName: server}}),
		writeJSON(filepath.Join(dir, "settings.json"), o.carriedSettings()),
		writeJSON(filepath.Join(dir, "limits.json"), limits(setup)),
		writeJSON(filepath.Join(dir, stateName), o.carriedState(setup.Dir)),
	); err != nil {
		return agents.Plan{}, err
	}

	// With "user" as the only source, nothing is loaded from the folder that it starts in, or from one above.
	args := []string{
		"--tools", strings.Join(keptTools, ","), "--mcp-config", serverFile, "--strict-mcp-config", "--no-chrome",
		"--setting-sources", "user", "--settings", filepath.Join(dir, "limits.json"),
		"--append-system-prompt-file", contextFile, "--append-subagent-system-prompt-file", contextFile, "--system-prompt-snapshot", "off",
	}
	if !chosen.conversation && hasTranscript(dir, setup.Conversation) {
		args = append(args, "--resume", setup.Conversation)
	}
	env := o.carriedEnv().With(
		"CLAUDE_CONFIG_DIR="+dir,
		// The login stays where it is, since a copy's refresh would sign the original out.
		"CLAUDE_SECURESTORAGE_CONFIG_DIR="+cmp.Or(o.env.Get("CLAUDE_SECURESTORAGE_CONFIG_DIR"), o.dir),
		// Its git finds no repository above, and so runs nothing that one's config names.
		"GIT_DIR="+os.DevNull,
		tokenVariable+"="+setup.Token,
	).With(limitingVariables...)
	if setup.Probe != "" {
		chosen.flags, chosen.message = []string{"--print"}, []string{"Hello."}
		env = env.With("ANTHROPIC_BASE_URL="+setup.Probe, "ANTHROPIC_API_KEY=made-up", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1")
	}
	if len(chosen.message) == 0 && setup.Message != "" {
		chosen.message = []string{setup.Message}
	}
	if args = append(args, chosen.flags...); len(chosen.message) > 0 {
		args = append(args, "--", strings.Join(chosen.message, " "))
	}
	return agents.Plan{
		Args: args, Env: env,
		Watch: func(ctx context.Context, turns agents.Turns) { watch(ctx, setup, turns) },
		// The state may hold an API key.
		Finish: func() error {
			return errors.Join(os.RemoveAll(filepath.Join(dir, stateName)), os.RemoveAll(filepath.Join(dir, "backups")))
		},
	}, nil
}

var limitingVariables = []string{
	"CLAUDE_CODE_DISABLE_FILE_MENTIONS=1", "CLAUDE_CODE_DISABLE_AUTO_MEMORY=1", "CLAUDE_CODE_DISABLE_BUNDLED_SKILLS=1",
	"CLAUDE_CODE_DISABLE_GIT_INSTRUCTIONS=1", "CLAUDE_CODE_DISABLE_ADVISOR_TOOL=1", "CLAUDE_CODE_DISABLE_AGENT_VIEW=1",
	"CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL=1", "CLAUDE_CODE_AUTO_CONNECT_IDE=false", "CLAUDE_CODE_IDE_SKIP_AUTO_INSTALL=1",
	"ENABLE_CLAUDEAI_MCP_SERVERS=false", "ENABLE_TOOL_SEARCH=false", "DISABLE_AUTOUPDATER=1",
	// Nothing outlives its turn.
	"CLAUDE_CODE_DISABLE_BACKGROUND_TASKS=1", "CLAUDE_CODE_DISABLE_CRON=1", "CLAUDE_CODE_MCP_AUTO_BACKGROUND_MS=0",
	"MCP_TOOL_TIMEOUT=" + callMS, "CLAUDE_CODE_MCP_TOOL_IDLE_TIMEOUT=" + callMS, "MCP_TIMEOUT=120000",
	// A result past this goes to a file, which the model could not read. koloni's instructions must not be cut either.
	"MAX_MCP_OUTPUT_TOKENS=100000", "CLAUDE_CODE_MAX_MCP_DESCRIPTION_LENGTH=20000",
}

// hostTools are denied by name too, so that a built-in sub-agent which lists one is not offered it.
var hostTools = []string{"Bash", "Read", "Edit", "Write", "Glob", "Grep", "WebFetch", "WebSearch"}

// limits are settings that win over the person's, and over what /config changes.
func limits(setup agents.Setup) object {
	hook := func(matcher, command string) []object {
		return []object{{"matcher": matcher, "hooks": []object{{"type": "command", "command": command, "timeout": hookS}}}}
	}
	const refuse = `echo "Only koloni's tools reach files and the network here." >&2; exit 2`
	start, end := hook("", agents.ShellCommand(setup.StartHook)), hook("", agents.ShellCommand(setup.EndHook))
	return object{
		"permissions": object{
			"allow": []string{toolPrefix + "*", "Skill", "Agent"},
			"deny":  slices.Concat(hostTools, []string{"Agent(isolation:*)", "Agent(statusline-setup)", "Agent(claude-code-guide)"}),
			// The other modes would ask a second time, or have a model judge each call.
			"defaultMode": "default", "disableAutoMode": "disable", "disableBypassPermissionsMode": "disable",
		},
		"hooks": object{
			"UserPromptSubmit": start, "Stop": end, "StopFailure": end,
			// The probe sees neither sub-agents nor the tools that an account turns on.
			"PreToolUse":     hook("^(?!"+toolPrefix+"|("+strings.Join(keptTools, "|")+")$)", refuse),
			"WorktreeCreate": hook("", refuse),
		},
		"statusLine":     object{"type": "command", "command": agents.ShellCommand([]string{"cat", filepath.Join(setup.Private, statusName)}), "refreshInterval": 1},
		"enabledPlugins": object{"cc-plugin-plugin-authoring@builtin": false}, "crossSessionInbound": "refuse",
		"disableAllHooks": false, "disableSkillShellExecution": true, "disableRemoteControl": true, "disableWorkflows": true,
		"syncClaudeAiPlugins": false, "syncClaudeAiSkills": false,
	}
}

// hasTranscript keeps a conversation that was never saved, or has been cleaned up, from failing the start.
func hasTranscript(dir, conversation string) bool {
	found, _ := fs.Glob(os.DirFS(dir), "projects/*/"+conversation+".jsonl")
	return conversation != "" && len(found) > 0
}

func writeJSON(path string, value any) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return os.WriteFile(path, data, 0o600)
}
