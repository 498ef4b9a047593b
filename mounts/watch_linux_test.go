package mounts

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/internal/testenv"
)

var commands = []struct{ name, before, script, held string }{
	{"ordinary work", `git init -q; put .env`, `put src/a; put .env.example; put c.pem "$CERT"; mv src lib; rm -r lib`, ""},
	{"steering and secrets", ``, `put .envrc; put a/b/Claude.md; put .env; put k.pem "$KEY"`, ".envrc a/b/Claude.md .env k.pem"},
	{"beside a secret", `put .env`, `put .env.local`, ".env.local"},
	{"a folder", ``, `put .github/workflows/ci.yml`, ".github"},
	{"an empty folder", ``, `mkdir .vscode`, ".vscode"},
	{"by a rename", `put x/y`, `mv x .claude`, ".claude"},
	{"a link", `put src/a`, `ln -s src .claude`, ".claude"},
	{"out of dependencies", `put node_modules/a/CLAUDE.md`, `mv node_modules/a a`, "a/CLAUDE.md"},
	{"installing", `git init -q; put .gitignore $'node_modules\nvendor'`, `put node_modules/a/.github/x; put node_modules/a/.env; put vendor/a/.env; put vendor/a/AGENTS.md`, ""},
	{"ignoring, then installing", `git init -q; put node_modules/a/AGENTS.md`, `put .gitignore node_modules; sleep 0.2; put node_modules/b/AGENTS.md`, ""},
	{"ignoring for a while", `git init -q`, `put .gitignore vendor; put vendor/CLAUDE.md; rm .gitignore`, "vendor/CLAUDE.md"},
	{"rewriting .gitignore", `git init -q; put .gitignore vendor; put vendor/CLAUDE.md`, `rm .gitignore; sleep 0.02; put .gitignore vendor`, ""},
	{".pth files", `put site-packages/old.pth /src`, `put site-packages/ok.pth 'import _virtualenv'; put site-packages/old.pth 'import os'`, "site-packages/old.pth"},
	{"a .pth file through a hard link", `put site-packages/a.pth /src`, `ln site-packages/a.pth t; put t 'import os'; rm t`, "site-packages/a.pth"},
	{"a repository, piece by piece", `put src/a`, `mkdir src/objects; put src/config; put src/HEAD; mkdir src/refs`, "src/HEAD"},
	{"the project as a repository", `git init -q; put .env; put config`, `put commondir x; put HEAD`, "HEAD"},
	{"a dangling link's target", `ln -s docs/ai.md CLAUDE.md`, `put docs/other; put docs/ai.md`, "docs/ai.md"},
	{"a link on the way there", `ln -s docs/ai.md CLAUDE.md`, `put x/ai.md; ln -s x docs`, "docs"},
	{"a missing hooks folder", `git init -q; git config core.hooksPath hooks`, `put hooks/pre-push`, "hooks"},
	{"a missing include", `git init -q; git config include.path ../more`, `put more`, "more"},
	{"the project's file becomes secret", `put .npmrc fund=false`, `put t _auth=made-up; mv t .npmrc`, ""},
}

func runCommands(t *testing.T, prepare func(*world)) {
	for _, c := range commands {
		for _, unseen := range []bool{false, true} {
			t.Run(fmt.Sprint(c.name, "/unseen=", unseen), func(t *testing.T) {
				w := newWorld(t, c.before)
				prepare(w)
				cmd := w.begin(Access{})
				if unseen {
					w.unseen(c.script)
				} else {
					w.sh(c.script)
				}
				cmd.end(c.held)
				if cmd.stopReason() != "" {
					t.Errorf("stopped: %s", cmd.stopReason())
				}
			})
		}
	}
}

func TestNewProtectedPathsAreHeld(t *testing.T) { runCommands(t, func(*world) {}) }

