package e2e

// How the tests come to run on another engine than the native one.

import (
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/testenv"
	"github.com/koloni-dev/koloni/internal/testenv/daemons"
)

// engineVariable names the rig that every test runs on. daemonVariable tells a
// copy of this program the address of a daemon that is up already.
const engineVariable, daemonVariable = "KOLONI_TEST_ENGINE", "KOLONI_TEST_DAEMON"

// socketGroup may use Docker's socket. No account has that id.
const socketGroup = 64321

// A rig is an engine with one kind of daemon. The zero rig is the native engine.
type rig struct {
	name, engine, runtime string
	// product is what koloni calls it.
	product string
	// programs holds pairs: one that it needs, and its Debian package.
	programs []string
	start    func() (*daemons.Daemon, error)
}

var rigs = []rig{
	{"gvisor", wire.EngineContainerd, "gvisor", "with gVisor", []string{"containerd", "containerd"}, daemons.Containerd},
	{"podman", wire.EngineDocker, "", "Podman ", []string{"podman", "podman", "runc", "runc"}, func() (*daemons.Daemon, error) { return daemons.Podman() }},
	{"docker", wire.EngineDocker, "", "Docker ", []string{"docker", "docker.io"}, func() (*daemons.Daemon, error) { return daemons.Docker("--group", fmt.Sprint(socketGroup)) }},
	{"runc", wire.EngineContainerd, "runc", "with runc", []string{"containerd", "containerd", "runc", "runc"}, daemons.Containerd},
}

var (
	tested rig
	// ownDaemon is tested's, if this process started it.
	ownDaemon *daemons.Daemon
)

func provideDaemon() (err error) {
	name := os.Getenv(engineVariable)
	if name == "" {
		return nil
	}
	at := slices.IndexFunc(rigs, func(r rig) bool { return r.name == name })
	if at < 0 {
		return fmt.Errorf("%s must be docker, podman, runc or gvisor", engineVariable)
	}
	if tested = rigs[at]; os.Getenv(daemonVariable) != "" {
		return nil
	}
	if ownDaemon, err = tested.start(); err != nil {
		return err
	}
	return os.Setenv(daemonVariable, ownDaemon.Address)
}

// require ends a test unless the machine has what r needs.
func (r rig) require(t *testing.T) {
	t.Helper()
	for pair := range slices.Chunk(r.programs, 2) {
		testenv.Program(t, pair[0], pair[1])
	}
	if r.runtime == "gvisor" {
		u := newUser(t)
		u.configure(r.settings(t))
		if report := u.koloni("doctor").stdout; strings.Contains(report, "needs runsc") {
			testenv.Missing(t, "%s", report)
		}
	}
}

// warmed are the tests in which a container that waits could make a difference.
var warmed = []string{
	"TestTheDaemonLearnsNoSecretAndCannotBeReached", "TestAKilledControllerLeavesNothingOnTheDaemon", "TestARestartedDaemonFailsAtMostTheCommandsInFlight",
}

// settings go before a test's own. A daemon's container is dear, so only warmed
// tests keep one ready, and all those on runc, where it costs least.
func (r rig) settings(t *testing.T) string {
	if r.name == "" {
		return ""
	}
	warm := 0
	if r.name == "runc" || slices.Contains(warmed, t.Name()) {
		warm = 1
	}
	settings := fmt.Sprintf("engine = %q\nwarm = %d\n", r.engine, warm)
	if r.runtime != "" {
		settings += fmt.Sprintf("containerd.runtime = %q\n", r.runtime)
	}
	return settings
}

// useTestedEngine also keeps koloni from finding any daemon of the machine's own.
func (u *user) useTestedEngine() {
	u.t.Helper()
	u.env = append(u.env, "DOCKER_HOST=unix://"+u.root+"/no-docker", "CONTAINERD_ADDRESS="+u.root+"/no-containerd")
	if tested.name != "" {
		u.env = append(u.env, wire.AddressVariable(tested.engine)+"="+os.Getenv(daemonVariable))
		u.configure("")
	}
}

