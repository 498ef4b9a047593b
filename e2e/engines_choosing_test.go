package e2e

import (
	"net"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/koloni-dev/koloni/api/wire"
)

const denyNamespaces = "echo 0 > /proc/sys/user/max_user_namespaces; "

// decoy listens where a daemon might, and counts who calls. It hangs up on them.
func decoy(t *testing.T) (socket string, calls *atomic.Int32) {
	dir, err := os.MkdirTemp("", "decoy") // short, for the socket's sake
	must(t, err)
	t.Cleanup(func() { os.RemoveAll(dir) })
	listener, err := net.Listen("unix", dir+"/socket")
	must(t, err)
	t.Cleanup(func() { listener.Close() })
	calls = new(atomic.Int32)
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			calls.Add(1)
			conn.Close()
		}
	}()
	return listener.Addr().String(), calls
}

func TestTheNativeEngineIsChosenWhereItWorks(t *testing.T) {
	nativeOnly(t, "the settings name another")
	t.Parallel()
	u := newUser(t)
	socket, calls := decoy(t)
	u.env = append(u.env, "DOCKER_HOST=unix://"+socket)
	u.inside("true").ok().quiet()
	u.koloni("doctor").ok().shows("the native engine ran a command")
	if w := u.up().newWorkspace(""); w.Engine != wire.EngineNative {
		t.Errorf("a new workspace has the engine %s", w.Engine)
	}
	u.koloni("status").ok().shows("native engine")
	if calls.Load() > 0 {
		t.Error("koloni called the daemon")
	}
}

func TestADaemonThatDoesNotAnswerIsNoWayRoundDeniedNamespaces(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	socket, _ := decoy(t)
	u.env = append(u.env, "DOCKER_HOST=unix://"+socket)
	u.requireCure(strings.TrimSuffix(denyNamespaces, "; "), "user.max_user_namespaces", socket)
}

func TestWithNamespacesDeniedTheDaemonIsChosenAndNamed(t *testing.T) {
	if needDaemon(t); tested.engine != wire.EngineDocker {
		t.Skip("koloni falls back on Docker and Podman alone")
	}
	u := newUser(t)
	u.write(u.koloniHome+"/config.toml", "")
	denied := func(line string) *process { return u.start(u.inOwnNamespaces(denyNamespaces + line)) }
	denied("koloni run -- touch alone").wait().ok().says("native engine cannot run here", tested.product).require(u.exists("alone"), "its file")
	denied("koloni run --engine native -- touch ran").wait().exits(wire.ExitFailed).require(!u.exists("ran"), "nothing to run")

	up := denied("exec koloni up --port 0 --no-browser --json")
	up.await("key_file")
	u.koloni("status").ok().shows("docker engine")
	u.koloni("doctor").ok().shows(tested.product, "user.max_user_namespaces")
	u.koloni("down").ok()
	up.wait().ok()
}

func TestANamedEngineThatIsMissingRunsNothing(t *testing.T) {
	nativeOnly(t, "another's daemon is there")
	t.Parallel()
	for engine, cure := range map[string]string{wire.EngineDocker: "DOCKER_HOST", wire.EngineContainerd: "containerd"} {
		t.Run(engine, func(t *testing.T) {
			bothWays(t, func(t *testing.T, u *user) {
				requirePrompt(t, "the refusal", func() time.Duration {
					began := time.Now()
					u.inside("touch ran", "--engine", engine).exits(wire.ExitFailed).says(cure)
					return time.Since(began)
				})
				u.configure("engine = '" + engine + "'")
				u.inside("touch ran").exits(wire.ExitFailed).says(cure)
				u.inside("touch ran", "-w", "w").exits(wire.ExitFailed).says(cure).require(!u.exists("ran"), "nothing to run")
				u.koloni("doctor").exits(1).shows(cure)
				u.inside("true", "--engine", "native").ok()
			})
		})
	}
	u := newUser(t)
	u.inside("touch ran", "--engine", "vm").exits(wire.ExitFailed).says("native, docker, containerd")
	u.configure("engine = 'containerd'\ncontainerd.runtime = 'kata'")
	u.inside("touch ran").exits(wire.ExitFailed).says("Kata").require(!u.exists("ran"), "nothing to run")
	u.koloni("doctor").exits(1).shows("Kata")
}

func TestANarrowerKeyChoosesNoEngineOrDaemon(t *testing.T) {
	nativeOnly(t, "it needs no daemon")
	t.Parallel()
	u := newUser(t)
	u.configure("engine = 'docker'")
	socket, calls := decoy(t)
	c := u.up()
	narrow := c.newKey("--role", "orchestrator")
	request := wire.NewWorkspace{Project: u.project, InPlace: true}
	for _, request.Engine = range []string{wire.EngineNative, wire.EngineAuto, wire.EngineContainerd} {
		requireStatus(t, errorOf(narrow.CreateWorkspace(t.Context(), request)), http.StatusForbidden, "engine")
	}

	request.Engine, request.Daemons = wire.EngineDocker, map[string]string{wire.EngineDocker: "unix://" + socket}
	for _, holder := range []*controller{c.as(narrow), c} {
		w, err := holder.person.CreateWorkspace(t.Context(), request)
		must(t, err)
		_, err = holder.person.StartTurn(t.Context(), w.ID, wire.NewTurn{})
		if isPerson := holder == c; err == nil || isPerson != (calls.Load() > 0) {
			t.Fatalf("for the page key: %t; calls to the daemon that it named: %d; %v", isPerson, calls.Load(), err)
		}
	}
}

func TestAWorkspaceKeepsItsEngine(t *testing.T) {
	nativeOnly(t, "it needs no daemon")
	t.Parallel()
	bothWays(t, func(_ *testing.T, u *user) {
		u.work("echo kept > note")
		u.inside("touch ran", "-w", "w", "--engine", "docker").exits(wire.ExitFailed).says("has the engine native")
		u.configure("engine = 'docker'")
		u.inside("true").exits(wire.ExitFailed)
		u.work("cat note; test ! -e ran").prints("kept\n")
	})
}

func TestNoRunscOfTheProjectsIsRun(t *testing.T) {
	nativeOnly(t, "it needs no daemon")
	if os.Getuid() != 0 {
		t.Skip("only root gets as far as runsc")
	}
	t.Parallel()
	u := newUser(t)
	u.configure("engine = 'containerd'\ncontainerd.runtime = 'gvisor'")
	u.write("bin/runsc", "#!/bin/sh\ntouch "+u.path("ran")+"; echo release-20260302.0\n")
	must(t, os.Chmod(u.path("bin/runsc"), 0o755))
	u.env = append(u.env, "PATH="+u.path("bin")+":/usr/bin:/bin")
	u.koloni("doctor").exits(1)
	u.up()
	u.koloni("doctor").exits(1).require(!u.exists("ran"), "it not to run")
}