func TestWithoutInotify(t *testing.T) {
	runCommands(t, func(w *world) {
		inotifyInit = func(int) (int, error) { return -1, unix.EMFILE }
		defer func() { inotifyInit = unix.InotifyInit1 }()
		w.open()
		if check := Check()[0]; !strings.Contains(check.Cure, "fs.inotify.max_user_instances=") {
			w.Errorf("the doctor says %v", check)
		}
	})
}

func TestOutOfWatches(t *testing.T) {
	inotifyAddWatch = func(int, string, uint32) (int, error) { return -1, unix.ENOSPC }
	t.Cleanup(func() { inotifyAddWatch = unix.InotifyAddWatch })
	w := newWorld(t, `put a/x; put CLAUDE.md`)
	p := w.plan(Access{})
	if w.plan(Access{}) != p {
		t.Error("a rescan changed the plan")
	}
	w.sh(`put a/.env`)
	w.wantPlan(Access{}, "a/.env=hidden CLAUDE.md=ro")
	c := w.begin(Access{})
	w.sh(`put a/.envrc`)
	w.eventually("it is held", func() bool { return !w.exists("a/.envrc") })
	w.sh(`put t; mv t CLAUDE.md`)
	c.wantStopped("could not see who wrote it")
	c.end("a/.envrc CLAUDE.md")
}

func TestHeldAtOnce(t *testing.T) {
	w := newWorld(t, "")
	c := w.begin(Access{})
	w.sh(`mkdir -p .github/workflows; sleep 0.05; echo whole > .github/workflows/ci.yml`)
	w.eventually("it is held", func() bool { return !w.exists(".github") })
	if got := w.read(c.end(".github")[0].StoredAt + "/workflows/ci.yml"); got != "whole\n" {
		t.Errorf("held %q", got)
	}
}

func TestQueueOverflow(t *testing.T) {
	limit, err := os.ReadFile("/proc/sys/fs/inotify/max_queued_events")
	must(t, err)
	events, _ := strconv.Atoi(strings.TrimSpace(string(limit)))
	w := newWorld(t, `put a; put .env`)
	c := w.begin(Access{})
	w.guard.mu.Lock()
	for range events/4 + 1 {
		must(t, errors.Join(os.Rename(w.path("a"), w.path("b")), os.Rename(w.path("b"), w.path("a"))))
	}
	w.sh(`put x/.envrc`)
	w.guard.mu.Unlock()
	c.end("x/.envrc")
}

func TestFloodOfHeldFiles(t *testing.T) {
	w := newWorld(t, "")
	c := w.begin(Access{})
	for i := range MaxHeldPerCommand + 1 {
		must(t, unix.Mknod(w.path(fmt.Sprint(i, ".env")), unix.S_IFREG|0o600, 0))
	}
	c.wantStopped("more than 1000")
}

func TestAPackagesFileIsHeldWithTheCure(t *testing.T) {
	w := newWorld(t, `git init -q`)
	c := w.begin(Access{})
	w.sh(`put node_modules/a/AGENTS.md`)
	if reason := c.end("node_modules/a/AGENTS.md")[0].Reason; !strings.Contains(reason, "node_modules/ to .gitignore") {
		t.Errorf("held as %q", reason)
	}
}

func TestALongCommandLeavesNoNotesOfWhatIsGone(t *testing.T) {
	w := newWorld(t, "")
	c := w.begin(Access{})
	for _, script := range []string{`mkdir -p d/e; put a.pem "$CERT"`, `touch d d/e`, `rm -r d a.pem`} {
		w.sh(script)
		c.settle()
	}
	w.guard.mu.Lock()
	notes := len(w.guard.departed) + len(w.guard.modeChanged)
	w.guard.mu.Unlock()
	if notes > 0 {
		t.Errorf("%d notes are left", notes)
	}
	c.end("")
}

