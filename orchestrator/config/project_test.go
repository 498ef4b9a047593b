package config

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/internal/visible"
)

// A desk is a person's settings and one project.
type desk struct {
	*Source
	t       testing.TB
	project string
}

func tempDir(t testing.TB) string {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	must(t, err)
	return dir
}

func write(t testing.TB, path, content string) {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(path), 0o700))
	must(t, os.WriteFile(path, []byte(content), 0o600))
}

func newDesk(t testing.TB, personal string) desk {
	dirs := Dirs{Config: tempDir(t), State: tempDir(t)}
	write(t, dirs.File(), personal)
	return desk{NewSource(dirs), t, tempDir(t)}
}

func (d desk) save(content string) { write(d.t, ProjectFile(d.project), content) }

func (d desk) inForce() *Settings {
	d.t.Helper()
	settings, err := d.For(d.project)
	must(d.t, err)
	return settings
}

func (d desk) trust() wire.ProjectSettings {
	d.t.Helper()
	shown, err := d.Project(d.project)
	must(d.t, err)
	shown, err = d.Trust(wire.TrustDecision{Project: d.project, Digest: shown.Digest})
	must(d.t, err)
	return shown
}

func (d desk) revoke() {
	d.t.Helper()
	shown, err := d.Trust(wire.TrustDecision{Project: d.project, Revoke: true})
	if err != nil || shown.Trusted {
		d.t.Fatalf("got %+v, %v", shown, err)
	}
}

func expectError(t testing.TB, err error, class fault.Class, text string) {
	t.Helper()
	if !errors.Is(err, class) || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v, want %s with %q", err, class, text)
	}
}

// merges holds, for every key that a project may set, the person's line, and a
// tighter and a looser one. Either may be "".
var merges = []struct{ person, tighter, looser string }{
	{`level = "auto-edit"`, `level = "ask"`, `level = "full-auto"`},
	{`deletes = "allow"`, `deletes = "ask"`, ``},
	{``, ``, `deletes = "allow"`},
	{`cache = ["go"]`, ``, `cache = ["npm"]`},
	{``, ``, `read = ["/data"]`},
	{``, ``, `write = [".git"]`},
	{``, ``, `env = ["TOKEN"]`},
	{`net = ["@go"]`, ``, `net = ["a.example"]`},
	{``, ``, `send = ["a.example"]`},
	{``, ``, `tunnel = ["a.example"]`},
	{``, ``, `service = ["db:1=127.0.0.1:2"]`},
	{``, ``, `publish = [3000]`},
	{``, ``, `secrets = [{name = "A", command = ["pass", "show", "a"], ask = true}]`},
	{``, `limits.timeout = "1m"`, `limits.timeout = "1h"`},
	{``, `limits.turn = "1h"`, `limits.turn = "3h"`},
	{``, `limits.card = "1m"`, `limits.card = "1h"`},
	{``, `limits.memory = "8m"`, `limits.memory = "1p"`},
	{`limits.memory = "16m"`, `limits.memory = "8m"`, `limits.memory = 0`},
	{``, `limits.pids = 10`, `limits.pids = 5000`},
	{``, `limits.output = "1k"`, `limits.output = "1m"`},
	{``, `limits.disk_reserve = "1g"`, `limits.disk_reserve = 0`},
	{`paths.secret = ["a"]`, `paths.secret = ["b"]`, ``},
	{``, `paths.steering = ["b"]`, ``},
	{``, `paths.blocked = ["/b"]`, ``},
	{``, ``, `paths.exempt = [".env"]`},
	{`rules.deny = ["make"]`, `rules.deny = ["git push"]`, `rules.allow = ["go test"]`},
	{``, ``, `workspace.include = ["generated"]`},
	{`workspace.net = ["@npm"]`, ``, `workspace.setup = "npm ci"`},
	{``, ``, `workspace.net = ["@npm"]`},
	{``, ``, `workspace.send = ["a.example"]`},
	{``, ``, `workspace.service = ["db:1=127.0.0.1:2"]`},
	{``, ``, `workspace.cache = ["npm"]`},
	{``, ``, `workspace.env = ["TOKEN"]`},
	{`merge.checks = "make lint"`, `merge.checks = ["make test"]`, ``},
	{``, ``, `hooks.pre = [{command = "check"}]`},
	{``, ``, `hooks.post = [{command = ["log", "a b"], timeout = "1s"}]`},
}

