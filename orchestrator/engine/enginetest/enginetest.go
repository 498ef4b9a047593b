//go:build linux

// Package enginetest is the conformance suite that every engine must pass.
// Its containers show the host's /usr and one writable folder.
package enginetest

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/koloni-dev/koloni/internal/bind"
	"github.com/koloni-dev/koloni/orchestrator/engine"
)

// A Feature is something that an engine may lack. The suite then checks what it does instead.
type Feature string

// The features.
const (
	// UserNamespace is one for each container.
	UserNamespace Feature = "a user namespace"
	// LiveMounts are Container.Mount and Seal, which are refused otherwise.
	LiveMounts Feature = "changing a container's mounts"
	// LinkMounts are on a link itself. Without them, a command that changes one is stopped, and the link put back.
	LinkMounts Feature = "mounts on links"
	// LiveViews show a file that was missing while containers use them. Others do once none does.
	LiveViews Feature = "refreshing a view that is in use"
	// BareRoot is a root with nothing of the engine's or its daemon's, and each mount with the spec's flags.
	BareRoot Feature = "a root with only the spec's entries"
	// HostKernel is what runs commands. Another has a /proc, /sys and /dev of its own making, shows the
	// host none of its processes, and lets a command stop or kill its own init.
	HostKernel Feature = "the host's kernel"
	// HostPipes are named pipes and sockets that are in the host's files. Without them, the host's are out of
	// reach, and one that a command makes is its container's alone.
	HostPipes Feature = "named pipes and sockets on the host"
	// Interception is Network.Intercept, which is refused otherwise.
	Interception Feature = "intercepting every port"
	// OwnLimits are each container's. Without them a Space's containers share theirs, and all end when one strikes.
	OwnLimits Feature = "limits for each container"
)

// Run puts an engine through the suite.
func Run(t *testing.T, e engine.Engine, lacks ...Feature) {
	run(t, e, lacks, isolationTests, lifecycleTests, limitTests, specTests, aloofTests, changeTests, networkTests, madeTests)
}

// RunShare is for a daemon whose engine another one puts through Run. Without
// KOLONI_TEST_SOAK it tries only how a container is made, and its streams.
func RunShare(t *testing.T, e engine.Engine, lacks ...Feature) {
	if os.Getenv("KOLONI_TEST_SOAK") != "" {
		Run(t, e, lacks...)
	} else {
		run(t, e, lacks, isolationTests, limitTests, specTests, aloofTests)
	}
}

func run(t *testing.T, e engine.Engine, lacks []Feature, groups ...map[string]func(*Fixture)) {
	for _, group := range groups {
		for name, test := range group {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				test(NewFixture(t, e, lacks...))
			})
		}
	}
	// These leave a Space as they find it, and one costs a daemon as much as a command does.
	shared := NewFixture(t, e, lacks...)
	for name, test := range processTests {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newSandbox(t, e, lacks)
			f.Space, f.spaceDir = shared.Space, shared.spaceDir
			test(f)
		})
	}
}

// Work is where a Fixture's writable folder appears inside.
const Work = "/work"

var environment = []string{"PATH=/usr/bin:/bin:/usr/sbin", "HOME=" + Work}

// A Fixture is a Space and a Sandbox, which a test may change before it runs a command.
type Fixture struct {
	*testing.T
	Engine  engine.Engine
	Space   engine.Space
	Sandbox engine.Sandbox
	// HostWork is the host's side of Work.
	HostWork string
	spaceDir string
	lacking  []Feature
}

// NewFixture opens a Space that lasts as long as the test.
func NewFixture(t *testing.T, e engine.Engine, lacks ...Feature) *Fixture {
	f := newSandbox(t, e, lacks)
	f.spaceDir = f.folder()
	space, err := e.Open(t.Context(), f.spaceDir)
	f.must(err)
	f.Space = space
	t.Cleanup(func() { f.Space.Close() })
	return f
}

// newSandbox returns a Fixture that lacks its Space.
func newSandbox(t *testing.T, e engine.Engine, lacks []Feature) *Fixture {
	f := &Fixture{T: t, Engine: e, lacking: lacks}
	f.HostWork = f.folder()
	probe, err := os.Executable()
	f.must(err)
	f.Sandbox = engine.Sandbox{
		Rootfs: f.folder(), MemoryBytes: 2 << 30, Pids: 512, Umask: 0o022,
		Mounts: []specs.Mount{bind.ReadOnly("/usr", "/usr"), bind.ReadOnly(probe, probePath), bind.Writable(f.HostWork, Work)},
	}
	for _, name := range []string{"/bin", "/sbin", "/lib", "/lib64"} {
		if target, err := os.Readlink(name); err == nil {
			f.must(os.Symlink(target, f.Sandbox.Rootfs+name))
		} else if _, err := os.Stat(name); err == nil {
			f.Sandbox.Mounts = append(f.Sandbox.Mounts, bind.ReadOnly(name, name))
		}
	}
	return f
}

func (f *Fixture) lacks(feature Feature) bool { return slices.Contains(f.lacking, feature) }

