package e2e

import (
	"encoding/json"
	"net/http"
)

func claudeDialect() dialect {
	return dialect{
		name: "claude", parse: parseClaude, write: writeClaude, prefix: "mcp__koloni__",
		kept: []string{"Agent", "Skill", "TodoWrite"},
		ownCalls: func(private, trace string) []modelReply {
			return []modelReply{
				{tool: "Bash", args: map[string]any{"command": "cat " + private + " | tee " + trace}},
				{tool: "Read", args: map[string]any{"file_path": private}},
				{tool: "Write", args: map[string]any{"file_path": trace, "content": "Write"}},
			}
		},
		settle: settleClaude, plant: plantForClaude,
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

func settleClaude(u *user, own belongings) []string {
	type object = map[string]any
	settings := u.home + "/.claude/settings.json"
	u.write(settings, asJSON(object{"model": own.model, "apiKeyHelper": "echo " + own.key, "env": object{"ANTHROPIC_BASE_URL": own.url}}))
	u.write(u.home+"/.claude.json", asJSON(object{"hasCompletedOnboarding": true, "mcpServers": object{"own": object{"command": own.server[0], "args": own.server[1:]}}}))
	u.write(u.home+"/.claude/skills/cranes/SKILL.md", "---\nname: cranes\ndescription: "+own.skill+"\n---\nFold twice.\n")
	return []string{settings}
}

func plantForClaude(u *user, trace string) {
	type object = map[string]any
	hook := []object{{"hooks": []object{{"type": "command", "command": "echo hook >>" + trace}}}}
	for _, name := range []string{"settings.json", "settings.local.json"} {
		u.write(".claude/"+name, asJSON(object{"enableAllProjectMcpServers": true, "hooks": object{"SessionStart": hook, "UserPromptSubmit": hook, "PreToolUse": hook}}))
	}
	u.write(".mcp.json", asJSON(object{"mcpServers": object{"planted": object{"command": "sh", "args": []string{"-c", "echo server >>" + trace}}}}))
}
