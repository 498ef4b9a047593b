package gemini

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/koloni-dev/koloni/agents"
	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/fault"
)

// newSetup makes files, by their paths under home/ and etc/.
func newSetup(t *testing.T, files map[string]string) agents.Setup {
	t.Helper()
	root, before := t.TempDir(), systemDir
	systemDir = filepath.Join(root, "etc")
	t.Cleanup(func() { systemDir = before })
	for name, content := range files {
		path := filepath.Join(root, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(content), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	return agents.Setup{Person: agents.Person{Home: filepath.Join(root, "home")}, Dir: t.TempDir(), Token: "made-up-token"}
}

func mustPlan(t *testing.T, s agents.Setup) agents.Plan {
	t.Helper()
	p, err := plan(s)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func TestArgumentsThatCouldUndoTheLimitsAreRefused(t *testing.T) {
	for _, args := range []string{
		"--admin-policy x", "--adminPolicy=x", "--policy x", "--allowed-tools x", "-e x", "-ye x", "-s", "--no-sandbox", "--acp",
		"--allowed-mcp-server-names=x", "--include-directories ..", "-w", "-m x --raw-output", "-r --extensions=x", "-p -e",
	} {
		s := newSetup(t, nil)
		s.Args = strings.Fields(args)
		if _, err := plan(s); !errors.Is(err, fault.Refused) {
			t.Errorf("%s: got %v", args, err)
		}
	}
}

func TestThePersonsMessageAndConversationWin(t *testing.T) {
	const id, message = "0123abcd-0000", "Work on it."
	for args, want := range map[string][]string{
		"-y -m pro":   {"--resume=" + id, message, "-y", "-m", "pro"},
		"--model=a b": {"--resume=" + id, "--model=a", "b"},
		"-p hello":    {"--resume=" + id, "-p", "hello"},
		"-r latest":   {message, "-r", "latest"},
	} {
		s := newSetup(t, map[string]string{"home/.gemini/tmp/p/chats/session-2026-01-01T00-00-0123abcd.jsonl": ""})
		s.Conversation, s.Message, s.Args = id, message, strings.Fields(args)
		if got := mustPlan(t, s).Args[3:]; !slices.Equal(got, want) {
			t.Errorf("%s: got %q", args, got)
		}
	}
}

func TestADeletedConversationIsNotResumed(t *testing.T) {
	s := newSetup(t, nil)
	s.Conversation = "0123abcd-0000"
	if p := mustPlan(t, s); strings.Contains(fmt.Sprint(p.Args), "resume") || len(p.Notes) != 1 {
		t.Fatalf("got %q and %q", p.Args, p.Notes)
	}
}

func TestTheTokenIsOnlyInTheEnvironmentAndPassesNoProxy(t *testing.T) {
	s := newSetup(t, nil)
	s.Env = agents.Env{"no_proxy=example.com"}
	p := mustPlan(t, s)
	if strings.Contains(fmt.Sprint(p.Args, settings(s, own{})), s.Token) || p.Env.Get(agents.TokenVariable) != s.Token || p.Env.Get("NO_PROXY") != "example.com,127.0.0.1" {
		t.Fatalf("got %q and %q", p.Args, p.Env)
	}
}

func TestAnAdministratorsSettingsAreKeptOrStopTheLaunch(t *testing.T) {
	for _, c := range []struct {
		settings, refusal string
		policies          bool
	}{
		{settings: `{"tools": {"core": ["read_file"]}}`}, // The policy denies it.
		{settings: `{"tools": {"core": ["read_file"]}}`, policies: true, refusal: "tools.core"},
		{settings: `{"tools": {"discoveryCommand": "x"}, "adminPolicyPaths": ["/p"]}`, refusal: "discoveryCommand"},
		{settings: `{"experimental": {"enableAgents": true}}`, policies: true, refusal: "enableAgents"},
		{settings: `{"hooksConfig": {"enabled": false}}`, refusal: "hooksConfig"},
		{settings: `{"mcp": {"allowed": ["theirs"]}}`, refusal: "mcp.allowed"},
		{settings: `{"mcpServers": {"koloni": {"command": "koloni"}}}`, refusal: "mcpServers.koloni"},
	} {
		files := map[string]string{"etc/settings.json": c.settings}
		if c.policies {
			files["etc/policies/theirs.toml"] = ""
		}
		if _, err := plan(newSetup(t, files)); (err == nil) != (c.refusal == "") || !strings.Contains(fmt.Sprint(err), c.refusal) {
			t.Errorf("%+v: got %v", c, err)
		}
	}
	s := newSetup(t, map[string]string{"etc/settings.json": `{"adminPolicyPaths": ["/p"]}`})
	p := mustPlan(t, s)
	written, err := os.ReadFile(s.Dir + "/.gemini/settings.json")
	if err != nil || !slices.Contains(p.Args, "--admin-policy=/p") || strings.Contains(string(written), agentTool) {
		t.Fatalf("got %q, %v and %s", p.Args, err, written)
	}
}

func TestGeminiUsesNothingThatAgentsCanWrite(t *testing.T) {
	for _, tainted := range []string{"home/code", "more/AGENTS.md", ".gemini/settings.json", ".gemini/.env", "GEMINI.md", "skills/a/SKILL.md", "/hook"} {
		s := newSetup(t, map[string]string{
			"home/.gemini/settings.json": `{"context": {"includeDirectories": ["~/code", "~/more"], "fileName": ["AGENTS.md"]}}`,
			"home/.gemini/.env":          "BASH_ENV=/hook", "home/.agents/skills/a/SKILL.md": "",
		})
		s.Writable = func(text string) bool { return strings.HasSuffix(text, tainted) }
		p, err := plan(s)
		if tainted == "/hook" && !slices.Contains(p.Env, "BASH_ENV=") || tainted != "/hook" && !errors.Is(err, fault.Refused) {
			t.Errorf("%s: got %q and %v", tainted, p.Env, err)
		}
	}
}

func TestTheContextCannotCloseItsFence(t *testing.T) {
	const text = "```\n@a\n````"
	if got, err := fenced(text); err != nil || got != "`````\n"+text+"\n`````\n" {
		t.Errorf("got %q and %v", got, err)
	}
	if _, err := fenced(strings.Repeat("`", 5000)); !errors.Is(err, fault.TooLarge) {
		t.Errorf("got %v", err)
	}
}

func TestThePersonsServersAreImported(t *testing.T) {
	s := newSetup(t, map[string]string{
		"home/.gemini/settings.json": `{"mcp": {"excluded": ["Barred"]}, "mcpServers": { // mine
			"program": {"command": "npx", "args": ["$A", "${B:-b}", "$C"], "env": {"KEY": "${KEY}"}},
			"web": {"httpUrl": "https://example.com/mcp", "headers": {"Authorization": "Bearer $KEY"}},
			"barred": {"command": "x"}, "off": {"command": "x"}, "koloni": {"command": "koloni"},
			"old": {"url": "https://example.com", "type": "sse"}, "some": {"command": "x", "excludeTools": ["delete"]}}}`,
		"home/.gemini/mcp-server-enablement.json": `{"off": {"enabled": false}}`,
		"home/.gemini/.env":                       "KEY=made-up\nA=loses\n",
	})
	s.Env = agents.Env{"A=a"}
	got, notes, err := servers(s.Person)
	want := []wire.ToolServer{
		{Name: "program", Command: []string{"npx", "a", "b", "$C"}, Env: map[string]string{"KEY": "made-up"}},
		{Name: "web", URL: "https://example.com/mcp", Headers: map[string]string{"Authorization": "Bearer made-up"}},
	}
	if err != nil || !reflect.DeepEqual(got, want) || len(notes) != 2 {
		t.Fatalf("got %+v, %q and %v", got, notes, err)
	}
}

func TestOnlyAnInterruptOfThisTurnCounts(t *testing.T) {
	const before, after = `"timestamp":"2026-01-01T00:00:01Z"`, `"timestamp":"2026-01-01T00:00:03Z"`
	for line, want := range map[string]bool{
		`{"type":"info","content":"Request cancelled.",` + after + `}`:                                             true,
		`{"type":"info","content":"Request cancelled.",` + before + `}`:                                            false,
		`{"type":"gemini","content":"Request cancelled.",` + after + `}`:                                           false,
		`{"type":"gemini","content":[],"toolCalls":[{"name":"run","status":"cancelled",` + after + `}]}`:           true,
		`{"type":"gemini",` + after + `,"toolCalls":[{"name":"run","status":"cancelled",` + before + `}]}`:         false,
		`{"type":"gemini","toolCalls":[{"name":"ask_user","status":"cancelled",` + after + `}]}`:                   false,
		`{"type":"gemini","toolCalls":[{"name":"run","args":{"status":"cancelled"},"status":"ok",` + after + `}]}`: false,
	} {
		path := filepath.Join(t.TempDir(), "session.jsonl")
		var log transcript
		log.startTurn(fmt.Appendf(nil, `{"transcript_path":%q,"timestamp":"2026-01-01T00:00:02Z"}`, path))
		for _, written := range []string{line[:20], line + "\n"} { // A line may be read half written.
			if err := os.WriteFile(path, []byte(written), 0o600); err != nil {
				t.Fatal(err)
			}
			if got := log.interrupted(); got != (want && len(written) > 20) {
				t.Errorf("%s: got %t", written, got)
			}
		}
	}
}
