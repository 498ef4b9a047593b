package e2e

import (
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"github.com/koloni-dev/koloni/internal/testenv"
)

const (
	ctrlC = "\x03"
	ctrlD = "\x04"
	ctrlZ = "\x1a"
)

// A terminal is a real pty with a program of the user's in it. Typed lines
// are echoed, so tests wait for text that only running them gives: $((6*7)).
type terminal struct {
	*process
	pty    *os.File
	screen transcript
	seen   int // how much of the screen expect has passed
}

func (u *user) terminal(program string, args ...string) *terminal {
	u.t.Helper()
	ours, theirs, err := pty.Open()
	must(u.t, err)
	defer theirs.Close()
	u.t.Cleanup(func() { ours.Close() })
	must(u.t, pty.Setsize(ours, &pty.Winsize{Rows: 30, Cols: 200}))
	cmd := u.command(program, args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = theirs, theirs, theirs
	cmd.SysProcAttr.Setctty = true
	term := &terminal{process: u.start(cmd), pty: ours}
	go func() { _, _ = io.Copy(&term.screen, ours) }() // It ends with EIO.
	u.t.Cleanup(func() {
		if screen := term.screen.String(); u.t.Failed() {
			u.t.Logf("the screen ends with %q", screen[max(0, len(screen)-3000):])
		}
	})
	return term
}

// shell opens a shell with job control, whose prompt is "host> ".
func (u *user) shell() *terminal {
	u.t.Helper()
	term := u.terminal("env", "PS1=host> ", "bash", "--norc", "--noediting", "-i")
	u.t.Cleanup(func() { _ = term.cmd.Process.Signal(syscall.SIGHUP); <-term.ended }) // which ends its jobs
	term.expect("host> ")
	return term
}

func (t *terminal) press(keys string) {
	t.t.Helper()
	_, err := t.pty.WriteString(keys)
	must(t.t, err)
}

// expect waits for each text in turn.
func (t *terminal) expect(texts ...string) {
	t.t.Helper()
	for _, text := range texts {
		at := -1
		if !within(patience, func() bool { at = strings.Index(t.screen.String()[t.seen:], text); return at >= 0 }) {
			t.t.Fatalf("%q did not follow %q on the screen:\n%s", text, t.screen.String()[max(0, t.seen-60):t.seen], t.screen.String())
		}
		t.seen += at + len(text)
	}
}

func (t *terminal) modes() unix.Termios {
	t.t.Helper()
	modes, err := unix.IoctlGetTermios(int(t.pty.Fd()), unix.TCGETS)
	must(t.t, err)
	return *modes
}

func (t *terminal) awaitRaw() {
	t.t.Helper()
	eventually(t.t, "the terminal is raw", func() bool { return t.modes().Lflag&unix.ISIG == 0 })
}

// awaitJob waits until the topmost process of this name beneath the shell is in a state of isInState.
func (t *terminal) awaitJob(name, state string) {
	t.t.Helper()
	var holds func(pid int) bool
	holds = func(pid int) bool {
		if comm, _ := os.ReadFile(fmt.Sprintf("/proc/%d/comm", pid)); string(comm) == name+"\n" {
			return isInState(pid, state)
		}
		return slices.ContainsFunc(childrenOf(pid), holds)
	}
	eventually(t.t, name+" is in the state "+state, func() bool { return holds(t.cmd.Process.Pid) })
}

func TestTerminalIsInteractiveAndResizes(t *testing.T) {
	bothWays(t, func(t *testing.T, u *user) {
		term := u.terminal(binary, "run", "--env", "PS1=inside> ", "bash", "--norc")
		term.expect("inside> ")
		term.press("test -t 0 -a -t 1 -a -t 2 && stty size\r")
		term.expect("30 200\r\n", "inside> ")

		term.press("until [ \"$(stty size)\" != '30 200' ]; do sleep 0.02; done; stty size\r")
		must(t, pty.Setsize(term.pty, &pty.Winsize{Rows: 41, Cols: 150}))
		term.expect("41 150\r\n", "inside> ")

		term.press("sh -c 'echo $((6*7)); exec sleep 100'\r")
		term.expect("42\r\n")
		term.press(ctrlC)
		term.expect("inside> ")
		term.press("exit 5\r")
		term.wait().exits(5)
	})
}

func TestTerminalIsRestoredOnEveryWayOut(t *testing.T) {
	bothWays(t, func(t *testing.T, u *user) {
		for _, line := range []string{
			"koloni run -- stty -echo raw",
			"koloni run -- no-such-program",
			"koloni run --timeout 200ms -- sleep 100",
			"koloni run -- sh -c 'echo; kill -KILL $$'",
			"timeout --foreground 0.5 koloni run -- sleep 100",
			"timeout --foreground -s QUIT 0.5 koloni run -- sleep 100",
		} {
			term := u.terminal("sh", "-c", `before=$(stty -g); `+line+`; [ "$(stty -g)" = "$before" ]`)
			if term.wait().code != 0 {
				t.Errorf("%s left the terminal changed:\n%s", line, term.screen.String())
			}
		}
	})
}

func TestTerminalIsRestoredWhenTheControllerDies(t *testing.T) {
	u := newUser(t)
	c := u.up()
	term := u.terminal("sh", "-c", "koloni run -- sh -c 'echo ready; exec sleep 100'; echo status $?; sleep 100")
	term.expect("ready")
	term.awaitRaw()
	c.signal(syscall.SIGKILL)
	term.expect("koloni: the controller went away", "status 125\r\n")
}

func TestCtrlZSuspendsAndFgResumes(t *testing.T) {
	bothWays(t, func(t *testing.T, u *user) {
		for _, line := range []string{
			`koloni run -- sh -c 'echo $((6*7)); read x; echo got $x'`,
			`sh -c "koloni run -- sh -c 'echo \$((6*7)); read x; echo got \$x'; true"`,
			`koloni run -- sh -c 'echo $((6*7)); read x; echo got $x' | cat`,
		} {
			term := u.shell()
			before := term.modes()
			term.press(line + "\n")
			term.expect("42")
			raw := !strings.HasSuffix(line, "cat")
			if raw {
				term.awaitRaw()
			}
			term.press(ctrlZ)
			term.expect("Stopped", "host> ")
			// The shell speaks once its own child has stopped, which koloni need not be.
			term.awaitJob("koloni", "T")
			if term.modes() != before {
				t.Errorf("%s: the shell got back a changed terminal", line)
			}
			term.press("fg\n")
			term.expect("read x")
			if raw {
				term.awaitRaw()
			}
			term.press("it\r")
			term.expect("got it", "host> ")
		}
	})
}

func TestCtrlZWithNoShellToReturnTo(t *testing.T) {
	u := newUser(t)
	term := u.terminal(binary, "run", "sh", "-c", "echo ready; read x; echo got $x")
	term.expect("ready")
	term.awaitRaw()
	term.press(ctrlZ)
	term.expect("^Z")
	term.press("it\r")
	term.expect("got it")
}

func TestCtrlCStopsALoop(t *testing.T) {
	bothWays(t, func(_ *testing.T, u *user) {
		const loop = `while :; do koloni run -- sh -c 'echo $((6*7)); exec sleep 100'; done`
		u.write("../loop.sh", loop)
		term := u.shell()
		for _, line := range []string{loop, "bash ../loop.sh", "bash ../loop.sh </dev/null"} {
			term.press(line + "\n")
			term.expect("42\r")
			term.press(ctrlC)
			term.expect("host> ")
		}
	})
}

func TestACommandCannotInterruptTheCallersScript(t *testing.T) {
	u := newUser(t)
	term := u.terminal("bash", "-c", `koloni run -- sh -c 'kill -INT $$'; echo status $?`)
	term.expect("status 130")
}

func TestOnlyOutputIsATerminal(t *testing.T) {
	bothWays(t, func(t *testing.T, u *user) {
		term := u.terminal("sh", "-c", `echo piped | koloni run -- sh -c 'test ! -t 0 -a -t 1 -a -t 2 && cat; sleep 100'`)
		term.expect("piped\r\n")
		if term.modes().Lflag&unix.ICANON == 0 {
			t.Error("the terminal is raw")
		}
		term.press(ctrlC)
		term.wait()

		term = u.terminal("sh", "-c", `koloni run -- sh -c 'test -t 2 -a ! -t 1 && echo out && echo err >&2' >../out; echo done`)
		term.expect("err\r\ndone")
		if got := u.read("../out"); got != "out\n" {
			t.Errorf("the file holds %q", got)
		}
	})
}

func TestTypedLinesReachACapturedCommand(t *testing.T) {
	bothWays(t, func(_ *testing.T, u *user) {
		term := u.shell()
		term.press(`x=$(koloni run -- tr a-z A-Z); echo "[$x]"` + "\none\ntwo\n" + ctrlD)
		term.expect("[ONE\r\nTWO]")
	})
}

func TestKeysForAnotherProgramAreLeftAlone(t *testing.T) {
	bothWays(t, func(t *testing.T, u *user) {
		// The reader turns up late, so a koloni that wanted the keys would get them.
		for _, modes := range []string{"-icanon", "-echo"} {
			term := u.shell()
			term.press(`koloni run -- sh -c 'echo ready; cat >stolen' | ` +
				`{ read; stty ` + modes + ` </dev/tty; echo $((6*7)); sleep 0.5; read keys </dev/tty; stty sane </dev/tty; echo "got $keys"; }` + "\n")
			term.expect("42")
			term.press("keys\n")
			term.expect("got keys")
			term.press(ctrlD)
			term.expect("host> ")
			if got := u.read("stolen"); got != "" {
				t.Errorf("with stty %s the command read %q", modes, got)
			}
		}
	})
}

func TestOnlySequencesThatDrawReachATerminal(t *testing.T) {
	bothWays(t, func(_ *testing.T, u *user) {
		const sequences = "<\x1b]52;c;aGk=\a\x1b[21t\x1b[1m>"
		u.write("sequences", sequences)
		u.terminal(binary, "run", "cat", "sequences").expect("<\x1b[1m>")
		u.terminal("bash", "-c", "koloni run sh -c 'cat sequences >&2' >/dev/null").expect("<\x1b[1m>")
		u.koloni("run", "cat", "sequences").prints(sequences)
	})
}

func TestAPagerWorks(t *testing.T) {
	testenv.Program(t, "less", "less")
	bothWays(t, func(_ *testing.T, u *user) {
		term := u.shell()
		term.press("koloni run -- seq 100000000 | less; echo status $((6*7))\n")
		term.expect("29\r\n")
		term.press(" ")
		term.expect("58\r\n", ":")
		// less puts off a signal that comes between its prompt and its wait for a key.
		term.awaitJob("less", "S")
		term.press(ctrlZ)
		term.expect("Stopped", "status 42", "host> ")
		term.press("fg\n")
		term.expect("58\r\n")
		term.press("q")
		term.expect("host> ")
	})
}

func TestABackgroundJobIsNotStopped(t *testing.T) {
	bothWays(t, func(t *testing.T, u *user) {
		term := u.shell()
		before := term.modes()
		for _, redirect := range []string{"", ">/dev/null"} {
			term.press(`koloni run -- sh -c 'echo is $((6*7)) >&2; ` + pause + `sleep 0.5; exit 3' ` + redirect + " & wait $!; echo status $?\n")
			term.expect("is 42") // The shell prints a process id, which may hold 42 too.
			term.press("echo for the $((0+1))st shell\n")
			if term.modes() != before {
				t.Error("a background job changed the terminal")
			}
			u.sh("mkdir resume").ok()
			term.expect("status 3", "for the 1st shell", "host> ")
		}

		term.press(`koloni run -- sh -c 'echo is $((6*7)); read x; echo got $x' &` + "\n")
		term.expect("is 42")
		term.press("fg\n")
		term.awaitRaw()
		term.press("it\r")
		term.expect("got it")
	})
}

func TestCtrlCEndsAFloodAtOnce(t *testing.T) {
	bothWays(t, func(t *testing.T, u *user) {
		term := u.terminal(binary, "run", "yes")
		term.expect("y\r\ny\r\n")
		term.press(ctrlC)
		select {
		case <-term.ended:
		case <-time.After(patience):
			t.Fatal("the flood goes on")
		}
	})
}

func TestACacheIsOfferedOnce(t *testing.T) {
	for answer, status := range map[string]int{"y": 0, "n": 1} {
		u := newUser(t)
		lent := withGoCache(u)
		term := u.terminal(binary, "run", "bash", "-c", lent)
		term.expect("Lend the go cache", "[y/N] ")
		term.press("ls\n")
		term.expect("[y/N] ")
		term.press(answer + "\n")
		term.wait().exits(status)

		u.terminal(binary, "run", "bash", "-c", lent).wait().exits(status)
		u.inside(lent).exits(status).quiet()
	}
}
