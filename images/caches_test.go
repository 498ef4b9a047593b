package images

import (
	"archive/zip"
	"bytes"
	"errors"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/mounts/pathkind"
)

func TestFindCache(t *testing.T) {
	for _, test := range []struct {
		name, variable, file, content, source string
	}{
		{name: "go", source: "~/go/pkg/mod"},
		{name: "go", variable: "GOPATH=~/a:~/b", source: "~/a/pkg/mod"},
		{name: "go", variable: "GOMODCACHE=~/mods", source: "~/mods"},
		{name: "go", file: "~/.config/go/env", content: "GOMODCACHE=~/saved\n", source: "~/saved"},
		{name: "npm", source: "~/.npm/_cacache"},
		{name: "npm", variable: "NPM_CONFIG_CACHE=~/n", source: "~/n/_cacache"},
		{name: "npm", file: "~/.npmrc", content: "registry=https://a:made-up@r.example\r\ncache = \"${HOME}/rc\"\r\n", source: "~/rc/_cacache"},
		{name: "pip", variable: "XDG_CACHE_HOME=~/c", source: "~/c/pip/http-v2"},
		{name: "pip", variable: "PIP_CACHE_DIR=~/p", source: "~/p/wheels"},
		{name: "cargo", file: "~/.cargo/credentials.toml", source: "~/.cargo/registry"},
		{name: "cargo", variable: "CARGO_HOME=~/rust", source: "~/rust/registry"},
	} {
		m := newMachine(t)
		if test.file != "" {
			m.write(test.file, strings.ReplaceAll(test.content, "~", m.home))
		}
		env := FilterEnv(m.env(test.variable))
		if _, err := FindCache(test.name, env, m.home, m.project); !errors.Is(err, fault.Invalid) || !strings.Contains(err.Error(), "on the host first") {
			t.Errorf("%v: with no cache, got %v", test, err)
		}
		m.create(test.source + "/x")
		cache, err := FindCache(test.name, env, m.home, m.project)
		if err != nil || len(cache.Dirs) != 1 || cache.Dirs[0].Source != m.expand(test.source) || !pathkind.Within(cache.Dirs[0].Destination, m.home) {
			t.Errorf("%v: got %v, %v", test, cache, err)
		}
		if strings.Contains(strings.Join(cache.Env, " "), "made-up") {
			t.Errorf("%v: a password is in %q", test, cache.Env)
		}
	}
}

func TestCachesKeepCredentialsOut(t *testing.T) {
	m := newMachine(t)
	m.create("~/go/pkg/mod/cache/vcs/x/config", "~/.cargo/git/db/x/FETCH_HEAD")
	for name, want := range map[string]string{"go": "cache/vcs", "cargo": "db/x/FETCH_HEAD"} {
		if cache, err := FindCache(name, nil, m.home, m.project); err != nil || !slices.Equal(cache.Dirs[0].Hide, []string{want}) {
			t.Errorf("%s: got %v, %v", name, cache, err)
		}
	}
	if _, err := FindCache("go", m.env("GOMODCACHE=~"), m.home, m.project); !errors.Is(err, fault.Refused) {
		t.Errorf("home as a cache gave %v", err)
	}
	if _, err := FindCache("maven", nil, m.home, m.project); !errors.Is(err, fault.Invalid) {
		t.Errorf("an unknown cache gave %v", err)
	}
}

func TestTheProjectChoosesNoCache(t *testing.T) {
	m := newMachine(t)
	m.create("~/documents/x", "~/go/pkg/mod/x", "@/real/x", "@/.cache/mod -> ~/documents", "~/mods -> @/.cache/mod")
	for _, path := range []string{"@/real", "@/.cache/mod", "~/mods", "~/src"} {
		if cache, err := FindCache("go", m.env("GOMODCACHE="+path), m.home, m.project); err == nil {
			t.Errorf("%s: lent %v", path, cache.Dirs)
		}
	}
	m.write("@/settings", m.expand("GOMODCACHE=~/documents"))
	if cache, err := FindCache("go", m.env("GOENV=@/settings"), m.home, m.project); err != nil || cache.Dirs[0].Source != m.home+"/go/pkg/mod" {
		t.Errorf("with settings in the project, got %v, %v", cache, err)
	}
}

func TestPipsCachedWheelsGetTheirNamesBack(t *testing.T) {
	var wheel bytes.Buffer
	archive := zip.NewWriter(&wheel)
	metadata, err := archive.Create("tiny_lib-1.0.dist-info/WHEEL")
	must(t, err)
	_, err = metadata.Write([]byte("Wheel-Version: 1.0\nTag: py2-none-any\nTag: py3-none-any\n"))
	must(t, errors.Join(err, archive.Close()))

	m := newMachine(t)
	m.write("~/elsewhere/http-v2/a/b.body", wheel.String())
	m.create("~/elsewhere/http-v2/a/b")
	cache, err := FindCache("pip", m.env("PIP_CACHE_DIR=~/elsewhere"), m.home, m.project)
	must(t, err)
	cache, err = cache.Prepare(m.cache)
	must(t, err)
	target, err := os.Readlink(cache.Dirs[1].Source + "/tiny_lib-1.0-py2.py3-none-any.whl")
	if err != nil || target != m.home+"/.cache/pip/http-v2/a/b.body" {
		t.Errorf("the link leads to %q, %v", target, err)
	}
}

func TestNeededCaches(t *testing.T) {
	m := newMachine(t)
	t.Setenv("HOME", m.home)
	for _, name := range []string{"GOMODCACHE", "GOPATH", "GOENV", "XDG_CONFIG_HOME", "XDG_CACHE_HOME", "CARGO_HOME", "PIP_CACHE_DIR", "npm_config_cache", "NPM_CONFIG_CACHE"} {
		t.Setenv(name, "")
	}
	expect := func(when string, want ...string) {
		t.Helper()
		if got := NeededCaches(m.project); !slices.Equal(got, want) {
			t.Errorf("%s: got %q, want %q", when, got, want)
		}
	}
	m.create("~/go/pkg/mod/x", "~/.npm/_cacache/x")
	m.write("@/go.mod", "module x\n")
	must(t, syscall.Mkfifo(m.project+"/requirements.txt", 0o600))
	expect("with nothing to fetch")

	m.write("@/go.mod", "module x\nrequire example.com/y v1.0.0\n")
	m.write("@/package-lock.json", `{"packages": {"node_modules/y": {"integrity": "x"}}}`)
	m.write("@/Cargo.lock", "[[package]]\nsource = \"registry+x\"\n")
	expect("with no cargo cache on the host", "go", "npm")

	m.create("~/.cargo/registry/x", "@/vendor/x", "@/node_modules/x")
	expect("with its own copies")
}
