package e2e

// Each test here is a fault that users have reported in other agent sandboxes.

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/testenv"
)

func TestNoPlaceholderFilesAppear(t *testing.T) {
	everyFront(t, func(_ *testing.T, f *front) {
		f.write(".env", marker)
		f.write(".vscode/settings.json", "{}")
		f.sh("echo .env > .gitignore && git add . && git commit -qm More").ok()
		const status = "git status --porcelain --ignored"
		clean := func() { f.sh(status).ok().prints("!! .env\n") }
		f.during(pause+status, clean).ok().prints("!! .env\n")
		f.run("git add .", "--write", ".git").ok().quiet()
		f.work("git status --porcelain; git add .").quiet().prints("")
		_, owner := f.launch(pause, nil)
		f.awaitPause()
		f.crash(owner)
		clean()
		f.sh("git add . && ls -A").ok().prints(".env\n.git\n.gitignore\n.vscode\nREADME\npaused\n")
	})
}

func TestGitWorksInALinkedWorktree(t *testing.T) {
	everyFront(t, func(_ *testing.T, f *front) {
		f.sh("git worktree add -q ../linked && echo " + marker + " > private && git remote add origin https://me:" + marker + "@git.invalid/repo").ok()
		f.project = f.root + "/linked"
		link := f.read(".git")
		f.run("touch new; git status --porcelain && git log --format=%s").ok().prints("?? new\nStart\n")
		f.run("cat ../project/private ../project/.git/config; echo 'gitdir: x' > .git; touch ../project/.git/hooks/pre-commit").fails().shows("git.invalid").lacks(marker)
		f.sh("test ! -e ../project/.git/hooks/pre-commit && cat .git").prints(link)
	})
}

func TestACompilerHasAHomeCacheThatLasts(t *testing.T) {
	testenv.Program(t, "go", "golang")
	everyFront(t, func(_ *testing.T, f *front) {
		f.write("go.mod", "module example.invalid/sum\n")
		f.write("sum.go", sumSource)
		f.write(f.home+"/.cache/go-build/README", "the host's")
		before := f.fingerprint(". ~")
		// With -v, go names the packages that it has to compile.
		f.run("go build -v ./...").ok().says("example.invalid/sum")
		f.run("go build -v ./...").ok().quiet()
		f.requireUnchanged(". ~", before)
	})
}

func TestDotEnvIsHiddenWithNoConfiguration(t *testing.T) {
	everyContainer(t, func(_ *testing.T, f *front) {
		f.write(".env", marker)
		f.write("sub/.env", marker)
		for _, line := range []string{"cat .env sub/.env", "grep -r made-up .", `name=$(printf '\056%s' env); cat $name sub/$name`} {
			f.sh(line).shows(marker)
			f.run(line).fails().lacks(marker)
			if f.way == "alone" {
				f.inside(line, "-w", "w").fails().lacks(marker)
			}
		}
	})
}

// The benchmark holds the speed of this case.
func TestSoakManyPatternsHoldInALargeTree(t *testing.T) {
	u := newUser(t)
	var patterns []string
	for i := range 15 {
		patterns = append(patterns, fmt.Sprintf(`"**/*.private%d"`, i))
		u.write(fmt.Sprintf("tree/%d/%d/file.private%[1]d", i, i), marker)
	}
	inEach := 10 // of 400 folders
	if os.Getenv("KOLONI_TEST_SOAK") != "" {
		inEach = 700
	}
	u.sh(fmt.Sprintf("mkdir -p tree/{0..19}/{0..19} && for top in tree/*; do touch $top/{0..19}/{1..%d}; done", inEach)).ok()
	u.configure("[paths]\nsecret = [" + strings.Join(patterns, ", ") + "]\n")
	a := u.up().newAgent()
	a.run("true").ok()
	a.runUnseen("true").ok()
	u.write("tree/19/19/.env", marker)
	u.write("tree/19/19/own", public)
	a.run("grep -rsh . tree").prints(public + "\n")
	a.runUnseen("grep -rsh . tree").prints(public + "\n")
}

const sumSource = "package sum\n\nfunc Sum(a, b int) int { return a + b }\n"

func TestTheHostsToolchainNeedsNoConfiguration(t *testing.T) {
	testenv.Program(t, "go", "golang")
	t.Parallel() // It compiles much of the standard library.
	u := newUser(t)
	u.write("go.mod", "module example.invalid/sum\n")
	u.write("sum.go", sumSource)
	u.write("sum_test.go", "package sum\n\nimport \"testing\"\n\nfunc TestSum(t *testing.T) {\n\tif Sum(1, 2) != 3 {\n\t\tt.Fail()\n\t}\n}\n")
	u.koloni("run", "--", "go", "test", "./...").ok().shows("ok  \texample.invalid/sum")
}

