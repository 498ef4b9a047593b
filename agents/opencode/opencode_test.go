package opencode

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/koloni-dev/koloni/agents"
	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/fault"
)

const ownFile = ".config/opencode/opencode.json"

// newSetup makes files, by their paths in the home.
func newSetup(t *testing.T, files map[string]string, env ...string) agents.Setup {
	t.Helper()
	home := t.TempDir()
	if err := errors.Join(writeFiles(home, 0o600, files), writeFiles(home, 0o700, map[string]string{"bin/git": ""})); err != nil {
		t.Fatal(err)
	}
	person := agents.Person{Home: home, Env: append(env, "PATH="+home+"/bin")}
	return agents.Setup{Person: person, Dir: t.TempDir(), Private: t.TempDir(), Token: "made-up-token"}
}

func mustPlan(t *testing.T, s agents.Setup) agents.Plan {
	t.Helper()
	p, err := plan(s)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func requireEqual(t *testing.T, got, want any) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got  %#v\nwant %#v", got, want)
	}
}

func TestArgumentsThatCouldUndoTheLimitsAreRefused(t *testing.T) {
	for _, args := range []string{
		"--pure", "--port 1", "--mdns", "--hostname=x", "--mdnsDomain x", "--mini", "..", "-c ..", "-- ..", "serve", "attach x", "-m --pure", "-cm x",
		"-m=x ..", "-m x run", "run --attach x", "run hello --dir=..", "run -f a --pure", "run -i",
	} {
		s := newSetup(t, nil)
		s.Args = strings.Fields(args)
		if _, err := plan(s); !errors.Is(err, fault.Refused) {
			t.Errorf("%s: got %v", args, err)
		}
	}
}

func TestThePersonsArgumentsWinOverKolonis(t *testing.T) {
	for args, want := range map[string]string{
		"-m a/b":               "--continue=true --prompt=Work -m a/b",
		"--prompt hi -s ses_1": "--prompt hi -s ses_1",
		"run --format json":    "run --continue=true Work --format json",
		"run -c hi":            "run -c hi",
		"run --command look":   "run --continue=true --command look",
		"run -- --pure":        "run --continue=true -- --pure",
	} {
		s := newSetup(t, nil)
		s.Args, s.Conversation, s.Message = strings.Fields(args), "ses_0", "Work"
		p := mustPlan(t, s)
		requireEqual(t, strings.Join(p.Args, " "), want)
		requireEqual(t, len(p.Notes) == 1, args == "-m a/b")
	}
}

func TestOnlyHarmlessSettingsCarryOverAndNoModelWorksWithoutThePlugin(t *testing.T) {
	s := newSetup(t, map[string]string{
		ownFile: `{"model": "a/first", "instructions": ["a"], "enabled_providers": ["a"], "lsp": true, "references": {"r": ".."}, "mcp": {},
			"provider": {"a": {"key": "{file:a&b}"}}, "plugin": ["opencode-gemini-auth@latest", "author-tools", "./my-auth.js", "/x/auth"]}`,
		".opencode/opencode.jsonc":  `{"instructions": ["b"], "provider": {"a": {"url": "{env:URL}"}}, "plugin": [["@a/oauth-b", {}]],} // mine`,
		".config/opencode/tui.json": `{"theme": "nord", "plugin": ["x"]}`,
	}, `OPENCODE_CONFIG_CONTENT={"model": "a/last"}`)
	mustPlan(t, s) // What it leaves must not trouble the next.
	p := mustPlan(t, s)
	dir := p.Env.Get("XDG_CONFIG_HOME") + "/opencode/"
	var settings, screen object
	if err := errors.Join(agents.ReadSettings(dir+"opencode.json", &settings), agents.ReadSettings(dir+"tui.json", &screen)); err != nil {
		t.Fatal(err)
	}
	requireEqual(t, settings, object{
		"model": "a/last", "instructions": []any{"a", "b"}, "enabled_providers": []any{lock},
		"provider": object{"a": object{"key": "{file:" + s.Home + "/.config/opencode/a&b}", "url": "{env:URL}"}},
		"plugin":   []any{"opencode-gemini-auth@latest", []any{"@a/oauth-b", object{}}},
	})
	requireEqual(t, screen, object{"theme": "nord"})
	requireEqual(t, p.Env.Get("OPENCODE_CONFIG_CONTENT"), "")
	if len(p.Notes) != 1 || !strings.HasSuffix(p.Notes[0], "opencode-gemini-auth@latest, @a/oauth-b") {
		t.Errorf("the notes are %q", p.Notes)
	}
}