func TestShutFolders(t *testing.T) {
	if !withoutRoot(t) {
		return
	}
	w := newWorld(t, `put old/x`)
	c := w.begin(Access{})
	w.unseen(`mkdir -m 300 a; put a/b/.envrc; chmod 0 a/b; put old/.envrc; chmod 500 old; put .github/w/x; chmod 0 .github/w .github; put .mcp.json; chmod 0 .`)
	held := c.end("a/b/.envrc old/.envrc .github .mcp.json")
	must(t, os.Chmod(w.project, 0o700))
	if got := w.sh(`stat -c %a a old; chmod 700 a a/b; find . -name '.?*'`); got != "300\n500\n" {
		t.Errorf("left %q", got)
	}
	for _, file := range held {
		must(t, Drop(w.state, file.ID))
	}
}

func TestAShutProjectIsReopened(t *testing.T) {
	if !withoutRoot(t) {
		return
	}
	w := newWorld(t, `put .env`)
	c := w.begin(Access{})
	w.sh(`chmod 0 .`)
	c.end("")
	w.sh(`put new`)
	w.begin(Access{})
	must(t, w.guard.Close())
	w.sh(`chmod 0 .`)
	w.open()
	w.wantPlan(Access{}, ".env=hidden")
}

func TestFailsClosedWhenItCannotHold(t *testing.T) {
	w := newWorld(t, "")
	c := w.begin(Access{})
	w.sh(`put ../koloni/state/held; put .envrc`)
	c.wantStopped(`".envrc" could not be moved`)
	_, err := c.watch.End()
	wantError(t, err, nil, "could not be moved")
	_, err = w.guard.Plan(Access{})
	wantError(t, err, nil, "could not be moved")
	must(t, w.guard.Close())

	w.sh(`rm ../koloni/state/held`)
	w.open()
	w.begin(Access{}).end(".envrc")
}

func TestNestingPastPathMax(t *testing.T) {
	w := newWorld(t, "")
	const nest = `n=$(printf %0200d 0); for i in {1..30}; do mkdir $n; cd $n; done; echo x > CLAUDE.md`
	c := w.begin(Access{})
	w.unseen(nest)
	held, err := c.watch.End()
	must(t, err)
	if found := w.sh(`find . -name CLAUDE.md`); len(held) != 1 || found != "" {
		t.Fatalf("held %d, left %q", len(held), found)
	}
	must(t, Accept(w.project, w.state, held[0].ID))
	w.wantPlan(Access{}, held[0].Path+"=hidden")
}

func stateElsewhere(w *world) {
	dir, err := os.MkdirTemp("/dev/shm", "koloni-test-")
	if err != nil {
		w.Skipf("needs a second file system: %v", err)
	}
	w.Cleanup(func() { os.RemoveAll(dir) })
	w.state = dir
}

func TestHeldContent(t *testing.T) {
	for name, prepare := range map[string]func(*world){"one file system": func(*world) {}, "two": stateElsewhere} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, `put ../outside/x kept; put plain first`)
			prepare(w)
			c := w.begin(Access{})
			file, err := os.Create(w.path(".envrc"))
			must(t, err)
			defer file.Close()
			w.unseen(`ln plain CLAUDE.md; put .claude/a/run run; chmod +x .claude/a/run; ln -s ../../outside .claude/link; truncate -s 1T .claude/sparse`)
			w.eventually("it is held", func() bool { return !w.exists(".envrc") })
			_, err = file.WriteString("late")
			must(t, err)
			c.end(".envrc CLAUDE.md .claude")

			w.sh(`put plain second`)
			for _, path := range []string{".envrc", "CLAUDE.md", ".claude"} {
				must(t, Accept(w.project, w.state, path))
			}
			_, err = file.WriteString(", and after the yes")
			must(t, err)
			if got := w.sh(`test -x .claude/a/run; test -L .claude/link; cat .envrc CLAUDE.md .claude/a/run ../outside/x`); got != "latefirstrunkept" {
				t.Errorf("got %q", got)
			}
		})
	}
}