func TestTighteningAppliesAtOnceAndLooseningWithTrust(t *testing.T) {
	for _, c := range merges {
		d := newDesk(t, c.person)
		person := *d.inForce()
		differs := func() bool {
			got := *d.inForce()
			got.Untrusted, got.MostLevel = nil, ""
			return !reflect.DeepEqual(got, person)
		}
		if c.tighter != "" {
			if d.save(c.tighter); !differs() || d.inForce().Untrusted != nil {
				t.Errorf("%s did not apply at once", c.tighter)
			}
		}
		if c.looser == "" {
			continue
		}
		if d.save(c.looser); differs() || !slices.Equal(d.inForce().Untrusted, []string{c.looser}) {
			t.Errorf("%s without trust: got %+v", c.looser, d.inForce())
		}
		if shown := d.trust(); !shown.Trusted || !slices.Equal(shown.Loosens, []string{c.looser}) || !differs() || d.inForce().Untrusted != nil {
			t.Errorf("%s with trust: got %+v and %+v", c.looser, shown, d.inForce())
		}
		if d.revoke(); differs() {
			t.Errorf("%s outlasted its trust", c.looser)
		}
		if now, _ := d.Current(); !reflect.DeepEqual(*now, person) {
			t.Errorf("%s changed the person's settings", c.looser)
		}
	}
}

func TestEveryKeysMergeIsTested(t *testing.T) {
	for _, k := range validKeys("", new(layer).fields()) {
		key := dotted(k.section, k.name)
		isSetting := k.repeats || k.inner == nil && !strings.Contains(k.section, ".") && !slices.Contains([]string{"secrets", "network", "load", "record"}, k.section)
		// Any change to image loosens, and a project can set none of the others.
		if isSetting && !slices.Contains([]string{"engine", "image", "port", "warm", "docker.host", "containerd.address", "containerd.runtime"}, key) && !strings.Contains(fmt.Sprint(merges), key+" = ") {
			t.Errorf("%s is not in merges", key)
		}
	}
}

func TestAProjectAddsToThePersonsLists(t *testing.T) {
	d := newDesk(t, "paths.secret = ['mine']\nrules.deny = ['make']\n[[hooks.pre]]\ncommand = 'mine'")
	d.save("paths.secret = []\npaths.blocked = ['private/']\nrules.deny = ['git']\n[[hooks.pre]]\ncommand = 'theirs'")
	d.trust()
	got := d.inForce()
	if want := (Paths{Secret: []string{"mine"}, Blocked: []string{d.project + "/private"}}); !reflect.DeepEqual(got.Paths, want) {
		t.Errorf("got %+v", got.Paths)
	}
	if len(got.Rules) != 2 || got.Rules[0].File != d.dirs.File() || got.Rules[1].File != ProjectFile(d.project) {
		t.Errorf("got %+v", got.Rules)
	}
	if len(got.Hooks.Pre) != 2 || got.Hooks.Pre[0].Command[0] != "mine" {
		t.Errorf("got %+v", got.Hooks)
	}
}

func TestAProjectsLevelIsACeiling(t *testing.T) {
	d := newDesk(t, `level = "ask"`)
	expect := func(level, most wire.Level) {
		t.Helper()
		if got := d.inForce(); got.Level != level || got.MostLevel != most {
			t.Errorf("got %q under %q", got.Level, got.MostLevel)
		}
	}
	expect(wire.LevelAsk, "")
	d.save(`level = "auto-edit"`)
	expect(wire.LevelAsk, wire.LevelAutoEdit)
	d.trust()
	expect(wire.LevelAutoEdit, wire.LevelAutoEdit)
	write(t, d.dirs.File(), `level = "full-auto"`)
	expect(wire.LevelAutoEdit, wire.LevelAutoEdit)
}

func TestWhatNoProjectMaySet(t *testing.T) {
	for content, want := range map[string]string{
		"engine = 'native'":               ":1: engine: only your own settings",
		"warm = 1":                        ":1: warm: only your own settings",
		"docker.host = 'unix:///mine'":    ":1: docker: only your own settings",
		"containerd.runtime = 'runc'":     ":1: containerd: only your own settings",
		"\nport = 1":                      ":2: port: only your own settings",
		"[approvers.hook]\ncommand = 'a'": ":1: approvers: only your own settings",
		"network.ca = '/ca.pem'":          ":1: network: only your own settings",
		"paths.blocked = ['..']":          `:1: paths.blocked: ".." would block the project itself`,
	} {
		d := newDesk(t, "")
		d.save(content)
		_, err := d.For(d.project)
		expectError(t, err, fault.Invalid, ProjectFile(d.project)+want)
		_, err = d.Trust(wire.TrustDecision{Project: d.project, Digest: digest(content)})
		expectError(t, err, fault.Invalid, want)
	}
}

