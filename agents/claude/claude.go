// Package claude holds Claude Code to koloni's tools. It runs on a settings
// folder of koloni's, made from the person's at each start.
package claude

import (
	"slices"
	"strings"

	"github.com/koloni-dev/koloni/agents"
)

const toolPrefix = "mcp__" + agents.ServerName + "__"

// keptTools touch neither files nor network. Task is Agent's older name, and which to-do tools there are depends on the model.
var keptTools = []string{"Agent", "Task", "Skill", "AskUserQuestion", "TodoWrite", "TaskCreate", "TaskGet", "TaskList", "TaskUpdate"}

// Client returns Claude Code.
func Client() agents.Client {
	return agents.Client{
		Name: "claude", Package: "@anthropic-ai/claude-code", Tested: "2.1.358",
		Off: []string{"its file, shell and web tools", "@file", "hooks", "plugins", "built-in skills", "memory", "background tasks"},
		On:  []string{"to-do lists", "sub-agents", "your CLAUDE.md, skills and commands"},
		Providers: []agents.Provider{{
			Keys: []string{"ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"}, Base: "https://api.anthropic.com", BaseVariable: "ANTHROPIC_BASE_URL",
		}},
		Plan: plan, Servers: servers, CheckHeadless: checkHeadless,
		Harmless: func(tool string) bool { return strings.HasPrefix(tool, toolPrefix) || slices.Contains(keptTools, tool) },
	}
}