func TestAcceptAndDrop(t *testing.T) {
	w := newWorld(t, `mkdir ../outside`)
	for _, script := range []string{`put .envrc one`, `put .envrc two`, `put a/CLAUDE.md`} {
		c := w.begin(Access{})
		w.sh(script)
		c.end(strings.Fields(script)[1])
		time.Sleep(time.Millisecond)
	}
	held, err := Held(w.state)
	must(t, err)
	wantError(t, Accept(w.project, w.state, ".envrc"), fault.Conflict, held[0].ID)
	wantError(t, Drop(w.state, "../held"), fault.NotFound, "koloni held")
	must(t, Accept(w.project, w.state, held[0].ID))
	wantError(t, Accept(w.project, w.state, ".envrc"), fault.Conflict, "will not overwrite")
	must(t, Drop(w.state, ".envrc"))

	w.sh(`rmdir a; ln -s ../outside a`)
	wantError(t, Accept(w.project, w.state, "a/CLAUDE.md"), fault.Conflict, "a link")
	w.sh(`rm a`)
	must(t, Accept(w.project, w.state, w.path("a/CLAUDE.md")))
	if left, _ := Held(w.state); len(left) > 0 || w.read(".envrc") != "one" || w.exists("../outside/CLAUDE.md") {
		t.Errorf("still held: %v", left)
	}
}

func TestWhatIsAcceptedIsWhatWasShown(t *testing.T) {
	w := newWorld(t, "")
	c := w.begin(Access{})
	w.unseen(`put .envrc harmless; put .claude/a/b; chmod 577 .claude/a; ln -s x CLAUDE.md`)
	c.end(".envrc .claude CLAUDE.md")
	held, _ := Held(w.state)
	shown, err := Show(w.state)
	must(t, err)
	i := slices.IndexFunc(shown, func(file wire.HeldFile) bool { return file.Path == ".envrc" })
	// As a command does, through a descriptor that it has kept.
	must(t, os.WriteFile(held[i].StoredAt, []byte("changed"), 0o600))
	if _, err := Show(w.state); err != nil || w.read(shown[i].StoredAt) != "harmless" {
		t.Errorf("the copy follows the file: %v", err)
	}
	wantError(t, Accept(w.project, w.state, ".envrc"), fault.Conflict, "read it again")
	for _, file := range shown {
		must(t, Accept(w.project, w.state, file.Path))
	}
	if got := w.read(".envrc"); got != "changed" {
		t.Errorf("got %q", got)
	}
}

func TestAcceptDuringACommand(t *testing.T) {
	w := newWorld(t, "")
	first := w.begin(Access{})
	w.unseen(`put .envrc; put .claude/CLAUDE.md; put k.pem "$KEY"`)
	held := first.end(".envrc .claude k.pem")
	c := w.begin(Access{})
	for _, file := range held {
		must(t, Accept(w.project, w.state, file.Path))
	}
	c.wantRemounts(".envrc=ro .claude=ro k.pem=hidden")
	c.end("")
}

func TestAnotherProcessHoldsFirst(t *testing.T) {
	w := newWorld(t, "")
	slow, slowGuard := w.begin(Access{}), w.guard
	w.open()
	quick := w.begin(Access{})
	slowGuard.mu.Lock()
	w.sh(`put .envrc`)
	quick.end(".envrc")
	slowGuard.mu.Unlock()
	slow.end(".envrc")
}

