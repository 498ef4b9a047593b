package containerd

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
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	containers "github.com/containerd/containerd/api/services/containers/v1"
	"google.golang.org/protobuf/types/known/anypb"

	"github.com/koloni-dev/koloni/internal/bind"
	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/internal/testenv/daemons"
	"github.com/koloni-dev/koloni/orchestrator/engine"
	"github.com/koloni-dev/koloni/orchestrator/engine/daemon"
	"github.com/koloni-dev/koloni/orchestrator/engine/enginetest"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(3 * time.Minute); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("it never came about that " + what)
		}
	}
}

func withEachRuntime(t *testing.T, test func(t *testing.T, runtime string)) {
	t.Parallel()
	for _, runtime := range []string{"runc", "gvisor"} {
		t.Run(runtime, func(t *testing.T) {
			t.Parallel()
			test(t, runtime)
		})
	}
}

// start returns once script has printed a line.
func start(f *enginetest.Fixture, script string, stdin io.Reader, env ...string) (c engine.Container, line string) {
	f.Helper()
	c, err := f.Template().Create(f.Context())
	must(f.T, err)
	output, writer := io.Pipe()
	f.Cleanup(func() { output.Close(); c.Close() })
	must(f.T, c.Start(engine.Process{Args: []string{"bash", "-c", script}, Env: append(env, "PATH=/usr/bin:/bin"), Cwd: enginetest.Work, Stdin: stdin, Stdout: writer}))
	go func() {
		_, err := c.Wait()
		writer.CloseWithError(err)
	}()
	line, err = bufio.NewReader(output).ReadString('\n')
	must(f.T, err)
	return c, strings.TrimSpace(line)
}

// listed returns the containers whose specs mention a folder.
func listed(t *testing.T, r *Runtime, dir string) (ids []string) {
	t.Helper()
	all, err := r.containers.List(t.Context(), &containers.ListContainersRequest{})
	must(t, err)
	for _, c := range all.Containers {
		if bytes.Contains(c.Spec.Value, []byte(dir)) {
			ids = append(ids, c.ID)
		}
	}
	return ids
}

func hasProcesses(id string) bool {
	v2, _ := os.ReadFile(filepath.Join(cgroupRoot, cgroupPath(id), "cgroup.procs"))
	v1, _ := os.ReadFile(filepath.Join(cgroupRoot, "pids", cgroupPath(id), "cgroup.procs"))
	return len(v1)+len(v2) > 0
}

func TestTheDaemonLearnsNoSecret(t *testing.T) {
	withEachRuntime(t, func(t *testing.T, runtime string) {
		r, state := sharedRuntime(t, runtime), t.TempDir()
		f := enginetest.NewFixture(t, daemon.New(r, state))
		secret := rand.Text()
		if _, line := start(f, `: `+secret+`; read -r input; echo "$input $KEY" >&2; sleep 300`, strings.NewReader(secret+"\n"), "KEY="+secret); line != secret+" "+secret {
			t.Fatalf("the command printed %q", line)
		}
		// The work folder's name shows that the search finds what is there.
		var withWork []string
		for _, root := range []string{shared.Dir, state, filepath.Join(runDir, "containers"), filepath.Join(runDir, "runsc"), "/run/containerd/runc/" + Namespace} {
			_ = filepath.WalkDir(root, func(path string, entry fs.DirEntry, _ error) error { // other tests' files come and go
				if entry == nil || !entry.Type().IsRegular() {
					return nil
				}
				content, _ := os.ReadFile(path)
				if bytes.Contains(content, []byte(secret)) {
					t.Errorf("the secret is in %s", path)
				}
				if bytes.Contains(content, []byte(f.HostWork)) {
					withWork = append(withWork, entry.Name())
				}
				return nil
			})
		}
		if found := strings.Join(withWork, " "); !strings.Contains(found, "meta.db") || !strings.Contains(found, "config.json") {
			t.Errorf("the search missed the metadata or the bundle, and found only %s", found)
		}
		for _, id := range listed(t, r, state) {
			if info, err := os.Stat(containerDir(id)); err != nil || info.Mode().Perm() != 0o700 {
				t.Errorf("the folder of the pipes is %v, with %v", info, err)
			}
		}
	})
}

