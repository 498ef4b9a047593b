// Package e2e tests the built binary, used as people use it.
package e2e

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/koloni-dev/koloni/api/client"
	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/testenv"
)

// patience bounds every wait. It is long, because a test that passes never uses it up.
const patience = 60 * time.Second

// binary is the koloni under test, alone in its folder.
var binary string

func TestMain(m *testing.M) {
	syscall.Umask(0o022)
	catchIgnoredSignals()
	dir, err := os.MkdirTemp("", "koloni-binary-")
	if err == nil {
		binary = filepath.Join(dir, "koloni")
		err = provideBinary()
	}
	code := 1
	if err != nil {
		fmt.Fprintln(os.Stderr, "no binary to test:", err)
	} else if err := provideDaemon(); err != nil {
		fmt.Fprintln(os.Stderr, "no engine to test on:", err)
	} else {
		code = m.Run()
	}
	if ownDaemon != nil {
		ownDaemon.Stop()
	}
	os.RemoveAll(dir)
	os.Exit(code)
}

// catchIgnoredSignals keeps what nohup, & or $(…) ignores from being ignored in
// every program that a test starts. signal.Ignored does not know of SIGTSTP.
func catchIgnoredSignals() {
	ignored, _ := strconv.ParseUint(statusField("/proc/self/status", "SigIgn"), 16, 64)
	for sig := syscall.SIGHUP; sig <= syscall.SIGSYS; sig++ {
		if ignored>>(sig-1)&1 == 1 {
			signal.Notify(make(chan os.Signal, 1), sig)
		}
	}
}

// statusField returns the first word of a field in a status file of /proc, or "" if the process is gone.
func statusField(file, name string) string {
	status, _ := os.ReadFile(file)
	_, rest, _ := strings.Cut(string(status), "\n"+name+":")
	for word := range strings.FieldsSeq(rest) {
		return word
	}
	return ""
}

func provideBinary() error {
	if given := os.Getenv("KOLONI_TEST_BINARY"); given != "" {
		if !filepath.IsAbs(given) {
			return errors.New("KOLONI_TEST_BINARY must be an absolute path")
		}
		return os.Symlink(given, binary)
	}
	build := exec.Command("go", "build", "-buildvcs=false", "-tags", "grpcnotrace", "-o", binary, "../cmd/koloni")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	build.Stderr = os.Stderr
	return build.Run()
}

// A user is somebody new to koloni, with a throwaway home and one git project.
type user struct {
	t *testing.T
	// root holds the other three, and is a place for files outside them.
	root, home, koloniHome, project string
	// env is all that their programs get. A later entry wins.
	env []string
}

func newUser(t *testing.T) *user {
	t.Helper()
	testenv.Containers(t)
	testenv.Program(t, "git", "git")
	root, err := filepath.EvalSymlinks(t.TempDir())
	must(t, err)
	t.Cleanup(func() { makeRemovable(root) })
	u := &user{t: t, root: root, home: root + "/home", koloniHome: root + "/koloni", project: root + "/project"}
	u.env = []string{
		"HOME=" + u.home, "KOLONI_HOME=" + u.koloniHome, "LANG=C.UTF-8", "TERM=xterm",
		"PATH=" + filepath.Dir(binary) + ":" + os.Getenv("PATH"), "GIT_CONFIG_NOSYSTEM=1",
	}
	u.useTestedEngine()
	// A newer git does its maintenance in the background, and would touch .git after a commit has returned.
	u.write(u.home+"/.gitconfig", "[user]\nname = Test\nemail = test@example.com\n[maintenance]\nauto = false\n")
	u.write("README", "A project.\n")
	u.sh("git init -q -b main && git add . && git commit -qm Start").ok()
	return u
}

// makeRemovable opens the folders that overlays and Go's module cache close.
func makeRemovable(root string) {
	_ = filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			_ = os.Chmod(path, 0o700)
		}
		return nil
	})
}

// bothWays runs a test with no controller, and again with one.
func bothWays(t *testing.T, test func(t *testing.T, u *user)) {
	t.Helper()
	t.Run("alone", func(t *testing.T) { test(t, newUser(t)) })
	t.Run("controller", func(t *testing.T) {
		u := newUser(t)
		u.up()
		test(t, u)
	})
}

// path takes a relative name to be in the project.
func (u *user) path(name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(u.project, name)
}

