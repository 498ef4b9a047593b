package mounts

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
	"pgregory.net/rapid"

	"github.com/koloni-dev/koloni/internal/fault"
)

// pullWithPassword leaves in the reflog what git pull does.
const pullWithPassword = `GIT_REFLOG_ACTION='pull https://u:made-up@example.com/r' git commit -qm x --allow-empty`

var reftableWithPassword, _ = filepath.Abs("../internal/gitrepo/testdata/sha1-password.ref")

var layouts = []struct{ name, script, want string }{
	{"empty", ``, ``},
	{"secrets at any depth, in any case", `put .env; put a/b/c/.ENV.local; put .env.example; put env.go`, `.env=hidden a/b/c/.ENV.local=hidden`},
	{"by content", `put a.pem "$KEY"; put b.pem "$CERT"; put .npmrc '//r/:_authToken=made-up'; put s/.npmrc 'fund=false'`, `a.pem=hidden .npmrc=hidden`},
	{"steering", `put .github/workflows/ci.yml; put .github/CLAUDE.md; put sub/AGENTS.md`, `.github=ro sub/AGENTS.md=ro`},
	{"a secret among steering", `put .claude/.env; put .claude/c.pem "$CERT"`, `.claude=ro .claude/.env=hidden`},
	{"a secret folder", `put .aws/credentials; put .aws/CLAUDE.md`, `.aws=hidden`},
	{"a virtual environment called .env", `put .env/bin/python`, ``},
	{"dependencies, no repository", `put node_modules/a/.env; put node_modules/a/.github/x; put vendor/CLAUDE.md`, ``},
	{"dependencies, ignored", `git init -q; echo node_modules/ > .gitignore; put a/node_modules/b/.github/x`, `.git=ro`},
	{"dependencies, not ignored", `git init -q; put node_modules/a/.github/x; put node_modules/a/.env`, `.git=ro node_modules/a/.github=ro`},
	{"dependencies, ignored but tracked", `git init -q; put vendor/a/CLAUDE.md; git add .; echo vendor > .gitignore`, `.git=ro vendor/a/CLAUDE.md=ro`},
	{"a submodule that is ignored", `git init -q ../lib; git -C ../lib commit -qm x --allow-empty; git init -q
		git -c protocol.file.allow=always submodule -q add ../lib vendor; echo vendor > .gitignore`, `.git=ro vendor/.git=ro`},
	{"tracked in a compressed index", `git init -q; put data; put deps/CLAUDE.md; git add .; git update-index --index-version 4; echo deps > .gitignore`, `.git=ro deps/CLAUDE.md=ro`},
	{"tracked under longer hashes", `git init -q --object-format=sha256; put a; put deps/CLAUDE.md; git add .; put vendor/CLAUDE.md; put .gitignore $'deps\nvendor'`, `.git=ro deps/CLAUDE.md=ro`},
	{"tracked in a split index", `git init -q; put vendor/CLAUDE.md; git add .; git update-index --split-index; echo vendor > .gitignore`, `.git=ro vendor/CLAUDE.md=ro`},
	{"an environment that ignores itself", `git init -q; put .venv/.gitignore '*'; put .venv/x/AGENTS.md`, `.git=ro`},
	{"ignoring vendor exposes no secret", `git init -q; put vendor/.env; echo vendor > .gitignore`, `.git=ro vendor/.env=hidden`},
	{"a marker file exposes no secret", `put app/.env; put app/pyvenv.cfg; put app/CACHEDIR.TAG`, `app/.env=hidden`},
	{".pth files", `put .venv/site-packages/a.pth 'import os'; put .venv/site-packages/b.pth /src; put .venv/site-packages/m/w.pth 'import os'`, `.venv/site-packages/a.pth=ro`},
	{"a link to a secret", `put conf/prod; ln -s conf real; ln -s real/prod .env`, `.env=ro real=ro conf/prod=hidden`},
	{"a link to a key", `put blob "$KEY"; put pub "$CERT"; ln -s blob a.key; ln -s pub b.key`, `a.key=ro blob=hidden`},
	{"a link to steering", `put docs/ai.md; ln -s docs/ai.md CLAUDE.md`, `CLAUDE.md=ro docs/ai.md=ro`},
	{"links in linked folders", `put tools/hook; put run; ln -s ../run tools/run; ln -s tools .husky`, `.husky=ro tools=ro run=ro`},
	{"a hook that is a link", `git init -q; put scripts/check; mkdir -p .git/hooks; ln -s ../../scripts/check .git/hooks/pre-commit`, `.git=ro scripts/check=ro`},
	{"links that lead nowhere", `ln -s missing .env; ln -s .envrc .envrc; ln -s /usr .vscode; mkdir .idea; ln -s .. .idea/up`, `.env=ro .envrc=ro .vscode=ro .idea=ro`},
	{"hard links", `put .env; put .github/w.yml; mkdir node_modules; ln .env node_modules/x; ln .github/w.yml y`, `.env=hidden node_modules/x=hidden .github=ro y=ro`},
	{"core.hooksPath", `git init -q; put my/hooks/pre-push; git config core.hooksPath my/hooks`, `.git=ro my/hooks=ro`},
	{"the person's core.hooksPath", `git config --global core.hooksPath .hooks; git init -q; put .hooks/pre-push`, `.git=ro .hooks=ro`},
	{"a bare repository", `git init -q --bare fixtures/r`, `fixtures/r=ro`},
	{"a .git file", `git init -q --separate-git-dir store`, `.git=ro store=ro`},
	{"the project as a repository", `git init -q --bare .`, `.=ro`},
	{"credentials in git's config", `git init -q; git remote add o https://u:made-up@example.com/r`, `.git=ro .git/config=cleaned`},
	{"a backup of git's config", `git init -q; put .git/config~ $'[http]\nextraheader = made-up'`, `.git=ro .git/config~=cleaned`},
	{"a reflog", `git init -q; git commit -qm 'see https://example.com/?a, ssh://git@example.com' --allow-empty`, `.git=ro`},
	{"a password in a reflog", `git init -q; ` + pullWithPassword, `.git=ro .git/logs=hidden`},
	{"a password in a reftable", `git init -q; mkdir .git/reftable; cp '` + reftableWithPassword + `' .git/reftable`, `.git=ro .git/reftable=hidden`},
	{"an included config", `git init -q; put etc/more $'[http]\nextraheader = made-up'; git config include.path ../etc/more`, `.git=ro etc/more=cleaned`},
	{"a named pipe", `mkfifo p .envrc`, `p=hidden .envrc=hidden`},
}

