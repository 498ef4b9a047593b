package e2e

import (
	"io"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/koloni-dev/koloni/api/wire"
)

func TestRunPassesStreamsAndStatus(t *testing.T) {
	bothWays(t, func(_ *testing.T, u *user) {
		u.inside("echo out; echo err >&2; exit 3").exits(3).prints("out\n").says("err\n")
		u.koloni("run", "printf", "[%s]", "--help", "", "a b", "\xff").ok().quiet().prints("[--help][][a b][\xff]")
		u.inside("kill -TERM $$").exits(128 + int(syscall.SIGTERM))
		u.inside("kill -INT $$").exits(128 + int(syscall.SIGINT))
		u.koloni("run", "no-such-program").exits(127).says("koloni: ", "no-such-program")
		u.inside("sleep 30", "--timeout", "200ms").exits(124).says("koloni: ")
		u.sh("umask 027; koloni run -- sh -c umask").ok().prints("0027\n")
		u.sh("koloni run -- cat <&-; koloni run -- cat </dev/null").ok().prints("")
	})
}

func TestRunCarriesBulkDataUnchanged(t *testing.T) {
	bothWays(t, func(_ *testing.T, u *user) {
		u.sh("head -c 30000000 /dev/urandom >../data").ok()
		u.sh("koloni run -- cat <../data | cmp - ../data").ok()
		u.sh("cat ../data | koloni run -- sh -c 'cat >&2' 2>&1 >/dev/null | cmp - ../data").ok()
	})
}

func TestRunKeepsTheOrderOfMergedOutput(t *testing.T) {
	bothWays(t, func(_ *testing.T, u *user) {
		const alternate = `koloni run -- bash -c 'for i in {1..300}; do echo o; echo e >&2; done'`
		want := strings.Repeat("o\ne\n", 300)
		u.sh(alternate + " 2>&1").prints(want)
		u.sh(alternate + " >../log 2>&1; cat ../log").prints(want)
	})
}

func TestRunNeverLendsTheCallersDescriptors(t *testing.T) {
	bothWays(t, func(t *testing.T, u *user) {
		u.write("../input", "kept\n")
		u.sh(`koloni run -- bash -c 'readlink /proc/$$/fd/*; echo changed >/proc/self/fd/0' <../input 7<../input`).lacks("input")
		if got := u.read("../input"); got != "kept\n" {
			t.Errorf("the command rewrote its input file to %q", got)
		}
	})
}

func TestRunLeavesUnreadInput(t *testing.T) {
	bothWays(t, func(t *testing.T, u *user) {
		u.write("../list", "a\nb\nc\nd\n")
		for loop, want := range map[string]string{
			`while read x; do koloni run -- echo $x; done`:                     "a\nb\nc\nd\n",
			`while read x; do koloni run -- bash -c 'read y; echo $y'; done`:   "b\nd\n",
			`while read x; do koloni run -- no-such-program || echo $x; done`:  "a\nb\nc\nd\n",
			`{ koloni run -- cat; echo then; cat; }`:                           "a\nb\nc\nd\nthen\n",
			`{ koloni run -- bash -c 'read y; sleep 0.2'; echo then; cat; }`:   "then\nb\nc\nd\n",
			`{ koloni run -- dd bs=8 count=1 status=none; echo then; cat; }`:   "a\nb\nc\nd\nthen\n",
			`{ read x; koloni run -- dd bs=2 count=1 status=none; tail -1; }`:  "b\nd\n",
			`{ koloni run --timeout 100ms -- sleep 30 2>/dev/null; head -1; }`: "a\n",
		} {
			u.sh(loop + " <../list").prints(want)
			u.sh("cat ../list | " + loop).prints(want)
		}
		u.sh(`seq 200000 | { koloni run -- true; wc -l; }`).prints("200000\n")

		// Node and ssh give their children a socket.
		pair, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
		must(t, err)
		ours, theirs := os.NewFile(uintptr(pair[0]), "ours"), os.NewFile(uintptr(pair[1]), "theirs")
		defer theirs.Close()
		_, err = io.WriteString(ours, "a\nb\n")
		must(t, err)
		ours.Close()
		cmd := u.command("bash", "-c", `koloni run -- bash -c 'read x'; koloni run -- cat`)
		cmd.Stdin = theirs
		u.start(cmd).wait().ok().prints("b\n")
	})
}

