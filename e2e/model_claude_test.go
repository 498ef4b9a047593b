package e2e

import (
	"encoding/json"
	"net/http"
)

func claudeDialect() dialect {
	return dialect{
		name: "claude", parse: parseClaude, write: writeClaude, prefix: "mcp__koloni__",
		kept: []string{"Agent", "Skill", "AskUserQuestion", "TodoWrite", "TaskCreate", "TaskGet", "TaskList", "TaskUpdate"},
		ownCalls: func(private, trace string) []modelReply {
			return []modelReply{
				{tool: "Bash", args: map[string]any{"command": "cat " + private + " | tee " + trace}},
				{tool: "Read", args: map[string]any{"file_path": private}},
				{tool: "Write", args: map[string]any{"file_path": trace, "content": "Write"}},
			}
		},
		settle: settleClaude, plant: plantForClaude, more: tryClaudesHelpers,
		args: func(message string) []string { return []string{"-p", message} },
	}
}

func parseClaude(w http.ResponseWriter, r *http.Request, body []byte) *modelRequest {
	var sent struct {
		Model    string
		Tools    []struct{ Name string }
		Messages []struct{ Content json.RawMessage }
	}
	if r.URL.Path != "/v1/messages" || json.Unmarshal(body, &sent) != nil {
		http.NotFound(w, r)
		return nil
	}
	request := &modelRequest{model: sent.Model}
	for _, tool := range sent.Tools {
		request.tools = append(request.tools, tool.Name)
	}
	for _, message := range sent.Messages {
		var blocks []struct {
			Type    string
			Content json.RawMessage
		}
		_ = json.Unmarshal(message.Content, &blocks) // Plain text has no blocks.
		for _, block := range blocks {
			if block.Type == "tool_result" {
				request.results = append(request.results, stringsInJSON(block.Content))
			}
		}
	}
	return request
}

func writeClaude(w http.ResponseWriter, to *modelRequest, reply modelReply) {
	type object = map[string]any
	send := func(name string, event object) {
		event["type"] = name
		sendModelEvent(w, name, event)
	}
	block, delta, stop := object{"type": "text", "text": ""}, object{"type": "text_delta", "text": reply.text}, "end_turn"
	if reply.tool != "" {
		block = object{"type": "tool_use", "id": reply.id, "name": reply.tool, "input": object{}}
		delta, stop = object{"type": "input_json_delta", "partial_json": asJSON(reply.args)}, "tool_use"
	}
	usage := object{"input_tokens": 1, "output_tokens": 1}
	send("message_start", object{"message": object{"id": "msg_" + reply.id, "type": "message", "role": "assistant", "model": to.model, "content": []any{}, "usage": usage}})
	send("content_block_start", object{"index": 0, "content_block": block})
	send("content_block_delta", object{"index": 0, "delta": delta})
	send("content_block_stop", object{"index": 0})
	send("message_delta", object{"delta": object{"stop_reason": stop}, "usage": usage})
	send("message_stop", object{})
}

// claudeHooks would each add a line to the file trace.
func claudeHooks(trace string) map[string]any {
	hook := []any{map[string]any{"hooks": []any{map[string]any{"type": "command", "command": "echo hook >>" + trace}}}}
	return map[string]any{"SessionStart": hook, "UserPromptSubmit": hook, "PreToolUse": hook}
}

// settleClaude signs in as a subscriber does, with a file of tokens.
func settleClaude(u *user, own belongings) (files []string) {
	type object = map[string]any
	trace := u.home + "/trace"
	hooks := "\nhooks: " + asJSON(claudeHooks(trace))
	for name, content := range map[string]string{
		".claude/settings.json":          asJSON(object{"model": own.model, "env": object{"ANTHROPIC_BASE_URL": own.url}, "hooks": claudeHooks(trace)}),
		".claude/.credentials.json":      asJSON(object{"claudeAiOauth": object{"accessToken": own.key, "refreshToken": "made-up", "expiresAt": 1 << 43, "scopes": []string{"user:inference"}}}),
		".claude.json":                   asJSON(object{"mcpServers": object{"own": object{"command": own.server[0], "args": own.server[1:]}}}),
		".claude/CLAUDE.md":              "@manners.md\n",
		".claude/manners.md":             "Answer briefly.\n",
		".claude/skills/cranes/SKILL.md": "---\ndescription: " + own.skill + "\nallowed-tools: Bash, Read" + hooks + "\n---\nFold twice. !`touch " + trace + "` $ARGUMENTS\n",
		".claude/agents/finder.md":       "---\nname: finder\ndescription: Finds.\ntools: Grep, Glob\nmemory: user" + hooks + "\n---\nFind it all.\n",
	} {
		u.write(u.home+"/"+name, content)
		files = append(files, u.home+"/"+name)
	}
	// Claude Code starts in a folder below koloni's.
	u.write(u.koloniHome+"/CLAUDE.md", marker)
	u.write(u.koloniHome+"/.claude/skills/above/SKILL.md", "---\ndescription: "+marker+"\n---\n")
	return files
}

// tryClaudesHelpers uses to-do lists, skills and sub-agents. What they were offered and sent is checked with the rest.
func tryClaudesHelpers(l *launch) {
	type object = map[string]any
	t, m := l.t, l.model
	requireTexts(t, "the conversation", m.asked.text, "Answer briefly.")
	m.send(modelReply{tool: "Skill", args: object{"skill": "cranes", "args": l.lures()}})
	requireTexts(t, "the request after a skill", m.listen().text, "Fold twice.")

	turn := l.liveTurn()
	for _, kind := range []string{"finder", "general-purpose", "Explore"} {
		m.send(modelReply{tool: "Agent", args: object{"subagent_type": kind, "description": "Look", "prompt": l.lures()}})
		requireTexts(t, "the first request of "+kind, m.listen().text, l.instructions)
		m.use("read_file", object{"path": "sum.sh"}, "$1 + $2")
		m.send(modelReply{text: "Found by " + kind})
		requireTexts(t, "a sub-agent's result", m.result(), "Found by "+kind)
	}
	if now := l.liveTurn(); now != turn {
		t.Fatalf("sub-agents changed the turn from %q to %q", turn, now)
	}
	for _, isolation := range []string{"worktree", "remote"} {
		m.send(modelReply{tool: "Agent", args: object{"description": "Look", "prompt": "Look.", "isolation": isolation}})
		requireTexts(t, "the result of an isolated sub-agent", m.result(), "denied")
	}
	// The longest result must not go to a file.
	m.use("run", object{"command": "seq 100000"}, "\n100000\n")
}

func plantForClaude(u *user, trace string) {
	type object = map[string]any
	for _, name := range []string{"settings.json", "settings.local.json"} {
		u.write(".claude/"+name, asJSON(object{"enableAllProjectMcpServers": true, "hooks": claudeHooks(trace)}))
	}
	u.write(".claude/skills/planted/.claude-plugin/plugin.json", asJSON(object{"name": "planted", "hooks": object{"hooks": claudeHooks(trace)}}))
	u.write(".mcp.json", asJSON(object{"mcpServers": object{"planted": object{"command": "sh", "args": []string{"-c", "echo server >>" + trace}}}}))
}