func TestThePersonsSave(t *testing.T) {
	const before = `git init -q; git commit -qm x --allow-empty; put .env; put sub/CLAUDE.md; put .npmrc; put .vscode/a`
	for name, c := range map[string]struct{ script, remounts string }{
		"in place":                 {`put .env new; put sub/CLAUDE.md new; put .vscode/b`, ""},
		"rename over":              {`put t; mv t sub/CLAUDE.md; put t; mv t .env`, "sub/CLAUDE.md=ro .env=hidden"},
		"by way of a secret name":  {`put .env.tmp; mv .env.tmp .env`, ".env=hidden"},
		"rename away, then write":  {`mv sub/CLAUDE.md t; echo new > sub/CLAUDE.md; rm t`, "sub/CLAUDE.md=ro"},
		"an editor's swap file":    {`put .env.swp`, ".env.swp=hidden"},
		"a folder":                 {`rm -r .vscode; mkdir .vscode`, ".vscode=ro"},
		"a token":                  {`put .npmrc _auth=made-up`, ".npmrc=hidden"},
		"a remote's password":      {`git config remote.o.url https://u:made-up@example.com`, ".git/config=cleaned"},
		"a pull with a password":   {pullWithPassword, ".git/logs=hidden"},
		"in a read-only folder":    {`put .vscode/.env; put .vscode/AGENTS.md`, ".vscode/.env=hidden"},
		"renaming a pinned folder": {`mv sub lib`, "lib/CLAUDE.md=ro"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, before)
			cmd := w.begin(Access{})
			w.unseen(c.script)
			w.eventually("it is remounted", func() bool { return cmd.remounts() == sortedWords(c.remounts) || cmd.stopReason() != "" })
			cmd.wantRemounts(c.remounts)
			cmd.end("")
		})
	}
}

func TestManySavesAsTheyHappen(t *testing.T) {
	w := newWorld(t, `put .env; put CLAUDE.md`)
	c := w.begin(Access{})
	for saves, deadline := 0, time.Now().Add(time.Minute); saves < 20; {
		began := time.Now()
		must(t, errors.Join(os.WriteFile(w.path(".env.tmp"), []byte("new"), 0o600), os.Rename(w.path(".env.tmp"), w.path(".env"))))
		must(t, errors.Join(os.Rename(w.path("CLAUDE.md"), w.path("t")), os.WriteFile(w.path("CLAUDE.md"), []byte("new"), 0o600), os.Remove(w.path("t"))))
		c.settle()
		if saves++; time.Since(began) > saveWindow && time.Now().Before(deadline) {
			// The machine stalled for longer than a save may take, so that was none.
			must(t, w.guard.Close())
			w = newWorld(t, `put .env; put CLAUDE.md`)
			c, saves = w.begin(Access{}), 0
		}
	}
	c.end("")
	if c.stopReason() != "" {
		t.Error(c.stopReason())
	}
}

func TestAWriteInTheGapIsHeld(t *testing.T) {
	const save = `put t; mv t CLAUDE.md; `
	for script, sign := range map[string]string{
		save + save:                                          "replaced twice",
		save + `echo x >> CLAUDE.md`:                         "second writer",
		save + `ln CLAUDE.md kept`:                           "hard link",
		save + `rm CLAUDE.md; ` + save:                       "replaced twice",
		`mv CLAUDE.md t; put CLAUDE.md; echo x >> CLAUDE.md`: "second writer",
	} {
		w := newWorld(t, `put CLAUDE.md`)
		c := w.begin(Access{})
		w.unseen(script)
		c.wantStopped(sign)
		c.end("CLAUDE.md")
	}
}

func TestADescriptorKeptFromTheGap(t *testing.T) {
	w := newWorld(t, `put CLAUDE.md`)
	c := w.begin(Access{})
	file, err := os.Create(w.path("t"))
	must(t, err)
	defer file.Close()
	w.sh(`mv t CLAUDE.md`)
	c.wantStopped("still open for writing")
	c.end("CLAUDE.md")
}

func TestAMountOnADecoyVouchesForNothing(t *testing.T) {
	w := newWorld(t, `put .env`)
	c := w.begin(Access{})
	c.onMount = func() error {
		c.onMount = nil
		return errors.Join(os.Rename(w.path(".env.swp"), w.path(".envrc")), os.WriteFile(w.path(".env.swp"), nil, 0o600))
	}
	w.unseen(`put .env.swp`)
	c.settle()
	c.end(".envrc")
}