func nativeOnly(t *testing.T, why string) {
	t.Helper()
	if tested.name != "" {
		t.Skip("this is for the native engine: " + why)
	}
}

// noNewMounts is why an engine with a daemon stops a command that the native one protects anew. koloni doctor says the same.
const noNewMounts = "takes no new mounts"

// stoppedInstead checks, unless the engine is native, that a change to path stopped the command. It reports whether it did check.
func (o outcome) stoppedInstead(path string) bool {
	o.t.Helper()
	if tested.name != "" {
		o.fails().says(stopped, path, noNewMounts, "run the command again").lacks(marker)
	}
	return tested.name != ""
}

// requireUTF8 checks, unless the engine is native, that line is refused while a protected
// path has the byte 0xff. It then takes that out of the names of the project's files.
func (f *front) requireUTF8(line string) {
	f.t.Helper()
	if tested.name != "" {
		f.inside(line).exits(wire.ExitFailed).says("UTF-8", `\xff`).lacks(marker)
		f.sh(`LC_ALL=C find . -depth -name $'*\xff*' -execdir bash -c 'LC_ALL=C; mv "$0" "${0//$1}"' {} $'\xff' \;`).ok().quiet()
	}
}

// needDaemon skips a test unless it may do as it likes with a daemon.
func needDaemon(t *testing.T) {
	t.Helper()
	if ownDaemon == nil {
		t.Skip("TestEveryEngine runs this, as root")
	}
}

// copyOfTests prepares program, a copy of this one, to run the tests that these patterns name.
func copyOfTests(program string, patterns []string) *exec.Cmd {
	var whole []string
	for _, pattern := range patterns {
		whole = append(whole, "^Test"+strings.ReplaceAll(pattern, "/", "$/^")+"$")
	}
	cmd := exec.Command(program, "-test.v", "-test.timeout", (50 * patience).String(), "-test.run", strings.Join(whole, "|"))
	cmd.Env = append(os.Environ(), "KOLONI_TEST_BINARY="+binary, "GORACE=atexit_sleep_ms=0")
	return cmd
}

// reachableCopy puts a program where any user can run it, which is not where go test has its own.
func reachableCopy(t *testing.T, program []byte) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "koloni-copy-")
	must(t, err)
	t.Cleanup(func() { os.RemoveAll(dir) })
	must(t, os.Chmod(dir, 0o755))
	// A child that was forked meanwhile would keep the file open for writing, and so from being run.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	must(t, os.WriteFile(dir+"/koloni", program, 0o755))
	return dir + "/koloni"
}

func readSelf(t *testing.T) []byte {
	t.Helper()
	self, err := os.ReadFile("/proc/self/exe")
	must(t, err)
	return self
}

// asOrdinaryUser is for root, and a cmd whose programs anyone can reach.
func asOrdinaryUser(cmd *exec.Cmd) {
	cmd.Dir, cmd.Env = "/", append(cmd.Env, "HOME=/nonexistent", "PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin")
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: socketGroup, Gid: socketGroup}}
}

// requirePass runs a copyOfTests. A pattern that names no test, or only skipped ones, is a failure too.
func requirePass(t *testing.T, cmd *exec.Cmd, patterns []string) {
	t.Helper()
	output, err := cmd.CombinedOutput()
	printed := string(output)
	if err != nil {
		t.Fatalf("%v\n%s", err, printed)
	}
	for _, pattern := range patterns {
		ran := func(result string) bool {
			return regexp.MustCompile("--- " + result + ": Test" + pattern + "[ /]").MatchString(printed)
		}
		if !ran("PASS") && (!ran("SKIP") || os.Getenv("KOLONI_TEST_STRICT") != "") {
			t.Errorf("no test passed for %s", pattern)
		}
	}
	if t.Failed() || testing.Verbose() {
		t.Log(printed)
	}
}