func TestTrustIsForOneContentOfOneProject(t *testing.T) {
	const content = `cache = ["go"]`
	d := newDesk(t, "")
	_, err := d.Trust(wire.TrustDecision{Project: d.project, Digest: digest("")})
	expectError(t, err, fault.NotFound, "koloni init")

	d.save(content)
	_, err = d.Trust(wire.TrustDecision{Project: d.project})
	expectError(t, err, fault.Invalid, "digest")
	_, err = d.Trust(wire.TrustDecision{Project: d.project, Digest: digest(content + "\n")})
	expectError(t, err, fault.Conflict, "has changed since it was shown")
	if d.inForce().Cache != nil {
		t.Fatal("a refused decision gave trust")
	}

	desk{NewSource(d.dirs), t, d.project}.trust()
	if d.inForce().Cache == nil {
		t.Error("another process's trust was not seen")
	}
	other := desk{d.Source, t, tempDir(t)}
	if other.save(content); other.inForce().Cache != nil {
		t.Error("trust spread to another project")
	}
	d.save(content + " ")
	if shown, _ := d.Project(d.project); shown.Trusted || d.inForce().Cache != nil {
		t.Error("trust outlasted a change")
	}
}

func TestPreHooksDoNotLapseUnnoticed(t *testing.T) {
	const guarded = "[[hooks.pre]]\ncommand = 'guard'\n"
	for name, spoil := range map[string]func(desk){
		"changed": func(d desk) { d.save(guarded + "#") },
		"emptied": func(d desk) { d.save("") },
		"removed": func(d desk) { must(t, os.RemoveAll(d.project+"/.koloni")) },
		"damaged": func(d desk) { write(t, d.trustFile(d.project), "{") },
	} {
		d := newDesk(t, "")
		for _, cure := range []func(){func() { d.save(guarded + "\n"); d.trust() }, d.revoke} {
			d.save(guarded)
			d.trust()
			spoil(d)
			_, err := d.For(d.project)
			expectError(t, err, fault.Conflict, "koloni trust --revoke")
			cure()
			if _, err := d.For(d.project); err != nil {
				t.Errorf("%s: %v", name, err)
			}
		}
	}

	d := newDesk(t, guarded)
	d.save(`cache = ["go"]`)
	d.trust()
	if d.save(""); len(d.inForce().Hooks.Pre) != 1 {
		t.Error("the person's own hook went with the project's trust")
	}
}

func TestHostileFiles(t *testing.T) {
	outside := tempDir(t)
	write(t, outside+"/config.toml", "made-up-secret = 1")
	inFolder := func(create func(path string) error) func(string) error {
		return func(path string) error { return errors.Join(os.Mkdir(filepath.Dir(path), 0o700), create(path)) }
	}
	for name, create := range map[string]func(string) error{
		"a linked folder": func(path string) error { return os.Symlink(outside, filepath.Dir(path)) },
		"a link":          inFolder(func(path string) error { return os.Symlink(outside+"/config.toml", path) }),
		"a dead link":     inFolder(func(path string) error { return os.Symlink("moved", path) }),
		"a hard link":     inFolder(func(path string) error { return os.Link(outside+"/config.toml", path) }),
		"a pipe":          inFolder(func(path string) error { return syscall.Mkfifo(path, 0o600) }),
		"a folder":        inFolder(func(path string) error { return os.Mkdir(path, 0o700) }),
		"too large":       inFolder(func(path string) error { return os.WriteFile(path, []byte(strings.Repeat("#\n", maxFileBytes)), 0o600) }),
	} {
		d := newDesk(t, "")
		path := ProjectFile(d.project)
		must(t, create(path))
		_, inUse := d.For(d.project)
		_, shown := d.Project(d.project)
		for _, err := range []error{inUse, shown} {
			if expectError(t, err, fault.Invalid, "cannot read the project's settings in "+path); strings.Contains(fmt.Sprint(err), "made-up") {
				t.Errorf("%s: %v", name, err)
			}
		}
		// It may be swapped in after the stat.
		file := hostileFile(d.project)
		if content, err := file.read(); err == nil {
			t.Errorf("%s: read %q", name, content)
		}
		if _, err := d.Init(wire.NewSettings{Project: d.project, Write: true}); err == nil {
			t.Errorf("%s was replaced", name)
		}
		d.revoke()
		must(t, os.RemoveAll(filepath.Dir(path)))
	}
}

