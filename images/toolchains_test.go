package images

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestAManagersRootIsFoundFromItsShims(t *testing.T) {
	for shim, want := range map[string]bool{
		`export PYENV_ROOT="~/../pythons"`: true,
		`export PYENV_ROOT="~/Documents"`:  false,
		`exec python3`:                     false,
	} {
		m := newMachine(t)
		m.write("~/../pythons/shims/python3", "#!/usr/bin/env bash\n"+m.expand(shim)+"\n")
		needed := []string{"~/../pythons/versions/3.12/bin/python3", "~/../pythons/libexec/pyenv", "~/../pythons/version"}
		private := []string{"~/../pythons/.git/config", "~/../pythons/notes", "~/../pythons/versions/3.12/pip.conf", "~/Documents/versions/x"}
		m.create(slices.Concat(needed, private)...)
		image := m.image("PATH=~/../pythons/shims")
		for _, path := range slices.Concat(needed, private) {
			if got := sees(image, filepath.Clean(m.expand(path))); got != (want && slices.Contains(needed, path)) {
				t.Errorf("with the shim %s, %s is shown: %v", shim, path, got)
			}
		}
	}
}

func TestWhatIsShown(t *testing.T) {
	for _, test := range []struct {
		name          string
		env           []string
		shown, hidden []string // files to make
		links         []string
	}{
		{
			name:   "nvm",
			env:    []string{"PATH=~/.nvm/versions/node/v20/bin"},
			shown:  []string{"~/.nvm/versions/node/v20/bin/node", "~/.nvm/versions/node/v20/lib/node_modules/npm/x"},
			hidden: []string{"~/.nvm/.git/config", "~/.nvm/versions/node/v20/etc/npmrc", "~/.nvm/versions/node/v18/etc/npmrc", "~/.npmrc"},
		},
		{
			name:   "a manager that is not on PATH",
			hidden: []string{"~/.nvm/versions/node/v20/bin/node", "~/.rbenv/shims/ruby"},
		},
		{
			name:  "fnm's link for one shell",
			env:   []string{"PATH=~/.local/state/fnm_multishells/1/bin"},
			shown: []string{"~/.local/share/fnm/node-versions/v20/installation/bin/node"},
			links: []string{"~/.local/state/fnm_multishells/1 -> ~/.local/share/fnm/node-versions/v20/installation"},
		},
		{
			name:   "pythons that a virtual environment may link to",
			shown:  []string{"~/.pyenv/versions/3.12/bin/python", "~/.local/share/uv/python/cpython-3.13/bin/python"},
			hidden: []string{"~/.pyenv/.git/config", "~/.pyenv/versions/3.12/pip.conf", "~/.local/share/uv/credentials/credentials.toml"},
		},
		{
			name:   "rbenv, moved by its variable",
			env:    []string{"PATH=~/rubies/shims", "RBENV_ROOT=~/rubies"},
			shown:  []string{"~/rubies/shims/ruby", "~/rubies/versions/3.3/bin/ruby"},
			hidden: []string{"~/rubies/vars"},
		},
		{
			name:   "rustup",
			env:    []string{"PATH=~/.cargo/bin:~/.cargo"},
			shown:  []string{"~/.cargo/bin/cargo", "~/.rustup/toolchains/stable/bin/rustc"},
			hidden: []string{"~/.cargo/credentials.toml", "~/.cargo/config.toml", "~/.cargo/registry/x"},
		},
		{
			name:   "Go",
			env:    []string{"PATH=~/tools/go/bin:~/go/bin"},
			shown:  []string{"~/tools/go/bin/go", "~/tools/go/pkg/tool/x", "~/tools/go/src/fmt/x", "~/go/bin/lint", "~/sdk/go1.25/bin/go"},
			hidden: []string{"~/go/src/work/main.go", "~/go/pkg/mod/x", "~/sdk/notes"},
		},
		{
			name:  "a JDK named only by JAVA_HOME",
			env:   []string{"JAVA_HOME=~/.jdks/21"},
			shown: []string{"~/.jdks/21/lib/jrt-fs.jar", "~/.jdks/21/conf/security/java.security"},
		},
		{
			name:   "a JAVA_HOME that is no JDK",
			env:    []string{"JAVA_HOME=~/Documents"},
			hidden: []string{"~/Documents/taxes"},
		},
		{
			name:   "sdkman",
			env:    []string{"PATH=~/.sdkman/candidates/maven/current/bin"},
			shown:  []string{"~/.sdkman/candidates/maven/3.9/bin/mvn"},
			hidden: []string{"~/.sdkman/candidates/maven/3.9/conf/settings.xml", "~/.sdkman/etc/config"},
			links:  []string{"~/.sdkman/candidates/maven/current -> 3.9"},
		},
		{
			name:   "conda",
			env:    []string{"PATH=~/miniconda3/condabin"},
			shown:  []string{"~/miniconda3/condabin/conda", "~/miniconda3/conda-meta/x.json", "~/miniconda3/envs/ml/bin/python"},
			hidden: []string{"~/miniconda3/.condarc", "~/miniconda3/pkgs/urls.txt", "~/miniconda3/envs/ml/conda-meta/state"},
		},
		{
			name:   "links in ~/.local/bin",
			env:    []string{"PATH=~/.local/bin"},
			shown:  []string{"~/.local/bin/own", "~/.local/share/pipx/venvs/black/bin/black", "~/.local/lib/python3.12/site-packages/x"},
			hidden: []string{"~/.local/share/app/history", "~/.local/lib/other", "~/work/scripts/deploy"},
			links:  []string{"~/.local/bin/black -> ../share/pipx/venvs/black/bin/black", "~/.local/bin/deploy -> ~/work/scripts/deploy"},
		},
		{
			name:   "an install prefix",
			env:    []string{"PATH=~/tools/x/bin"},
			shown:  []string{"~/tools/x/bin/x", "~/tools/x/lib/x.so", "~/tools/x/share/x"},
			hidden: []string{"~/tools/x/etc/x.conf", "~/tools/x/var/db"},
		},
		{
			name:   "a prefix whose lib is a link",
			env:    []string{"PATH=~/tools/x/bin"},
			shown:  []string{"~/tools/x/bin/x"},
			hidden: []string{"~/Documents/taxes"},
			links:  []string{"~/tools/x/lib -> ~/Documents"},
		},
		{
			name:   "Node, unpacked by hand",
			env:    []string{"PATH=~/node/bin"},
			shown:  []string{"~/node/bin/node", "~/node/include/node/v8.h"},
			hidden: []string{"~/node/etc/npmrc"},
		},
		{
			name:   "home is no prefix",
			env:    []string{"PATH=~/bin"},
			shown:  []string{"~/bin/x"},
			hidden: []string{"~/lib/x", "~/share/x", "~/pyvenv.cfg"},
		},
		{
			name:   "another project is no prefix",
			env:    []string{"PATH=~/src/a/bin:~/src/b/bin:~/src/c"},
			shown:  []string{"~/src/a/bin/x", "~/src/b/bin/x", "~/src/c/x"},
			hidden: []string{"~/src/a/.git/HEAD", "~/src/a/lib/x.rb", "~/src/a/pyvenv.cfg", "~/src/b/Gemfile", "~/src/b/lib/x.rb", "~/src/c/.git/config"},
		},
		{
			name:   "folders that hold too much",
			env:    []string{"PATH=~:~/..:/:/tmp:/etc:~/src:~/.config:~/.local:~/../cache", "PYENV_ROOT=~", "RUSTUP_HOME=~/src"},
			hidden: []string{"~/diary", "~/../x", "~/src/other/x", "~/.config/x", "~/.local/share/x", "~/../cache/x"},
		},
		{
			name:   "a blocked place",
			env:    []string{"PATH=~/.ssh:~/keys", "PYENV_ROOT=~/.ssh"},
			hidden: []string{"~/.ssh/id_made_up"},
			links:  []string{"~/keys -> .ssh"},
		},
		{
			name:   "links in the project",
			env:    []string{"PATH=@/bin:@/.venv/bin:~/shortcut/bin:@/up/../Documents", "PYENV_ROOT=@/bin", "VIRTUAL_ENV=@/.venv"},
			hidden: []string{"~/Documents/taxes", "~/Documents/pyvenv.cfg", "~/Documents/bin/python"},
			links:  []string{"@/bin -> ~/Documents", "@/.venv -> ~/Documents", "~/shortcut -> @", "@/up -> ~/src"},
		},
		{
			name:   "a link in another project",
			env:    []string{"PATH=~/src/other/node_modules/.bin"},
			hidden: []string{"~/Documents/taxes", "~/src/other/.git/HEAD"},
			links:  []string{"~/src/other/node_modules/.bin -> ~/Documents"},
		},
		{
			name:  "a loop of links",
			env:   []string{"PATH=~/a"},
			links: []string{"~/a -> b", "~/b -> a"},
		},
	} {
		t.Run(test.name, func(t *testing.T) {
			m := newMachine(t)
			m.create(slices.Concat(test.shown, test.hidden, test.links)...)
			image := m.image(test.env...)
			for _, path := range test.shown {
				if !sees(image, m.expand(path)) {
					t.Errorf("%s is not shown", path)
				}
			}
			for _, path := range append(test.hidden, "/etc/shadow", "/usr/src") {
				if path := filepath.Clean(m.expand(path)); sees(image, path) && exists(path) {
					t.Errorf("%s is shown", path)
				}
			}
			checkMounts(t, image)
		})
	}
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

func checkMounts(t *testing.T, image *Image) {
	t.Helper()
	for _, mount := range image.Mounts {
		if !slices.Contains(mount.Options, "ro") {
			t.Errorf("%s is writable", mount.Destination)
		}
		if resolved, _ := filepath.EvalSymlinks(mount.Destination); resolved != mount.Destination {
			t.Errorf("%s is missing, or leads through a link", mount.Destination)
		}
		if mount.Type == "bind" && !exists(mount.Source) {
			t.Errorf("%s is missing", mount.Source)
		}
		if mount.Source == mount.Destination && !slices.ContainsFunc(image.Lent, func(l Lent) bool { return l.Path == mount.Source }) {
			t.Errorf("%s is shown, but not listed as lent", mount.Source)
		}
	}
}

func TestAToolchainsEtcIsSearched(t *testing.T) {
	m := newMachine(t)
	m.create("~/node/bin/node", "~/node/include/node/v8.h", "~/node/etc/.env")
	lent := m.image("PATH=~/node/bin").Lent
	for _, want := range []Lent{{"/usr", 0}, {m.home + "/node", 1}, {m.home + "/node/etc", 2}} {
		if !slices.Contains(lent, want) {
			t.Errorf("%v is not in %v", want, lent)
		}
	}
}

func TestBaseEnvironment(t *testing.T) {
	m := newMachine(t)
	m.create("~/jdk-21/bin/java", "~/jdk-21/lib/jrt-fs.jar", "~/jdk -> jdk-21", "~/.nvm/versions/node/v20/bin/node", "~/elsewhere/x")
	env := m.image(
		"PATH=.::bin:@/node_modules/.bin:~/gone:~/jdk/bin:~/.nvm/versions/node/v20/bin:/usr/bin:/usr/bin/:~",
		"JAVA_HOME=~/jdk", "NVM_DIR=~/.nvm", "GOROOT=~/gone", "VIRTUAL_ENV=@/.venv", "PYTHONPATH=~/elsewhere:@/src",
		"GOPATH=~/go", "GOCACHE=/var/cache/go", "CC=/usr/bin/env cc", "LANG=de_DE.UTF-8",
	).Env
	for _, want := range m.env(
		"PATH=@/node_modules/.bin:~/jdk-21/bin:~/.nvm/versions/node/v20/bin:/usr/bin",
		"JAVA_HOME=~/jdk-21", "NVM_DIR=~/.nvm", "VIRTUAL_ENV=@/.venv", "PYTHONPATH=@/src",
		"GOPATH=~/go", "CC=/usr/bin/env cc", "LANG=de_DE.UTF-8", "HOME=~",
	) {
		if !slices.Contains(env, want) {
			t.Errorf("%s is not in %q", want, env)
		}
	}
	for _, entry := range env {
		if strings.HasPrefix(entry, "GOROOT=") || strings.HasPrefix(entry, "GOCACHE=") {
			t.Errorf("%s leads nowhere inside", entry)
		}
	}
}

func TestShellIsNeverTheProjects(t *testing.T) {
	m := newMachine(t)
	m.create("@/bin/bash", "~/bin/bash")
	env := parseEnv(m.env("PATH=@/bin:~/bin"))
	withoutSystem := newView(m.options())
	withoutSystem.showToolchains(env)
	if got := withoutSystem.findShell(env); got != m.home+"/bin/bash" {
		t.Errorf("the shell is %q", got)
	}
}

func BenchmarkHost(b *testing.B) {
	m := newMachine(b)
	options := HostOptions{Env: FilterEnv(os.Environ()), Home: os.Getenv("HOME"), Project: m.project, CacheDir: m.cache}
	_, err := Host(options)
	must(b, err)
	b.ReportAllocs()
	for b.Loop() {
		_, err := Host(options)
		must(b, err)
	}
}