func TestLayout(t *testing.T) {
	for _, c := range layouts {
		t.Run(c.name, func(t *testing.T) { newWorld(t, c.script).wantPlan(Access{}, c.want) })
		// What the person does later must come to the same as a fresh walk.
		t.Run(c.name+", made after Open", func(t *testing.T) {
			w := newWorld(t, "")
			w.plan(Access{})
			w.sh(c.script)
			w.wantPlan(Access{}, c.want)
			w.begin(Access{}).end("")
			w.sh(`find . -mindepth 1 -delete`)
			w.wantPlan(Access{}, "")
		})
	}
}

func TestALaterHardLinkToANewFileInASteeringFolderIsProtected(t *testing.T) {
	w := newWorld(t, "put .github/old.yml")
	w.wantPlan(Access{}, ".github=ro")
	w.sh("put .github/new.yml; put .github/left.yml")
	w.wantPlan(Access{}, ".github=ro")
	w.sh("mv .github/left.yml plain")
	w.wantPlan(Access{}, ".github=ro")
	w.sh("ln .github/new.yml y; ln plain z")
	w.wantPlan(Access{}, ".github=ro y=ro")
}

func TestIndexEqualsAFreshWalk(t *testing.T) {
	names := rapid.SampledFrom([]string{"a", "b", ".env", ".github", "node_modules", "k.pem", "HEAD", "commondir", "CLAUDE.md"})
	paths := rapid.Map(rapid.SliceOfN(names, 1, 3), func(parts []string) string { return strings.Join(parts, "/") })
	steps := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) [3]string {
		return [3]string{rapid.SampledFrom(strings.Fields("mkdir mkdir put put key mv rm link symlink")).Draw(t, "step"), paths.Draw(t, "a"), paths.Draw(t, "b")}
	}), 40, 40)
	for seed := range 30 {
		w := newWorld(t, "")
		live := w.open()
		var done [][3]string
		for i, step := range steps.Example(seed) {
			a, b := w.path(step[1]), w.path(step[2])
			_ = map[string]func() error{
				"mkdir":   func() error { return os.MkdirAll(a, 0o755) },
				"put":     func() error { return os.WriteFile(a, []byte(madeUpCert), 0o644) },
				"key":     func() error { return os.WriteFile(a, []byte(madeUpKey), 0o644) },
				"mv":      func() error { return os.Rename(a, b) },
				"rm":      func() error { return os.RemoveAll(a) },
				"link":    func() error { return os.Link(a, b) },
				"symlink": func() error { return os.Symlink(a, b) },
			}[step[0]]()
			if done = append(done, step); i%3 == 0 {
				w.plan(Access{})
			}
		}
		w.guard = live
		got := w.describe(w.plan(Access{}).Mounts)
		w.open()
		if want := w.describe(w.plan(Access{}).Mounts); got != want {
			t.Fatalf("seed %d, after %v:\n got %s\nwant %s", seed, done, got, want)
		}
	}
}

