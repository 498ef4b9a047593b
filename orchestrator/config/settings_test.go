package config

import (
	"errors"
	"os"
	"reflect"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/internal/visible"
	"github.com/koloni-dev/koloni/orchestrator/policy/rule"
)

const everySetting = `engine = "native"
image = "host"
port = 0
warm = 2
level = "auto-edit"
deletes = "allow"
cache = ["go", "npm"]
read = ["~/données", "../shared/"]
write = [".vscode"]
env = ["EDITOR", "MODE=a=b"]
net = ["@go", "https://Files.example/", "*.example.com:8443"]
send = ["api.example"]
tunnel = ["pinned.example"]
service = ["localhost:5432=127.0.0.1:5433"]
publish = [3000]

[network]
ca = "~/company.pem"
proxy = "http://ada:made-up@proxy.example:3128"

[[secrets]]
name = "API_TOKEN"

[[secrets]]
name = "GH_TOKEN"
host = "API.example"
command = ["gh", "auth", "token"]
ask = true

[[secrets]]
name = "DB_PASSWORD"
variable = "STAGING_PASSWORD"

[load]
running = 8
queued = 0
wait = "5s"
cards = 3

[record]
age = "7d"
size = "64m"

[limits]
timeout = "30s"
turn = "1h30m"
card = "1m"
memory = "2g"
pids = 100
output = 4_096
disk_reserve = "0"

[paths]
secret = ["**/*.token"]
exempt = ["testdata/*.pem"]
blocked = ["~/taxes"]
steering = ["deploy.sh"]

[rules]
allow = ["go test"]
deny = ["git push"]

[workspace]
include = ["./generated/"]
setup = "npm ci"
net = ["@npm"]
send = ["audit.example"]
service = ["db:5432=127.0.0.1:5432"]
cache = ["npm"]
env = ["CI=1"]

[merge]
checks = ["make lint", "make test"]

[[hooks.pre]]
command = ["python3", "~/check.py", "a b"]
timeout = "2s"
actions = ["command", "write"]

[[hooks.post]]
command = "logger"

[[hooks.pre]]
command = "~/bin/second"

[approvers.hook]
command = ["/opt/ask me"]

[approvers.phone]
server = "https://ntfy.example/"
topic = "cards"
token_env = "NTFY_TOKEN"

[approvers.classifier]
url = "http://127.0.0.1:8080/v1"
model = "small"
key_env = "MODEL_KEY"
`

