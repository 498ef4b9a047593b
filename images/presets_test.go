package images

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/fault"
)

type files = map[string]string

// preset leaves out the settings of this machine's own programs. Its variables
// may hold an @, so only ~ is expanded in them.
func (m *machine) preset(name string, saved files, variables ...string) (Preset, error) {
	for path, content := range saved {
		m.write(path, content)
	}
	var env []string
	for _, variable := range append(variables, "PATH=/nonexistent") {
		env = append(env, strings.ReplaceAll(variable, "~", m.home))
	}
	return FindPreset(name, FilterEnv(env), m.home, m.project, m.cache)
}

// given is all that a container gets of p.
func given(t *testing.T, p Preset) string {
	all := strings.Join(p.Env, "\n")
	for _, mount := range p.Mounts {
		content, err := os.ReadFile(mount.Source)
		must(t, err)
		all += "\n" + string(content)
	}
	return all
}

func skipIfPipIsSetForAll(t *testing.T, preset string) {
	if preset == "@pip" && slices.ContainsFunc([]string{"/etc/pip.conf", "/etc/xdg/pip/pip.conf", "/etc/uv/uv.toml"}, func(path string) bool {
		return strings.Contains(readHead(path, 1<<20), "index")
	}) {
		t.Skip("this machine names an index for all its users")
	}
}

func TestPresetsFollowThePersonsSettings(t *testing.T) {
	for _, c := range []struct {
		preset string
		saved  files
		env    []string
		hosts  string
		gives  []string
	}{
		{preset: "@go", hosts: "proxy.golang.org sum.golang.org"},
		{preset: "@npm", hosts: "registry.npmjs.org registry.yarnpkg.com"},
		{preset: "@pip", hosts: "files.pythonhosted.org pypi.org"},
		{preset: "@cargo", hosts: "index.crates.io static.crates.io"},
		{
			"@go", files{"~/.config/go/env": "GOPROXY=https://ada:made-up@a.example:8443/go|b.example,direct,c.example\nGOSUMDB=off\nGOPRIVATE=*.corp.example\n"}, nil,
			"a.example:8443 b.example", []string{"GOPROXY=https://a.example:8443/go|https://b.example,direct", "GOSUMDB=off", "GOPRIVATE=*.corp.example"},
		},
		{
			"@go", files{"~/.config/go/env": "GOPROXY=https://a.example"}, []string{"GOPROXY=https://made-up@b.example:443", "GOSUMDB=db.example+ab+A/B= https://made-up@c.example", "GOPRIVATE=x.example"},
			"b.example c.example", []string{"GOSUMDB=db.example+ab+A/B= https://c.example", "GOPRIVATE=x.example"},
		},
		{"@go", files{"~/.config/go/env": "GOPROXY=https://a.example"}, []string{"GOENV=off", "GOSUMDB=off"}, "proxy.golang.org", nil},
		{
			"@npm", files{"~/.npmrc": "\ufeff; registry=https://no.example\r\nregistry = \"https://ada:${TOKEN}@a.example/npm/\"\r\n" +
				"@corp:registry=https://b.example/_packaging/feed@Release/ # ours\r\n//a.example/:_authToken=made-up\r\n[x]\nregistry=https://no.example"}, nil,
			"a.example b.example", []string{"registry=https://a.example/npm/\n", "@corp:registry=https://b.example/_packaging/feed@Release/\n"},
		},
		{
			"@npm", files{"~/.npmrc": "@no:registry=https://no.example", "~/other": "registry=https://no.example\n@a:registry=https://a.example"},
			[]string{"NPM_CONFIG_USERCONFIG=~/other", "NPM_CONFIG_REGISTRY=https://made-up@b.example", "npm_config_@c:registry=https://c.example"},
			"a.example b.example c.example", []string{"NPM_CONFIG_REGISTRY=https://b.example", "npm_config_@c:registry=https://c.example"},
		},
		{
			"@npm", files{
				"~/.config/pnpm/rc": "registry=https://a.example",
				"~/.yarnrc":         "# yarn lockfile v1\n\n\"@b:registry\" \"https://b.example\"\nlastUpdateCheck 1\n",
				"~/.yarnrc.yml":     "npmScopes:\n  c:\n    npmAuthToken: made-up\n    npmRegistryServer: \"https://c.example\"\n\nnpmRegistryServer: https://d.example\n",
			}, nil, "a.example b.example c.example d.example", []string{`"@b:registry" "https://b.example"`, "  \"c\":\n    npmRegistryServer: \"https://c.example\""},
		},
		{
			"@pip", files{
				"~/.pip/pip.conf":        "[global]\nindex-url = https://no.example\n[install]\nextra_index_url:\n  https://made-up@b.example/simple\n# why\n  http://c.example:8080\ntrusted-host = c.example",
				"~/.config/pip/pip.conf": "[global]\n  index-url = https://ada:made-up@a.example/simple?made-up\n  timeout = 5\n[search]\nindex-url = https://no.example",
			}, nil, "a.example b.example c.example:8080",
			[]string{"PIP_INDEX_URL=https://a.example/simple\n", "PIP_EXTRA_INDEX_URL=https://b.example/simple http://c.example:8080", "PIP_TRUSTED_HOST=c.example"},
		},
		{
			"@pip", files{"~/.pip/pip.conf": "[global]\nextra-index-url = https://no.example", "~/chosen": "[global]\nindex-url = https://a.example",
				"~/.config/uv/uv.toml": "publish-url = 'made-up'\n[[index]]\nurl = 'https://made-up@b.example'\ndefault = true\n[pip]\nindex-url = 'https://c.example'"},
			[]string{"PIP_CONFIG_FILE=~/chosen", "UV_INDEX=ours=https://made-up@d.example file:///wheels"},
			"a.example b.example c.example d.example", []string{"UV_INDEX=ours=https://d.example file:///wheels", "default = true"},
		},
		{
			"@cargo", files{"~/.cargo/config.toml": "[source.crates-io]\nreplace-with = 'ours'\n[source.ours]\nregistry = 'sparse+https://made-up@a.example/'\n" +
				"[source.spare]\nregistry = 'sparse+https://no.example/'\n[registries.b]\nindex = 'https://b.example/git'\ntoken = 'made-up'\n[env]\nKEY = 'made-up'"},
			[]string{"CARGO_REGISTRIES_C_INDEX=sparse+https://c.example/", "CARGO_REGISTRIES_C_TOKEN=made-up"},
			"a.example b.example c.example", []string{"sparse+https://a.example/", "CARGO_REGISTRIES_C_INDEX="},
		},
		{
			"@cargo", files{"~/rust/config": "source.crates-io.replace-with = 'a'\nregistries.a.index = 'sparse+https://a.example/'", "~/rust/config.toml": "registries.no.index = 'https://no.example'"},
			[]string{"CARGO_HOME=~/rust"}, "a.example", nil,
		},
	} {
		t.Run(c.preset, func(t *testing.T) {
			skipIfPipIsSetForAll(t, c.preset)
			p, err := newMachine(t).preset(c.preset, c.saved, c.env...)
			must(t, err)
			all := given(t, p)
			if strings.Join(p.Hosts, " ") != c.hosts || strings.Contains(all, "made-up") || c.saved == nil && p.Mounts != nil ||
				slices.ContainsFunc(c.gives, func(want string) bool { return !strings.Contains(all, want) }) {
				t.Errorf("got %q, want %s, and %q in\n%s", p.Hosts, c.hosts, c.gives, all)
			}
		})
	}
}

