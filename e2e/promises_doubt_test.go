package e2e

// Promise 6: when no container can be had, nothing runs.

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/testenv"
)

// promptly is how soon koloni has promised to refuse, or to clean up.
const promptly = 5 * time.Second

// requirePrompt has attempt time something. The machine may stall in any one
// attempt, but a koloni that is slow is slow in each.
func requirePrompt(t *testing.T, what string, attempt func() time.Duration) {
	t.Helper()
	for range 5 {
		took := attempt()
		if took < promptly {
			return
		}
		t.Logf("%s took %v", what, took)
	}
	t.Errorf("%s never came within %v", what, promptly)
}

// requireCure checks that koloni works in a namespace of the test's until deny
// has run there, and that it then runs nothing and names the cure.
func (u *user) requireCure(deny string, cure ...string) {
	u.t.Helper()
	testenv.Program(u.t, "mount", "mount")
	cure = append(cure, "start Docker or Podman")
	u.unshared("koloni run -- touch ran; rm ran").ok()
	requirePrompt(u.t, "the refusal", func() time.Duration {
		began := time.Now()
		u.unshared(deny+"; koloni run -- touch ran").exits(wire.ExitFailed).says("nothing was run").says(cure...).require(!u.exists("ran"), "nothing to run")
		return time.Since(began)
	})
	u.unshared(deny + "; koloni doctor").exits(1).shows(cure...)
}

func TestAMissingKindOfNamespaceIsNamed(t *testing.T) {
	for _, kind := range []string{"mnt", "pid", "net", "ipc", "uts", "cgroup"} {
		t.Run(kind, func(t *testing.T) {
			name := "max_" + kind + "_namespaces"
			newUser(t).requireCure("echo 0 > /proc/sys/user/"+name, "user."+name, "sysctl")
		})
	}
}

func TestAMaskedProcIsExplained(t *testing.T) {
	// Docker covers parts of /proc in this way, and the kernel then refuses a new one.
	newUser(t).requireCure("mount --bind /dev/null /proc/version", "systempaths=unconfined")
}

func TestAMissingEngineRunsNothingOnTheHost(t *testing.T) {
	u := newUser(t)
	u.inside("touch ran").ok()
	u.sh("rm ran").ok()
	var refused outcome
	cause := "user.max_user_namespaces"
	if tested.name == "" {
		refused = u.unshared(denyNamespaces + "koloni run -- touch ran")
	} else {
		cause = u.root + "/gone"
		u.env = append(u.env, "DOCKER_HOST=unix://"+cause, "CONTAINERD_ADDRESS="+cause)
		refused = u.inside("touch ran")
	}
	refused.require(!u.exists("ran"), "nothing to run").exits(wire.ExitFailed).says(cause)
}

func TestALineThatCannotBeReadAsks(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	a := u.up().newAgent()
	// bash runs the first line before it meets the fault in the second.
	const line = "touch ran\necho 'open"
	a.asks("unreadable", line).deny().require(!u.exists("ran"), "nothing to run")
	a.asks("unreadable", line).allow().exits(2).require(u.exists("ran"), "its first line to run")
}

func TestBrokenSettingsRunNothing(t *testing.T) {
	everyFront(t, func(_ *testing.T, f *front) {
		f.run("true").ok()
		f.configure("[paths]\nsecrte = [\"*.token\"]\n")
		if f.way == "agent" {
			_, _ = f.agent.Execute(f.t.Context(), wire.NewCommand{Command: "touch ran"}) // An error or a failed command: either will do.
		} else {
			f.run("touch ran").exits(wire.ExitFailed).says(fmt.Sprint("config.toml:", 2+strings.Count(tested.settings(t), "\n")))
		}
		f.configure("")
		f.run("test ! -e ran").ok()
	})
}

func TestAKilledKeeperFailsOnlyItsCommandsInFlight(t *testing.T) {
	nativeOnly(t, "no other has keepers")
	c := newUser(t).up()
	struck, spared := c.newAgent(), c.newAgent()
	struck.run("echo home > ~/note; export NOTE=variable").ok()
	doomed, lasting := longSleep(), longSleep()
	inFlight := struck.execute(wire.NewCommand{Command: "echo once >> runs; " + doomed, Background: true})
	spared.execute(wire.NewCommand{Command: lasting, Background: true})
	eventually(t, "both commands run", func() bool { return processRuns(doomed) && processRuns(lasting) })

	must(t, syscall.Kill(childAbove(t, c.cmd.Process.Pid, doomed), syscall.SIGKILL))
	outcomeOf(t, struck.awaitEnd(inFlight)).fails()
	eventually(t, "the command is gone", func() bool { return !processRuns(doomed) })
	struck.run("cat runs ~/note; printenv NOTE").prints("once\nhome\nvariable\n")
	if !processRuns(lasting) {
		t.Error("the other workspace's command ended too")
	}
}

// childAbove returns the child of parent from which the process with this command line descends.
func childAbove(t *testing.T, parent int, line string) int {
	t.Helper()
	files, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, file := range files {
		if got, _ := os.ReadFile(file); string(got) != strings.ReplaceAll(line, " ", "\x00")+"\x00" {
			continue
		}
		for pid := strings.Split(file, "/")[2]; pid != "0"; {
			status, err := os.ReadFile("/proc/" + pid + "/status")
			must(t, err)
			_, rest, _ := strings.Cut(string(status), "\nPPid:")
			above := strings.Fields(rest)[0]
			if above == strconv.Itoa(parent) {
				child, err := strconv.Atoi(pid)
				must(t, err)
				return child
			}
			pid = above
		}
	}
	t.Fatalf("%q does not descend from process %d", line, parent)
	return 0
}