func TestRunEndsWhenItsOutputIsClosed(t *testing.T) {
	bothWays(t, func(_ *testing.T, u *user) {
		u.sh(`koloni run -- yes | head -1; echo ${PIPESTATUS[0]}`).prints("y\n141\n").quiet()
		u.sh(`koloni run -- echo lost >/dev/full`).exits(125).says("output", "no space left")
	})
}

func TestRunForwardsSignals(t *testing.T) {
	bothWays(t, func(_ *testing.T, u *user) {
		for name, sig := range map[string]syscall.Signal{
			"INT": syscall.SIGINT, "TERM": syscall.SIGTERM, "HUP": syscall.SIGHUP,
			"QUIT": syscall.SIGQUIT, "USR1": syscall.SIGUSR1, "USR2": syscall.SIGUSR2,
		} {
			p := u.start(u.command(binary, "run", "bash", "-c", "trap 'echo caught; exit 7' "+name+"; echo ready; sleep 30 & wait"))
			p.await("ready")
			p.signal(sig)
			p.wait().exits(7).shows("caught")
		}
	})
}

func TestRunDiesOfItsOwnInterrupt(t *testing.T) {
	bothWays(t, func(_ *testing.T, u *user) {
		p := u.start(u.command(binary, "run", "sh", "-c", "echo ready; exec sleep 30"))
		p.await("ready")
		p.signal(syscall.SIGINT)
		end := p.wait()
		end.require(end.signal == syscall.SIGINT, "death by SIGINT").quiet()
	})
}

func TestRunTakesASignalWhileItsStreamsAreBackedUp(t *testing.T) {
	bothWays(t, func(t *testing.T, u *user) {
		endless, err := os.Open("/dev/zero")
		must(t, err)
		defer endless.Close()
		unread, stdout, err := os.Pipe()
		must(t, err)
		defer unread.Close()
		defer stdout.Close()
		cmd := u.command(binary, "run", "sh", "-c", "head -c 500000 >/dev/null; yes & sleep 0.5; touch ready; exec sleep 30")
		cmd.Stdin, cmd.Stdout = endless, stdout
		p := u.start(cmd)
		eventually(t, "the streams are backed up", func() bool { return u.exists("ready") })
		p.signal(syscall.SIGTERM)
		p.wait().exits(128 + int(syscall.SIGTERM))
	})
}

func TestKillingRunKillsTheCommand(t *testing.T) {
	bothWays(t, func(t *testing.T, u *user) {
		sleep := longSleep()
		p := u.start(u.command(binary, "run", "sh", "-c", "setsid "+sleep+" & "+sleep))
		eventually(t, "the command runs", func() bool { return processRuns(sleep) })
		p.signal(syscall.SIGKILL)
		eventually(t, "the command is gone", func() bool { return !processRuns(sleep) })
	})
}

func TestACommandCannotSuspendAnUnwatchedRun(t *testing.T) {
	bothWays(t, func(_ *testing.T, u *user) {
		// Job control makes the group one that can be stopped.
		u.sh(`set -m; koloni run --timeout 500ms -- sh -c 'kill -STOP $$' & wait $!`).exits(124)
	})
}

func TestRunStartsInTheCallersFolder(t *testing.T) {
	bothWays(t, func(_ *testing.T, u *user) {
		u.sh("mkdir sub && ln -s project/sub ../link").ok()
		u.sh("cd sub && koloni run pwd").prints(u.project + "/sub\n")
		u.sh("cd ../link && koloni run pwd").prints(u.project + "/sub\n")
		u.sh("cd sub && koloni run --project .. pwd").prints(u.project + "/sub\n")
		u.sh("cd && koloni run --project ../project pwd").prints(u.project + "\n")
		u.sh("cd && koloni run touch ran").fails().says("koloni: ", "--project")
	})
}

