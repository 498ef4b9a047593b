package docker

import (
	"os"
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
		enginetest.Run(t, daemon.New(New(Options{Host: d.Address}), t.TempDir()),
			enginetest.UserNamespace, enginetest.LiveMounts, enginetest.LinkMounts, enginetest.LiveViews, enginetest.BareRoot)
	})
}
