package pathkind

import (
	"os"
	"os/user"
	"path/filepath"
	"strings"
	"testing"

	"github.com/bmatcuk/doublestar/v4"
	"pgregory.net/rapid"
)

func matcher(t testing.TB, rules Rules) *Matcher {
	t.Helper()
	m, err := New(rules)
	if err != nil {
		t.Fatal(err)
	}
	return m
}

// kinds has paths by their kind under the rules of TestClassify.
var kinds = map[Kind]string{
	Secret: `.env a/b/.ENV.Local prod.env .env~ .env.bak .env-staging id_rsa id_ed25519.old x.p12 .netrc .aws/ .aws/config
			.claude/.credentials.json vendor/a/.env venv/.env a/B.Token config/prod.yml config/a/b/prod.json x/vault/y
			node_modules/mine/key dev/x/.env`,
	Steering: `.koloni/ .git/ .git/index .GitHub/workflows/ci.yml a/.vscode/ .envrc .lfsconfig .pre-commit-conﬁg.yaml .lintstagedrc.json Claude.MD a/AGENTS.md
			.mcp.json opencode.json .venv/lib/site-packages/a.pth lib/site-packages AGENT` + "\u017f.md .g\u200cit/",
	GitControl: `.git .git/config .git/hooks/ .git/hooks/pre-push .git/commondir .git/modules/a/b/config .git/worktrees/w/config.worktree`,
	Ordinary: `main.go .env.example .env.local.sample example.env .env.d.ts .environment env.py .env/ .env/bin/python id_rsa.pub
			credentials.go key.go config hooks/ model.pth site-packages/m/weights.pth node_modules/a/.env node_modules/a/b.token
			site-packages/certifi/cacert.pem a/testdata/x/id_rsa dev/.env x/config/prod.yml .gitignore`,
}

func TestClassify(t *testing.T) {
	m := matcher(t, Rules{Secret: []string{"*.token", "config/**/prod.*", "vault/", "node_modules/mine/key"}, Exempt: []string{"testdata", "dev/.env", ".envrc"}})
	for kind, paths := range kinds {
		for path := range strings.FieldsSeq(paths) {
			rel, isDir := strings.CutSuffix(path, "/")
			if got := m.Classify(rel, isDir); got.Kind != kind || (got.Rule == "") != (kind == Ordinary) {
				t.Errorf("%q: got %+v, want kind %d", path, got, kind)
			}
		}
	}
}

func TestOnlySomeSteeringYieldsToDependencies(t *testing.T) {
	m := matcher(t, Rules{})
	for path, want := range map[string]bool{
		"node_modules/a/CLAUDE.md": true, "vendor/.envrc": true,
		"CLAUDE.md": false, ".venv/site-packages/a.pth": false, ".claude/node_modules/CLAUDE.md": false,
	} {
		if got := m.Classify(path, false); got.Kind != Steering || got.InDependency != want {
			t.Errorf("%q: got %+v", path, got)
		}
	}
}

func TestContent(t *testing.T) {
	const cert = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n"
	const finder = "import __editable___a_1_0_finder; __editable___a_1_0_finder.install()"
	m := matcher(t, Rules{})
	for _, c := range []struct {
		path    string
		yes, no []string
	}{
		{"a.pem",
			[]string{"-----BEGIN EC PRIVATE KEY-----", cert + "-----BEGIN OpenVPN Static key V1-----", "0123abcd", cert + strings.Repeat("\n", MaxContent)},
			[]string{"", cert, "# bundle\n" + cert + cert, "-----BEGIN PUBLIC KEY-----\n", "PK\x03\x04slides"}},
		{".npmrc",
			[]string{"//r.example/:_authToken=made-up", "_auth = bWFkZQ==", "; _authToken=made-up", "registry=https://u:made-up@r.example/", "_authToken=${A:-made-up}", "_\x00a\x00"},
			[]string{"", "always-auth=true\nfund=false", "//r.example/:_authToken=${NPM_TOKEN}\r\n", "@a:registry=https://r.example/", "# put the token in your home"}},
		{".pypirc", []string{"[pypi]\npassword = made-up", "password:\n  made-up"}, []string{"[pypi]\nusername = __token__\n"}},
		{".yarnrc.yml", []string{`npmAuthToken: "made-up"`}, []string{"nodeLinker: node-modules", `npmAuthToken: "${TOKEN:-}"`}},
		{"site-packages/a.pth",
			[]string{"import os", "/src\rimport\tos", "\ufeffimport os", "#\u2028import os", "#\fimport os", "import _virtualenv, os", "import _virtualenv\nimport os",
				finder + "; evil()", strings.ReplaceAll(finder, "a_1", "a,os,b"), pthShims[1] + " evil()", "\xff"},
			[]string{"", "/src\n../lib\n# import os\n", "important", "import _virtualenv", pthShims[1] + " \n", finder}},
	} {
		test := m.Classify(c.path, false).Content
		for want, contents := range map[bool][]string{true: c.yes, false: c.no} {
			for _, content := range contents {
				if test([]byte(content)) != want {
					t.Errorf("%s holding %.80q: want %v", c.path, content, want)
				}
			}
		}
	}
}

