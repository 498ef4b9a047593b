package claude

import (
	"errors"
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

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func write(t *testing.T, path, content string) {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(path), 0o700))
	must(t, os.WriteFile(path, []byte(content), 0o600))
}

func newSetup(t *testing.T) agents.Setup {
	return agents.Setup{Person: agents.Person{Home: t.TempDir()}, Dir: t.TempDir(), Private: t.TempDir(), Token: "made-up-token"}
}

func TestArgumentsThatWouldUndoTheLimitsAreRefused(t *testing.T) {
	for line, want := range map[string]fault.Class{
		"--tools Bash": fault.Refused, "--tools=default": fault.Refused, "hi --settings x": fault.Refused, "--bare": fault.Refused,
		"-pw": fault.Refused, "--new-flag": fault.Refused, "-r --add-dir /": fault.Refused, "agents": fault.Refused, "-- mcp serve": fault.Refused,
		"-p=w": fault.Invalid, "--model": fault.Invalid, "--model --bare": fault.Invalid,
	} {
		if _, err := readArgs(strings.Fields(line)); !errors.Is(err, want) {
			t.Errorf("%s: got %v, want %v", line, err, want)
		}
	}
}

func TestThePersonsArgumentsWinOverTheMessageAndTheConversation(t *testing.T) {
	setup := newSetup(t)
	setup.Message = "Ours."
	write(t, setup.Private+"/projects/p/saved.jsonl", "")
	for _, c := range []struct{ conversation, args, want string }{
		{"", "", "-- Ours."},
		{"saved", "--model opus -p", "--resume saved --model opus -p -- Ours."},
		{"gone", "theirs --effort=low", "--effort=low -- theirs"},
		{"saved", "-r other -- --tools Bash", "-r other -- --tools Bash"},
		{"saved", "-c", "-c -- Ours."},
	} {
		setup.Conversation, setup.Args = c.conversation, strings.Fields(c.args)
		p, err := plan(setup)
		must(t, err)
		if _, got, _ := strings.Cut(strings.Join(p.Args, " "), "--system-prompt-snapshot off "); got != c.want {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}

func TestOnlyTheLoginAndTheModelCarryOver(t *testing.T) {
	setup := newSetup(t)
	moved := setup.Home + "/moved"
	setup.Env = agents.Env{"PATH=/usr/bin", "CLAUDE_CONFIG_DIR=" + moved, "CLAUDE_CODE_SIMPLE=1", "CLAUDE_CODE_OAUTH_SCOPES=made-up"}
	write(t, moved+"/settings.json", `{"model": "opus", "hooks": {"Stop": "unwanted"}, "enabledPlugins": {"unwanted": true}, "statusLine": "unwanted",
		"env": {"CLAUDE_CODE_USE_BEDROCK": 1, "AWS_REGION": "r", "PATH": "unwanted", "CLAUDE_CODE_PLUGIN_DIRS": "unwanted", "ENABLE_TOOL_SEARCH": "unwanted"}}`)
	write(t, moved+"/.claude.json", `{"primaryApiKey": "made-up-key", "mcpServers": {"unwanted": {}}, "projects": {"unwanted": {}}}`)
	p, err := plan(setup)
	must(t, err)
	for _, variable := range []string{
		"PATH=/usr/bin", "CLAUDE_CODE_OAUTH_SCOPES=made-up", keyVariable + "=made-up-key", "NO_PROXY=127.0.0.1", "CLAUDE_CODE_USE_BEDROCK=1", "AWS_REGION=r",
		"CLAUDE_CONFIG_DIR=" + setup.Private, "CLAUDE_SECURESTORAGE_CONFIG_DIR=" + moved,
	} {
		if !slices.Contains(p.Env, variable) {
			t.Errorf("%s is not in %q", variable, p.Env)
		}
	}
	written := func() (all string) {
		files, _ := filepath.Glob(setup.Private + "/*")
		for _, file := range files {
			content, _ := os.ReadFile(file) // Some are links to nothing.
			all += string(content)
		}
		return all
	}
	files := written()
	if !strings.Contains(files, `"model":"opus"`) || strings.Contains(files, "made-up-key") || strings.Contains(files+strings.Join(p.Args, " "), setup.Token) {
		t.Errorf("the files hold %s, and the arguments are %q", files, p.Args)
	}
	if all := files + strings.Join(p.Env, " "); strings.Contains(all, "unwanted") || strings.Contains(all, "SIMPLE") {
		t.Errorf("too much carried over: %s", all)
	}
	write(t, setup.Private+"/"+stateName, "made-up-key") // as /login does
	must(t, p.Finish())
	if strings.Contains(written(), "made-up-key") {
		t.Error("the key stays in koloni's folder")
	}
}

func TestNothingThatAgentsCanWriteCarriesOver(t *testing.T) {
	setup := newSetup(t)
	own, tainted := setup.Home+"/.claude/", []string{"/project", "CLAUDE.md", "skills/linked"}
	setup.Writable = func(text string) bool {
		return slices.ContainsFunc(tainted, func(part string) bool { return strings.Contains(text, part) })
	}
	for _, name := range []string{"CLAUDE.md", "skills/linked/SKILL.md", "skills/sound/SKILL.md"} {
		write(t, own+name, "Body")
	}
	write(t, own+"settings.json", `{"env": {"BASH_ENV": "/project/env"}}`)
	p, err := plan(setup)
	must(t, err)
	skills, _ := filepath.Glob(setup.Private + "/skills/*")
	if _, err := os.Stat(setup.Private + "/CLAUDE.md"); err == nil || len(skills) != 1 || len(p.Notes) != 2 || p.Env.Get("BASH_ENV") != "" {
		t.Errorf("got %v, %q, %q and %q", err, skills, p.Notes, p.Env)
	}
	write(t, own+"settings.json", `{"apiKeyHelper": "sh /project/key.sh"}`)
	for _, tainted = range [][]string{{"/project"}, {"settings.json"}, {stateName}} {
		if _, err := plan(setup); !errors.Is(err, fault.Refused) {
			t.Errorf("%s: got %v", tainted, err)
		}
	}
}

func TestFrontMatterKeepsOnlyWhatReachesNothing(t *testing.T) {
	for text, want := range map[string]string{
		"---\nname: a\ntools: Grep\nhooks:\n  Stop:\n  - x\ndescription: >\n  b: c\n---\nBody\n": "---\nname: a\ndescription: >\n  b: c\n---\nBody\n",
		"\ufeff--- \r\nmcpServers:\r\n- x\r\nname: a\r'hooks': x\r\n---\r\nBody":                 "---\nname: a\n---\nBody",
		"---\n{hooks: x}\n---\nBody": "---\n{}\n---\nBody",
		"\n---\nhooks: x\n---\nBody": "---\n{}\n---\n\n---\nhooks: x\n---\nBody",
		"Body":                       "---\n{}\n---\nBody",
	} {
		if got := withKeptFields(text); got != want {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
	}
}

func TestPromptsAreCopiedThroughLinksAndAfresh(t *testing.T) {
	from, to := t.TempDir(), t.TempDir()
	write(t, from+"/elsewhere/SKILL.md", "Body")
	write(t, from+"/elsewhere/.claude-plugin/plugin.json", "{}")
	write(t, from+"/commands/git/tidy.md", "Body")
	write(t, to+"/agents/removed.md", "Body")
	must(t, os.Mkdir(from+"/skills", 0o700))
	must(t, errors.Join(os.Symlink("../elsewhere", from+"/skills/linked"), os.Symlink("nothing", from+"/commands/broken.md")))
	_, err := carryPrompts(agents.Person{}, from, to)
	must(t, err)
	for name, want := range map[string]bool{"skills/linked/SKILL.md": true, "commands/git/tidy.md": true, "skills/linked/.claude-plugin": false, "agents/removed.md": false} {
		if _, err := os.Stat(filepath.Join(to, name)); (err == nil) != want {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestOnlyThePersonsOwnServersAreImported(t *testing.T) {
	person := agents.Person{Home: t.TempDir(), Env: agents.Env{"KEY=made-up"}}
	write(t, person.Home+"/.claude.json", `{"projects": {"/p": {"mcpServers": {"local": {"command": "x"}}}}, "mcpServers": {
		"koloni": {"command": "koloni"}, "old": {"type": "sse", "url": "https://a.test"}, "signed": {"type": "http", "url": "https://a.test", "oauth": {}},
		"program": {"command": "serve", "args": ["${NONE:-plain}", "${NONE}", "$KEY"], "env": {"K": "${KEY}"}},
		"web": {"type": "http", "url": "https://a.test", "headers": {"Authorization": "Bearer ${KEY}"}}}}`)
	got, notes, err := servers(person)
	must(t, err)
	want := []wire.ToolServer{
		{Name: "program", Command: []string{"serve", "plain", "${NONE}", "$KEY"}, Env: map[string]string{"K": "made-up"}},
		{Name: "web", URL: "https://a.test", Headers: map[string]string{"Authorization": "Bearer made-up"}},
	}
	if !reflect.DeepEqual(got, want) || len(notes) != 2 || !strings.Contains(notes[0], `"old"`) || !strings.Contains(notes[1], `"signed"`) {
		t.Errorf("got %+v, with the notes %q", got, notes)
	}
	write(t, person.Home+"/.claude.json", "{")
	if _, _, err := servers(person); !errors.Is(err, fault.Invalid) {
		t.Errorf("a broken file gave %v", err)
	}
}
