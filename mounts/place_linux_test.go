package mounts

import (
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"
	"testing"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/internal/nofollow"
	"github.com/koloni-dev/koloni/mounts/pathkind"
)

const manyKinds = `git init -q .; git config core.hooksPath tools/hooks; git remote add origin https://me:word@example.com/a
	put .gitignore node_modules/; put main.go; put .env; ln .env hard; ln -s .env link; put .aws/config; put key.pem "$KEY"; put cert.pem "$CERT"
	put AGENTS.md; put docs/guide.md; ln -s docs/guide.md CLAUDE.md; put .claude/CLAUDE.md; put .claude/.env; put cfg/a; ln -s cfg .vscode
	put run/GEMINI.md; ln -s GEMINI.md run/.envrc; put two/AGENTS.md; ln two/AGENTS.md two/.envrc; put tools/hooks/AGENTS.md; put tools/a
	put node_modules/p/.github/a; put node_modules/p/.env; put vendor/p/.github/a; git init -q --bare bare; mkdir -p half/objects half/refs
	put Makefile; put ci/a; put ci.pem "$CERT"; put own/AGENTS.md; put private/a; put ~/other/a; put ~/other/.env; put ~/other/.envrc; put ~/.ssh/id`

func newWorldOfManyKinds(t testing.TB) *world {
	w := newWorld(t, manyKinds)
	w.rules.Steering, w.rules.Blocked = []string{"makefile", "/ci", "ci.pem", "own/AGENTS.md"}, w.paths("private")
	w.open()
	return w
}

func (w *world) place(access Access, rel string) Place {
	w.Helper()
	place, err := w.guard.Place(access, w.path(rel))
	must(w, err)
	return place
}

func TestPlace(t *testing.T) {
	w := newWorldOfManyKinds(t)
	for want, paths := range map[PlaceKind]string{
		Ordinary: `. main.go main.go/a new/a cert.pem tools/a node_modules/p/.github/a node_modules/p/.env node_modules/q/AGENTS.md
			half/config new/HEAD docs/ci ../other/a`,
		Instructions: "AGENTS.md CLAUDE.md docs/guide.md new/gemini.md",
		Steering: `.git .git/config .git/objects/aa/b .git/refs/heads/.env .claude/CLAUDE.md .github/new/a cfg/a cfg/new .vscode/a run/GEMINI.md two/AGENTS.md
			tools/hooks/AGENTS.md tools/hooks/new vendor/p/.github/a bare/new half/HEAD Makefile ci/a ci.pem own/AGENTS.md new/AGENTS.md/a ../other/.envrc`,
		Secret:  ".env hard link .aws/config .aws/new key.pem new.pem new/.ENV .claude/.env ../other/.env",
		Blocked: "private private/a private/new ../.ssh/id ../koloni/state /proc/1 /proc/self/cwd",
	} {
		for path := range strings.FieldsSeq(paths) {
			if got := w.place(Access{}, path); got.Kind != want || (got.Rule == "") != (want == Ordinary) {
				t.Errorf("%s: got %+v, want kind %d", path, got, want)
			}
		}
	}
	w.sh("echo > .gitignore; put cert.pem \"$KEY\"")
	if w.place(Access{}, "node_modules/p/.github/a").Kind != Steering || w.place(Access{}, "cert.pem").Kind != Secret {
		t.Error("a change just now was missed")
	}
	_, err := w.guard.Place(Access{}, "main.go")
	wantError(t, err, fault.Invalid, "not absolute")
}

func TestPlaceAgreesWithTheMounts(t *testing.T) {
	w := newWorldOfManyKinds(t)
	for _, access := range []Access{
		{}, {Read: w.paths(".env", ".aws/config", ".git/config", "../other")}, {Write: w.paths(".git", ".claude", ".aws", "key.pem", "../other")},
		{Write: w.paths(".git/hooks", "cfg/a", "../other/a"), Read: w.paths("docs")}, {Write: w.paths(".claude/new")},
	} {
		plan := w.plan(access)
		must(t, filepath.WalkDir(w.home, func(path string, d fs.DirEntry, err error) error {
			if path == w.home+"/koloni" {
				return fs.SkipDir
			} else if err != nil || d.Type() == fs.ModeSymlink {
				return err
			}
			want := cover{view: hidden}
			for _, c := range plan.covers {
				if pathkind.Within(path, c.path) && !c.forGit {
					want = c
				}
			}
			if got := w.place(access, path); got.Readable != (want.view != hidden) || got.Writable != (want.view == writable) || (got.StandIn != "") != (want.view == cleaned) {
				t.Errorf("with %v: got %+v, but the view is %d", access, got, want.view)
			}
			return nil
		}))
	}
}

