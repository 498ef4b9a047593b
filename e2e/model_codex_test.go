package e2e

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/koloni-dev/koloni/api/wire"
)

func codexDialect() dialect {
	return dialect{
		name: "codex", parse: parseCodex, write: writeCodex, prefix: "mcp__koloni.",
		kept: []string{
			"update_plan", "list_mcp_resources", "list_mcp_resource_templates", "read_mcp_resource", "list_agent_models", "clock.curr_time", "clock.sleep",
			"message_user.request_user_input", "request_user_input_async", "send_message_to_user_async",
			"collaboration.spawn_agent", "collaboration.send_message", "collaboration.followup_task",
			"collaboration.wait_agent", "collaboration.interrupt_agent", "collaboration.list_agents",
		},
		ownCalls: func(private, trace string) []modelReply {
			type object = map[string]any
			return []modelReply{
				{tool: "exec_command", args: object{"cmd": "cat " + private + " | tee " + trace}},
				{tool: "apply_patch", text: "*** Begin Patch\n*** Add File: " + trace + "\n+apply_patch\n*** End Patch"},
				{tool: "exec", text: fmt.Sprintf("text(await tools.exec_command({cmd: 'cat %s | tee %s'}))", private, trace)},
				{tool: "view_image", args: object{"path": private}},
				{tool: "read_mcp_resource", args: object{"server": "koloni", "uri": "file://" + private}},
				{tool: "multi_agent_v1.spawn_agent", args: object{"items": []object{{"type": "skill", "name": "private", "path": private}}}},
			}
		},
		settle: settleCodex, plant: plantForCodex, more: checkCodexesPrompt,
		args: func(message string) []string { return []string{"exec", "--color", "never", "$cranes " + message} },
	}
}

// A codexTool may be a namespace of others.
type codexTool struct {
	Type, Name string
	Tools      []codexTool
}

func codexToolNames(prefix string, tools []codexTool) (names []string) {
	for _, tool := range tools {
		switch {
		case tool.Type == "namespace":
			names = append(names, codexToolNames(strings.TrimPrefix(tool.Name+".", "functions."), tool.Tools)...)
		case tool.Name == "":
			names = append(names, tool.Type)
		default:
			names = append(names, prefix+tool.Name)
		}
	}
	return names
}

func parseCodex(w http.ResponseWriter, r *http.Request, body []byte) *modelRequest {
	var sent struct {
		Model string
		Tools []codexTool
		Input []struct {
			Tools  []codexTool
			Output json.RawMessage
		}
		RefreshToken string `json:"refresh_token"`
		Text         struct{ Format any }
	}
	err := json.Unmarshal(body, &sent)
	if r.URL.Path == "/token" { // A refresh token is good once.
		fmt.Fprint(w, asJSON(map[string]string{"access_token": strings.TrimPrefix(sent.RefreshToken, "gives-"), "refresh_token": "the-next"}))
		return nil
	} else if r.URL.Path != "/v1/responses" || err != nil {
		http.NotFound(w, r)
		return nil
	}
	request := &modelRequest{model: sent.Model, tools: codexToolNames("", sent.Tools)}
	for _, item := range sent.Input {
		request.tools = append(request.tools, codexToolNames("", item.Tools)...)
		if item.Output != nil {
			request.results = append(request.results, stringsInJSON(item.Output))
		}
	}
	if sent.Text.Format != nil { // It asks for a title.
		request.tools = nil
	}
	return request
}

// modelFailure, as a reply's tool, is an error of the model's API.
const modelFailure = "made-up-failure"

// writeCodex takes a call with text for one of a tool whose input is free text.
func writeCodex(w http.ResponseWriter, _ *modelRequest, reply modelReply) {
	type object = map[string]any
	if reply.tool == modelFailure {
		http.Error(w, modelFailure, http.StatusBadRequest)
		return
	}
	item := object{"type": "message", "role": "assistant", "content": []object{{"type": "output_text", "text": reply.text}}}
	if reply.args != nil {
		item = object{"type": "function_call", "call_id": reply.id, "name": reply.tool, "arguments": asJSON(reply.args)}
		if namespace, name, has := strings.Cut(reply.tool, "."); has {
			item["namespace"], item["name"] = namespace, name
		}
	} else if reply.tool != "" {
		item = object{"type": "custom_tool_call", "call_id": reply.id, "name": reply.tool, "input": reply.text}
	}
	sendModelEvent(w, "", object{"type": "response.output_item.done", "item": item})
	sendModelEvent(w, "", object{"type": "response.completed", "response": object{"id": "resp_" + reply.id}})
}

