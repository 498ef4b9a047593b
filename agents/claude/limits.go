package claude

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/koloni-dev/koloni/agents"
)

const (
	// callMS is a day, since a card may wait long. koloni has its own limits.
	callMS = "86400000"
	// hookS leaves time to put a turn's work away.
	hookS        = 600
	briefingName = "subagent.json"
	// mostBriefingBytes is under the 10,000 characters past which a hook's words go to a file.
	mostBriefingBytes = 9000
)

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
	show := func(name string) string {
		return agents.ShellCommand([]string{"cat", filepath.Join(setup.Private, name)})
	}
	hooks := object{
		"SubagentStart": hook("", show(briefingName)),
		// The probe sees neither sub-agents nor the tools that an account turns on.
		"PreToolUse":     hook("^(?!"+toolPrefix+"|("+strings.Join(keptTools, "|")+")$)", refuse),
		"WorktreeCreate": hook("", refuse),
	}
	if setup.StartHook != nil {
		end := hook("", agents.ShellCommand(setup.EndHook))
		hooks["UserPromptSubmit"], hooks["Stop"], hooks["StopFailure"] = hook("", agents.ShellCommand(setup.StartHook)), end, end
	}
	return object{
		"permissions": object{
			"allow": []string{toolPrefix + "*", "Skill", "Agent"},
			"deny":  slices.Concat(hostTools, []string{"Agent(isolation:*)", "Agent(statusline-setup)", "Agent(claude-code-guide)"}),
			// The other modes would ask a second time, or have a model judge each call.
			"defaultMode": "default", "disableAutoMode": "disable", "disableBypassPermissionsMode": "disable",
		},
		"hooks":          hooks,
		"statusLine":     object{"type": "command", "command": show(statusName), "refreshInterval": 1},
		"enabledPlugins": object{"cc-plugin-plugin-authoring@builtin": false}, "crossSessionInbound": "refuse",
		"disableAllHooks": false, "disableSkillShellExecution": true, "disableRemoteControl": true, "disableWorkflows": true,
		"syncClaudeAiPlugins": false, "syncClaudeAiSkills": false,
	}
}

// subagentBriefing is a hook's output. Sub-agents get no part of the system prompt, and the flag that adds to theirs works only with --print.
func subagentBriefing(context string) object {
	if len(context) > mostBriefingBytes {
		context = "You reach the project only through koloni's tools, whose paths are relative to it. The folder that this program was started in is " +
			"an empty stand-in. First read the project's AGENTS.md and CLAUDE.md with read_file, where it has them, and follow them."
	}
	return object{"hookSpecificOutput": object{"hookEventName": "SubagentStart", "additionalContext": context}}
}
