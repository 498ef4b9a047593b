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

	"github.com/koloni-dev/koloni/internal/fault"
)

const everySetting = `engine = "native"
image = "host"
port = 0
cache = ["go", "npm"]
read = ["~/données", "../shared/"]
write = [".vscode"]
env = ["EDITOR", "MODE=a=b"]

[limits]
timeout = "30s"
turn = "1h30m"
memory = "2g"
pids = 100
output = 4096
disk_reserve = "0"

[paths]
secret = ["**/*.token"]
exempt = ["testdata/*.pem"]
blocked = ["~/taxes"]
`

func TestEverySettingAsEditorsSaveIt(t *testing.T) {
	t.Setenv("HOME", "/home/ada")
	want := &Settings{
		Engine: "native", Image: "host", Cache: []string{"go", "npm"},
		Read: []string{"/home/ada/données", "../shared"}, Write: []string{".vscode"}, Env: []string{"EDITOR", "MODE=a=b"},
		Limits: Limits{Timeout: 30 * time.Second, Turn: 90 * time.Minute, MemoryBytes: 2 << 30, Pids: 100, OutputBytes: 4096},
		Paths:  Paths{Secret: []string{"**/*.token"}, Exempt: []string{"testdata/*.pem"}, Blocked: []string{"/home/ada/taxes"}},
	}
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(everySetting)
	must(t, err)
	for name, content := range map[string]string{
		"plain": everySetting, "marked": "\ufeff" + everySetting, "UTF-16": utf16, "CRLF": strings.ReplaceAll(everySetting, "\n", "\r\n"),
	} {
		if got, err := parse("config.toml", []byte(content)); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
}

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
	"engine = 'docker'":                `:1: engine: "docker" is not known`,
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
}

func TestMistakesNameTheLineAndTheCure(t *testing.T) {
	for content, want := range mistakes {
		_, err := parse("config.toml", []byte(content))
		if !errors.Is(err, fault.Invalid) || !strings.HasPrefix(err.Error(), "config.toml"+want) || strings.Contains(err.Error(), "made-up") {
			t.Errorf("%q\ngot  %v\nwant %s", content, err, want)
		}
	}
}

func FuzzEveryMistakeHasALine(f *testing.F) {
	f.Add(everySetting)
	for content := range mistakes {
		f.Add(content)
	}
	f.Fuzz(func(t *testing.T, content string) {
		if _, err := parse("f", []byte(content)); err != nil && (!errors.Is(err, fault.Invalid) || strings.HasPrefix(err.Error(), "f:0:")) {
			t.Error(err)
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
	for key := range Defaults().setters() {
		if !strings.Contains(string(manual), "| `"+key+"` |") {
			t.Errorf("%s is not in docs/settings.md", key)
		}
	}
}
