// Package opencode holds opencode to koloni's tools.
package opencode

import (
	"slices"
	"strings"

	"github.com/koloni-dev/koloni/agents"
)

// toolPrefix comes before the names of koloni's tools.
const toolPrefix = agents.ServerName + "_"

// keptTools are those of its own that touch neither files nor network, once the plugin guards task.
var keptTools = []string{"question", "skill", "task", "todowrite"}

// Client returns opencode.
func Client() agents.Client {
	return agents.Client{
		Name: "opencode", Package: "opencode-ai", Tested: "1.19.5",
		Off:       []string{"its file, shell and web tools", "!commands", "your plugins and custom tools", "language servers", "formatters", "snapshots"},
		On:        []string{"to-do lists", "questions to you", "skills", "your agents and commands", "sub-agents"},
		Providers: providers(),
		Plan:      plan, CheckHeadless: checkHeadless,
		Harmless: func(tool string) bool {
			return strings.HasPrefix(tool, toolPrefix) || slices.Contains(keptTools, tool)
		},
		Servers: servers,
	}
}