// TestVictim is the process that TestKillAndSweep kills.
func TestVictim(t *testing.T) {
	state := os.Getenv("VICTIM_STATE")
	if state == "" {
		t.Skip("another test runs this one")
	}
	f := enginetest.NewFixture(t, daemon.New(New(Options{Runtime: os.Getenv("VICTIM_RUNTIME")}), state))
	view, err := f.Space.CopyOnWrite(t.Context(), f.HostWork)
	must(t, err)
	f.Sandbox.Mounts = append(f.Sandbox.Mounts, bind.Writable(view, "/view"))
	// Output that nobody takes fills the pipes, which must hold up neither the end nor the sweep.
	flood, err := f.Template().Create(t.Context())
	must(t, err)
	must(t, flood.Start(engine.Process{Args: []string{"/usr/bin/yes"}, Cwd: "/", Stdout: io.Discard}))
	f.Sandbox.Aloof = true
	start(f, "(sleep 0.2; kill -STOP 1; touch stopped) & echo started; sleep 300", nil)
	eventually(t, "the command tried to stop its init", func() bool { return os.Remove(f.HostWork+"/stopped") == nil })
	fmt.Println(view)
	_, _ = io.Copy(io.Discard, os.Stdin) // the other test has gone
}

func TestKillAndSweep(t *testing.T) {
	withEachRuntime(t, func(t *testing.T, runtime string) {
		r, state := sharedRuntime(t, runtime), t.TempDir()
		victim := exec.Command(os.Args[0], "-test.run=^TestVictim$")
		victim.Env = append(os.Environ(), "VICTIM_STATE="+state, "VICTIM_RUNTIME="+runtime, "CONTAINERD_ADDRESS="+shared.Address, "TMPDIR="+t.TempDir())
		_, inErr := victim.StdinPipe()
		out, outErr := victim.StdoutPipe()
		must(t, errors.Join(inErr, outErr, victim.Start()))
		kill := func() { _, _ = victim.Process.Kill(), victim.Wait() } // it may have gone
		defer kill()
		said := bufio.NewReader(out)
		view, _ := said.ReadString('\n')
		if view = strings.TrimSpace(view); !strings.HasPrefix(view, viewsDir) {
			rest, _ := io.ReadAll(said)
			t.Fatalf("the victim said: %s\n%s", view, rest)
		}

		stranger := "stranger-" + runtime
		_, err := r.containers.Create(t.Context(), &containers.CreateContainerRequest{Container: &containers.Container{
			ID: stranger, Runtime: &containers.Container_Runtime{Name: runcShim}, Spec: &anypb.Any{TypeUrl: specType, Value: []byte(stranger)},
		}})
		must(t, err)
		neighbourState := t.TempDir()
		neighbour := enginetest.NewFixture(t, daemon.New(r, neighbourState))
		start(neighbour, "echo started; sleep 300", nil)
		e := daemon.New(r, state)
		e.Sweep()
		ids := listed(t, r, state)
		_, err = os.Stat(view)
		if running := slices.ContainsFunc(ids, hasProcesses); len(ids) != 3 || !running || err != nil {
			t.Fatalf("a sweep left of a live process the containers %q, running: %v, and its view with %v", ids, running, err)
		}

		kill()
		eventually(t, "its containers stopped", func() bool { return !slices.ContainsFunc(ids, hasProcesses) })
		eventually(t, "a sweep removed them", func() bool { e.Sweep(); return len(listed(t, r, state)) == 0 })
		for _, path := range []string{view, containerDir(ids[0]), containerDir(ids[1]), containerDir(ids[2])} {
			if _, err := os.Lstat(path); err == nil {
				t.Errorf("%s is left", path)
			}
		}
		if len(listed(t, r, stranger)) != 1 || len(listed(t, r, neighbourState)) != 2 {
			t.Error("the sweep took a container of somebody else's")
		}
	})
}

