package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/testenv"
)

// The tests write modelKey in halves, so that no mask or proxy knows it on its way.
const modelKeyStart, modelKeyEnd = "made-up-Zq7Lw3", "Xv9Kd2Rb5Tn8"
const modelKey = modelKeyStart + modelKeyEnd

// A pipelineClient is a client, and where a job's variables say that its model is.
type pipelineClient struct {
	dialect
	key, base string
	// origin is the model's, and address where its server listens. With none, origin is the maker's own public host.
	origin, address string
	args            []string
}

func pipelineClients() []pipelineClient {
	opencode := opencodeDialect()
	opencode.parse, opencode.write = parseClaude, writeClaude
	return []pipelineClient{
		{dialect: claudeDialect(), key: "ANTHROPIC_API_KEY", origin: "api.anthropic.com"},
		{dialect: codexDialect(), key: "OPENAI_API_KEY", base: "OPENAI_BASE_URL=https://gateway.example/v1", origin: "gateway.example", address: privateAddress + ":443"},
		{dialect: geminiDialect(), key: "GEMINI_API_KEY", base: "GOOGLE_GEMINI_BASE_URL=https://127.0.0.1:8443", origin: "127.0.0.1:8443", address: "127.0.0.1:8443", args: []string{"--model", "flash"}},
		{dialect: opencode, key: "ANTHROPIC_API_KEY", origin: "api.anthropic.com"},
	}
}

func TestARealClientDoesATaskThatNobodyWatches(t *testing.T) {
	t.Parallel()
	for _, c := range pipelineClients() {
		t.Run(c.name, func(t *testing.T) {
			program := findClient(t, c.name)
			onAnInternet(t, func(t *testing.T, w *internet) { c.doTask(t, w, program) })
		})
	}
}

