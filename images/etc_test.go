package images

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/koloni-dev/koloni/internal/testenv"
)

func TestRootfsIsReusedUntilItsContentChanges(t *testing.T) {
	m := newMachine(t)
	roots := make([]string, 4)
	var racers sync.WaitGroup
	for i := range roots {
		racers.Go(func() {
			if image, err := Host(m.options()); err != nil {
				t.Error(err)
			} else {
				roots[i] = image.Rootfs
			}
		})
	}
	racers.Wait()
	if made := listDir(m.cache + "/images/host"); len(made) != 1 || roots[0] != roots[3] {
		t.Fatalf("racers made %v and got %q", made, roots)
	}

	must(t, os.Truncate(roots[0]+"/etc/passwd", 0))
	if image := m.image(); image.Rootfs != roots[0] || !strings.Contains(etcFile(t, image, "passwd"), m.home) {
		t.Error("a damaged root filesystem was not made again")
	}
	m.write("~/.gitconfig", "[user]\nname = Ada\n")
	if m.image().Rootfs == roots[0] {
		t.Error("a new git identity did not give a new root filesystem")
	}
}

func TestOnlyThePublicPartOfEtcIsCopied(t *testing.T) {
	m := newMachine(t)
	public := []string{"ld.so.cache", "java-21-openjdk/security/java.security", "ssl/certs/ca.pem", "pki/ca-trust/extracted/pem/tls.pem", "maven/m2.conf"}
	private := []string{
		"shadow", "machine-id", "npmrc", "pip.conf", "maven/settings.xml", "ssl/private/x.key", "pki/tls/certs/localhost.pem",
		"ssl/certs/server.pem", "python3/only-mine", "java-21-openjdk/net.properties",
	}
	for _, name := range append(public, private...) {
		m.create("~/etc/" + name)
	}
	m.create("~/etc/localtime -> /usr/share/zoneinfo/UTC")
	m.write("~/etc/ssl/certs/server.pem", "-----BEGIN PRIVATE KEY-----\nmade-up\n")
	must(t, os.Chmod(m.home+"/etc/python3/only-mine", 0o600))

	root := rootfs{files: map[string]string{passwdFile: "x"}, hostEtc: m.home + "/etc"}
	dir, err := root.ensure(m.cache)
	must(t, err)
	for _, name := range append(public, "localtime") {
		if !exists(dir + "/etc/" + name) {
			t.Errorf("%s was not copied", name)
		}
	}
	for _, name := range private {
		if exists(dir + "/etc/" + name) {
			t.Errorf("%s was copied", name)
		}
	}

	m.write("~/etc/ld.so.cache", "after an upgrade")
	if next, err := root.ensure(m.cache); err != nil || next == dir {
		t.Errorf("a change in /etc gave %s, %v", next, err)
	}
}

// Git itself says what the person's files mean, and what the generated one does.
func TestGitTrustsInsideOnlyAProjectThatItTrustsOutside(t *testing.T) {
	m := newMachine(t)
	for listed, want := range map[string]bool{
		m.project: true, "*": true, filepath.Dir(m.project) + "/*": true, m.project + "\ndirectory = /other": true,
		"/other": false, filepath.Dir(m.project): false, "*\ndirectory =": false,
		"*\ndirectory": false, "/other\n[safe \"other\"]\ndirectory = *": false,
	} {
		m.write("~/.gitconfig", "[safe]\ndirectory = "+listed+"\n")
		if got := etcFile(t, m.image(), "gitconfig"); strings.Contains(got, "directory = *") != want {
			t.Errorf("%q gives %q", listed, got)
		}
	}
}

func TestGitIdentityMatchesGits(t *testing.T) {
	testenv.Program(t, "git", "git")
	for name, config := range map[string]string{
		"plain":      "[user]\n\tname = Ada Lovelace\n\temail = ada@example.com\n",
		"odd":        "\ufeff[USER] Name=\"Ada \\\"A\\\" #1\" ; comment\r\n# name = no\r\nemail = a\\\r\n@example.com\r\n[user \"other\"]\nname = no\n",
		"comment":    "[user]\n# ends in \\\nname = Ada\\tL\nemail = a@example.com\n",
		"included":   "[user]\nname = no\nemail = home@example.com\n[include]\npath = .extra\n",
		"for work":   "[user]\nname = Ada\nemail = home@example.com\n[includeIf \"gitdir:src/\"]\npath = ~/.extra\n",
		"not for it": "[user]\nname = Ada\nemail = home@example.com\n[includeIf \"gitdir:/work-elsewhere/\"]\npath = ~/.extra\n",
	} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t)
			m.write("~/.gitconfig", config+"[http]\nextraHeader = made-up-secret\n")
			m.write("~/.extra", "[user]\nname = Countess\nemail = work@example.com\n")
			git := func(args ...string) string {
				cmd := exec.Command("git", args...)
				cmd.Dir, cmd.Env = m.project, []string{"HOME=" + m.home, "GIT_CONFIG_NOSYSTEM=1"}
				out, err := cmd.Output()
				must(t, err)
				return string(out)
			}
			git("init")
			image := m.image()
			for _, key := range []string{"user.name", "user.email"} {
				if got, want := git("config", "--file", image.Rootfs+"/etc/gitconfig", key), git("config", key); got != want {
					t.Errorf("%s is %q, and git says %q", key, got, want)
				}
			}
			if strings.Contains(etcFile(t, image, "gitconfig"), "made-up-secret") {
				t.Error("another setting was copied")
			}
		})
	}
}

func TestGlobalIgnorePatterns(t *testing.T) {
	for name, test := range map[string]struct {
		config string
		links  []string
		want   string
	}{
		"the usual place":      {want: "*.swp\n"},
		"a file of their own":  {config: "[core]\nexcludesFile = ~/own", want: "made-up\n"},
		"a blocked file":       {config: "[core]\nexcludesFile = ~/.ssh/id_made_up"},
		"a project's link":     {config: "[core]\nexcludesFile = ~/src/app/ignore", links: []string{"@/ignore -> ~/own"}},
		"a project's settings": {config: "[include]\npath = ~/src/app/gitconfig", want: "*.swp\n"},
		"endless includes":     {config: "[include]\npath = .gitconfig\npath = .gitconfig", want: "*.swp\n"},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t)
			m.create(append(test.links, "~/own", "~/.ssh/id_made_up")...)
			m.write("~/.config/git/ignore", "*.swp\n")
			m.write("@/gitconfig", "[core]\nexcludesFile = ~/own")
			m.write("~/.gitconfig", test.config)
			if got := etcFile(t, m.image(), "gitignore"); got != test.want {
				t.Errorf("got %q, want %q", got, test.want)
			}
		})
	}
}

func TestMiseKeepsOnlyVersions(t *testing.T) {
	m := newMachine(t)
	m.write("~/.config/mise/config.toml", "[tools]\nnode = '22'\ngo = {version = '1.25', token = 'made-up'}\n[env]\nKEY = 'made-up'\n")
	if got, want := etcFile(t, m.image(), "mise/config.toml"), "[tools]\ngo = ['1.25']\nnode = ['22']\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
