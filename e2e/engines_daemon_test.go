package e2e

// What only an engine with a daemon can get wrong. None is parallel, since each looks at the whole daemon.

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/koloni-dev/koloni/api/wire"
)

// askDaemon runs Docker's own client or containerd's. That may fail for a container which has just gone.
func askDaemon(ofDocker, ofContainerd []string) (string, error) {
	if tested.engine == wire.EngineContainerd {
		return ownDaemon.Ctr(append([]string{"--namespace", "koloni"}, ofContainerd...)...)
	}
	out, err := exec.Command("docker", append([]string{"--host", ownDaemon.Address, "--config", ownDaemon.Dir}, ofDocker...)...).Output()
	return string(out), err
}

// containersBut lists the daemon's containers, running or not.
func containersBut(t *testing.T, known []string) (ids []string) {
	t.Helper()
	eventually(t, "the daemon lists its containers", func() bool {
		out, err := askDaemon([]string{"ps", "--all", "--quiet"}, []string{"containers", "list", "--quiet"})
		ids = strings.Fields(out)
		return err == nil
	})
	return slices.DeleteFunc(ids, func(id string) bool { return slices.Contains(known, id) })
}

func anyRuns(ids []string) bool {
	out, err := askDaemon([]string{"ps", "--format", "{{.ID}} RUNNING"}, []string{"tasks", "list"})
	return err != nil || slices.ContainsFunc(strings.Split(out, "\n"), func(line string) bool {
		return strings.Contains(line, "RUNNING") && slices.Contains(ids, strings.Fields(line)[0])
	})
}

// busyWith starts a line that goes on until it is stopped.
func (a *agent) busyWith(line string) wire.Command {
	a.t.Helper()
	c := a.execute(wire.NewCommand{Command: line + "; echo busy; sleep 300", Background: true})
	return a.awaitState(c, "is busy", func(now wire.Command) bool { return strings.Contains(now.Stdout, "busy") })
}

func TestTheDaemonLearnsNoSecretAndCannotBeReached(t *testing.T) {
	needDaemon(t)
	u, byValue, forHost := newUser(t), madeUpSecret(), madeUpSecret()
	u.needPython()
	u.write("call.py", caller)
	socket, shown := strings.TrimPrefix(ownDaemon.Address, "unix://"), u.root+"/shown"
	must(t, os.Mkdir(shown, 0o755))
	for _, name := range []string{u.path("socket"), shown + "/socket"} {
		if err := os.Link(socket, name); err != nil {
			t.Skipf("this test needs its files on the same file system as %s: %v", socket, err)
		}
	}
	call := "python3 call.py hello unix:socket unix:../shown/socket unix:" + socket
	u.sh(call).ok().quiet()

	h := u.newKeyHosts(showCredentials)
	grants := h.lending(forHost, ownHost)
	grants.Read, grants.Secrets = []string{shown}, append(grants.Secrets, wire.Secret{Name: "PLAIN", Value: byValue})
	a := u.up().agentGranted(grants)
	busy := a.busyWith(unseen(`echo $PLAIN; echo $PLAIN >&2; echo ${#PLAIN}; curl -fso /dev/null -H "X-Api-Key: $TOKEN" https://` + ownHost + " && echo sent; " + call))
	outcomeOf(t, busy).shows(fmt.Sprintf("\n%d\n", len(byValue)), "\nsent\ntried all\n")

	var told string
	for _, id := range containersBut(t, nil) {
		out, _ := askDaemon([]string{"inspect", id}, []string{"containers", "info", id})
		logged, _ := askDaemon([]string{"logs", id}, []string{"tasks", "ps", id})
		told += out + logged
	}
	if !strings.Contains(told, u.project) || holdsTrace([]byte(told), byValue, forHost) || strings.Contains(told, "echo busy") {
		t.Errorf("the daemon knows a secret or the command, or nothing of the container:\n%s", told)
	}
	requireNoTrace(u, []string{ownDaemon.Dir, u.koloniHome}, byValue, forHost)
	u.inside(call, "--read", socket).lacks("unix:" + socket + "\n")
}