// folder returns a new folder whose path has no link in it.
func (f *Fixture) folder() string {
	dir, err := filepath.EvalSymlinks(f.TempDir())
	f.must(err)
	// An overlay leaves folders that nobody may list.
	f.Cleanup(func() {
		_ = filepath.WalkDir(dir, func(path string, entry os.DirEntry, _ error) error { // TempDir reports what stays
			if entry != nil && entry.IsDir() {
				return os.Chmod(path, 0o700)
			}
			return nil
		})
	})
	return dir
}

func (f *Fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

// mustUnlessLacking wants a refusal of an engine that lacks the feature, and success of all others.
func (f *Fixture) mustUnlessLacking(feature Feature, err error) {
	f.Helper()
	if !f.lacks(feature) {
		f.must(err)
	} else if !errors.Is(err, errors.ErrUnsupported) {
		f.Fatalf("an engine without %s gave %v, want a refusal", feature, err)
	}
}

func (f *Fixture) write(path, content string) {
	f.Helper()
	f.must(os.WriteFile(path, []byte(content), 0o644))
}

// writeProgram keeps other tests from forking meanwhile. A child would have the file open, and it could not be run.
func (f *Fixture) writeProgram(name, content string) {
	f.Helper()
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	f.must(os.WriteFile(filepath.Join(f.HostWork, name), []byte(content), 0o755))
}

// Spec returns the spec of the Sandbox as it now stands.
func (f *Fixture) Spec() *specs.Spec {
	spec, err := f.Sandbox.Spec(f.Context())
	f.must(err)
	return spec
}

// Template loads the Sandbox as it now stands.
func (f *Fixture) Template() engine.Template {
	f.Helper()
	template, err := f.Space.Load(f.Context(), f.Spec())
	f.must(err)
	f.Cleanup(func() { template.Close() })
	return template
}

// output collects a stream while the test reads it.
type output struct {
	mu   sync.Mutex
	data bytes.Buffer
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.data.Write(p)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.data.String()
}

// A command is a started container.
type command struct {
	engine.Container
	f              *Fixture
	stdout, stderr output
}

// onlyProcess prints "alone" if the shell's parent is process 1, and there is no third.
const onlyProcess = `all=(/proc/[0-9]*); test "$PPID ${#all[@]}" = "1 2" && echo alone`

func shell(script string) engine.Process { return engine.Process{Args: []string{"bash", "-c", script}} }

// start runs p in a new container, filling in what it leaves empty.
func (f *Fixture) start(p engine.Process) *command {
	f.Helper()
	container, err := f.Template().Create(f.Context())
	f.must(err)
	return f.startIn(container, p)
}

func (f *Fixture) startIn(container engine.Container, p engine.Process) *command {
	f.Helper()
	f.Cleanup(func() { container.Close() })
	c := &command{Container: container, f: f}
	if p.Env == nil {
		p.Env = environment
	}
	if p.Cwd == "" {
		p.Cwd = Work
	}
	if p.Stdout == nil {
		p.Stdout, p.Stderr = &c.stdout, &c.stderr
	}
	f.must(container.Start(p))
	return c
}

const patience = 3 * time.Minute

func (c *command) wait() engine.Exit {
	c.f.Helper()
	timer := time.AfterFunc(patience, c.Kill)
	exit, err := c.Wait()
	if !timer.Stop() {
		c.f.Fatalf("the command did not end; it printed %q and %q", &c.stdout, &c.stderr)
	}
	c.f.must(err)
	return exit
}

// await returns once the command has printed text.
func (c *command) await(text string) {
	c.f.Helper()
	c.f.eventually(func() bool { return strings.Contains(c.stdout.String(), text) }, "the command did not print %q, only %q and %q", text, &c.stdout, &c.stderr)
}

func (f *Fixture) eventually(holds func() bool, format string, args ...any) {
	f.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			f.Fatalf(format, args...)
		}
	}
}

// expect waits for the command, which must succeed and print want.
func (c *command) expect(want string) {
	c.f.Helper()
	if exit := c.wait(); exit.Code != 0 || strings.TrimSpace(c.stdout.String()) != want {
		c.f.Errorf("exit %d and output %q, want 0 and %q; standard error: %s", exit.Code, &c.stdout, want, &c.stderr)
	}
}

// expect runs script, which must succeed and print want.
func (f *Fixture) expect(script, want string) {
	f.Helper()
	f.start(shell(script)).expect(want)
}

// allRefused is refused for several scripts, in one container.
func (f *Fixture) allRefused(why string, scripts ...string) {
	f.Helper()
	const each = `for script; do said=$(bash -c "$script" 2>&1 >/dev/null) || [[ $said != *"$0"* ]] && echo "$script: $said"; done; true`
	f.start(engine.Process{Args: append([]string{"bash", "-c", each, why}, scripts...)}).expect("")
}

// refused runs script, which must fail and say why.
func (f *Fixture) refused(script, why string) {
	f.Helper()
	c := f.start(shell(script))
	if exit := c.wait(); exit.Code == 0 || !strings.Contains(c.stderr.String(), why) {
		f.Errorf("%s: exit %d and %q, want a failure with %q", script, exit.Code, &c.stderr, why)
	}
}

// hostProcesses counts the host's processes with marker in their arguments.
func hostProcesses(marker string) int {
	files, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	count := 0
	for _, file := range files {
		if args, _ := os.ReadFile(file); bytes.Contains(args, []byte(marker)) {
			count++
		}
	}
	return count
}