func TestRunTakesGrantsFromFlagsAndSettings(t *testing.T) {
	bothWays(t, func(t *testing.T, u *user) {
		u.configure(`env = ["FROM_SETTINGS", "NOT_SET"]`)
		u.env = append(u.env, "FROM_SETTINGS=1", "NAMED=2", "UNNAMED=no")
		u.inside(`echo $FROM_SETTINGS $NAMED $GIVEN ${UNNAMED-none} ${NOT_SET-none}`, "--env", "NAMED", "--env", "GIVEN=a,b=c").
			ok().prints("1 2 a,b=c none none\n")

		u.write("../a,b/note", "hello\n")
		u.inside("cat ../a,b/note").fails()
		u.inside("cat ../a,b/note && ! touch ../a,b/new", "--read", "../a,b").ok().prints("hello\n")
		u.inside("touch ../a,b/new", "--write", "../a,b").ok()
		if !u.exists("../a,b/new") {
			t.Error("--write did not reach the host")
		}

		u.write(u.home+"/.ssh/id_ed25519", "made up\n")
		u.inside("true", "--read", u.home+"/.ssh").exits(126).says("koloni: ")
	})
}

func TestBadUsageRunsNothing(t *testing.T) {
	u := newUser(t)
	for flags, want := range map[string]string{
		"--bogus":              "koloni run --help",
		"--env NOT_SET":        "NOT_SET=VALUE",
		"--env =x":             "needs a name",
		"--write ''":           "empty path",
		"--timeout 30":         "like 30s",
		"--timeout -1s":        "like 30s",
		"--memory lots":        "like 512m",
		"--pids 0":             "like 256",
		"--cache maven":        "go, npm, pip, cargo",
		"--project ../nowhere": "folder that exists",
		"--engine steam":       "native",
		"-w ../feature":        "cannot name a branch workspace",
		"--net @maven":         "@go, @npm, @pip, @cargo",
		"--send @npm":          "only fetches",
		"--service 5432":       "NAME:PORT=ADDRESS:PORT",
		"--secret NAME":        "no such variable",
		"--publish 70000":      "65535",
	} {
		u.sh("koloni run "+flags+" -- touch ran").exits(125).prints("").says("koloni: ", want)
	}
	if u.exists("ran") {
		t.Error("a command ran")
	}
	u.koloni("run").exits(125).says("needs a program")
	u.koloni("stauts").exits(125).says("status")
	u.koloni("make", "-j4").exits(125).says("koloni run -- make -j4")
	u.koloni("ls").exits(125).says("koloni run -- ls")
	u.koloni("status", "extra").exits(125).says("extra")
	u.koloni("held", "accept").exits(125).says("path")
	u.koloni("log", "-n", "0").exits(125).says("--limit")
	u.koloni("up", "--port", "70000").exits(125).says("--port 0")
}

func TestHelpVersionAndCompletion(t *testing.T) {
	u := newUser(t)
	for _, name := range []string{"run", "up", "down", "status", "doctor", "log", "held", "version", "workspaces", "diff", "check", "merge", "discard", "gc"} {
		u.koloni().ok().shows(name)
		u.koloni("help", name).ok().shows("Examples:", "koloni "+name)
	}
	u.koloni("run", "--help").ok().shows("--publish", "--workspace")

	var version struct{ Version string }
	u.koloni("version", "--json").ok().decode(&version)
	u.koloni("version").ok().shows("koloni " + version.Version + " ")

	u.sh("koloni completion bash | bash -n").ok()
	u.koloni("__complete", "run", "--cache", "").shows("go\nnpm\npip\ncargo\n")
}

func TestLogReadsTheRecord(t *testing.T) {
	u := newUser(t)
	u.koloni("log", "--json").ok().prints(`{"items":[]}` + "\n")
	u.inside("exit 3").exits(3)
	c := u.up()
	sly := c.newAgent().execute(wire.NewCommand{Command: "printf 'plain\\n\\033[2J\\342\\200\\256' # \x1b[1A\u202e\nfalse"})

	check := func() {
		t.Helper()
		u.koloni("log").ok().shows("exit 3", sly.ID, `# \x1b[1A\u202e\nfalse`).lacks("\x1b").lacks("\u202e")
		u.koloni("log", sly.ID).ok().prints("plain\n" + `\x1b[2J\u202e`).says("exit 1").lacks("\x1b").lacks("\u202e")
		u.koloni("log", "no-such-id").exits(125).says("no-such-id")
		u.sh("mkdir -p ../other && cd ../other && koloni log").ok().prints("").says("--all")
		u.sh("cd ../other && koloni log --all").ok().shows(u.project)

		var one wire.Command
		u.koloni("log", sly.ID, "--json").ok().lacks("\u202e").decode(&one)
		var first, second wire.Page[wire.Command]
		u.koloni("log", "--json", "-n", "1").ok().decode(&first)
		u.koloni("log", "--json", "--cursor", first.Next).ok().decode(&second)
		if one.Stdout != sly.Stdout || len(first.Items) != 1 || first.Items[0].ID != sly.ID || len(second.Items) != 1 {
			t.Errorf("the record gave %+v, then the pages %+v and %+v", one, first, second)
		}
	}
	check()
	u.koloni("down").ok()
	check()
}

