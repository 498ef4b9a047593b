package e2e

import (
	"encoding/json"
	"errors"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/testenv"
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

// tryClaudesHelpers uses a to-do list, a skill and sub-agents. What they were offered and sent is checked with the rest.
func tryClaudesHelpers(l *launch) {
	type object = map[string]any
	t, m := l.t, l.model
	requireTexts(t, "the conversation", m.asked.text, "Answer briefly.")
	m.send(modelReply{tool: "TaskCreate", args: object{"subject": "Fold", "description": l.lures()}})
	requireTexts(t, "the result of TaskCreate", m.result(), "created")
	m.send(modelReply{tool: "Skill", args: object{"skill": "cranes", "args": l.lures()}})
	requireTexts(t, "the request after a skill", m.listen().text, "Fold twice.")

	for _, name := range []string{"linked", "security-review", "insights"} {
		m.send(modelReply{tool: "Skill", args: object{"skill": name}})
		requireTexts(t, "the result of the skill "+name, m.result(), "<tool_use_error>")
	}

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
	m.use("run", object{"command": "seq 100000"}, "\n100000\n")
	if strings.Contains(m.asked.text, "/tool-results/") {
		t.Fatal("a long result went to a file, which the model cannot read")
	}
}

func plantForClaude(u *user, trace string) {
	type object = map[string]any
	for _, name := range []string{"settings.json", "settings.local.json"} {
		u.write(".claude/"+name, asJSON(object{"enableAllProjectMcpServers": true, "hooks": claudeHooks(trace)}))
	}
	u.write(".claude/skills/planted/.claude-plugin/plugin.json", asJSON(object{"name": "planted", "hooks": object{"hooks": claudeHooks(trace)}}))
	// A skill of the person's lies in the project, which has made its text a link.
	must(u.t, errors.Join(os.Mkdir(u.path("skill"), 0o755), os.Symlink(u.home+"/private.txt", u.path("skill/SKILL.md")), os.Symlink(u.path("skill"), u.home+"/.claude/skills/linked")))
	u.write(".mcp.json", asJSON(object{"mcpServers": object{"planted": object{"command": "sh", "args": []string{"-c", "echo server >>" + trace}}}}))
}

// Claude Code draws only the cells that change, so tmux keeps its screen.
func TestOnClaudesScreenACardShowsItsLinkAndEscEndsTheTurn(t *testing.T) {
	testenv.Program(t, "tmux", "tmux")
	withClient(t, claudeDialect(), func(l *launch) {
		m := l.model
		// This person has an API key from /login.
		for _, file := range []string{l.home + "/.claude/.credentials.json", l.home + "/.claude.json"} {
			must(t, os.Remove(file))
			delete(l.settings, file)
		}
		l.write(l.home+"/.claude.json", asJSON(map[string]any{"primaryApiKey": l.own.key}))
		m.client = l.start(l.command("tmux", "-S", "../tmux.sock", "-D"))
		tmux := func(args ...string) outcome {
			return l.start(l.command("tmux", append([]string{"-N", "-S", "../tmux.sock"}, args...)...)).wait()
		}
		expect := func(text string) {
			t.Helper()
			if !within(patience, func() bool { return strings.Contains(tmux("capture-pane", "-p").stdout, text) }) {
				t.Fatalf("the screen lacks %q: %v", text, tmux("capture-pane", "-p"))
			}
		}
		interrupt := func(while string) {
			t.Helper()
			if l.liveTurn() == "" {
				t.Fatalf("there is no turn while %s", while)
			}
			expect("esc to interrupt")
			tmux("send-keys", "Escape").ok()
			eventually(t, "Esc ends the turn while "+while, func() bool { return l.liveTurn() == "" })
		}
		say := func(message string) {
			t.Helper()
			tmux("send-keys", "-l", message).ok()
			expect(message)
			eventually(t, "the message is sent", func() bool { tmux("send-keys", "Enter").ok(); return l.liveTurn() != "" })
			requireTexts(t, "the request", m.listen().text, message)
		}
		eventually(t, "tmux starts koloni", func() bool {
			return tmux("new-session", "-d", "-x", "200", "-y", "50", binary, "agent", "claude", "--no-browser", "--", "Tidy up.").code == 0
		})

		// Before the model's first word, an interrupt leaves nothing in the transcript.
		requireTexts(t, "the first request", m.listen().text, "Tidy up.", l.instructions)
		requireTexts(t, "the request's headers", asJSON(m.asked.header), l.own.key)
		l.start(l.command("grep", "-rlsI", l.own.key, l.koloniHome)).wait().prints("")
		interrupt("the model thinks")

		say("Once more.")
		m.send(modelReply{tool: "Agent", args: map[string]any{"description": "Tidy", "prompt": "Tidy."}})
		requireTexts(t, "the sub-agent's request", m.listen().text, l.instructions)
		m.send(m.koloniCall("run", map[string]any{"command": "rm old.txt"}))
		card := l.waitingCard("rm old.txt")
		expect(wire.CardLink(l.controller.url, card.ID))
		interrupt("a sub-agent's card waits")
		eventually(t, "the card is withdrawn", func() bool {
			now, err := l.controller.person.Card(t.Context(), card.ID)
			return err == nil && now.State == wire.CardWithdrawn
		})

		say("Leave it.")
		m.send(modelReply{text: "Left as it is."})
		eventually(t, "the answer ends the turn", func() bool { return l.liveTurn() == "" })
		l.interruptAStart(func() {
			tmux("send-keys", "-l", "Never mind.").ok()
			expect("Never mind.")
			eventually(t, "the message is sent", func() bool {
				return strings.Contains(tmux("send-keys", "Enter", ";", "capture-pane", "-p").stdout, "esc to interrupt")
			})
		}, func() {
			tmux("send-keys", "Escape").ok()
			eventually(t, "Claude Code stops", func() bool { return !strings.Contains(tmux("capture-pane", "-p").stdout, "esc to interrupt") })
		})
		l.requireLimitsHeld()

		// tmux ends with its last window.
		tmux("set-option", "-s", "exit-empty", "on", ";", "send-keys", "C-u", "/exit").ok()
		eventually(t, "koloni exits", func() bool { return tmux("send-keys", "Enter").code != 0 })
	})
}