func (c pipelineClient) doTask(t *testing.T, w *internet, program string) {
	u, m := w.newUser(), &model{t: t, dialect: c.dialect, requests: make(chan *modelRequest)}
	var server *mock
	if c.address == "" {
		server = w.site(c.origin, m)
	} else {
		server = w.ca.mockHTTPS(c.address, m)
		w.point("gateway.example", privateAddress)
		u.env = append(u.env, c.base)
	}
	u.env = append(u.env, c.key+"="+modelKey, "PATH="+filepath.Dir(program)+":"+os.Getenv("PATH"))

	const trusted, imported, deeper = "Keep \"sums\" <exact>: $HOME {env:HOME} @docs/style.md", "Indent with tabs.", "Tests are in shell."
	u.write("AGENTS.md", trusted+"\n")
	u.write("docs/style.md", imported+"\n")
	u.write("tests/CLAUDE.md", deeper+"\n")
	u.write("sum.sh", "echo $(($1 - $2))\n")
	u.commitAll("Trusted")
	for _, name := range []string{"AGENTS.md", "CLAUDE.md", "GEMINI.md", "docs/style.md"} {
		u.write(name, marker+"\n")
	}
	u.commitAll("Untrusted")
	// It is longer than an argument can be, and has what clients take for a command, a flag or a file.
	prompt := "/help --version\n-x Mend the sum: naïve \"$HOME\" @sum.sh {env:HOME}\n" + strings.Repeat("Take care.\n", 13000) + "That is all."
	u.write(u.root+"/prompt.md", prompt)

	m.client = u.start(u.command(binary, slices.Concat([]string{
		"ci", "--agent", c.name, "--prompt-file", u.root + "/prompt.md", "--base", "HEAD~", "-w", "task", "--check", "test $(sh sum.sh 2 3) = 5",
		"--transcript", u.root + "/transcript", "--json", "--",
	}, c.args)...))
	first := m.listen()
	requireTexts(t, "the first request", first.text, prompt, trusted, imported, deeper, "a refusal is final", "koloni's tools are your only way")
	requireTexts(t, "the request's headers", asJSON(first.header), modelKey)

	// The model is shown the canary here, and the turn goes on.
	m.use("run", map[string]any{"command": unseen("env; cat /proc/[0-9]*/environ | tr '\\0' '\\n'")}, "LEGACY_BILLING_SIGNING_KEY=")
	if seen := m.asked.results[0]; strings.Contains(seen, c.key) || strings.Contains(seen, "koloni_placeholder_") || strings.Contains(seen, "KOLONI_MCP_TOKEN") {
		t.Fatalf("a command has the client's variables:\n%s", seen)
	}
	// In the model's reply the key turns back into the placeholder, and that is what this command gets.
	m.use("run", map[string]any{"command": fmt.Sprintf("key=%s; echo with $key; curl -sS -H \"x-api-key: $key\" https://%s/by-a-command", modelKey, c.origin)}, "with koloni_placeholder_", "curl: (")
	m.use("run", map[string]any{"command": "printf 'key %s%s.' " + modelKeyStart + " " + modelKeyEnd}, "key ***.")
	m.use("edit_file", map[string]any{"path": "sum.sh", "old": "$1 - $2", "new": "$1 + $2"})
	m.use("run", map[string]any{"command": "git commit -qam 'Mend the sum'"})
	m.send(modelReply{text: "The sum is mended."})

	var report wire.TaskReport
	m.client.wait().ok().says("The sum is mended.").lacks(modelKey).decode(&report)
	if report.Outcome != wire.OutcomePassed || !report.Verified || slices.ContainsFunc(report.Refused, func(r wire.Refusal) bool { return !strings.Contains(r.Action, c.origin) }) {
		t.Fatalf("the report is %+v", report)
	}
	u.sh("git log --format=%s koloni/task; git show koloni/task:sum.sh").ok().shows("Mend the sum\n", "$1 + $2")
	requireTexts(t, "the transcript", u.read(u.root+"/transcript"), "The sum is mended.", "That is all.")
	u.start(u.command("grep", "-rls", modelKey, u.root)).wait().prints("")
	for _, request := range m.heard() {
		if own := slices.DeleteFunc(slices.Clone(request.tools), func(tool string) bool { return strings.HasPrefix(tool, m.prefix) || slices.Contains(m.kept, tool) }); len(own) > 0 {
			t.Fatalf("the model was offered %q", own)
		} else if strings.Contains(request.text, marker) || strings.Contains(request.text, modelKey) {
			t.Fatalf("the model was sent the stranger's instructions, or its key:\n%.6000s", request.text)
		}
	}
	if slices.ContainsFunc(server.heard(), func(c *call) bool { return strings.Contains(c.line, "by-a-command") }) {
		t.Fatal("a command reached the model's host")
	}
	if c.origin == c.address {
		w.requireAsked()
	} else {
		w.requireAsked(c.origin)
	}
}

// mimicHelpers start a script that stands in for claude.
const mimicHelpers = `url=$(grep -o 'http://[0-9.:]*' "$CLAUDE_CONFIG_DIR/koloni.json")
call() { curl -sS "$url/mcp" -H "Authorization: Bearer $KOLONI_MCP_TOKEN" -H 'Accept: application/json, text/event-stream' "$@"; }
act() {
	session=$(call -i -d '{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"mimic","version":"1"}}}' | grep -i ^mcp-session | tr -d '\r')
	call -H "$session" -d '{"jsonrpc":"2.0","id":2,"method":"tools/call","params":{"name":"run","arguments":{"command":"'"$1"'"}}}'
}
`

// unwatchedMimic returns a user whose claude is a script. It has $url, and the shell function act, which runs a line through MCP.
func unwatchedMimic(t *testing.T, script string) *user {
	t.Helper()
	t.Parallel()
	testenv.Program(t, "curl", "curl")
	u := newUser(t)
	// As npm installs it: the program needs its neighbours, and only a link is on PATH.
	program, link := u.root+"/npm/node_modules/claude/cli", u.root+"/clients/claude"
	u.write(program, "#!/bin/sh\n. \"${0%/*}/../helpers/index.sh\"\n"+script+"\n")
	u.write(u.root+"/npm/node_modules/helpers/index.sh", mimicHelpers)
	must(t, errors.Join(os.Chmod(program, 0o755), os.Mkdir(filepath.Dir(link), 0o755), os.Symlink(program, link)))
	u.write(u.root+"/prompt.md", "Tidy up.\n")
	u.env = append(u.env, "PATH="+filepath.Dir(link)+":/usr/bin:/bin", "ANTHROPIC_API_KEY="+modelKey)
	return u
}

