package docker

import (
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/koloni-dev/koloni/internal/testenv"
	"github.com/koloni-dev/koloni/internal/testenv/daemons"
	"github.com/koloni-dev/koloni/orchestrator/engine/daemon"
	"github.com/koloni-dev/koloni/orchestrator/engine/enginetest"
)

// A product is a daemon that all tests share.
type product struct {
	name, program, debianPackage string
	start                        func(flags ...string) (*daemons.Daemon, error)

	starting sync.Once
	daemon   *daemons.Daemon
	err      error
}

var products = []*product{
	{name: "Docker", program: "/usr/sbin/dockerd", debianPackage: "docker.io", start: daemons.Docker},
	{name: "Podman", program: "podman", debianPackage: "podman", start: daemons.Podman},
}

func TestMain(m *testing.M) {
	m.Run()
	for _, p := range products {
		if p.daemon != nil {
			p.daemon.Stop()
		}
	}
}

// onEach runs test on both daemons at once, and beside no other test.
func onEach(t *testing.T, test func(*testing.T, *daemons.Daemon)) {
	if os.Getuid() != 0 {
		t.Skip("the daemons need root")
	}
	testenv.Containers(t)
	for _, p := range products {
		t.Run(p.name, func(t *testing.T) {
			t.Parallel()
			testenv.Program(t, p.program, p.debianPackage)
			if p.starting.Do(func() { p.daemon, p.err = p.start() }); p.err != nil {
				t.Fatal(p.err)
			}
			test(t, p.daemon)
		})
	}
}

func TestConformance(t *testing.T) {
	onEach(t, func(t *testing.T, d *daemons.Daemon) {
		run := enginetest.Run
		if strings.HasSuffix(t.Name(), "Podman") {
			run = enginetest.RunShare
		}
		run(t, daemon.New(New(Options{Host: d.Address}), t.TempDir()),
			enginetest.UserNamespace, enginetest.LiveMounts, enginetest.LinkMounts, enginetest.LiveViews, enginetest.BareRoot)
	})
}

func TestEventsAreFoundInEitherVersionOfCgroups(t *testing.T) {
	for cgroups, want := range map[string][2]string{
		"0::/system.slice/docker-abc.scope\n":                            {"/system.slice/docker-abc.scope/memory.events", "/system.slice/docker-abc.scope/pids.events"},
		"8:pids:/docker/abc\n4:memory:/docker/abc\n0::/docker/abc\n":     {"/memory/docker/abc/memory.oom_control", "/pids/docker/abc/pids.events"},
		"8:pids:/other\n4:memory:/other\n0::/user.slice/session.scope\n": {},
	} {
		if memory, pids := eventFiles(cgroups, "abc"); strings.TrimPrefix(memory, cgroupRoot) != want[0] || strings.TrimPrefix(pids, cgroupRoot) != want[1] {
			t.Errorf("%q: got %s and %s", cgroups, memory, pids)
		}
	}
}