func TestTrackingAnIgnoredFolderProtectsIt(t *testing.T) {
	w := newWorld(t, `git init -q; put .gitignore vendor; put vendor/CLAUDE.md`)
	w.wantPlan(Access{}, ".git=ro")
	w.sh(`git add -f vendor`)
	w.wantPlan(Access{}, ".git=ro vendor/CLAUDE.md=ro")
}

func TestPlanChangesOnlyWhenItMust(t *testing.T) {
	w := newWorld(t, `git init -q; put .env; put .github/x; put src/a; put ../tool/x`)
	access := func() Access { return Access{Lent: []Lent{{w.home + "/tool", 2}}, Read: w.paths("src")} }
	p := w.plan(access())
	w.sh(`put src/new/b; put .github/y; echo more >> .env; git add src; git commit -qm x; git config a.b c`)
	if w.plan(access()) != p {
		t.Error("ordinary work changed the plan")
	}
	for _, script := range []string{`put t; mv t .env`, `mv .env t; mv t .env`, `rm -r .github; mkdir .github`, `put ../tool/.netrc`, `mv ../tool ../old; mkdir ../tool`} {
		w.sh(script)
		if _, err := w.guard.Begin(p, &command{}, nil); !errors.Is(err, ErrStale) {
			t.Errorf("after %s, Begin returned %v", script, err)
		}
		p = w.plan(access())
	}
}

func TestHiddenSourcesCannotBeRead(t *testing.T) {
	w := newWorld(t, `put .env; put .ssh/id`)
	for _, m := range w.plan(Access{}).Mounts[1:] {
		source, err := os.Stat(m.Source)
		must(t, err)
		target, err := os.Stat(m.Destination)
		must(t, err)
		shutDevice := source.Mode()&os.ModeDevice != 0 && slices.Contains(m.Options, "nodev")
		if source.Mode().Perm() != 0 && !shutDevice || source.IsDir() != target.IsDir() || !slices.Contains(m.Options, "ro") {
			t.Errorf("%v has mode %v", m, source.Mode())
		}
	}
}

func TestOddNames(t *testing.T) {
	w := newWorld(t, "")
	c := w.begin(Access{})
	const odd = "-a\n\xff\x1b,\\"
	must(t, os.MkdirAll(w.path(odd), 0o755))
	must(t, os.WriteFile(w.path(odd+"/.env"), nil, 0o644))
	c.end(odd + "/.env")
	must(t, Accept(w.project, w.state, odd+"/.env"))
	p := w.plan(Access{})
	if got := p.Mounts[1].Destination; got != w.path(odd+"/.env") {
		t.Errorf("hid %q", got)
	}
	if hint := p.Hint(w.project, []byte("cat: .env: Permission denied")); hint == "" || strings.ContainsAny(hint, "\n\x1b") {
		t.Errorf("hint %q", hint)
	}
}

func TestBlockedPlacesInAProject(t *testing.T) {
	w := newWorld(t, `put bin/koloni; put ssh/config; ln -s project/ssh ../.ssh; put private/x`)
	w.rules.Own, w.rules.Blocked, w.state = w.paths("bin/koloni", "settings"), w.paths("private"), w.path("state")
	w.wantPlan(Access{}, `bin/koloni=hidden ssh=hidden private=hidden state=hidden`)
	c := w.begin(Access{})
	w.sh(`put x/config.toml; mv x settings`)
	c.end("settings")
}

// Else a command could turn a link aside, and the next would see the store.
func TestTheWayToABlockedPlaceStays(t *testing.T) {
	w := newWorld(t, `put work/ssh/id; ln -s work/ssh ssh; ln -s project/ssh ../.ssh
		put home/config/gh/hosts.yml; ln -s home/config config; ln -s project/config ../.config; ln -s project/cloud ../.aws`)
	w.wantPlan(Access{}, `ssh=ro work/ssh=hidden config=ro home/config/gh=hidden`)
	c := w.begin(Access{})
	w.unseen(`put cloud/config`)
	c.end("cloud")
}