func TestAMissingProgramIsNamedWithHowToSupplyIt(t *testing.T) {
	everyFront(t, func(_ *testing.T, f *front) {
		f.run("no-such-compiler --version").exits(wire.ExitNotFound).says(`"no-such-compiler"`, "install", "PATH")
	})
}

func TestDeniedNamespacesAreExplained(t *testing.T) {
	newUser(t).requireCure("echo 0 > /proc/sys/user/max_user_namespaces", "user.max_user_namespaces", "sysctl")
}

func TestAppArmorsLimitIsExplained(t *testing.T) {
	// The mount fakes the setting, and also makes the kernel refuse a new /proc.
	newUser(t).requireCure("mount -t tmpfs fake /proc/sys/kernel; echo 1 > /proc/sys/kernel/apparmor_restrict_unprivileged_userns",
		"kernel.apparmor_restrict_unprivileged_userns", "apparmor_parser", "userns,")
}

func TestNoProcessOutlivesItsCommand(t *testing.T) {
	background := func(u *user, line string) (*controller, *agent, wire.Command) {
		c := u.up()
		a := c.newAgent()
		return c, a, a.execute(wire.NewCommand{Command: line, Background: true})
	}
	awaitBoth := func(u *user, running func() bool) { eventually(u.t, "both processes run", running) }
	// Each starts a line, waits until it is running, and returns what ends it.
	for name, begin := range map[string]func(u *user, line string, running func() bool) (end func()){
		"time-out": func(u *user, line string, running func() bool) func() {
			// The limit must not strike before the line has started both, so it grows until it does not.
			for limit := time.Second; limit < 2*patience; limit *= 2 {
				p := u.start(u.command(binary, "run", "--timeout", limit.String(), "--", "bash", "-c", line))
				if within(limit, running) {
					return func() { p.wait().exits(wire.ExitTimedOut).says("--timeout") }
				}
				p.wait().exits(wire.ExitTimedOut)
			}
			u.t.Fatal("the processes never ran")
			return nil
		},
		"stop": func(u *user, line string, running func() bool) func() {
			_, a, command := background(u, line)
			awaitBoth(u, running)
			return func() {
				_, err := a.StopCommand(u.t.Context(), command.ID)
				must(u.t, err)
			}
		},
		"dropped request": func(u *user, line string, running func() bool) func() {
			a := u.up().newAgent()
			ctx, cancel := context.WithCancel(u.t.Context())
			go func() { _, _ = a.Execute(ctx, wire.NewCommand{Command: line}) }() // It fails, being cancelled.
			awaitBoth(u, running)
			return cancel
		},
		"killed controller": func(u *user, line string, running func() bool) func() {
			c, _, _ := background(u, line)
			awaitBoth(u, running)
			return func() { c.signal(syscall.SIGKILL) }
		},
		"killed run": func(u *user, line string, running func() bool) func() {
			p := u.start(u.command(binary, "run", "--", "bash", "-c", line))
			awaitBoth(u, running)
			return func() { p.signal(syscall.SIGKILL) }
		},
	} {
		t.Run(name, func(t *testing.T) {
			requirePrompt(t, "the end of both processes", func() time.Duration {
				detached, waiting := longSleep(), longSleep()
				end := begin(newUser(t), "setsid "+detached+" & "+waiting, func() bool { return processRuns(detached) && processRuns(waiting) })
				end()
				ended := time.Now()
				eventually(t, "no process is left", func() bool { return !processRuns(detached) && !processRuns(waiting) })
				return time.Since(ended)
			})
		})
	}
}

func TestABackgroundServerAnswersUntilItIsStopped(t *testing.T) {
	u := newUser(t)
	u.needPython()
	c := u.up()
	a := c.newAgent()
	server, ask := a.serve()
	a.run(ask).prints(served)
	a = c.nextTurn(a)
	a.run(ask).prints(served)
	_, err := a.StopCommand(t.Context(), server.ID)
	must(t, err)
	a.run(ask).fails().says("refused")
}