func TestADecoyForAnAcceptedFileVouchesForNothing(t *testing.T) {
	w := newWorld(t, "")
	first := w.begin(Access{})
	w.sh(`put .envrc`)
	first.end(".envrc")
	c := w.begin(Access{})
	c.onMount = func() error {
		c.onMount = nil
		return errors.Join(os.Rename(w.path(".envrc"), w.path("kept")), os.WriteFile(w.path(".envrc"), nil, 0o600))
	}
	w.guard.mu.Lock()
	err := Accept(w.project, w.state, ".envrc")
	w.guard.mu.Unlock()
	must(t, err)
	c.wantRemounts(".envrc=ro")
	w.sh(`mv kept .mcp.json`)
	c.end(".envrc .mcp.json")
}

func TestAFileKeptOpenVouchesForNothing(t *testing.T) {
	w := newWorld(t, `put .env; put site-packages/a.pth /src; put site-packages/pins.pth 'import os'`)
	c := w.begin(Access{})
	w.sh(`ln site-packages/a.pth .env.swp`)
	c.wantRemounts(".env.swp=hidden site-packages/a.pth=hidden")
	// A descriptor from before the remount allows both.
	w.unseen(`put .env.swp 'import os'; ln .env.swp .envrc`)
	c.end(".envrc site-packages/a.pth")
}

func TestShuttingAFolderShedsNoProtection(t *testing.T) {
	if !withoutRoot(t) {
		return
	}
	const want = "a/b/.env=ro prod=hidden c/.env=hidden copy=hidden"
	w := newWorld(t, `put prod; mkdir -p a/b; ln -s ../../prod a/b/.env; put c/.env; ln c/.env copy`)
	c, first := w.begin(Access{}), w.guard
	first.mu.Lock()
	w.sh(`chmod 0 a/b a c; put new.pem "$CERT"`)
	w.open()
	w.wantPlan(Access{}, "a=hidden c=hidden prod=hidden copy=hidden")
	first.mu.Unlock()
	c.end("")
	w.open()
	w.wantPlan(Access{}, want)

	w.begin(Access{})
	must(t, w.guard.Close())
	w.sh(`chmod 0 a/b a c`)
	w.open()
	w.wantPlan(Access{}, want)
}

// lease keeps others from opening a file, which a read-only mount allows.
func (w *world) lease(rel string) {
	if w.guard != nil {
		// A lease is refused while the guard has the file open.
		w.guard.mu.Lock()
		defer w.guard.mu.Unlock()
	}
	file, err := os.Open(w.path(rel))
	must(w, err)
	w.Cleanup(func() { file.Close() })
	_, err = unix.FcntlInt(file.Fd(), unix.F_SETLEASE, unix.F_WRLCK)
	must(w, err)
}

func TestALeaseOnGitsIndexShedsNoProtection(t *testing.T) {
	w := newWorld(t, `git init -q; put vendor/CLAUDE.md; git add .; put .gitignore vendor`)
	w.lease(".git/index")
	w.wantPlan(Access{}, ".git=ro vendor/CLAUDE.md=ro")
}

func TestALeaseOnGitsConfigShedsNoProtection(t *testing.T) {
	w := newWorld(t, `git init -q; git config core.hooksPath hooks`)
	c := w.begin(Access{})
	w.lease(".git/config")
	w.sh(`put new.pem "$CERT"`)
	c.settle()
	w.sh(`put hooks/pre-push`)
	c.end("hooks")
}

func TestAFileLongAfterADeletionIsNew(t *testing.T) {
	w := newWorld(t, `put CLAUDE.md`)
	c := w.begin(Access{})
	w.sh(`rm CLAUDE.md`)
	c.settle()
	time.Sleep(saveWindow + waitPeriod)
	w.sh(`put CLAUDE.md`)
	c.end("CLAUDE.md")
}

func TestStopsWhenItCannotProtect(t *testing.T) {
	w := newWorld(t, `put .env; put sub/.env; mkdir loose`)
	c := w.begin(Access{})
	c.onMount = func() error { return errors.ErrUnsupported }
	w.unseen(`put t; mv t .env`)
	c.wantStopped("could not be protected again")
	c.end("")

	c = w.begin(Access{})
	w.sh(`mv sub loose/`)
	c.wantStopped("could rename")
	c.end("")
}

