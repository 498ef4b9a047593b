package config

import (
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/fault"
)

func TestServers(t *testing.T) {
	t.Setenv("HOME", "/home/ada")
	got, err := parse("config.toml", `
[mcp.search]
command = ["node", "~/servers/search.js"]
env = ["MODE=quiet"]
net = ["@npm"]
send = ["API.example"]
service = ["db:1=127.0.0.1:2"]
read = ["~/servers"]
timeout = "1m"
start_timeout = "5m"

[[mcp.search.secrets]]
name = "KEY"
host = "api.example"

[mcp."the tracker"]
url = "https://mcp.example/?key=${KEY}"
headers = {Authorization = "Bearer ${KEY}"}
secrets = [{name = "KEY", variable = "TRACKER_KEY"}]

[mcp.imported]
trusted = true`)
	must(t, err)
	want := map[string]Server{
		"search": {
			Command: []string{"node", "/home/ada/servers/search.js"}, Env: []string{"MODE=quiet"}, Timeout: time.Minute, StartTimeout: 5 * time.Minute,
			Grants:  wire.Grants{Net: []string{"@npm"}, Send: []string{"api.example"}, Service: []string{"db:1=127.0.0.1:2"}, Read: []string{"/home/ada/servers"}},
			Secrets: []Secret{{Name: "KEY", Host: "api.example", Variable: "KEY"}}, Personal: true,
		},
		"the tracker": {
			URL: "https://mcp.example/?key=${KEY}", Headers: map[string]string{"Authorization": "Bearer ${KEY}"},
			Secrets: []Secret{{Name: "KEY", Variable: "TRACKER_KEY"}}, Personal: true,
		},
		"imported": {Trusted: true, Personal: true},
	}
	if !reflect.DeepEqual(got.Servers, want) {
		t.Errorf("got %+v", got.Servers)
	}
}

func TestBadServers(t *testing.T) {
	const program, address = "[mcp.a]\ncommand = 'a'\n", "[mcp.a]\nurl = 'https://a.example'\n"
	for content, want := range map[string]string{
		"[mcp]\ncommand = 'a'":                           ":1: mcp: each server has a section",
		"[mcp_servers.a]":                                `did you mean [mcp]?`,
		`[mcp."a\nb"]`:                                   "a server's name",
		program + "trustd = true":                        `:3: there is no setting "mcp.a.trustd"; did you mean "trusted"?`,
		program + "[[mcp.a.secrets]]\nnme = 'A'":         `:4: there is no setting "mcp.a.secrets.nme"; did you mean "name"?`,
		program + "args = ['b']":                         ":3: mcp.a.args: the arguments follow the program",
		program + "url = 'https://a.example'":            ":1: mcp.a: has both",
		program + "headers = {A = 'b'}":                  "only a url needs",
		program + "read = ['tools']":                     `:3: mcp.a.read: "tools" is relative`,
		program + "secrets = [{name = 'A', ask = true}]": "has a secret with ask",
		address + "net = ['a.example']":                  "only a command needs",
		address + "headers = {A = '${B}'}":               "none of its secrets",
		address + `headers = {A = "made-up\n"}`:          ":3: mcp.a.headers.A: must be a header's name",
		"[mcp.a]\nurl = 'a.example/made-up'":             ":2: mcp.a.url: must be an address",
		"[mcp.a]\nurl = 'https://a:made-up@a.example'":   "no user or password",
	} {
		_, err := parse("config.toml", content)
		if expectError(t, err, fault.Invalid, want); err != nil && strings.Contains(err.Error(), "made-up") {
			t.Errorf("%v quotes what may be a secret", err)
		}
	}
}

func TestAProjectsServerNeedsTrust(t *testing.T) {
	d := newDesk(t, "[mcp.a]\ncommand = 'mine'\n[mcp.b]\ncommand = 'mine'")
	d.save("[mcp.a]\ntrusted = true")
	if got := d.inForce(); got.Servers["a"].Trusted || len(got.Untrusted) != 1 || got.Untrusted[0] != "mcp.a = {trusted = true}" {
		t.Errorf("without trust: got %+v", got)
	}
	d.trust()
	if got := d.inForce().Servers; !reflect.DeepEqual(got["a"], Server{Trusted: true}) || !got["b"].Personal {
		t.Errorf("with trust: got %+v", got)
	}
	if person, _ := d.Current(); person.Servers["a"].Trusted {
		t.Error("the project changed the person's settings")
	}
}