func TestAProjectsTextIsShownSafely(t *testing.T) {
	d := newDesk(t, "")
	d.save("\ufeff# \u202e\r\nenv = [\"A=\\u001b[2J\u3164\"]\r\n")
	shown := d.trust()
	if want := `# \u202e` + "\n" + `env = ["A=\u001b[2J\u3164"]` + "\n"; shown.Content != want {
		t.Errorf("got %q", shown.Content)
	}
	if len(shown.Loosens) != 1 || visible.Line(shown.Loosens[0]) != shown.Loosens[0] {
		t.Errorf("got %q", shown.Loosens)
	}
}

func TestThePersonsFileIsNotAProjects(t *testing.T) {
	project := tempDir(t)
	d := desk{NewSource(Dirs{Config: project + "/.koloni", State: project + "/.koloni/state"}), t, project}
	_, err := d.Init(wire.NewSettings{Project: project, Write: true})
	expectError(t, err, fault.Conflict, "KOLONI_HOME")
	if d.save("port = 1"); d.inForce().Port != 1 {
		t.Error("the person's port was lost")
	}
}

func TestThePointerChangesOnlyWithItsIngredients(t *testing.T) {
	d := newDesk(t, "")
	last, _ := d.Current()
	if write(t, d.project+"/.koloni", "a file"); d.inForce() != last {
		t.Error("a project without settings has its own pointer")
	}
	must(t, os.Remove(d.project+"/.koloni"))
	for _, change := range []func(){
		func() { d.save(`cache = ["go"]`) }, func() { d.trust() }, func() { write(t, d.dirs.File(), "port = 1") }, d.revoke,
	} {
		change()
		got := make([]*Settings, 8)
		var all sync.WaitGroup
		for i := range got {
			all.Go(func() { got[i], _ = d.For(d.project) })
		}
		all.Wait()
		if got[0] == last || got[0] == nil || len(slices.Compact(slices.Clone(got))) != 1 {
			t.Errorf("got %v after %p", got, last)
		}
		last = got[0]
	}
}

func settle(s *Source) { s.now = func() time.Time { return time.Now().Add(time.Hour) } }

func TestASettledFileIsReadOnlyWhenItChanges(t *testing.T) {
	d := newDesk(t, "")
	settle(d.Source)
	past := time.Now().Add(-time.Hour)
	saveAsOld := func(content string) (info syscall.Stat_t) {
		d.save(content)
		must(t, os.Chtimes(ProjectFile(d.project), past, past))
		must(t, syscall.Stat(ProjectFile(d.project), &info))
		return info
	}
	first := saveAsOld("limits.pids = 10")
	d.inForce()
	file, reads := &d.projects[d.project].file, 0
	open := file.open
	file.open = func() (*os.File, error) { reads++; return open() }
	if d.inForce(); reads != 0 {
		t.Error("it was read again")
	}
	for saveAsOld("limits.pids = 20").Ctim == first.Ctim {
		time.Sleep(time.Millisecond)
	}
	if d.inForce().Limits.Pids != 20 {
		t.Error("a change that kept the size and the time was missed")
	}
}

func TestMemoryIsBoundedAndKeepsTheProjectInUse(t *testing.T) {
	d := newDesk(t, "")
	d.save("limits.pids = 10")
	inUse := d.inForce()
	for i := range 2 * maxProjects {
		_, err := d.For(fmt.Sprint(d.project, "/", i))
		must(t, err)
		if d.inForce() != inUse || len(d.projects) > maxProjects {
			t.Fatalf("%d are kept after %d, and the one in use is at %p, not %p", len(d.projects), i, d.inForce(), inUse)
		}
	}
}

func BenchmarkFor(b *testing.B) {
	d := newDesk(b, "")
	settle(d.Source)
	d.save(`cache = ["go"]`)
	d.trust()
	for b.Loop() {
		_, _ = d.For(d.project)
	}
}