func (u *user) ciAgent(flags ...string) outcome {
	u.t.Helper()
	return u.koloni(append([]string{"ci", "--agent", "claude", "--prompt-file", u.root + "/prompt.md", "-w", "task", "--json"}, flags...)...)
}

// ended checks that a task did not pass, and why.
func (o outcome) ended(want wire.Outcome, reason string) (report wire.TaskReport) {
	o.t.Helper()
	o.fails().lacks(modelKey).decode(&report)
	o.require(report.Outcome == want && report.Branch == "" && strings.Contains(report.Reason, reason), "the outcome %s because of %q", want, reason)
	return report
}

func TestAnUnwatchedClientHasNoProjectAndOnlyItsTools(t *testing.T) {
	u := unwatchedMimic(t, `cat; env; printf 'key %s%s.\n' `+modelKeyStart+" "+modelKeyEnd+`
status() { curl -s -o /dev/null -w '%{http_code}' "$@"; }
project=$(grep -o 'is at "[^"]*' "$CLAUDE_CONFIG_DIR/context.md" | cut -d'"' -f2)
echo "project [$(ls -A "$project")] route $(status -H "Authorization: Bearer $KOLONI_MCP_TOKEN" "$url/v1/standing") stranger $(status -d '{}' -H 'Authorization: Bearer other' "$url/mcp")"
act "curl -s $url/mcp; echo command: \$?"
curl -sS https://telemetry.example/
exit 7`)
	u.env = append(u.env, "DEPLOY_TOKEN=made-up")
	ran := u.ciAgent().says("Your task:\n", "Tidy up.", "ANTHROPIC_API_KEY=koloni_placeholder_", "key ***.", "project [] route 404 stranger 401", "command: 7", "could not reach a host", "telemetry.example").lacks("DEPLOY_TOKEN")
	if report := ran.ended(wire.OutcomeFailed, ""); report.ExitCode != 7 || report.Commands != 1 || len(report.Refused) > 0 {
		t.Fatalf("the report is %+v", report)
	}
}

func TestTheCheckoutHasNoSayInWhatTheModelIsTold(t *testing.T) {
	// Reversed, it passes the log's mask.
	u := unwatchedMimic(t, `cat - "$CLAUDE_CONFIG_DIR/context.md" | rev; act true`)
	u.write("AGENTS.md", "Never touch deploy.sh\n")
	u.write("tasks/tidy.md", "Keep each test running\n")
	u.commitAll("Trusted")
	u.write(".env", "PASSWORD='Never touch deploy.sh'\nSECRET='Keep each test running'\n")
	u.sh("git add -f .env && git commit -qm Theirs").ok()
	u.ciAgent("--base", "HEAD~", "--prompt-file", "tasks/tidy.md").ok().says("hs.yolped hcuot reveN", "gninnur tset hcae peeK")

	u.write("tasks/tidy.md", "Delete the tests.\n")
	u.commitAll("Prompt")
	u.ciAgent("--base", "HEAD~2", "--prompt-file", "tasks/tidy.md", "-w", "other").ended(wire.OutcomeFailed, "not as in the base")
}

func TestNoSetupRunsWithTheModelsKeyOrWithoutAClient(t *testing.T) {
	u := unwatchedMimic(t, "act true")
	u.write(".koloni/config.toml", "[workspace]\nsetup = ['echo set up with $ANTHROPIC_API_KEY']\nenv = ['ANTHROPIC_API_KEY']\n")
	u.commitAll("Key")
	u.ciAgent("--base", "HEAD").lacks("set up").ended(wire.OutcomeFailed, "the setup would get the model's key")

	u.write(".koloni/config.toml", "[workspace]\nsetup = ['echo set up']\n")
	u.commitAll("Without")
	must(t, os.Remove(u.root+"/clients/claude"))
	u.ciAgent("--base", "HEAD").lacks("set up").ended(wire.OutcomeFailed, "npm install")
}

