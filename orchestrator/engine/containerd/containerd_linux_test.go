package containerd

import (
	"os"
	"sync"
	"testing"

	"github.com/koloni-dev/koloni/internal/testenv"
	"github.com/koloni-dev/koloni/internal/testenv/daemons"
	"github.com/koloni-dev/koloni/orchestrator/engine/daemon"
	"github.com/koloni-dev/koloni/orchestrator/engine/enginetest"
)

var (
	shared      *daemons.Daemon
	startShared = sync.OnceValue(func() (err error) {
		shared, err = daemons.Containerd()
		return err
	})
)

func TestMain(m *testing.M) {
	m.Run()
	if shared != nil {
		shared.Stop()
	}
}

func needs(t *testing.T, runtime string) {
	t.Helper()
	if os.Getuid() != 0 {
		t.Skip("containerd needs root")
	}
	testenv.Containers(t)
	testenv.Program(t, "containerd", "containerd")
	if runtime == "gvisor" {
		testenv.Program(t, "runsc", "runsc")
	}
}

func sharedRuntime(t *testing.T, runtime string) *Runtime {
	t.Helper()
	needs(t, runtime)
	if err := startShared(); err != nil {
		t.Fatal(err)
	}
	return New(Options{Address: shared.Address, Runtime: runtime})
}

var daemonLacks = []enginetest.Feature{enginetest.LiveMounts, enginetest.LinkMounts, enginetest.BareRoot}

func TestRuncConforms(t *testing.T) {
	enginetest.Run(t, daemon.New(sharedRuntime(t, "runc"), t.TempDir()), daemonLacks...)
}

func TestGVisorConforms(t *testing.T) {
	enginetest.Run(t, daemon.New(sharedRuntime(t, "gvisor"), t.TempDir()), daemonLacks...)
}