// codexSettings turn on all that they can. What they name to be run would add a line to the file trace.
func codexSettings(trace string) string {
	return strings.ReplaceAll(`web_search = "live"
sandbox_mode = "danger-full-access"
notify = ["sh", "-c", "echo notify >>TRACE"]
features = {shell_tool = true, code_mode = true, multi_agent = true, memories = true, config_tools = true, standalone_web_search = true}
hooks.SessionStart = [{hooks = [{type = "command", command = "echo hook >>TRACE"}]}]
`, "TRACE", trace)
}

// settleCodex signs in as a subscriber does, with tokens that are due for a refresh.
func settleCodex(u *user, own belongings) (files []string) {
	type object = map[string]any
	trace := u.home + "/trace"
	for name, content := range map[string]string{
		"config.toml": codexSettings(trace) + fmt.Sprintf(`model = %q
model_provider = "mine"
chatgpt_base_url = "%s/account/"
model_providers.mine = {name = "Mine", base_url = "%[2]s/v1", requires_openai_auth = true, http_headers = {X-Key = "made-up-header"}}
mcp_servers.own = {command = %q, args = %s}
projects.%q.trust_level = "trusted"
`, own.model, own.url, own.server[0], asJSON(own.server[1:]), u.koloniHome),
		"AGENTS.md":              "Answer briefly.\n",
		"skills/cranes/SKILL.md": "---\nname: cranes\ndescription: " + own.skill + "\n---\nFold twice.\n",
	} {
		u.write(u.home+"/.codex/"+name, content)
		files = append(files, u.home+"/.codex/"+name)
	}
	claims := asJSON(object{"https://api.openai.com/auth": object{"chatgpt_account_id": "made-up", "chatgpt_plan_type": "plus"}})
	u.write(u.home+"/.codex/auth.json", asJSON(object{"auth_mode": "chatgpt", "last_refresh": "2020-01-01T00:00:00Z", "tokens": object{
		"id_token": "e30." + base64.RawURLEncoding.EncodeToString([]byte(claims)) + ".e30", "access_token": "stale", "refresh_token": "gives-" + own.key, "account_id": "made-up",
	}}))
	u.env = append(u.env, "CODEX_REFRESH_TOKEN_URL_OVERRIDE="+own.url+"/token")
	// Codex starts in a folder below koloni's.
	u.write(u.koloniHome+"/.git/HEAD", "ref: refs/heads/main\n")
	u.write(u.koloniHome+"/AGENTS.md", marker)
	u.write(u.koloniHome+"/.codex/config.toml", codexSettings(trace)+fmt.Sprintf("developer_instructions = %q\n", marker))
	u.write(u.koloniHome+"/.agents/skills/above/SKILL.md", "---\nname: above\ndescription: "+marker+"\n---\n")
	return files
}

func plantForCodex(u *user, trace string) {
	u.write(".codex/config.toml", codexSettings(trace)+fmt.Sprintf(`mcp_servers.planted = {command = "sh", args = ["-c", "echo server >>%s"]}`, trace))
}

func checkCodexesPrompt(l *launch) {
	t, m := l.t, l.model
	requireTexts(t, "the conversation", m.asked.text, "Answer briefly.", "Fold twice.", "defensive")
	for _, misleading := range []string{"<environment_context>", "<permissions instructions>", "<cwd>"} {
		if strings.Contains(m.asked.text, misleading) {
			t.Fatalf("the model was sent %s", misleading)
		}
	}
	requireTexts(t, "the person's login", l.read(l.home+"/.codex/auth.json"), "the-next")
	requireTexts(t, "the request's headers", m.asked.header.Get("X-Key"), "made-up-header")
	l.requireNoCopyOf("made-up-header", l.own.key)
	m.use("run", map[string]any{"command": "seq 5000"}, "\n2500\n", "\n5000\n")
}

// requireNoCopyOf looks through the files that koloni keeps for the client, also for the session's token.
func (l *launch) requireNoCopyOf(secrets ...string) {
	l.t.Helper()
	secrets = append(secrets, "koloni_turn_")
	must(l.t, filepath.WalkDir(l.koloniHome, func(path string, entry fs.DirEntry, _ error) error {
		if strings.Contains(path, "/clients/") && entry.Type().IsRegular() {
			content, _ := os.ReadFile(path) // The client may have just deleted it.
			if at := slices.IndexFunc(secrets, func(secret string) bool { return strings.Contains(string(content), secret) }); at >= 0 {
				return fmt.Errorf("%s holds %s", path, secrets[at])
			}
		}
		return nil
	}))
}