func TestSetMatcher(t *testing.T) {
	w := newWorld(t, `put a.token; put .env`)
	c := w.begin(Access{})
	w.rules.Secret, w.rules.Exempt = []string{"*.token"}, []string{".env"}
	must(t, w.guard.SetMatcher(w.matcher()))
	c.wantRemounts("a.token=hidden")
	c.end("")
	w.wantPlan(Access{}, "a.token=hidden")
}

func TestLent(t *testing.T) {
	w := newWorld(t, `cd ..; put tool/.npmrc '_auth=made-up'; put tool/a/.env; put tool/a/b/.env; put tool/CLAUDE.md; put tool/x/y/z/koloni; put tool/x/y/value; ln -s ../tool/x/y/value project/.env`)
	w.rules.Own = append(w.rules.Own, w.home+"/tool/x/y/z/koloni")
	const always = " .env=ro ../tool/x/y/value=hidden ../tool/x/y/z/koloni=hidden"
	w.wantPlan(Access{Lent: []Lent{{w.home + "/tool", 2}}}, `../tool/.npmrc=hidden ../tool/a/.env=hidden`+always)
	shallow := Access{Lent: []Lent{{w.home + "/tool", 0}, {w.home + "/missing", 1}}}
	p := w.wantPlan(shallow, always)
	w.sh(`put t; mv t ../tool/x/y/z/koloni`)
	if w.plan(shallow) == p {
		t.Error("a blocked place was replaced, and the plan stayed")
	}
}

func listen(t *testing.T, path string) *net.UnixListener {
	t.Helper()
	dir, name := path[:strings.LastIndexByte(path, '/')], path[strings.LastIndexByte(path, '/')+1:]
	t.Chdir(dir) // a socket's path must be short
	l, err := net.ListenUnix("unix", &net.UnixAddr{Name: name})
	must(t, err)
	l.SetUnlinkOnClose(false)
	t.Cleanup(func() { l.Close() })
	return l
}

func TestSockets(t *testing.T) {
	long := strings.Repeat("d", 200)
	w := newWorld(t, `mkdir -p node_modules `+long)
	listen(t, w.path("node_modules/live"))
	listen(t, w.path(long+"/live"))
	listen(t, w.path("dead")).Close()
	w.wantPlan(Access{}, "node_modules/live=hidden "+long+"/live=hidden")
}

func TestSocketDeepInALentPath(t *testing.T) {
	w := newWorld(t, `mkdir -p ../t/a`)
	if len(w.home) > 90 {
		t.Skip("set TMPDIR to a shorter path")
	}
	l, err := net.Listen("unix", w.home+"/t/a/s")
	must(t, err)
	access := Access{Lent: []Lent{{w.home + "/t", 0}}}
	w.wantPlan(access, "../t/a/s=hidden")
	l.Close()
	w.wantPlan(access, "")
}

func TestKernelFileSystemInAProject(t *testing.T) {
	w := newWorld(t, `mkdir -p jail/proc data`)
	w.plan(Access{})
	for dir, kind := range map[string]string{"jail/proc": "proc", "data": "tmpfs"} {
		if err := unix.Mount(kind, w.path(dir), kind, 0, ""); err != nil {
			t.Skipf("only root can mount: %v", err)
		}
		t.Cleanup(func() { _ = unix.Unmount(w.path(dir), unix.MNT_DETACH) })
	}
	w.sh(`put data/.env`)
	w.wantPlan(Access{}, "jail/proc=hidden data/.env=hidden")
}

func TestUnlistableFolderIsHidden(t *testing.T) {
	if !withoutRoot(t) {
		return
	}
	w := newWorld(t, `put a/.env; put b/.env; put c/.env; chmod 300 a; chmod 600 b`)
	w.wantPlan(Access{}, "a=hidden b=hidden c/.env=hidden")
	w.sh(`chmod 700 a; chmod 0 c`)
	w.wantPlan(Access{}, "a/.env=hidden b=hidden c=hidden")

	c := w.begin(Access{})
	w.sh(`chmod 700 b`)
	c.wantRemounts("")
	c.end("")

	w.sh(`chmod 300 .`)
	_, err := w.guard.Plan(Access{})
	wantError(t, err, fault.Invalid, "chmod u+rx")
	must(t, os.Chmod(w.project, 0o700))
	must(t, os.Chmod(filepath.Dir(w.project), 0))
	_, err = w.guard.Plan(Access{})
	must(t, os.Chmod(filepath.Dir(w.project), 0o700))
	wantError(t, err, fault.Unavailable, "permission denied")
	w.wantPlan(Access{}, "a/.env=hidden b/.env=hidden c=hidden")
}

