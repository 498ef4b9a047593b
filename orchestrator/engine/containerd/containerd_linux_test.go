package containerd

import (
	"os"
	"os/exec"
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
		if _, err := exec.LookPath("containerd-shim-runsc-v1"); err != nil {
			testenv.Missing(t, "this test needs runsc and containerd-shim-runsc-v1 from one release of gVisor on the PATH")
		}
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

func TestRuncConforms(t *testing.T) {
	enginetest.Run(t, daemon.New(sharedRuntime(t, "runc"), t.TempDir()))
}

func TestGVisorConforms(t *testing.T) {
	enginetest.Run(t, daemon.New(sharedRuntime(t, "gvisor"), t.TempDir()))
}