func TestWindowsDrives(t *testing.T) {
	for mount, want := range map[mountinfo.Info]bool{
		{FSType: "9p", Source: `C:\`, VFSOptions: `rw,aname=drvfs;path=C:\`}: true,
		{FSType: "ntfs3"}: true, {FSType: "9p", Source: "share"}: false, {FSType: "ext4"}: false,
	} {
		if isWindowsDrive(&mount) != want {
			t.Errorf("%+v: want %t", mount, want)
		}
	}
	w := newWorld(t, "")
	w.open()
	w.guard.mu.Lock()
	w.guard.mountTable.windowsPoints = []string{w.home}
	place, _, err := w.guard.place(Access{}, question{path: w.path("a.txt:x")})
	w.guard.mu.Unlock()
	if err != nil || place.NeverWritten == "" {
		t.Errorf("got %+v, %v", place, err)
	}
}

// install writes a file as the file actions do.
func (w *world) install(rel string) error {
	path := w.path(rel)
	put := func(keepFile bool) (made Installed, _ error) {
		for dir := filepath.Dir(path); !w.exists(dir); dir = filepath.Dir(dir) {
			made.Folders = append(made.Folders, dir)
		}
		if keepFile && w.exists(rel) {
			w.sh(fmt.Sprintf(`put %q yes`, path))
		} else {
			w.sh(fmt.Sprintf(`put ~/draft yes; mkdir -p %q; mv ~/draft %q`, filepath.Dir(path), path))
		}
		info, err := nofollow.Stat(path)
		made.Info = info
		return made, err
	}
	return w.guard.Install(w.Context(), Installation{Path: path, Content: []byte("yes"), Check: func(Place) error { return nil }, Put: put})
}

func TestInstallBehindAMountStopsNoCommand(t *testing.T) {
	for _, polled := range []bool{false, true} {
		if polled {
			inotifyInit = func(int) (int, error) { return -1, unix.EMFILE }
			t.Cleanup(func() { inotifyInit = unix.InotifyInit1 })
		}
		w := newWorld(t, "put AGENTS.md; put .env; put .claude/a")
		c := w.begin(Access{})
		for _, path := range []string{"AGENTS.md", "AGENTS.md", ".env", ".claude/a", ".claude/new/b", "main.go", ".envrc"} {
			must(t, w.install(path))
		}
		if c.settle(); c.stopReason() != "" {
			t.Errorf("stopped for %q", c.stopReason())
		}
		w.sh("put .mcp.json")
		c.end(".mcp.json")
	}
}

func TestInstalledFileIsNotHeldByAnotherProcess(t *testing.T) {
	w := newWorld(t, "")
	c := w.begin(Access{})
	other := w.guard
	w.open()
	other.mu.Lock() // install's own steps are not one, as the real ones are
	err := w.install(".github/workflows/ci.yml")
	other.mu.Unlock()
	must(t, err)
	c.end("")
}

func TestInstallWaitsForTheEndOfACommandThatCouldTouchTheFile(t *testing.T) {
	for _, c := range []struct{ path, made, held string }{
		{path: "half/.envrc"}, {path: "new/.envrc"}, {path: ".env"}, {path: "half/HEAD"}, {".github/a", "mkdir .github", ".github"},
	} {
		w := newWorld(t, "mkdir -p half/objects half/refs")
		command, reader := w.begin(Access{}), w.begin(Access{Mode: ReadOnly})
		w.sh(c.made)
		done := make(chan error)
		go func() { done <- w.install(c.path) }()
		command.wantStopped("could have changed it")
		if w.exists(c.path) {
			t.Errorf("%s was written beside the command", c.path)
		}
		// The write follows at once, so what was held may be there again.
		if held, err := command.watch.End(); err != nil || len(held) != len(strings.Fields(c.held)) {
			t.Errorf("%s: held %v, %v", c.path, held, err)
		}
		must(t, <-done)
		if w.place(Access{}, c.path).Writable || !w.exists(c.path) {
			t.Errorf("%s is missing or unprotected", c.path)
		}
		reader.end("")
	}
}

func TestIgnoreFileThatLetsSteeringFilesIn(t *testing.T) {
	w := newWorld(t, `git init -q .; printf > .gitignore 'vendor/\nnode_modules/\nout/\n'; put a/vendor/.claude/b; put node_modules/c
		put out/deps/.envrc; put .venv/.gitignore '*'; put .venv/.envrc`)
	w.open()
	for _, c := range []struct {
		path, content string
		want          PlaceKind
	}{
		{".gitignore", "vendor\n/out\n*.log\n", Ordinary}, {"a/.gitignore", "*.log\n", Ordinary},
		{".gitignore", "out/\n", Steering}, {".gitignore", "vendor/\n", Steering}, {"a/.gitignore", "!vendor\n", Steering}, {".venv/.gitignore", "", Steering},
	} {
		if got, err := w.guard.PlaceWritten(Access{}, w.path(c.path), []byte(c.content)); err != nil || got.Kind != c.want || got.Writable != (c.want == Ordinary) {
			t.Errorf("%v: got %+v, %v", c, got, err)
		}
	}
}

func TestLinksCannotMultiplyAPath(t *testing.T) {
	w := newWorld(t, `ln -s "two/$(printf 'a/%.0s' {1..2000})" one; ln -s "none/$(printf 'a/%.0s' {1..2000})" two; ln -s "$(printf 'a/../%.0s' {1..800})." back`)
	w.open()
	for _, path := range []string{"one", "back/back/back/a"} {
		_, err := w.guard.Place(Access{}, w.path(path))
		wantError(t, err, fault.TooLarge, "links written out")
		_, err = w.guard.Plan(Access{Read: w.paths(path)})
		wantError(t, err, fault.TooLarge, "links written out")
	}
	w.sh(`ln -s back/back/back/a CLAUDE.md`)
	_, err := w.guard.Plan(Access{})
	wantError(t, err, fault.TooLarge, `"CLAUDE.md" cannot be protected`)
}

func BenchmarkPlace(b *testing.B) {
	w := newWorldOfManyKinds(b)
	for _, rel := range []string{"main.go", ".env", "new/a", "../other/a"} {
		b.Run(rel, func(b *testing.B) {
			for path := w.path(rel); b.Loop(); {
				_, _ = w.guard.Place(Access{}, path)
			}
		})
	}
}