func TestProjectMoved(t *testing.T) {
	w := newWorld(t, `put .env`)
	c := w.begin(Access{})
	w.sh(`mv ../project ../moved`)
	c.wantStopped("moved or deleted")
	_, err := c.watch.End()
	wantError(t, err, fault.Conflict, "moved or deleted")
	_, err = w.guard.Plan(Access{})
	wantError(t, err, fault.Conflict, "moved or deleted")

	must(t, os.Mkdir(w.project, 0o755))
	w.sh(`put .netrc`)
	w.wantPlan(Access{}, ".netrc=hidden")
}

func TestTooManyProtectedPaths(t *testing.T) {
	w := newWorld(t, "")
	for i := range MaxProtectedPaths + 1 {
		must(t, unix.Mknod(w.path(fmt.Sprint(i, ".env")), unix.S_IFREG|0o600, 0))
	}
	_, err := w.open().Plan(Access{})
	wantError(t, err, fault.TooLarge, "paths.exempt")
}

func TestHint(t *testing.T) {
	w := newWorld(t, `git init -q; put .env; put sub/.env; put sub/deep/CLAUDE.md; put lib/.git`)
	p := w.plan(Access{})
	for _, c := range []struct{ cwd, output, want string }{
		{"", "cat: .env: Permission denied\n", `".env" is hidden because it is a secret file (rule: .env and its variants). To use it, run again with --read ".env"`},
		{"sub", "cat: .env: Permission denied\n", `--read "sub/.env"`},
		{"", "Error: could not load " + w.path("sub/.env") + ".\nexit 1", "paths.exempt"},
		{"", "fatal: Unable to create '" + w.path(".git/index.lock") + "': Read-only file system", `--write ".git"`},
		{"", "mv: cannot move 'sub' to 'x': Device or resource busy", `"sub" cannot be renamed or removed because it holds the protected path "sub/.env"`},
		{"", "sh: cannot create lib/.git: Read-only file system", "no grant opens it"},
		{"", "cat: .env.example: Permission denied", ""},
		{"", "see .git/config\nFAIL sub", ""},
		{"", "README\n.env\nsub\n\ncat: x: No such file or directory", ""},
		{"", ".env\n\ntouch: cannot touch 'x': Permission denied", ""},
		{"", "Error: reading .env\n\nCaused by:\n    Permission denied (os error 13)", `--read ".env"`},
		{"sub", "error: could not lock config file .git/config: No such file or directory", ""},
		{"", "sh: sub/deep/CLAUDE.md: Read-only file system", "(rule: CLAUDE.md)"},
		{"", "error: .env: can only add regular files, symbolic links or git-directories\nfatal: updating files failed", `':!.env'`},
		{"", "", ""},
	} {
		if got := p.Hint(w.path(c.cwd), []byte(c.output)); !strings.Contains(got, c.want) || c.want == "" && got != "" {
			t.Errorf("hint for %q:\n got %s\nwant %s", c.output, got, c.want)
		}
	}
}

func TestHintDoesNotTakeKolonisWordsForItsBinary(t *testing.T) {
	p := &Plan{project: "/project", covers: []cover{{path: "/home/me/.local/bin/koloni", view: hidden, rule: "a blocked place"}}}
	if got := p.Hint("/project", []byte("npm notice koloni: cannot reach docs.example")); got != "" {
		t.Errorf("got the hint %s", got)
	}
	if got := p.Hint("/project", []byte("cannot run /home/me/.local/bin/koloni")); got == "" {
		t.Error("got no hint for its path")
	}
}

func TestHintKnowsWhatHappenedMeanwhile(t *testing.T) {
	w := newWorld(t, `git init -q; put .npmrc fund=false`)
	c := w.begin(Access{})
	w.unseen(`git init -q sub; put .npmrc _auth=made-up`)
	c.wantRemounts(".npmrc=hidden")
	c.end("sub/.git")
	for output, want := range map[string]string{
		"cat: .npmrc: Permission denied": `--read ".npmrc"`,
		"fatal: Unable to create '" + w.path(".git/index.lock") + "': Read-only file system": `"sub/.git" was held`,
	} {
		if got := c.watch.Hint(w.project, []byte(output)); !strings.Contains(got, want) {
			t.Errorf("hint for %q:\n got %s\nwant %s", output, got, want)
		}
	}
}