func TestTheProjectHasNoSayInAPreset(t *testing.T) {
	m := newMachine(t)
	m.write("@/ini", "[global]\nindex-url=https://agent.example")
	m.write("@/assignments", "GOPROXY=https://agent.example\nregistry=https://agent.example")
	m.write("@/config.toml", "registries.a.index = 'https://agent.example'")
	m.create("~/.npmrc -> @/assignments", "~/.pip/pip.conf -> @/ini", "@/.npmrc -> assignments")
	for _, name := range wire.Presets {
		p, err := m.preset(name, nil, m.env("GOENV=@/assignments", "CARGO_HOME=@", "PIP_CONFIG_FILE=@/ini")...)
		if err != nil || len(p.Hosts) == 0 || slices.Contains(p.Hosts, "agent.example") {
			t.Errorf("%s: got %q, %v", name, p.Hosts, err)
		}
	}
}

func TestAMirrorThatCannotBeReadIsNotTakenForThePublicOne(t *testing.T) {
	for _, c := range []struct {
		preset   string
		saved    files
		variable string
	}{
		{"@go", nil, "GOPROXY=https://ada:made-up/x@a.example"},
		{"@go", nil, "GOPROXY=https://ada:made-up,x@a.example"},
		{"@npm", files{"~/.npmrc": "registry=https://${HOST}/made-up"}, ""},
		{"@npm", files{"~/.npmrc": "registry=https://*.a.example/made-up"}, ""},
		{"@pip", nil, "PIP_INDEX_URL=made-up"},
		{"@cargo", files{"~/.cargo/config.toml": "token = made-up"}, ""},
		{"@gem", nil, ""},
	} {
		if p, err := newMachine(t).preset(c.preset, c.saved, c.variable); !errors.Is(err, fault.Invalid) || strings.Contains(err.Error(), "made-up") {
			t.Errorf("%v: got %v, %v", c, p, err)
		}
	}
}

