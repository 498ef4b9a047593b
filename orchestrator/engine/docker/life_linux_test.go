package docker

import (
	"bufio"
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/filters"
	volumes "github.com/docker/docker/api/types/volume"

	"github.com/koloni-dev/koloni/internal/bind"
	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/internal/testenv/daemons"
	"github.com/koloni-dev/koloni/orchestrator/engine"
	"github.com/koloni-dev/koloni/orchestrator/engine/daemon"
	"github.com/koloni-dev/koloni/orchestrator/engine/enginetest"
)

// A rig is a Fixture on a Runtime of its own.
type rig struct {
	*enginetest.Fixture
	runtime *Runtime
}

func newRig(t *testing.T, address, stateDir string) rig {
	r := New(Options{Host: address})
	return rig{enginetest.NewFixture(t, daemon.New(r, stateDir)), r}
}

func must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func (r rig) ok(errs ...error) {
	r.Helper()
	if err := errors.Join(errs...); err != nil {
		r.Fatal(err)
	}
}

func (r rig) start(c engine.Container, script string, output io.Writer, env ...string) engine.Container {
	r.Helper()
	r.Cleanup(func() { c.Close() })
	r.ok(c.Start(engine.Process{Args: []string{"bash", "-c", script}, Env: append(env, "PATH=/usr/bin:/bin"), Cwd: enginetest.Work, Stdout: output}))
	return c
}

func (r rig) create() engine.Container {
	r.Helper()
	return must(r.Template().Create(r.Context()))(r)
}

func (r rig) expect(c engine.Container, script, want string) {
	r.Helper()
	var output bytes.Buffer
	if _, err := r.start(c, script, &output).Wait(); err != nil || strings.TrimSpace(output.String()) != want {
		r.Errorf("%s: got %q and %v, want %q", script, &output, err, want)
	}
	c.Close()
}

// linger runs script, and then a process that can be found on the host by marker.
func (r rig) linger(script, marker string, env ...string) engine.Container {
	r.Helper()
	c := r.start(r.create(), fmt.Sprintf("%s; exec -a %s sleep 300", script, marker), io.Discard, env...)
	eventually(r, "the command starts", func() bool { return isRunning(marker) })
	return c
}

func isRunning(marker string) bool {
	files, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, file := range files {
		if args, _ := os.ReadFile(file); bytes.HasPrefix(args, []byte(marker)) {
			return true
		}
	}
	return false
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("it never came about that %s", what)
		}
	}
}

// count returns how many containers are running, and how many containers and volumes there are.
func (r rig) count() (running, all int) {
	r.Helper()
	c := must(r.runtime.Client(r.Context()))(r)
	containers := must(c.ContainerList(r.Context(), container.ListOptions{All: true}))(r)
	for _, found := range containers {
		if found.State == container.StateRunning {
			running++
		}
	}
	return running, len(containers) + len(must(c.VolumeList(r.Context(), volumes.ListOptions{}))(r).Volumes)
}

func TestTheDaemonLearnsNoSecretAndKeepsNothing(t *testing.T) {
	onEach(t, func(t *testing.T, d *daemons.Daemon) {
		r, secret := newRig(t, d.Address, t.TempDir()), rand.Text()
		r.linger("echo $KEY "+secret+"; echo $KEY >/dev/stderr", rand.Text(), "KEY="+secret)
		c := must(r.runtime.Client(t.Context()))(t)
		containers := must(c.ContainerList(t.Context(), container.ListOptions{Filters: filters.NewArgs(filters.Arg("label", ownerLabel))}))(t)
		if len(containers) != 2 {
			t.Errorf("%d containers have the label, want the command's and its anchor", len(containers))
		}
		for _, found := range containers {
			if _, raw, err := c.ContainerInspectWithRaw(t.Context(), found.ID, false); err != nil || bytes.Contains(raw, []byte(secret)) {
				t.Errorf("inspect gave %v and %s", err, raw)
			}
		}
		// Its log is among its files.
		r.ok(filepath.WalkDir(d.Dir, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.Type().IsRegular() {
				if content, _ := os.ReadFile(path); bytes.Contains(content, []byte(secret)) {
					t.Errorf("%s holds the secret", path)
				}
			}
			return nil
		}))
		r.Space.Close()
		if _, all := r.count(); all != 0 {
			t.Errorf("%d containers are left", all)
		}
	})
}

const victimVariable = "KOLONI_TEST_VICTIM"

// TestVictim is the process that TestWhatAKilledRunLeavesIsSwept kills.
func TestVictim(t *testing.T) {
	args := strings.Fields(os.Getenv(victimVariable))
	if len(args) == 0 {
		t.Skip("another test runs this one")
	}
	r := newRig(t, args[0], args[1])
	r.ok(os.WriteFile(r.HostWork+"/file", nil, 0o644))
	r.Sandbox.Mounts = append(r.Sandbox.Mounts, bind.Writable(must(r.Space.CopyOnWrite(t.Context(), r.HostWork))(t), "/view"))
	r.linger("rm /view/file", args[2])
	fmt.Println("running")
	_, _ = os.Stdin.Read(make([]byte, 1))
}