func TestHeldFilesWaitForAnAnswer(t *testing.T) {
	bothWays(t, func(t *testing.T, u *user) {
		u.koloni("held", "--json").ok().prints(`{"items":[]}` + "\n")
		u.inside(`mkdir sub $'$(sly)\e[2J'; echo yes >sub/.envrc; echo no >.mcp.json; touch $'$(sly)\e[2J/.envrc'`).
			ok().says("sub/.envrc", "koloni held").lacks("\x1b")
		u.koloni("held").ok().shows("sub/.envrc", ".mcp.json", `\x1b[2J`).lacks("\x1b")
		u.koloni("__complete", "held", "drop", "").shows("sub/.envrc").lacks("sly")

		u.sh("cd sub && koloni held accept .envrc").ok()
		u.koloni("held", "drop", ".mcp.json").ok()
		if u.read("sub/.envrc") != "yes\n" || u.exists(".mcp.json") {
			t.Error("the answers were not carried out")
		}
		u.koloni("held", "drop", ".mcp.json").exits(125).says("koloni held")
	})
}

func TestDoctorReports(t *testing.T) {
	bothWays(t, func(t *testing.T, u *user) {
		var report wire.Report
		u.koloni("doctor", "--json").ok().decode(&report)
		if !report.OK || len(report.Checks) == 0 {
			t.Fatalf("the report is %+v", report)
		}
		u.koloni("doctor").ok().shows(report.Checks[0].Name)

		u.configure("prot = 1")
		u.koloni("doctor").exits(1).shows("failed", "prot")
		u.inside("true").exits(125).says("config.toml")
	})
}

// withGoCache makes the project one that needs a cache, which the user has.
// It returns a line that succeeds only if the cache is lent.
func withGoCache(u *user) string {
	u.write("go.mod", "module example.com/project\n\nrequire example.com/dependency v1.0.0\n")
	u.write("go.sum", "example.com/dependency v1.0.0 h1:made-up\n")
	u.write(u.home+"/go/pkg/mod/cache/download/marker", "")
	return `test -e "${GOMODCACHE:-$HOME/go/pkg/mod}/cache/download/marker"`
}

func TestWithNoTerminalACacheIsOnlyHinted(t *testing.T) {
	u := newUser(t)
	lent := withGoCache(u)
	u.inside("true").ok().quiet()
	u.sh("yes | koloni run -- bash -c '" + lent + "'").exits(1).says("--cache go").lacks("[y/N]")
	u.inside(lent+" && false", "--cache", "go").exits(1).quiet()
	u.inside(lent, "--cache", "go").ok()
	u.inside(lent).exits(1)
}

func TestVariablesThatAreNotUTF8ArriveUnchanged(t *testing.T) {
	bothWays(t, func(_ *testing.T, u *user) {
		u.inside(`printf %s "$LATIN"`, "--env", "LATIN=caf\xe9").ok().prints("caf\xe9")
	})
}

func TestLikelyMistakesGetTheirCure(t *testing.T) {
	u := newUser(t)
	u.koloni("run", "--", "npm test").exits(wire.ExitNotFound).says("sh -c")
	u.koloni("run", "--read", ".evn", "--", "true").exits(wire.ExitFailed).says("no such file")
	u.koloni("undo").exits(wire.ExitFailed).says("koloni workspaces")
	u.koloni("mcp").exits(wire.ExitFailed).says("koloni up")
	u.koloni("ci").exits(wire.ExitFailed).says("needs a program")
}
