// Package gemini holds Google's Gemini CLI to koloni's tools.
package gemini

import (
	"slices"
	"strings"

	"github.com/koloni-dev/koloni/agents"
)

const (
	// toolPrefix comes before the names of koloni's tools.
	toolPrefix = "mcp_" + agents.ServerName + "_"
	// agentTool starts a sub-agent.
	agentTool = "invoke_agent"
)

// keptTools are those of its own that touch neither files nor network, besides agentTool.
var keptTools = []string{"activate_skill", "ask_user", "complete_task", "update_topic", "write_todos"}

// Client returns Gemini CLI.
func Client() agents.Client {
	return agents.Client{
		Name: "gemini", Package: "@google/gemini-cli", Tested: "0.72.0",
		Off:       []string{"its file, shell and web tools", "plan mode", "memory", "extensions", "your hooks", "other sub-agents"},
		On:        []string{"to-do lists", "questions to you", "skills", "the generalist sub-agent"},
		Providers: []agents.Provider{{Keys: []string{"GEMINI_API_KEY"}, Base: "https://generativelanguage.googleapis.com", BaseVariable: "GOOGLE_GEMINI_BASE_URL"}},
		ProbeArgs: []string{"--model=flash"},
		Plan:      plan, CheckHeadless: checkHeadless,
		Harmless: func(tool string) bool {
			return strings.HasPrefix(tool, toolPrefix) || tool == agentTool || slices.Contains(keptTools, tool)
		},
		Servers: servers,
	}
}