func TestBlocked(t *testing.T) {
	home, err := filepath.EvalSymlinks(t.TempDir())
	if err == nil {
		err = os.MkdirAll(home+"/dotfiles/config", 0o755)
	}
	if err == nil {
		err = os.Symlink("dotfiles/config", home+"/.config")
	}
	if err != nil {
		t.Fatal(err)
	}
	m := matcher(t, Rules{Home: home, Own: []string{"/opt/koloni"}, Blocked: []string{"/srv/private/"}})
	cases := map[string]string{
		home + "/.ssh/id": home + "/.ssh", home + "/.AWS": home + "/.aws", home + "/dotfiles/config/gh/x": home + "/dotfiles/config/gh",
		"/proc/1": "/proc", "/etc/shadow": "/etc/shadow", "/opt/koloni": "/opt/koloni", "/srv/private/x": "/srv/private",
		home + "/.sshd": "", home + "/src": "", "/opt/koloni-src": "", "/etc/passwd": "",
	}
	if account, err := user.Current(); err == nil {
		if own, err := filepath.EvalSymlinks(account.HomeDir); err == nil {
			cases[filepath.Join(own, ".ssh")] = filepath.Join(own, ".ssh")
		}
	}
	for path, want := range cases {
		if got, blocked := m.Blocked(path); got != want || blocked != (want != "") {
			t.Errorf("%q: got %q, want %q", path, got, want)
		}
	}
}

func TestBadRules(t *testing.T) {
	for _, rules := range []Rules{{Secret: []string{"[a"}}, {Secret: []string{""}}, {Exempt: []string{"../x"}}, {Blocked: []string{"relative"}}} {
		if _, err := New(rules); err == nil {
			t.Errorf("%+v was taken", rules)
		}
	}
}

func TestShortcutsNeverChangeAMatch(t *testing.T) {
	path := func(parts ...string) *rapid.Generator[string] {
		name := rapid.Map(rapid.SliceOfN(rapid.SampledFrom(parts), 1, 2), func(s []string) string { return strings.Join(s, "") })
		return rapid.Map(rapid.SliceOfN(name, 1, 3), func(s []string) string { return strings.Join(s, "/") })
	}
	globs, paths := path("a", "b", "*", "**", "?", "[ab]", "{a,b/a}", `\a`), path("a", "b")
	for seed := range 300 {
		glob := globs.Example(seed)
		compiled, err := compile([]string{glob})
		if err != nil {
			t.Fatal(err)
		}
		p := compiled.list[0]
		for i := range 30 {
			subject := paths.Example(seed + i)
			dir, name := filepath.Split(subject)
			if !p.anchored {
				subject = name
			}
			if got := p.matches(Folder{rel: dir}, name); got != doublestar.MatchUnvalidated(p.glob, subject) {
				t.Fatalf("%q on %q: got %v", glob, dir+name, got)
			}
		}
	}
}

func BenchmarkNew(b *testing.B) {
	home := b.TempDir()
	for b.Loop() {
		matcher(b, Rules{Home: home})
	}
}

func BenchmarkName(b *testing.B) {
	var secret []string
	for word := range strings.FieldsSeq("a b c d e") {
		secret = append(secret, "**/*.secret"+word, "*token"+word+"*", "config/**/prod"+word+".*")
	}
	m := matcher(b, Rules{Secret: secret})
	in := m.Enter(m.Top(), "src")
	for b.Loop() {
		m.Name(in, "module_12.ts", false)
	}
}