func TestATimeOutOrAnInterruptLeavesNothingOnTheDaemon(t *testing.T) {
	needDaemon(t)
	known, u := containersBut(t, nil), newUser(t)
	const line = "setsid sleep 300 & echo busy; sleep 300"
	requireNone := func(after string) {
		if left := containersBut(t, known); len(left) > 0 && !within(promptly, func() bool { return !anyRuns(left) }) {
			t.Fatalf("after %s, some of %q run", after, left)
		}
		eventually(t, "its containers are removed", func() bool { return len(containersBut(t, known)) == 0 })
	}
	u.inside(line, "--timeout", "2s").exits(wire.ExitTimedOut)
	requireNone("a time-out")
	run := u.start(u.command(binary, "run", "--", "bash", "-c", line))
	run.await("busy")
	run.signal(syscall.SIGTERM)
	run.wait()
	requireNone("an interrupt")
}

func TestAKilledControllerLeavesNothingOnTheDaemon(t *testing.T) {
	needDaemon(t)
	other := newUser(t)
	spared := other.start(other.command(binary, "run", "--", "bash", "-c", pause+"echo spared"))
	eventually(t, "another's command runs", func() bool { return other.exists("paused") })
	known, u := containersBut(t, nil), newUser(t)
	withGoCache(u)
	requirePrompt(t, "the end of its containers", func() time.Duration {
		c := u.up()
		c.agentGranted(wire.Grants{Cache: []string{"go"}}).busyWith("trap '' HUP TERM")
		its := containersBut(t, known)
		if !anyRuns(its) {
			t.Fatalf("none of %q runs", its)
		}
		began := time.Now()
		c.signal(syscall.SIGKILL)
		eventually(t, "none of its containers runs", func() bool { return !anyRuns(containersBut(t, known)) })
		return time.Since(began)
	})
	u.up()
	eventually(t, "the next start has cleared the rest", func() bool {
		return len(containersBut(t, known)) == 0 && u.sh("grep -F $KOLONI_HOME /proc/mounts; ls $KOLONI_HOME/state/daemon").stdout == ""
	})
	other.sh("mkdir resume").ok()
	spared.wait().ok().prints("spared\n")
}

func TestARestartedDaemonFailsAtMostTheCommandsInFlight(t *testing.T) {
	needDaemon(t)
	u := newUser(t)
	a := u.up().newAgent()
	inFlight := a.send(unseen("echo home > ~/note; echo once >> runs; " + pause + "echo survived"))
	eventually(t, "the command runs", func() bool { return u.exists("paused") })
	must(t, ownDaemon.Restart())
	u.sh("mkdir resume").ok()
	if tested.engine == wire.EngineContainerd {
		inFlight.wait().ok().prints("survived\n") // its streams pass through the shim, which stays
	} else {
		inFlight.wait().fails().prints("").says(tested.product, "again")
	}
	a.runUnseen("cat runs ~/note").ok().prints("once\nhome\n")
}

func TestDoctorNamesTheDaemonAndWhatItLacks(t *testing.T) {
	needDaemon(t)
	report := newUser(t).koloni("doctor").ok().shows(tested.product, "ran a command", noNewMounts, "protected link", "UTF-8", "named pipe", "git's index")
	if tested.runtime == "gvisor" {
		report.shows("share their limits", "ports 80 and 443", "a socket with a path")
	}
}

func TestALinkThatChangedAsKoloniWasKilledIsPutBack(t *testing.T) {
	needDaemon(t)
	u := newUser(t)
	u.write("AGENTS.md", "mine")
	u.sh("ln -s AGENTS.md CLAUDE.md").ok()
	u.commitAll("Link")
	for _, next := range []func(){
		func() { u.inside("true", "--engine", "native").ok().says("was killed", "CLAUDE.md") },
		func() { u.up() },
	} {
		run := u.start(u.command(binary, "run", "--", "bash", "-c", "echo started; until test -e go; do sleep 0.01; done; rm go; ln -sf planted CLAUDE.md; sleep 300"))
		run.await("started")
		u.inside("true", "--engine", "native").ok().quiet()
		run.signal(syscall.SIGSTOP)
		eventually(t, "koloni has stopped", func() bool { return statusField(fmt.Sprintf("/proc/%d/status", run.cmd.Process.Pid), "State") == "T" })
		u.write("go", "")
		target := func() string { target, _ := os.Readlink(u.path("CLAUDE.md")); return target }
		eventually(t, "the link is changed", func() bool { return target() == "planted" })
		run.signal(syscall.SIGKILL)
		run.wait()
		if next(); target() != "AGENTS.md" {
			t.Fatalf("the link leads to %q", target())
		}
	}
}