func TestNoKeyIsCopiedToAFile(t *testing.T) {
	s := newSetup(t, map[string]string{ownFile: `{"provider": {"a": {"options": {"apiKey": "made-up \"1\""}}}, "plugin": [["a-auth", {"key": "made-up-2"}]]}`},
		`OPENCODE_CONFIG_CONTENT={"providers": {"b": {"headers": {"Key": "made-up-3"}}}}`)
	p := mustPlan(t, s)
	written, err := os.ReadFile(p.Env.Get("XDG_CONFIG_HOME") + "/opencode/opencode.json")
	if err != nil || strings.Contains(string(written), "made-up") {
		t.Fatalf("got %v, with %s", err, written)
	}
	filled := os.Expand(strings.ReplaceAll(string(written), "{env:", "${"), p.Env.Get)
	for _, want := range []string{`"apiKey":"made-up \"1\""`, `["a-auth",{"key":"made-up-2"}]`, `"Key":"made-up-3"`} {
		if !strings.Contains(filled, want) {
			t.Errorf("%s is not in %s", want, filled)
		}
	}
}

func TestTheStandInFoldersLinkToAllButCode(t *testing.T) {
	s := newSetup(t, map[string]string{
		".config/nvim/init.lua": "editor", ".config/opencode/accounts.json": "login", ".config/opencode/plugin/a.js": "code",
		".config/opencode/agents/a.md": "first", ".config/opencode/agents/b.md": "first", ".opencode/agents/b.md": "last",
	})
	dir := mustPlan(t, s).Env.Get("XDG_CONFIG_HOME")
	for path, want := range map[string]string{
		"nvim/init.lua": "editor", "opencode/accounts.json": "login", "opencode/plugin/a.js": "", "opencode/agents/a.md": "first", "opencode/agents/b.md": "last",
	} {
		content, _ := os.ReadFile(filepath.Join(dir, path))
		requireEqual(t, string(content), want)
	}
}

func TestThereIsAlwaysAnRgSoThatNoneIsDownloaded(t *testing.T) {
	find := exec.Command("/bin/sh", "-c", "command -v rg")
	find.Env = mustPlan(t, newSetup(t, nil)).Env
	requireEqual(t, find.Run(), nil)
}

func TestWhatCannotBeHeldIsNotStarted(t *testing.T) {
	gitless := newSetup(t, nil)
	gitless.Env = gitless.Env.With("PATH=" + t.TempDir())
	for cause, s := range map[string]agents.Setup{
		"Install git": gitless, "opencode.json cannot be read": newSetup(t, map[string]string{ownFile: "{"}),
		"OPENCODE_CONFIG_CONTENT cannot be read": newSetup(t, nil, "OPENCODE_CONFIG_CONTENT=[]"),
	} {
		if _, err := plan(s); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("want %q, got %v", cause, err)
		}
	}
}

func TestNothingIsTakenFromWhereAgentsWrite(t *testing.T) {
	for writable, settings := range map[string]string{
		"/opencode.json": `{}`, "/opencode/skills": `{}`, "/.claude/CLAUDE.md": `{}`, "/project/rules.md": `{"instructions": ["~/project/rules.md"]}`,
		"/project/skills": `{"skills": {"paths": ["/project/skills"]}}`, "/project/prompt": `{"agent": {"a": {"prompt": "{file:../../project/prompt}"}}}`,
		"/project/notes": `{"command": {"a": {"template": "Read @~/project/notes now"}}}`, "/project/plan": `{}`,
		"/project/sdk.js": `{"provider": {"a": {"npm": "file:///project/sdk.js"}}}`,
	} {
		s := newSetup(t, map[string]string{ownFile: settings, ".opencode/commands/a.md": "Read @/project/plan now"})
		s.Writable = func(path string) bool { return strings.HasSuffix(path, writable) }
		if _, err := plan(s); !errors.Is(err, fault.Refused) {
			t.Errorf("%s: got %v", writable, err)
		}
	}
}

func TestThePersonsServersAreImported(t *testing.T) {
	s := newSetup(t, map[string]string{"key": "made-up\n", ownFile: `{"tools": {"partial_*": false}, "mcp": {
		"local": {"type": "local", "command": ["serve", "{env:WORD}"], "environment": {"KEY": "{file:~/key}"}},
		"servers": {"remote": {"type": "remote", "url": "http://127.0.0.1:1", "headers": {"Key": "{file:../../key}"}, "oauth": false}},
		"off": {"type": "local", "command": ["x"], "enabled": false}, "koloni": {"type": "local", "command": ["koloni"]},
		"signs": {"type": "remote", "url": "x", "oauth": {}}, "placed": {"type": "local", "command": ["x"], "cwd": "/"}, "empty": {"type": "local"},
		"keyless": {"type": "local", "command": ["{file:missing}"]}, "partial": {"type": "local", "command": ["x"]}}}`}, "WORD=now")
	offered, notes, err := servers(s.Person)
	requireEqual(t, err, nil)
	requireEqual(t, offered, []wire.ToolServer{
		{Name: "local", Command: []string{"serve", "now"}, Env: map[string]string{"KEY": "made-up"}},
		{Name: "remote", URL: "http://127.0.0.1:1", Headers: map[string]string{"Key": "made-up"}},
	})
	if !slices.EqualFunc(notes, []string{`"empty"`, `"keyless"`, `"partial"`, `"placed"`, `"signs"`}, strings.Contains) {
		t.Errorf("the notes are %q", notes)
	}
}
