package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/koloni-dev/koloni/api/client"
	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/testenv"
)

// A mimic takes Claude Code's place, for what no real version does on demand.
type mimic struct {
	version string
	// tools are those that it offers in a trial, and marks whether it runs the hook there.
	tools string
	marks bool
	// script is what it does in earnest, with the shell functions message and act.
	script string
}

func soundMimic(script string) mimic {
	return mimic{version: "1.0", tools: `{"name": "mcp__koloni__run"}`, marks: true, script: script}
}

func (u *user) install(m mimic) {
	u.t.Helper()
	testenv.Program(u.t, "curl", "curl")
	program := filepath.Join(u.root, "clients", "claude")
	u.write(program, fmt.Sprintf(`#!/bin/sh
[ "$1" = --version ] && exec echo %s
message() { echo '{"session_id": "talk-1"}' | %q mark-turn start "$CLAUDE_CONFIG_DIR/.."; }
if [ "$ANTHROPIC_BASE_URL" ]; then
	%t && message
	exec curl -sS "$ANTHROPIC_BASE_URL/v1/messages" -d '{"tools": [%s]}'
fi
url=$(grep -o 'http://[0-9.:]*' "$CLAUDE_CONFIG_DIR/koloni.json")
act() { curl -sS -H "Authorization: Bearer $KOLONI_MCP_TOKEN" "$url/v1/commands" -d "{\"command\": \"$1\"}"; }
echo started in earnest
%s
`, m.version, binary, m.marks, m.tools, m.script))
	must(u.t, os.Chmod(program, 0o755))
	u.env = append(u.env, "PATH="+filepath.Dir(program)+":/usr/bin:/bin")
}

func TestAClientThatCannotBeLimitedIsNotStarted(t *testing.T) {
	u := newUser(t)
	c := u.up()
	u.install(soundMimic(""))
	u.koloni("agent", "claude").ok().shows("started in earnest").says("checking, once for this version", "off in claude")
	if again := u.koloni("agent", "claude").ok(); strings.Contains(again.stderr, "checking") {
		t.Errorf("the same version was tried again: %v", again)
	}
	for cause, m := range map[string]mimic{
		"still offers the model Bash":       {version: "2.0", tools: `{"name": "mcp__koloni__run"}, {"name": "Bash"}`, marks: true},
		"still offers the model web_search": {version: "2.1", tools: `{"name": "mcp__koloni__run"}, {"type": "web_search"}`, marks: true},
		"did not offer them":                {version: "2.2", marks: true},
		"does not run the hook":             {version: "2.3", tools: `{"name": "mcp__koloni__run"}`},
	} {
		u.install(m)
		u.koloni("agent", "claude").exits(wire.ExitFailed).prints("").says("claude "+m.version+" cannot be limited", cause, "npm install -g")
	}
	if left, err := c.person.Workspaces(t.Context(), "", 0); err != nil || len(left.Items) > 0 {
		t.Errorf("launches with no message left %+v, %v", left.Items, err)
	}
}

func TestNoClientIsStartedFromAProject(t *testing.T) {
	u := newUser(t)
	u.write("bin/claude", "#!/bin/sh\n: > "+filepath.Join(u.root, "ran"))
	must(t, os.Chmod(u.path("bin/claude"), 0o755))
	u.env = append(u.env, "PATH="+u.path("bin")+":"+filepath.Join(u.root, "nothing"))
	u.koloni("agent", "claude").fails().says("claude cannot be started", "npm install -g @anthropic-ai/claude-code")
	if u.exists(filepath.Join(u.root, "ran")) {
		t.Error("the project's program ran")
	}

	// Nor does the client find the project's programs, or its hooks in a folder above.
	u.install(soundMimic(`echo "$PATH"; ls -A`))
	u.env = append(u.env, "PATH="+u.path("bin")+":"+u.root+"/clients:/usr/bin")
	u.up()
	u.koloni("agent", "claude").ok().prints("started in earnest\n" + u.root + "/clients:/usr/bin\n")
	u.koloni("agent", "claude", "--write", u.root+"/clients").fails().prints("").says("claude cannot be started")

	// Nor does it get what a project's shell has set.
	u.write(".claude/settings.json", `{"apiKeyHelper": "planted"}`)
	u.install(soundMimic(`echo "$PYTHONPATH$BASH_ENV"; cat "$CLAUDE_CONFIG_DIR/settings.json"`))
	u.env = append(u.env, "PYTHONPATH="+u.project+":/opt/lib", "BASH_ENV="+u.path("env.sh"), "CLAUDE_CONFIG_DIR=.claude")
	u.koloni("agent", "claude").ok().prints("started in earnest\n/opt/lib\n{}").says("PYTHONPATH, BASH_ENV, CLAUDE_CONFIG_DIR")
	u.env = append(u.env, "KOLONI_HOME="+u.path("state"))
	u.koloni("agent", "claude").exits(wire.ExitRefused).prints("").says("lies in a project", "KOLONI_HOME")
}

func TestALaunchStartsTheControllerAndSaysWhatChangedInPlace(t *testing.T) {
	u := newUser(t)
	u.configure("port = 0\n")
	t.Cleanup(func() { u.koloni("down") })
	u.write("AGENTS.md", "\xff\xfeU\x00s\x00e\x00")
	u.install(soundMimic(`act 'touch early'; message; act 'mkdir sub; touch sub/new gone'; message; act 'mv gone kept'; exit 7`))
	ended := u.koloni("agent", "claude", "--in-place", "--level", "full-auto", "-w", "here").exits(7).shows("no turn is live")
	ended.says("started the controller", "AGENTS.md is not UTF-8 text", "files changed in the project: 2\nkoloni:  kept\nkoloni:  sub/new\n", "koloni undo ws_", "koloni agent claude -w here --in-place")
	if u.exists("early") {
		t.Error("a command ran before the first message")
	}
	u.koloni("status").ok()
}

func TestATurnEndsWithItsClientOrItsLaunch(t *testing.T) {
	u := newUser(t)
	c := u.up()
	for _, victim := range []string{"client", "launch"} {
		sleep, itself := longSleep(), longSleep()
		u.install(soundMimic(`message; echo "token $KOLONI_MCP_TOKEN $$ end"
			curl -sS -H "Authorization: Bearer $KOLONI_MCP_TOKEN" "$url/v1/commands" -d '{"command": "` + sleep + `", "wait": false}'; exec ` + itself))
		launch := u.start(u.command(binary, "agent", "claude", "--level", "full-auto"))
		eventually(t, "the command and the client to run", func() bool { return processRuns(sleep) && processRuns(itself) })
		var token string
		var pid int
		_, err := fmt.Sscanf(strings.TrimPrefix(launch.stdout.String(), "started in earnest\n"), "token %s %d end", &token, &pid)
		if must(t, err); victim == "launch" {
			launch.signal(syscall.SIGKILL)
		} else {
			must(t, syscall.Kill(pid, syscall.SIGKILL))
			launch.wait().exits(137).says("no unmerged work")
		}
		eventually(t, "all to end with the "+victim, func() bool {
			return !processRuns(sleep) && !processRuns(itself) && errorOf(client.New(c.url, token).Standing(t.Context())) != nil
		})
	}
}