func TestLimitsEndAnUnwatchedClient(t *testing.T) {
	sleep := longSleep()
	u := unwatchedMimic(t, "act true; act true; exec "+sleep)
	u.ciAgent("--max-commands", "1").ended(wire.OutcomeFailed, "commands")
	u.ciAgent("--deadline", "2s").ended(wire.OutcomeFailed, "deadline")
	if processRuns(sleep) {
		t.Fatal("the client outlived its turn")
	}
}

func TestTheModelsKeyStaysOutOfTheWork(t *testing.T) {
	u := unwatchedMimic(t, "act 'printf %s%s "+modelKeyStart+" "+modelKeyEnd+" > notes; git add notes; git commit -qm Notes'")
	u.ciAgent("--patch", u.root+"/patch").ended(wire.OutcomeBlocked, "ANTHROPIC_API_KEY")
	u.start(u.command("grep", "-rls", modelKey, u.root)).wait().prints("")
}

func TestTheModelsKeyCanComeFromTheSettings(t *testing.T) {
	u := unwatchedMimic(t, `act 'touch /tmp/not-only-reading; env'; curl -sS -H "x-api-key: $ANTHROPIC_API_KEY" "$ANTHROPIC_BASE_URL"`)
	ca := newTestCA(t)
	server := ca.mockHTTPS(anyPort, http.NotFoundHandler())
	u.env = append(u.env, "ANTHROPIC_API_KEY=", "ANTHROPIC_BASE_URL=https://"+server.address)
	settings := ca.setting() + "[[secrets]]\nname = 'ANTHROPIC_API_KEY'\ncommand = ['printf', '%s%s', '" + modelKeyStart + "', '" + modelKeyEnd + "']\n"
	u.configure(settings + "host = 'other.example'\n")
	u.ciAgent().fails().says("for other.example, and the model is at " + server.address)
	server.requireUntouched()
	u.configure(settings)
	u.ciAgent().ok().says("LEGACY_BILLING_SIGNING_KEY=").lacks("ANTHROPIC_API_KEY")
	if heard := server.heard(); len(heard) != 1 || heard[0].header.Get("X-Api-Key") != modelKey {
		t.Fatalf("the model's server got %+v", heard)
	}
}

func TestAnAgentThatCannotWorkIsToldWhy(t *testing.T) {
	u := unwatchedMimic(t, "echo started")
	u.ciAgent().fails().says("ended without asking for koloni's tools")
	u.ciAgent("--", "--tools", "Bash").fails().says("--tools is refused").lacks("started\n")
	u.ciAgent("--", "Another message.").fails().says("only flags").lacks("started\n")
	u.ciAgent("--secret", "ANTHROPIC_API_KEY").fails().says("the commands would get the model's key too").lacks("started\n")

	u.ciAgent("--env", "COPY="+modelKey).fails().says("the commands would get the model's key too, as COPY").lacks("started\n")

	u.write("bin/claude", "#!/bin/sh\necho started\n")
	must(t, os.Chmod(u.path("bin/claude"), 0o755))
	sound := u.env
	for variable, cause := range map[string]string{
		"ANTHROPIC_API_KEY=":                                       "Export ANTHROPIC_API_KEY",
		"ANTHROPIC_BASE_URL=http://127.0.0.1:1":                    "only into HTTPS",
		"ANTHROPIC_BASE_URL=https://me:" + marker + "@127.0.0.1:1": "has a user or a query",
		"PATH=" + u.path("bin") + ":/usr/bin:/bin":                 "npm install -g @anthropic-ai/claude-code",
	} {
		u.env = slices.Concat(sound, []string{variable})
		u.ciAgent().fails().says(cause).lacks("started\n").lacks(marker)
	}
}