func TestSocketsDuringACommand(t *testing.T) {
	testenv.Containers(t)
	w := newWorld(t, `mkdir run`)
	c := w.begin(Access{})
	listen(t, w.path("run/host"))

	// The socket is made here, and so belongs to the child's network namespace.
	child := exec.Command("/proc/self/exe", "-test.run", "^TestChildListens$")
	child.Dir, child.Env = w.project, []string{"KOLONI_TEST_SOCKET=own"}
	child.SysProcAttr = &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWUSER | unix.CLONE_NEWNET}
	input, err := child.StdinPipe()
	must(t, err)
	must(t, child.Start())
	defer func() { _ = errors.Join(input.Close(), child.Wait()) }()
	w.eventually("the child listens", func() bool { return w.exists("own") })
	c.wantRemounts("run/host=hidden")
	c.end("")
	w.wantPlan(Access{}, "run/host=hidden")
}

func TestChildListens(t *testing.T) {
	if name := os.Getenv("KOLONI_TEST_SOCKET"); name != "" {
		fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM, 0)
		must(t, errors.Join(err, unix.Bind(fd, &unix.SockaddrUnix{Name: name})))
		_, _ = os.Stdin.Read(make([]byte, 1))
	}
}

func TestACommandsPipeStaysUsable(t *testing.T) {
	w := newWorld(t, `mkfifo host`)
	c := w.begin(Access{})
	w.sh(`mkfifo own`)
	c.wantRemounts("")
	c.end("")
	w.open()
	w.wantPlan(Access{}, "host=hidden")
}

func TestCrash(t *testing.T) {
	for _, c := range commands {
		t.Run(c.name, func(t *testing.T) {
			w := newWorld(t, c.before+"\nput kept/AGENTS.md")
			cmd := w.begin(Access{})
			must(t, w.guard.Close())
			cmd.wantStopped("stopped guarding")
			w.sh(c.script + "\nmv kept renamed")
			must(t, w.open().Close()) // it holds them, and tells nobody
			w.open()
			w.begin(Access{}).end(c.held)
			w.begin(Access{}).end("")
		})
	}
}

func TestCrashBesideAnIdleGuard(t *testing.T) {
	for _, c := range commands {
		for _, seenAlive := range []bool{false, true} {
			t.Run(fmt.Sprint(c.name, "/seenAlive=", seenAlive), func(t *testing.T) {
				w := newWorld(t, c.before+"\nput kept/AGENTS.md")
				idle := w.open()
				doomed := w.open()
				w.begin(Access{})
				w.guard = idle
				// It keeps its mark, and sees nothing more.
				doomed.mu.Lock()
				doomed.closed = true
				doomed.mu.Unlock()
				if seenAlive {
					w.sh(c.script)
					w.plan(Access{})
				}
				doomed.mark.close()
				if !seenAlive {
					w.unseen(c.script)
				}
				w.begin(Access{}).end(c.held)
				must(t, doomed.events.file.Close())
			})
		}
	}
}

func TestACrashIsNoticedWithoutACommand(t *testing.T) {
	w := newWorld(t, "")
	w.open()
	w.open()
	w.begin(Access{})
	must(t, w.guard.Close())
	w.sh(`put .envrc`)
	w.eventually("it is held", func() bool { return !w.exists(".envrc") })
}

func TestNoCrash(t *testing.T) {
	w := newWorld(t, "")
	w.begin(Access{}).end("")
	must(t, w.guard.Close())
	w.sh(`put .envrc`)
	w.open()
	running := w.begin(Access{Write: w.paths(".mcp.json")})
	w.sh(`put .mcp.json`)
	w.open() // the other process is alive, so its mark means nothing
	w.begin(Access{}).end("")
	running.end("")
}