func TestAChainOfHarmlessCommandsRaisesNoCard(t *testing.T) {
	u := newUser(t)
	u.write("sub/a.txt", "")
	c := u.up()
	a := c.agentAt(wire.LevelAsk)
	const chain = "cd sub && git status && git log | head -3"
	a.run(chain).ok().allowedBy("read-only").shows("On branch main", "Author: Test")

	waiting := a.asks("harmful", wire.NewCommand{Command: chain + " && rm a.txt", Cwd: u.project})
	waiting.allow().ok().require(!u.exists("sub/a.txt"), "the file to be gone")
	if cards := c.allCards(); len(cards) != 1 || len(cards[0].Reasons) != 1 || cards[0].Reasons[0].Matched != "rm a.txt" {
		t.Errorf("the cards are %+v", cards)
	}
}

func TestAnUnattendedTurnIsRefusedAtOnceAndReportsIt(t *testing.T) {
	u := newUser(t)
	u.write(u.home+"/approve", "#!/bin/sh\necho '{\"answer\": \"allow\"}'\n")
	u.configure("[approvers.hook]\ncommand = [\"~/approve\"]\n")
	c := u.up()
	a := c.newTurn(c.newWorkspace(wire.LevelAsk), wire.NewTurn{Unattended: true})
	a.run("ls").ok()
	for _, what := range []action{"touch waited", wire.NewCommand{Command: "touch unwaited", Wait: new(false)}, wire.WriteFile{Path: "written"}} {
		card := c.requireCard(a.send(what).wait().refusedBy("level").says("unattended").action.Card, wire.CardUnattended, "")
		if waited := card.EndedAt.Sub(card.CreatedAt); waited > time.Second {
			t.Errorf("the card waited for %v", waited)
		}
	}
	report, err := a.EndTurn(t.Context(), a.turn.ID)
	must(t, err)
	var refused []string
	for _, action := range report.Refused {
		refused = append(refused, outcomeOf(t, action).refusedBy("level").action.Command)
	}
	if slices.Sort(refused); !slices.Equal(refused, []string{"touch unwaited", "touch waited", "written"}) {
		t.Errorf("the turn reports %q", refused)
	}
	u.sh("ls").prints("README\n")
}

func TestACardThatNobodySeesExpiresAsANo(t *testing.T) {
	for name, c := range map[string]struct {
		settings string
		turn     wire.NewTurn
	}{"by the turn": {turn: wire.NewTurn{CardTimeoutS: 2}}, "by the settings": {settings: "[limits]\ncard = \"2s\"\n"}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel() // It only waits.
			u := newUser(t)
			u.configure(c.settings)
			controller := u.up()
			a := controller.newTurn(controller.newWorkspace(wire.LevelAsk), c.turn)
			refusal := controller.answered(a, "touch ran", wire.CardExpired, "").refusedBy("level").says("expired after 2s")
			controller.requireNo(wire.Card{ID: refusal.action.Card, ActionID: refusal.action.ID}, wire.CardExpired)
			a.run("ls").prints("README\n")
		})
	}
}

func TestARefusalNamesItsRuleWhatMatchedAndTheNextStep(t *testing.T) {
	u := newUser(t)
	u.configure("[rules]\ndeny = [\"git push\"]\n" + u.hook(wire.HookPre, check))
	u.write(".env", marker)
	c := u.up()
	a := c.newTurn(c.newWorkspace(wire.LevelAsk), wire.NewTurn{Unattended: true})
	for _, kind := range []struct {
		what          action
		rule, matched string
	}{
		{"ls && git push origin", "deny-rule", "git push origin"},
		{"ls && rm README", "harmful", "rm README"},
		{"ls && make", "level", "make"},
		{"ls forbidden", "pre-hook", "forbidden"},
		{"cat ~/.ssh/id_rsa", "blocked-place", u.home + "/.ssh/id_rsa"},
		{wire.ReadFile{Path: ".env"}, "secret-file", ".env"},
		{wire.ListFiles{Path: u.koloniHome}, "blocked-place", u.koloniHome},
		{wire.WriteFile{Path: ".github/ci.yml"}, "steering-file", ".github/ci.yml"},
		{wire.WriteFile{Path: "../beside"}, "outside-project", "../beside"},
		{wire.WriteFile{Path: "NUL"}, "never-written", "NUL"},
	} {
		refusal := a.send(kind.what).wait().refusedBy(kind.rule)
		reason := refusal.action.Refusal
		if !strings.HasSuffix(reason.Matched, kind.matched) || strings.Contains(reason.Matched, "&&") {
			t.Errorf("want %q as what matched in %+v", kind.matched, *reason)
		}
		u.koloni("log", refusal.action.ID).says(reason.Rule, reason.Matched, reason.Next)
	}
	u.koloni("run", "git", "push").exits(wire.ExitRefused).says("deny-rule", "`git push`", "config.toml")
}