func TestEverySettingAsEditorsSaveIt(t *testing.T) {
	t.Setenv("HOME", "/home/ada")
	want := &Settings{
		Engine: "native", Warm: 2, Image: "host", Cache: []string{"go", "npm"},
		Read: []string{"/home/ada/données", "../shared"}, Write: []string{".vscode"}, Env: []string{"EDITOR", "MODE=a=b"},
		Net: []string{"@go", "files.example", "*.example.com:8443"}, Send: []string{"api.example"}, Tunnel: []string{"pinned.example"},
		Service: []string{"localhost:5432=127.0.0.1:5433"}, Publish: []int{3000},
		Network: Network{[]string{"/home/ada/company.pem"}, "http://ada:made-up@proxy.example:3128"},
		Secrets: []Secret{
			{Name: "API_TOKEN", Variable: "API_TOKEN"},
			{Name: "GH_TOKEN", Host: "api.example", Command: &Program{Command: []string{"gh", "auth", "token"}, Timeout: time.Minute}, Ask: true},
			{Name: "DB_PASSWORD", Variable: "STAGING_PASSWORD"},
		},
		Load:   Load{Running: 8, Wait: 5 * time.Second, Cards: 3},
		Record: Record{Age: 7 * day, Bytes: 64 << 20},
		Limits: Limits{Timeout: 30 * time.Second, Turn: 90 * time.Minute, Card: time.Minute, MemoryBytes: 2 << 30, Pids: 100, OutputBytes: 4096},
		Paths:  Paths{Secret: []string{"**/*.token"}, Exempt: []string{"testdata/*.pem"}, Blocked: []string{"/home/ada/taxes"}, Steering: []string{"deploy.sh"}},
		Level:  wire.LevelAutoEdit, DeletesAllowed: true,
		Rules: []Rule{{wire.RuleAllow, rule.Pattern{"go", "test"}, "config.toml"}, {wire.RuleDeny, rule.Pattern{"git", "push"}, "config.toml"}},
		Workspace: Workspace{
			Include: []string{"generated"}, Setup: []string{"npm ci"}, Env: []string{"CI=1"},
			Grants: wire.Grants{Net: []string{"@npm"}, Send: []string{"audit.example"}, Service: []string{"db:5432=127.0.0.1:5432"}, Cache: []string{"npm"}},
		},
		Merge: Merge{[]string{"make lint", "make test"}},
		Hooks: Hooks{
			Pre: []Program{
				{[]string{"python3", "/home/ada/check.py", "a b"}, 2 * time.Second, []wire.ActionKind{wire.ActionCommand, wire.ActionWrite}},
				{[]string{"/home/ada/bin/second"}, 10 * time.Second, nil},
			},
			Post: []Program{{[]string{"logger"}, 10 * time.Second, nil}},
		},
		Approvers: Approvers{
			Hook:       &Program{Command: []string{"/opt/ask me"}},
			Phone:      &Phone{"https://ntfy.example", "cards", "NTFY_TOKEN"},
			Classifier: &Classifier{"http://127.0.0.1:8080/v1", "small", "MODEL_KEY", 20 * time.Second},
		},
	}
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(everySetting)
	must(t, err)
	for name, content := range map[string]string{
		"plain": everySetting, "marked": "\ufeff" + everySetting, "UTF-16": utf16, "CRLF": strings.ReplaceAll(everySetting, "\n", "\r\n"),
	} {
		if got, err := parse("config.toml", content); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
}

const (
	hook        = "[[hooks.pre]]\ncommand = 'a'\n"
	aSecret     = "[[secrets]]\nname = 'A'\n"
	phoneServer = "[approvers.phone]\nserver = 'https://ntfy.example'\n"
)

var mistakes = map[string]string{
	"\nprot = 1":                       `:2: there is no setting "prot"; did you mean "port"?`,
	"memory = '1g'":                    `:1: there is no setting "memory"; did you mean "memory" under [limits]?`,
	"[limits]\ncache = ['go']":         `:2: there is no setting "limits.cache"; did you mean "cache", above the first`,
	"[limits]\ntimeout_s = 5":          `:2: there is no setting "limits.timeout_s"; did you mean "timeout"?`,
	"\n[limit]\npids = 5":              `:2: there is no section "limit"; did you mean [limits]?`,
	"limits = 5":                       `:1: limits is a section`,
	"[[limits]]":                       `:1: limits is a section`,
	"\nlimits = {pids = 0}":            `:2: limits.pids: must be a whole number`,
	"port = 70000\ncache = 1":          `:1: port: must be a whole number from 0 to 65535`,
	"cache = [\n'go',\n'cargoo',\n]":   `:3: cache: "cargoo" is not known; did you mean "cargo"?`,
	"\ncache = [[]]":                   `:2: cache: must be text`,
	"cache = 'go'":                     `:1: cache: must be a list`,
	"engine = 'steam'":                 `:1: engine: "steam" is not known`,
	"limits.timeout = 600":             `:1: limits.timeout: must be a time`,
	"limits.turn = '-1h'":              `:1: limits.turn: must be a time`,
	"limits.memory = 512":              `:1: limits.memory: 512 bytes is less than 4MiB`,
	"limits.output = 'lots'":           `:1: limits.output: "lots" is not a size`,
	"paths.secret = ['[']":             `:1: paths.secret: "[" is not a pattern`,
	"paths.blocked = ['taxes']":        `:1: paths.blocked: "taxes" is relative`,
	"read = ['~bob/x']":                `:1: read: "~bob/x" names another user's home`,
	"read = ['$HOME/x']":               `:1: read: "$HOME/x" starts with a variable`,
	"env = ['MY KEY=made-up']":         `:1: env: each entry must be`,
	"port = 1\nport = 2":               `:2: `,
	"port = 1\nenv = ['KEY=made-up\n]": `:2: `,
	"port = 1\nengine = \"a\\u0000b\"": `:2: engine: holds a NUL`,

	"\nlevel = “ask”":                 `:2: U+201C '“' cannot stand here`,
	"level =\u00a0'ask'":              `:1: U+00A0 cannot stand here`,
	"level = 'fullauto'":              `:1: level: "fullauto" is not known; did you mean "full-auto"?`,
	"deletes = true":                  `:1: deletes: must be text`,
	"deletes = 'alow'":                `:1: deletes: "alow" is not known; did you mean "allow"?`,
	"limits.pids = 1":                 `:1: limits.pids: must be a whole number from 2 to`,
	"timeout = '1m'":                  `:1: there is no setting "timeout"; did you mean "timeout" under [limits]?`,
	"'limits.pids' = 5":               `:1: there is no setting "limits.pids"; did you mean "pids" under [limits]?`,
	"[rules]\nlevel = 'ask'":          `:2: there is no setting "rules.level"; did you mean "level", above the first`,
	"[rules]\nalow = []":              `:2: there is no setting "rules.alow"; did you mean "allow"?`,
	"rules.deny = [\n'a | b']":        `:2: rules.deny: the rule "a | b"`,
	"rules.allow = [\n'git']":         `:2: rules.allow: `,
	"paths.steering = ['../x']":       `:1: paths.steering: "../x" names nothing in a project`,
	"paths.secret = ['{,}{,}{,}{,}']": `:1: paths.secret: "{,}{,}{,}{,}" has more than`,

	"[hooks.pre]\ncommand = 'a'":           `:1: hooks.pre: write [[hooks.pre]]`,
	"[hooks]\npre = ['a']":                 `:2: hooks.pre: write [[hooks.pre]]`,
	"[[hook.pre]]":                         `:1: there is no section "hook"; did you mean [hooks]?`,
	"[[hooks.psot]]":                       `:1: there is no section "hooks.psot"; did you mean [[hooks.post]]?`,
	hook + "[[hooks.pre]]\ncomand = 'b'":   `:4: there is no setting "hooks.pre.comand"; did you mean "command"?`,
	hook + "[[hooks.pre]]":                 `:3: hooks.pre: has no command`,
	hook + "actions = [\n'edit',\n'wrte']": `:5: hooks.pre.actions: "wrte" is not known; did you mean "write"?`,
	hook + "actions = []":                  `:3: hooks.pre.actions: is empty`,
	"hooks.post = [\n{command = 'a'},\n{command = 'b', timeout = 5}]": `:3: hooks.post.timeout: must be a time`,
	"[[hooks.pre]]\ncommand = 'sh check.sh'":                          `:2: hooks.pre.command: no shell splits it`,
	"[[hooks.pre]]\ncommand = './check.sh'":                           `:2: hooks.pre.command: "./check.sh" is relative`,
	"[[hooks.pre]]\ncommand = []":                                     `:2: hooks.pre.command: names no program`,

	"net = [\n'@npn']": `:2: net: "@npn" is not known; did you mean "@npm"?`,
	"net = ['npm']":    `:1: net: "npm" would be a host's name; write "@npm"`,
	"net = ['*']":      `:1: net: "*" is not a host`,
	"net = ['https://ada:made-up@a.example']": `:1: net: `,
	"send = ['@go']":                         `:1: send: "@go" is a preset, and those only fetch`,
	"tunnel = ['a.example/path']":            `:1: tunnel: "a.example/path" is not a host`,
	"service = ['localhost:5432']":           `:1: service: "localhost:5432" is not a service`,
	"publish = [0]":                          `:1: publish: must be a whole number from 1 to 65535`,
	"network = ['a.example']":                `:1: network is a section`,
	"[network]\nnet = []":                    `:2: there is no setting "network.net"; did you mean "net", above the first`,
	"network.ca = ['ca.pem']":                `:1: network.ca: "ca.pem" is relative`,
	"network.ca = '-----BEGIN made-up'":      `:1: network.ca: must be the path`,
	"network.proxy = 'ftp://ada:made-up@p'":  `:1: network.proxy: `,
	"network.proxy = 'http://a:made-up/x@p'": `:1: network.proxy: `,

	"[secrets]\nA = 'made-up'":                `:1: secrets: write [[secrets]]`,
	"secrets = ['A=made-up']":                 `:1: secrets: write [[secrets]]`,
	"[[secrets]]\nname = 'A=made-up'":         `:2: secrets.name: a secret's name is that of a variable`,
	"[[secrets]]\nname = 'LD_PRELOAD'":        `:2: secrets.name: LD_PRELOAD steers programs`,
	"[[secrets]]\nhost = 'a.example'":         `:1: secrets: has no name`,
	aSecret + "value = 'made-up'":             `:3: secrets.value: settings never hold a secret's value`,
	aSecret + "Token = 'made-up'":             `:3: secrets.Token: settings never hold a secret's value`,
	aSecret + "value = made-up":               `:3: `,
	aSecret + "value = 1made-up":              `:3: `,
	aSecret + "value = 'made-up":              `:3: `,
	aSecret + "variable = 'made-up'":          `:3: secrets.variable: must be the name of a variable`,
	aSecret + "command = 'echo made-up'":      `:3: secrets.command: no shell splits it`,
	aSecret + "host = '@npm'":                 `:3: secrets.host: "@npm" is a preset`,
	aSecret + "ask = 'yes'":                   `:3: secrets.ask: must be true or false`,
	aSecret + "timeout = '1s'":                `:1: secrets: has a timeout`,
	aSecret + "variable = 'B'\ncommand = 'c'": `:1: secrets: has both`,
	aSecret + aSecret:                         `:3: secrets: A is here twice`,

	"workspace.include = ['a/../..']":    `:1: workspace.include: "a/../.." is not among the project's files`,
	"workspace.include = ['/etc']":       `:1: workspace.include: "/etc" is not among`,
	"workspace.include = ['./']":         `:1: workspace.include: "./" is not among`,
	"workspace.include = ['.Git/hooks']": `:1: workspace.include: ".Git/hooks" is not among`,
	"workspace.setup = ['make', ' ']":    `:1: workspace.setup: is empty`,
	"[merge]\ncheck = 'make'":            `:2: there is no setting "merge.check"; did you mean "checks"?`,

	"[approvers.fone]":                                           `:1: there is no section "approvers.fone"; did you mean [approvers.phone]?`,
	"[phone]":                                                    `:1: there is no section "phone"; did you mean [approvers.phone]?`,
	"[approvers.hook]\nactions = ['read']":                       `:2: there is no setting "approvers.hook.actions"; did you mean "actions" under [[hooks.pre]]?`,
	phoneServer:                                                  `:1: approvers.phone: has no topic`,
	phoneServer + "topic = 'made-up'":                            `:1: approvers.phone: whoever guesses the topic`,
	phoneServer + "topic = 'made-up/x'":                          `:3: approvers.phone.topic: must be 1 to 64`,
	phoneServer + "token = 'made-up'":                            `:3: there is no setting "approvers.phone.token"; did you mean "token_env"?`,
	phoneServer + "token_env = 'made-up'":                        `:3: approvers.phone.token_env: must be the name of a variable`,
	"approvers.phone.server = 'ntfy.example'":                    `:1: approvers.phone.server: must be an address`,
	"approvers.phone.server = 'http://localhost.example'":        `:1: approvers.phone.server: must start with https://`,
	"approvers.phone.server = 'https://me:made-up@ntfy.example'": `:1: approvers.phone.server: must have no password`,
	"approvers.classifier.url = 'https://a.example/v1'":          `:1: approvers.classifier: has no model`,
	"approvers.classifier = {url = 'https://a.example/v1/chat/completions', model = 'm'}": `:1: approvers.classifier: the url must be the API's base`,

	"\nread = " + strings.Repeat("[", 9) + strings.Repeat("]", 9): `:2: the file has more than 5000 values, or nests them more than 8 deep`,
	"\n" + strings.Repeat("a.", 9) + "a = 1":                      `:2: the file has more than`,
	"\nread = [" + strings.Repeat("'a',", maxValues) + "]":        `:2: the file has more than`,
	"\nread = " + strings.Repeat("[", 100_000):                    `:2: `,
}

func TestMistakesNameTheLineAndTheCure(t *testing.T) {
	for content, want := range mistakes {
		_, err := parse("config.toml", content)
		if !errors.Is(err, fault.Invalid) || !strings.HasPrefix(err.Error(), "config.toml"+want) || strings.Contains(err.Error(), "made-up") {
			t.Errorf("%.200q\ngot  %v\nwant %s", content, err, want)
		}
	}
}

func TestASecretMayBeForSeveralHosts(t *testing.T) {
	got, err := parse("config.toml", aSecret+"host = 'a.example'\n"+aSecret+"host = 'b.example'")
	if err != nil || len(got.Secrets) != 2 {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestCheckSecretName(t *testing.T) {
	for _, name := range []string{"GH_TOKEN", "npm_token", "PGPASSWORD", "DATABASE_URL", "LDAP_PASSWORD", "GIT_TOKEN", "NODE_AUTH_TOKEN"} {
		must(t, CheckSecretName(name))
	}
	for _, name := range []string{"", "1A", "$A", "A-B", strings.Repeat("A", 201), "PATH", "HOME", "LD_AUDIT", "BASH_ENV", "https_proxy", "GIT_CONFIG_VALUE_0"} {
		if err := CheckSecretName(name); !errors.Is(err, fault.Invalid) {
			t.Errorf("%q: got %v", name, err)
		}
	}
}

func TestPhoneServersAndTopics(t *testing.T) {
	for _, server := range []string{"https://ntfy.example/sub", "http://localhost:80", "http://127.0.0.2", "http://[::1]:8080"} {
		got, err := parse("config.toml", "approvers.phone = {server = '"+server+"', topic = 'koloni_made-up-12345'}")
		if err != nil || got.Approvers.Phone.Server != server {
			t.Errorf("%s: got %+v, %v", server, got, err)
		}
	}
}

func FuzzEveryMistakeIsShownSafely(f *testing.F) {
	f.Add(everySetting)
	f.Add("\"\\u001b[2J\\u3164\" = 1")
	f.Add("'\u202e' = 1\n'\u202e' = 2")
	for content := range mistakes {
		f.Add(content[:min(len(content), 500)])
	}
	f.Fuzz(func(t *testing.T, content string) {
		_, personal := parse("f", content)
		_, ofProject := parseProject(Defaults(), "/app", content, false)
		for _, err := range []error{personal, ofProject} {
			if err != nil && (!errors.Is(err, fault.Invalid) || visible.Line(err.Error()) != err.Error()) {
				t.Errorf("%q", err)
			}
		}
	})
}

func TestParseBytes(t *testing.T) {
	for text, want := range map[string]int64{"0": 0, "100": 100, "512m": 512 << 20, "2G": 2 << 30, "1GiB": 1 << 30, "1.5 kb": 1536} {
		if got, err := ParseBytes(text); got != want || err != nil {
			t.Errorf("%q: got %d, %v", text, got, err)
		}
	}
	for _, text := range []string{"", "m", "-1g", "1x", "1,5g", "NaN", "Inf", "1e30", "99999999999p"} {
		if got, err := ParseBytes(text); !errors.Is(err, fault.Invalid) {
			t.Errorf("%q: got %d, %v", text, got, err)
		}
	}
}

func TestSourceFollowsTheFile(t *testing.T) {
	dirs := Dirs{Config: t.TempDir()}
	source := NewSource(dirs)
	expectPort := func(port int) {
		t.Helper()
		first, err := source.Current()
		must(t, err)
		if second, _ := source.Current(); first.Port != port || first != second {
			t.Errorf("want port %d twice from one pointer, got %+v and %+v", port, first, second)
		}
	}
	save := func(content string, at time.Time) {
		must(t, os.WriteFile(dirs.File(), []byte(content), 0o600))
		must(t, os.Chtimes(dirs.File(), at, at))
	}
	expectPort(7433)
	save("port = 1", time.Now().Add(-time.Hour))
	expectPort(1)

	oneTick := time.Now().Add(time.Minute)
	save("port = 2", oneTick)
	expectPort(2)
	save("port = 3", oneTick)
	expectPort(3)

	save("port = x", time.Now().Add(-time.Minute))
	for range 2 {
		if _, err := source.Current(); err == nil {
			t.Error("a broken file gave the old settings")
		}
	}
	must(t, os.Remove(dirs.File()))
	expectPort(7433)
}

func TestUnreadableFiles(t *testing.T) {
	for name, create := range map[string]func(string) error{
		"too large":   func(path string) error { return os.WriteFile(path, []byte(strings.Repeat("#\n", maxFileBytes)), 0o600) },
		"a folder":    func(path string) error { return os.Mkdir(path, 0o700) },
		"a pipe":      func(path string) error { return syscall.Mkfifo(path, 0o600) },
		"a dead link": func(path string) error { return os.Symlink("moved", path) },
	} {
		dirs := Dirs{Config: t.TempDir()}
		must(t, create(dirs.File()))
		if _, err := NewSource(dirs).Current(); !errors.Is(err, fault.Invalid) || !strings.Contains(err.Error(), dirs.File()) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestTheManualListsEverySetting(t *testing.T) {
	manual, err := os.ReadFile("../../docs/settings.md")
	must(t, err)
	for _, k := range validKeys("", new(layer).fields()) {
		if key := dotted(k.section, k.name); k.inner == nil && !strings.Contains(string(manual), "| `"+key+"` |") {
			t.Errorf("%s is not in docs/settings.md", key)
		}
	}
}
