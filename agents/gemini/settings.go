package gemini

import (
	"fmt"
	"math"
	"slices"

	"github.com/koloni-dev/koloni/agents"
)

// subAgent is the one that works with whatever tools the main agent has.
const subAgent = "generalist"

type object = map[string]any

// settings are those of the folder that Gemini starts in. They win over the person's, and lose to
// an administrator's. A system file of koloni's would be skipped, since root does not own it.
func settings(s agents.Setup, o own) object {
	// Of its own tools Gemini makes only those on this list, and it asks about none that is on it.
	tools := append(slices.Clone(keptTools), "mcp_*")
	subAgents := !o.administered() // Only the policy tells one from another.
	if subAgents {
		tools = append(tools, agentTool)
	}
	off := object{"enabled": false}
	all := object{
		"tools": object{
			"core": tools, "confirmationRequired": []string{}, "discoveryCommand": "", "callCommand": "", "useRipgrep": false,
			// It would cut a long result, and name a file of the host's for the rest.
			"truncateToolOutputThreshold": 0,
		},
		"mcpServers": object{agents.ServerName: object{
			"url": s.URL, "type": "http", "headers": object{"Authorization": "Bearer ${" + agents.TokenVariable + "}"},
			"trust": true, "timeout": math.MaxInt32, // the longest that Node can wait, 24 days
		}},
		"hooksConfig": object{"enabled": true, "disabled": o.hookNames()},
		"context":     object{"includeDirectoryTree": false, "memoryBoundaryMarkers": []string{}, "loadMemoryFromIncludeDirectories": false},
		"agents":      object{"overrides": object{"browser_agent": off, "cli_help": off, "codebase_investigator": off}},
		"experimental": object{
			"enableAgents": subAgents, "autoMemory": false, "taskTracker": false, "worktrees": false, "extensionReloading": false,
			// These move results to files.
			"contextManagement": false, "generalistProfile": false, "powerUserProfile": false, "stressTestProfile": false,
			// This loop records no interrupt.
			"adk": object{"agentSessionInteractiveEnabled": false},
		},
		"general":  object{"plan": off, "checkpointing": off, "defaultApprovalMode": "default", "enableAutoUpdate": false, "enableAutoUpdateNotification": false},
		"security": object{"toolSandboxing": false},
		// An editor would tell the model of its open files, past koloni's masking.
		"ide": object{"enabled": false, "hasSeenNudge": true},
	}
	if s.StartHook != nil {
		all["hooks"] = object{"BeforeAgent": hook("koloni: start a turn", s.StartHook), "AfterAgent": hook("koloni: end the turn", s.EndHook)}
	}
	if s.Headless {
		all["security"].(object)["auth"] = object{"selectedType": "gemini-api-key"}
		all["privacy"] = object{"usageStatisticsEnabled": false}
	}
	return all
}

func hook(name string, command []string) []object {
	const timeoutMS = 30 * 60 * 1000 // The end of a turn waits for its work to be put away.
	return []object{{"hooks": []object{{"type": "command", "name": name, "command": agents.ShellCommand(command), "timeout": timeoutMS}}}}
}

// policy denies every other tool, in every approval mode. It ranks above all
// of the person's rules, and has the lowest priorities among an administrator's.
// It names no server: only koloni's is started, and Gemini's check of a write to a build file misspells the name.
func policy() string {
	const rules = `[[rule]]
toolName = "*"
mcpName = "*"
decision = "allow"
priority = 1

[[rule]]
toolName = %s
decision = "allow"
priority = 1

[[rule]]
toolName = %q
argsPattern = '\x00"agent_name":%[3]q\x00'
decision = "allow"
priority = 1

[[rule]]
toolName = "*"
decision = "deny"
priority = 0
denyMessage = "Use koloni's tools, or the sub-agent %[3]s."
`
	return fmt.Sprintf(rules, asJSON(keptTools), agentTool, subAgent)
}