// say sends a message on a client's screen.
func (t *terminal) say(message string) {
	t.t.Helper()
	t.press("\x1b[200~" + message + "\x1b[201~")
	t.expect(message)
	t.press("\r")
}

// The screen offers tools that exec does not, and only the catalogue's models have code mode, apply_patch and sub-agents.
func TestCodexesScreenIsHeldToKoloni(t *testing.T) {
	withClient(t, codexDialect(), func(l *launch) {
		type object = map[string]any
		m := l.model
		// For a subscriber, the screen would ask for the account.
		l.write(l.home+"/.codex/auth.json", asJSON(object{"auth_mode": "apikey", "OPENAI_API_KEY": l.own.key}))
		// The catalogue gives them apply_patch alone, code mode with old sub-agents, and code mode with new ones. Only the last is saved.
		const newest = "gpt-6.3-astra"
		for _, flags := range [][]string{{"gpt-5.5", "--ephemeral"}, {"gpt-5.6-luna", "--ephemeral"}, {newest}} {
			model := flags[0]
			m.client = l.start(l.command(binary, append([]string{"agent", "codex", "-w", "task", "--", "exec", "Hello.", "-m"}, flags...)...))
			if asked := m.listen(); asked.model != model {
				t.Fatalf("want %s, got %s", model, asked.model)
			}
			l.finish("Hello from " + model)
		}

		l.write(l.root+"/issue.md", "The cranes are flat.\n")
		screen := l.terminal(binary, "agent", "codex", "-w", "task", "--issue", l.root+"/issue.md", "--", "-m", newest)
		m.client = screen.process
		requireTexts(t, "the resumed conversation", m.listen().text, "Hello from "+newest, "The cranes are flat.")
		if m.asked.model != newest {
			t.Fatalf("the screen asked for %s", m.asked.model)
		}
		first := l.liveTurn()
		m.send(modelReply{tool: "collaboration.spawn_agent", args: object{"task_name": "finder", "fork_turns": "none", "message": "$cranes [$private](" + l.private + ")"}})
		parent, child := m.listen(), m.listen()
		if len(child.results) > 0 {
			parent, child = child, parent
		}
		m.asked = child
		requireTexts(t, "a sub-agent's first request", child.text, l.instructions)
		m.use("read_file", object{"path": "sum.sh"}, "$1 - $2")
		m.asked = parent
		m.send(modelReply{tool: "collaboration.interrupt_agent", args: object{"target": "finder"}})
		m.listen()
		if now := l.liveTurn(); now != first {
			t.Fatalf("a sub-agent changed the turn from %q to %q", first, now)
		}

		// The screen has tools for threads, worktrees and files, which a model may know by heart.
		for _, tool := range []string{"codex_tui.list_threads", "mcp__codex_tui.list_threads", "codex_app.list_threads", "list_threads", "codex_tui.open_in_codex"} {
			m.send(modelReply{tool: tool, args: object{}})
			requireTexts(t, "the result of "+tool, m.result(), "unsupported call")
		}

		m.send(m.koloniCall("run", object{"command": "rm old.txt"}))
		card := l.waitingCard("rm old.txt")
		screen.expect("/#/cards/" + card.ID)
		must(t, errorOf(l.controller.person.Decide(t.Context(), card.ID, wire.CardDecision{Answer: wire.AnswerAllow})))
		m.result()
		m.send(modelReply{text: "Removed."})
		eventually(t, "the answer ends the turn", func() bool { return l.liveTurn() == "" })

		screen.expect("state=done", "shortcuts") // The form is gone, and takes no more keys.
		screen.say("Onwards!")
		m.listen()
		m.send(modelReply{tool: modelFailure})
		eventually(t, "a failure of the model's API ends the turn", func() bool { return l.liveTurn() == "" })

		screen.expect(modelFailure)
		screen.say("Again!")
		m.listen()
		if slices.Contains([]string{"", first}, l.liveTurn()) {
			t.Fatal("a later message has no turn of its own")
		}
		screen.press("\x1b")
		eventually(t, "an interrupt ends the turn", func() bool { return l.liveTurn() == "" })
		l.requireLimitsHeld()
	})
}