func TestADaemonThatRestartsOrHangs(t *testing.T) {
	withEachRuntime(t, func(t *testing.T, runtime string) {
		needs(t, runtime)
		d, err := daemons.Containerd()
		must(t, err)
		t.Cleanup(d.Stop)
		r, state := New(Options{Address: d.Address, Runtime: runtime}), t.TempDir()
		f := enginetest.NewFixture(t, daemon.New(r, state))
		input, typing := io.Pipe()
		defer typing.Close()
		survivor, _ := start(f, "echo started; read -r status; exit $status", input)

		must(t, d.Restart())
		fmt.Fprintln(typing, 7)
		if exit, err := survivor.Wait(); exit.Code != 7 || err != nil {
			t.Errorf("a command in flight gave %+v and %v", exit, err)
		}
		must(t, survivor.Close())
		stuck, _ := start(f, "echo again; sleep 300", nil)

		impatient := New(Options{Address: d.Address, Runtime: runtime})
		impatient.patience = 200 * time.Millisecond
		must(t, syscall.Kill(d.Pid, syscall.SIGSTOP))
		_, err = enginetest.NewFixture(t, daemon.New(impatient, t.TempDir())).Template().Create(t.Context())
		if !errors.Is(err, fault.Unavailable) || !strings.Contains(err.Error(), "gave no answer") {
			t.Errorf("a daemon that hangs gave %v", err)
		}
		stuck.Kill()
		if exit, _ := stuck.Wait(); exit.Signal != syscall.SIGKILL {
			t.Errorf("killing a command meanwhile gave %+v", exit)
		}
		must(t, syscall.Kill(d.Pid, syscall.SIGCONT))
		last, _ := start(f, "echo once more", nil)
		must(t, last.Close())
		eventually(t, "only the anchor was left", func() bool { return len(listed(t, r, state)) == 1 })
	})
}

// koloni may exit as soon as a Space is closed, and a start that is then cut short leaves its shim.
func TestAClosedSpaceHasNoContainerOnItsWay(t *testing.T) {
	t.Parallel()
	r, state := sharedRuntime(t, "runc"), t.TempDir()
	f := enginetest.NewFixture(t, daemon.New(r, state))
	f.Template() // which starts the anchor
	var ids []string
	eventually(t, "the daemon heard of it", func() bool { ids = listed(t, r, state); return len(ids) > 0 })
	must(t, f.Space.Close())
	if left := listed(t, r, state); len(left) > 0 {
		t.Errorf("%q is left", left)
	}
	eventually(t, "its shim ended", func() bool { return len(shared.Shims(ids[0])) == 0 })
}

func TestASweepEndsAShimThatTheDaemonHasLost(t *testing.T) {
	t.Parallel()
	r, id, bundle := sharedRuntime(t, "runc"), "koloni-"+strings.ToLower(rand.Text()), t.TempDir()
	_, err := r.containers.Create(t.Context(), &containers.CreateContainerRequest{Container: &containers.Container{
		ID: id, Labels: map[string]string{ownerLabel: id}, Runtime: &containers.Container_Runtime{Name: runcShim}, Spec: &anypb.Any{TypeUrl: specType, Value: []byte("{}")},
	}})
	must(t, errors.Join(err, os.WriteFile(bundle+"/config.json", []byte("{}"), 0o600), os.WriteFile(bundle+"/log", nil, 0o600)))
	// As containerd starts one.
	starter := exec.Command("containerd-shim-runc-v2", "-namespace", Namespace, "-address", shared.Address, "-id", id, "start")
	starter.Dir, starter.Env = bundle, append(os.Environ(), "TTRPC_ADDRESS="+shared.Address+".ttrpc")
	if said, err := starter.CombinedOutput(); err != nil || len(shared.Shims(id)) != 1 {
		t.Fatalf("no shim started: %v: %s", err, said)
	}
	must(t, r.Sweep(t.Context(), func(owner string) bool { return owner == id }))
	eventually(t, "the shim ended", func() bool { return len(shared.Shims(id)) == 0 })
}