// write makes a file and its folders. One that starts with #! is executable.
func (u *user) write(name, content string) {
	u.t.Helper()
	mode := fs.FileMode(0o644)
	if strings.HasPrefix(content, "#!") {
		mode = 0o755
	}
	must(u.t, os.MkdirAll(filepath.Dir(u.path(name)), 0o755))
	must(u.t, os.WriteFile(u.path(name), []byte(content), mode))
}

func (u *user) read(name string) string {
	u.t.Helper()
	content, err := os.ReadFile(u.path(name))
	must(u.t, err)
	return string(content)
}

func (u *user) exists(name string) bool {
	_, err := os.Lstat(u.path(name))
	return err == nil
}

// configure writes the user's settings.
func (u *user) configure(toml string) {
	u.t.Helper()
	u.write(u.koloniHome+"/config.toml", tested.settings(u.t)+toml)
}

// command prepares a program of the host to run as the user, in the project.
func (u *user) command(program string, args ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(context.Background(), 5*patience)
	u.t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir, cmd.Env, cmd.WaitDelay = u.project, u.env, 5*time.Second
	// A session of its own keeps it from the terminal that the tests run in.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	return cmd
}

// koloni runs the binary to its end.
func (u *user) koloni(args ...string) outcome {
	u.t.Helper()
	return u.start(u.command(binary, args...)).wait()
}

// inside runs a shell line under koloni run, with the given flags.
func (u *user) inside(line string, flags ...string) outcome {
	u.t.Helper()
	return u.koloni(append(append([]string{"run"}, flags...), "--", "bash", "-c", line)...)
}

// sh runs a shell line on the host, with koloni on its PATH.
func (u *user) sh(line string) outcome {
	u.t.Helper()
	return u.start(u.command("bash", "-c", line)).wait()
}

// A process is a program that runs while the test goes on.
type process struct {
	t              *testing.T
	cmd            *exec.Cmd
	stdout, stderr transcript
	ended          chan struct{}
}

// start starts cmd, and keeps the output that is not already sent elsewhere.
func (u *user) start(cmd *exec.Cmd) *process {
	u.t.Helper()
	p := &process{t: u.t, cmd: cmd, ended: make(chan struct{})}
	if cmd.Stdout == nil {
		cmd.Stdout = &p.stdout
	}
	if cmd.Stderr == nil {
		cmd.Stderr = &p.stderr
	}
	must(u.t, cmd.Start())
	go func() {
		defer close(p.ended)
		_ = cmd.Wait() // ProcessState says how it ended.
	}()
	u.t.Cleanup(func() {
		_ = cmd.Process.Kill() // It has usually ended.
		<-p.ended
	})
	return p
}

func (p *process) signal(sig syscall.Signal) {
	p.t.Helper()
	must(p.t, p.cmd.Process.Signal(sig))
	if sig == syscall.SIGSTOP {
		eventually(p.t, "each thread has stopped", func() bool { return isInState(p.cmd.Process.Pid, "T") })
	}
}

// isInState reports whether each thread of a process is stopped (T), or asleep (S).
func isInState(pid int, state string) bool {
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/status", pid))
	return !slices.ContainsFunc(threads, func(file string) bool { return statusField(file, "State") != state })
}

// await waits until the process has printed text, on either stream.
func (p *process) await(text string) {
	p.t.Helper()
	printed := func() string { return p.stdout.String() + p.stderr.String() }
	if !within(patience, func() bool { return strings.Contains(printed(), text) }) {
		p.t.Fatalf("%q never printed %q, only:\n%s", p.cmd.Args, text, printed())
	}
}

func (p *process) wait() outcome {
	<-p.ended
	o := outcome{t: p.t, args: p.cmd.Args, stdout: p.stdout.String(), stderr: p.stderr.String(), code: p.cmd.ProcessState.ExitCode()}
	if status := p.cmd.ProcessState.Sys().(syscall.WaitStatus); status.Signaled() {
		o.signal = status.Signal()
	}
	return o
}

// A transcript can be read while it is being written.
type transcript struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (t *transcript) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.Write(p)
}

func (t *transcript) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.String()
}

// An outcome is how a program ended. Its checks end the test if they fail,
// and can be chained.
type outcome struct {
	t              *testing.T
	args           []string
	stdout, stderr string
	code           int // -1 if a signal ended it
	signal         syscall.Signal
	// action is the reply, if it was an agent that asked.
	action wire.Command
}

