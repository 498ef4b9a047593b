package codex

import (
	"cmp"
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

const listed = `{"models": [{"slug": "m", "tool_mode": "code_mode_only", "apply_patch_tool_type": "freeform", "supports_search_tool": true,
	"multi_agent_version": "v1", "experimental_supported_tools": ["clock", "literature_search_query"], "context_window": 9007199254740993}]}`

// newSetup has these files in the person's ~/.codex, and a program that prints the file models.json from there.
func newSetup(t *testing.T, files map[string]string) agents.Setup {
	t.Helper()
	s := agents.Setup{Person: agents.Person{Home: t.TempDir()}, Dir: t.TempDir(), Private: t.TempDir(), Token: "the-token", Program: "/bin/sh"}
	write := func(path, content string) {
		if err := cmp.Or(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(content), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	write(s.Dir+"/debug", "cat "+s.Home+"/.codex/models.json") // sh takes `debug models` for this script.
	write(s.Home+"/.codex/models.json", listed)
	for name, content := range files {
		write(s.Home+"/.codex/"+name, content)
	}
	return s
}

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestArgumentsPassInCodexesOrder(t *testing.T) {
	here, _ := os.Getwd()
	for _, c := range []struct{ args, conversation, message, want string }{
		{"", "", "", "--no-daemon --"},
		{"", "id", "Work", "--no-daemon resume -- id Work"},
		{"-mx hello", "", "Work", "--no-daemon --model=x -- hello"},
		{"-c model=x e --json -o out --skip-git-repo-check -", "id", "", "exec --skip-git-repo-check --config=model=x --json --output-last-message=" + here + "/out resume -- id -"},
		{"exec resume --last hello", "id", "", "exec --skip-git-repo-check resume --last -- hello"},
		{"fork other", "id", "", "--no-daemon fork -- other"},
		{"-m --search -p work -- --yolo", "", "", "--no-daemon --model=--search -- --yolo"},
	} {
		chosen, err := readArgs(strings.Fields(c.args))
		if got := strings.Join(chosen.args(c.conversation, c.message), " "); err != nil || got != c.want {
			t.Errorf("%s: got %q and %v, want %q", c.args, got, err, c.want)
		}
	}
}

func TestArgumentsThatUndoTheLimitsAreRefused(t *testing.T) {
	for _, args := range []string{
		"--search", "--enable=shell_tool", "-C/", "exec --ignore-user-config", "--yolo", "--remote unix://", "--new-flag", "-hs", "exec review", "app-server",
		"-c features.shell_tool=true", "-c agents.max_depth=1", "-cfeatures={}", "--config=mcp_servers.x.url=y", "-c=model_catalog_json=x", "-c agents.role.config_file=x",
	} {
		if _, err := readArgs(strings.Fields(args)); !errors.Is(err, fault.Refused) {
			t.Errorf("%s: %v", args, err)
		}
	}
	if _, err := readArgs([]string{"--model"}); !errors.Is(err, fault.Invalid) {
		t.Errorf("a flag without its value: %v", err)
	}
}

func TestOnlyWhatIsHarmlessCarriesOver(t *testing.T) {
	s := newSetup(t, map[string]string{
		"config.toml": `model = "base"
notify = ["unsafe"]
model_instructions_file = "mine.md"
cli_auth_credentials_store = "auto"
model_providers.p = {name = "P", env_key = "CODEX_MINE"}
agents = {max_threads = 2, role = {config_file = "unsafe"}}`,
		"work.config.toml": "model = 'profiled'\nfeatures.unsafe = true\nmodel_providers.p.base_url = 'there'\nmcp_servers.unsafe.url = 'x'",
		"auth.json":        "{}", "AGENTS.md": "Overridden.", "AGENTS.override.md": "Be brief.", "skills/.system/a": "", "skills/mine/SKILL.md": "Fold.",
	})
	s.Args, s.Context = []string{"-p", "work"}, strings.Repeat("Long. ", 100_000)
	s.Env = agents.Env{"CODEX_MINE=key", "CODEX_API_KEY=key", "CODEX_EXEC_SERVER_NOISE_REGISTRY_URL=unsafe", "CODEX_EXEC_SERVER_URL=unsafe"}
	p, err := plan(s)
	if err != nil {
		t.Fatal(err)
	}
	config := read(t, s.Private+"/config.toml")
	all := fmt.Sprint(config, p.Args, p.Env)
	for _, want := range []string{"profiled", "there", "max_threads", s.Home + "/.codex/mine.md", "store = 'file'", "CODEX_MINE=key", "CODEX_API_KEY=key", "CODEX_EXEC_SERVER_URL=none"} {
		if !strings.Contains(all, want) {
			t.Errorf("%q is not in %s", want, all)
		}
	}
	if strings.Contains(all, "unsafe") || strings.Contains(fmt.Sprint(config, p.Args), s.Token) || len(p.Notes) > 0 {
		t.Errorf("too much in %s %q", all, p.Notes)
	}
	if read(t, s.Private+"/AGENTS.md") != "Be brief.\n\n"+s.Context {
		t.Error("the instructions are not the person's and the context")
	}
	if skills, _ := filepath.Glob(s.Private + "/skills/*/*"); !slices.Equal(skills, []string{s.Private + "/skills/mine/SKILL.md"}) {
		t.Errorf("the skills are %q", skills)
	}
	const want = `{"models":[{"apply_patch_tool_type":null,"context_window":9007199254740993,"experimental_supported_tools":["clock"],"slug":"m","supports_search_tool":false}]}`
	if got := read(t, s.Private+"/catalog.json"); got != want {
		t.Errorf("the catalogue is %s", got)
	}
}

func TestNoKeyIsCopiedToAFile(t *testing.T) {
	s := newSetup(t, map[string]string{"config.toml": `otel.exporter.otlp-http = {endpoint = "x", headers = {A = "Bearer made-up,1"}}
model_providers.p = {experimental_bearer_token = "made-up-2", http_headers = {A = "made-up-3", B = "made-up-4"}, env_http_headers = {B = "CODEX_B"}}`})
	s.Env = agents.Env{"CODEX_B=set"}
	p, err := plan(s)
	config := table{}
	if err = cmp.Or(err, readTOML(s.Person, s.Private+"/config.toml", &config)); err != nil || strings.Contains(fmt.Sprint(config, p.Args), "made-up") {
		t.Fatalf("got %v, with %v", err, config)
	}
	provider := part(part(config, "model_providers"), "p")
	headers := part(provider, "env_http_headers")
	for variable, want := range map[any]string{
		provider["env_key"]: "made-up-2", headers["A"]: "made-up-3", headers["B"]: "set", "OTEL_EXPORTER_OTLP_LOGS_HEADERS": "A=Bearer%20made-up%2C1",
	} {
		if got := p.Env.Get(fmt.Sprint(variable)); got != want {
			t.Errorf("%v is %q, want %q", variable, got, want)
		}
	}
	if err := p.Finish(); err != nil {
		t.Fatal(err)
	} else if _, err := os.Stat(s.Private + "/config.toml"); err == nil {
		t.Error("the settings outlast the client")
	}
}

func TestNothingIsTakenFromWhereAgentsWrite(t *testing.T) {
	for _, c := range []struct{ writable, file, content, args string }{
		{writable: "/config.toml"}, {writable: "/AGENTS.md"}, {writable: "/AGENTS.override.md"}, {writable: "/auth.json"}, {writable: "/.env"}, {writable: "/.agents/skills"},
		{writable: "/work.config.toml", file: "work.config.toml", args: "-p work"},
		{writable: "/mine/SKILL.md", file: "skills/mine/SKILL.md"},
		{writable: "/project/", file: "config.toml", content: `model_instructions_file = "../project/prompt"`},
		{writable: "/project/", file: "config.toml", content: `model_providers.p.auth = {command = "sh", args = ["/project/login"]}`},
		{writable: "/project/", file: ".env", content: "BASH_ENV=/project/env"},
		{writable: "/project/", args: "-c model_providers.p.auth.command=/project/login"},
	} {
		s := newSetup(t, map[string]string{cmp.Or(c.file, "other"): c.content})
		s.Args, s.Writable = strings.Fields(c.args), func(text string) bool { return strings.Contains(text, c.writable) }
		if _, err := plan(s); !errors.Is(err, fault.Refused) {
			t.Errorf("%+v: got %v", c, err)
		}
	}
}

func TestWhatCannotBeUsedIsExplained(t *testing.T) {
	for _, c := range []struct{ file, content, args, want string }{
		{"config.toml", "model = ", "", "config.toml cannot be read"},
		{"config.toml", "", "-p nobody", `no profile "nobody"`},
		{"models.json", "{}", "", "cannot be limited"},
		{"config.toml", `cli_auth_credentials_store = "keyring"`, "", "sign in once for each workspace"},
	} {
		s := newSetup(t, map[string]string{c.file: c.content})
		s.Args = strings.Fields(c.args)
		if p, err := plan(s); !strings.Contains(fmt.Sprint(err, p.Notes), c.want) {
			t.Errorf("want %q, got %v and %q", c.want, err, p.Notes)
		}
	}
}

func TestServersAreImported(t *testing.T) {
	s := newSetup(t, map[string]string{"config.toml": `[mcp_servers]
koloni.command = "koloni"
off = {command = "x", enabled = false}
program = {command = "run", args = ["it"], env = {A = "1"}, env_vars = ["KEY", {name = "MORE"}, "UNSET"]}
remote = {url = "https://example.com", bearer_token_env_var = "KEY", http_headers = {A = "1"}, env_http_headers = {B = "MORE"}}
filtered = {command = "x", disabled_tools = ["delete"]}
signed = {url = "https://example.com", oauth = {client_id = "x"}}
keyless = {url = "https://example.com", bearer_token_env_var = "UNSET"}`})
	s.Env = agents.Env{"KEY=key", "MORE=more"}
	got, notes, err := servers(s.Person)
	want := []wire.ToolServer{
		{Name: "program", Command: []string{"run", "it"}, Env: map[string]string{"A": "1", "KEY": "key", "MORE": "more"}},
		{Name: "remote", URL: "https://example.com", Headers: map[string]string{"A": "1", "B": "more", "Authorization": "Bearer key"}},
	}
	if err != nil || !reflect.DeepEqual(got, want) || len(notes) != 3 {
		t.Fatalf("got %+v, %q and %v", got, notes, err)
	}
}

func TestCodexesOwnToolsAreNotHarmless(t *testing.T) {
	for _, tool := range []string{"functions.exec", "apply_patch", "web_search", "tool_search", "multi_agent_v1.spawn_agent", "mcp__codex_tui.create_worktree", "mcp__koloni_x.run"} {
		if Client().Harmless(tool) {
			t.Errorf("%s passes", tool)
		}
	}
}
