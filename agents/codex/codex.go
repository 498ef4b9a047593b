// Package codex holds OpenAI's Codex to koloni's tools. It runs on a home
// folder of koloni's, made from the person's at each start.
package codex

import (
	"slices"
	"strings"

	"github.com/koloni-dev/koloni/agents"
)

const toolPrefix = "mcp__" + agents.ServerName + "."

// keptTools touch neither files nor network. Resources are those of MCP servers, and koloni's is the only one.
var keptTools = []string{
	"update_plan", "list_mcp_resources", "list_mcp_resource_templates", "read_mcp_resource", "clock.curr_time", "clock.sleep",
	"request_user_input", "message_user.request_user_input", "request_user_input_async", "send_message_to_user_async", "send_user_message_async",
	"list_agent_models", "collaboration.spawn_agent", "collaboration.send_message", "collaboration.followup_task",
	"collaboration.wait_agent", "collaboration.interrupt_agent", "collaboration.list_agents",
}

// Client returns Codex.
func Client() agents.Client {
	return agents.Client{
		Name: "codex", Package: "@openai/codex", Tested: "0.177.4",
		Off:       []string{"its file, shell and web tools", "code mode", "image, browser and computer tools", "apps", "plugins", "hooks", "built-in skills", "memories", "goals"},
		On:        []string{"the plan", "sub-agents", "your AGENTS.md", "your skills, by $name"},
		Providers: []agents.Provider{openAI()},
		Plan:      plan, Servers: servers, CheckHeadless: checkHeadless,
		Harmless: func(tool string) bool {
			return strings.HasPrefix(tool, toolPrefix) || slices.Contains(keptTools, strings.TrimPrefix(tool, "functions."))
		},
	}
}