func TestWhatAKilledRunLeavesIsSwept(t *testing.T) {
	onEach(t, func(t *testing.T, d *daemons.Daemon) {
		state, marker, scratch := t.TempDir(), rand.Text(), t.TempDir()
		victim := exec.CommandContext(t.Context(), must(os.Executable())(t), "-test.run=^TestVictim$")
		victim.Env = append(os.Environ(), "TMPDIR="+scratch, fmt.Sprint(victimVariable, "=", d.Address, " ", state, " ", marker))
		must(victim.StdinPipe())(t)
		output := bufio.NewReader(must(victim.StdoutPipe())(t))
		live, stranger := newRig(t, d.Address, state), newRig(t, d.Address, t.TempDir())
		live.ok(victim.Start())
		live.Sandbox.Aloof, stranger.Sandbox.Aloof = true, true
		mine, theirs := live.create(), stranger.create()
		// One has no label, and the other is of a state folder that has gone.
		c := must(live.runtime.Client(t.Context()))(t)
		image := must(c.ContainerList(t.Context(), container.ListOptions{}))(t)[0].Image
		for _, owner := range []string{"", "1-0123456789abcdef-gone"} {
			made := must(c.ContainerCreate(t.Context(), &container.Config{Image: image, Cmd: []string{"/none"}, Labels: map[string]string{ownerLabel: owner}},
				&container.HostConfig{NetworkMode: "none"}, nil, nil, ""))(t)
			defer c.ContainerRemove(t.Context(), made.ID, container.RemoveOptions{}) //nolint:errcheck // the next test would tell
		}
		if line, _ := output.ReadString('\n'); line != "running\n" {
			rest, _ := io.ReadAll(output)
			t.Fatalf("the victim said %s%s", line, rest)
		}

		live.ok(victim.Process.Kill())
		_ = victim.Wait()
		eventually(t, "its containers stop", func() bool { running, _ := live.count(); return running == 2 && !isRunning(marker) })
		live.Engine.Sweep()
		if _, all := live.count(); all != 4 {
			t.Errorf("%d containers and volumes are left, want the 4 of others", all)
		}
		if left := must(os.ReadDir(state + "/daemon"))(t); len(left) != 1 {
			t.Errorf("%d folders are left, want the live one", len(left))
		}
		live.expect(mine, "echo mine", "mine")
		stranger.expect(theirs, "echo theirs", "theirs")
	})
}

func TestARestartFailsTheCommandAndTheNextWorks(t *testing.T) {
	onEach(t, func(t *testing.T, d *daemons.Daemon) {
		r, marker := newRig(t, d.Address, t.TempDir()), rand.Text()
		c, warm := r.linger("true", marker), r.create()
		r.ok(d.Restart())
		if _, err := c.Wait(); !errors.Is(err, engine.ErrLost) || !strings.Contains(err.Error(), "restarts") || isRunning(marker) {
			t.Errorf("the command gave %v", err)
		}
		if err := warm.Start(engine.Process{Args: []string{"true"}}); !errors.Is(err, engine.ErrLost) {
			t.Errorf("a warm container gave %v", err)
		}
		if _, err := r.Space.Load(t.Context(), r.Spec()); !errors.Is(err, engine.ErrLost) {
			t.Errorf("the space gave %v", err)
		}
		r.Space.Close()
		next := rig{enginetest.NewFixture(t, r.Engine), r.runtime}
		next.Sandbox.Aloof = true
		next.expect(next.create(), "echo works", "works")
		next.Space.Close()
		r.Engine.Sweep()
		if _, all := r.count(); all != 0 {
			t.Errorf("%d containers are left", all)
		}
	})
}

func TestAHangFailsTheCommandAndTheNextWorks(t *testing.T) {
	onEach(t, func(t *testing.T, d *daemons.Daemon) {
		r, marker := newRig(t, d.Address, t.TempDir()), rand.Text()
		r.Sandbox.Aloof = true
		must(r.runtime.Describe(t.Context()))(t)
		r.runtime.patience = 6 * time.Second
		c := r.linger("true", marker)
		r.ok(syscall.Kill(d.Pid, syscall.SIGSTOP))
		defer syscall.Kill(d.Pid, syscall.SIGCONT) //nolint:errcheck // for a test that ends early
		// A loss would have the caller try again, and wait as long each time.
		if _, err := r.Template().Create(t.Context()); !errors.Is(err, fault.Unavailable) || errors.Is(err, engine.ErrLost) || !strings.Contains(err.Error(), "has not answered") {
			t.Errorf("a new container gave %v", err)
		}
		if _, err := c.Wait(); err == nil || !strings.Contains(err.Error(), "has not answered") || isRunning(marker) {
			t.Errorf("the command gave %v, and running is %v", err, isRunning(marker))
		}
		r.ok(syscall.Kill(d.Pid, syscall.SIGCONT))
		r.expect(r.create(), "echo works", "works")
		r.Space.Close()
		eventually(t, "all is swept", func() bool { r.Engine.Sweep(); _, all := r.count(); return all == 0 })
	})
}

func TestTheMemoryLimitIsNamedWhenItTakesTheGuest(t *testing.T) {
	onEach(t, func(t *testing.T, d *daemons.Daemon) {
		r := newRig(t, d.Address, t.TempDir())
		r.Sandbox.Aloof, r.Sandbox.MemoryBytes = true, 128<<20
		// A file in memory belongs to no process, so the guest is the largest.
		exit, err := r.start(r.create(), "exec cat /dev/zero >/dev/shm/file", io.Discard).Wait()
		if named := exit.Limit == engine.LimitMemory && err == nil; !named && (!r.runtime.server.isPodman || !strings.Contains(fmt.Sprint(err), "memory")) {
			t.Errorf("got %+v and %v", exit, err)
		}
	})
}