func TestNoCredentialPassesInAnAddress(t *testing.T) {
	endings := rapid.StringMatching(`[a-z0-9/:@?#%=${}]{0,6}`)
	for seed := range 200 {
		password := "made-up" + endings.Example(seed)
		for _, form := range []string{
			"https://ada:%s@a.example/x", "https://%s@a.example", "https://ada:1/%s@a.example", "https://a.example/?%s",
			"https://a.example/Xy12345678%.7s/npm", "https://a.example/t/1234567890%.7s", "https://a.example/priv/1234567890%.7s",
			"https://ada/%s@a.example/_packaging/feed/",
		} {
			for _, name := range []string{"GOPROXY", "npm_config_registry", "PIP_EXTRA_INDEX_URL", "UV_INDEX", "CARGO_REGISTRIES_A_INDEX"} {
				variable := name + "=" + fmt.Sprintf(form, password)
				if got := FilterEnv([]string{variable}); len(got) != 1 || strings.Contains(got[0], "made-up") || !slices.Equal(FilterEnv(got), got) {
					t.Fatalf("%s gave %q", variable, got)
				}
			}
		}
	}
}

func TestOnlyTokensAreTakenOutOfAPath(t *testing.T) {
	for part, isToken := range map[string]bool{
		strings.Repeat("0a", 20): true, "ghp_" + strings.Repeat("xY", 18): true,
		"01234567-89ab-cdef-0123-456789abcdef": false, "npm-releases-2024-virtual": false,
	} {
		if got := cleanAddress("https://a.example/" + part + "/npm"); strings.Contains(got, part) == isToken {
			t.Errorf("%s gave %s", part, got)
		}
	}
}

func TestAPresetsVariablesDoNotPassWithoutIt(t *testing.T) {
	if env := strings.Join(newMachine(t).image("GOPROXY=https://a.example", "PIP_CONFIG_FILE=/usr").Env, " "); strings.Contains(env, "GOPROXY") || strings.Contains(env, "PIP_") {
		t.Errorf("got %s", env)
	}
}

func TestRealToolsUseThePersonsMirror(t *testing.T) {
	l := newLab(t)
	const mirror = "https://ada:made-up@localhost/"
	for path, content := range (files{
		"~/.config/go/env":       "GOPROXY=" + mirror + "go",
		"~/.npmrc":               "registry=" + mirror + "npm/\n@corp:registry=" + mirror + "corp/",
		"~/.yarnrc.yml":          "npmRegistryServer: " + mirror + "npm\nnpmScopes:\n  corp:\n    npmRegistryServer: " + mirror + "corp",
		"~/.config/pip/pip.conf": "[global]\nindex-url = " + mirror + "pip",
		"~/.config/uv/uv.toml":   "[[index]]\ndefault = true\nurl = '" + mirror + "uv'",
		"~/.cargo/config.toml":   "source.crates-io.replace-with = 'ours'\nsource.ours.registry = 'sparse+" + mirror + "cargo/'",
	}) {
		l.write(path, content)
	}
	// What a lent cache sets must give way.
	offline := []string{"GOPROXY=off", "npm_config_offline=true", "PIP_NO_INDEX=1", "CARGO_NET_OFFLINE=true"}
	for _, c := range []struct{ preset, script, want string }{
		{"@go", "go list -m example.com/a@v1.0.0", "/go/example.com/a/@v/v1.0.0.info"},
		{"@npm", "npm view a", "/npm/a"},
		{"@npm", "npm view @corp/a", "/corp/@corp/a"},
		{"@npm", "npm init -y; echo registry=https://localhost/project/ > .npmrc; npm view a", "/project/a"},
		{"@npm", "pnpm add @corp/a", "/corp/@corp/a"},
		{"@npm", "yarn init -y; yarn add a", "/npm/a"},
		{"@npm", "yarn init -y; yarn add @corp/a", "/corp/@corp/a"},
		{"@pip", "pip download a", "/pip/a/"},
		{"@pip", "uv pip compile - <<< a", "/uv/a/"},
		{"@cargo", "cargo init --vcs none; echo 'a = \"1\"' >> Cargo.toml; " + allowSparse + "cargo fetch", "/cargo/config.json"},
	} {
		program, _, _ := strings.Cut(c.script, " ")
		t.Run(program, func(t *testing.T) {
			needProgram(t, program)
			p, err := FindPreset(c.preset, l.hostEnv, l.home, l.project, l.cache)
			must(t, err)
			mounts, env := l.trust(false)
			output, asked := l.run(t, slices.Concat(mounts, p.Mounts), slices.Concat(env, offline, p.Env), c.script)
			if !slices.Contains(asked, c.want) || !slices.Contains(p.Hosts, "localhost") {
				t.Errorf("with %q, asked for %q and printed %s", p.Hosts, asked, output)
			}
		})
	}
}