func (o outcome) String() string {
	return fmt.Sprintf("%q: status %d, signal %d\nstdout: %.4000s\nstderr: %.4000s", o.args, o.code, o.signal, o.stdout, o.stderr)
}

func (o outcome) require(holds bool, format string, args ...any) outcome {
	o.t.Helper()
	if !holds {
		o.t.Fatalf("want %s from %v", fmt.Sprintf(format, args...), o)
	}
	return o
}

func (o outcome) ok() outcome {
	o.t.Helper()
	return o.exits(0)
}

func (o outcome) exits(code int) outcome {
	o.t.Helper()
	return o.require(o.code == code, "status %d", code)
}

func (o outcome) fails() outcome {
	o.t.Helper()
	return o.require(o.code != 0, "a failure")
}

// prints checks the whole of standard output.
func (o outcome) prints(stdout string) outcome {
	o.t.Helper()
	return o.require(o.stdout == stdout, "the output %q", stdout)
}

// says checks that standard error holds each text.
func (o outcome) says(texts ...string) outcome {
	o.t.Helper()
	for _, text := range texts {
		o.require(strings.Contains(o.stderr, text), "%q on standard error", text)
	}
	return o
}

func (o outcome) quiet() outcome {
	o.t.Helper()
	return o.require(o.stderr == "", "nothing on standard error")
}

// shows checks that standard output holds each text.
func (o outcome) shows(texts ...string) outcome {
	o.t.Helper()
	for _, text := range texts {
		o.require(strings.Contains(o.stdout, text), "%q on standard output", text)
	}
	return o
}

// lacks checks that neither stream holds text. The marker must be out of reach, and not only masked.
func (o outcome) lacks(text string) outcome {
	o.t.Helper()
	if text == marker {
		o.lacks("***")
	}
	return o.require(!strings.Contains(o.stdout+o.stderr, text), "no %q", text)
}

func (o outcome) decode(v any) {
	o.t.Helper()
	err := json.Unmarshal([]byte(o.stdout), v)
	o.require(err == nil, "JSON (%v)", err)
}

// A controller is a running koloni up.
type controller struct {
	*process
	user              *user
	url, keyFile, key string
	person            *client.Client
}

// up starts the user's controller on a free port. It is stopped with the test.
func (u *user) up() *controller {
	u.t.Helper()
	return u.upOn("0")
}

func (u *user) upOn(port string) *controller {
	u.t.Helper()
	cmd := u.command(binary, "up", "--port", port, "--no-browser", "--json")
	cmd.Dir = u.home
	out, in, err := os.Pipe()
	must(u.t, err)
	defer out.Close()
	cmd.Stdout = in
	c := &controller{process: u.start(cmd), user: u}
	in.Close()
	u.t.Cleanup(func() {
		_ = cmd.Process.Signal(syscall.SIGTERM) // The test may have stopped it.
		if end := c.wait(); u.t.Failed() && (end.signal != syscall.SIGKILL || end.stderr != "") {
			u.t.Logf("the controller: %v", end)
		}
	})

	var first struct {
		URL     string `json:"url"`
		KeyFile string `json:"key_file"`
	}
	line, _ := bufio.NewReader(out).ReadBytes('\n')
	if err := json.Unmarshal(line, &first); err != nil {
		u.t.Fatalf("the controller's first line is %q: %v", line, err)
	}
	c.url, c.keyFile, c.key = first.URL, first.KeyFile, u.read(first.KeyFile)
	c.person = client.New(c.url, c.key)
	return c
}

var sleeps atomic.Int64

// longSleep returns a command line that no other test's processes have.
func longSleep() string {
	return fmt.Sprintf("sleep 300.%07d%09d%d", os.Getpid(), time.Now().Nanosecond(), sleeps.Add(1))
}

// processRuns reports whether any process has exactly this command line.
func processRuns(line string) bool {
	want := strings.ReplaceAll(line, " ", "\x00") + "\x00"
	files, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, file := range files {
		if got, _ := os.ReadFile(file); string(got) == want {
			return true
		}
	}
	return false
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	if !within(patience, holds) {
		t.Fatalf("gave up waiting until %s", what)
	}
}

func within(limit time.Duration, holds func() bool) bool {
	for deadline := time.Now().Add(limit); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
	}
	return true
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
