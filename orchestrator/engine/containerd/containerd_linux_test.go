package containerd

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/fault"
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
		if _, err := runscRelease(exec.LookPath); err != nil {
			testenv.Missing(t, "%v", err)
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

var daemonLacks = []enginetest.Feature{enginetest.LiveMounts, enginetest.LinkMounts, enginetest.BareRoot}

func TestRuncConforms(t *testing.T) {
	enginetest.RunShare(t, daemon.New(sharedRuntime(t, "runc"), t.TempDir()), daemonLacks...)
}

func TestGVisorConforms(t *testing.T) {
	enginetest.Run(t, daemon.New(sharedRuntime(t, "gvisor"), t.TempDir()), append(daemonLacks,
		enginetest.UserNamespace, enginetest.HostKernel, enginetest.HostPipes, enginetest.Interception, enginetest.OwnLimits)...)
}

func TestRefusals(t *testing.T) {
	missing := filepath.Join(t.TempDir(), "sock")
	type refused struct{ runtime, runsc, want string }
	cases := []refused{{"kata", "", "does not run Kata"}, {"io.containerd.kata.v2", "", "does not run Kata"}, {"io.containerd.other.v1", "", "io.containerd.other.v1"}}
	if os.Getuid() != 0 {
		cases = append(cases, refused{"runc", "", "needs root"})
	} else {
		cases = append(cases, []refused{
			{runcShim, "", missing + " cannot be reached"},
			{"gvisor", "", "the PATH has none"},
			{"gvisor", "0.0~20221219.0", "is of 20221219"},
			{"gvisor", "VERSION_MISSING", "does not tell its date"},
			{gvisorShim, "release-20260302.0", "cannot be reached"},
		}...)
	}
	for _, c := range cases {
		dir := t.TempDir()
		t.Setenv("PATH", dir)
		if c.runsc != "" {
			must(t, os.WriteFile(dir+"/runsc", []byte("#!/bin/sh\necho runsc version "+c.runsc), 0o755))
		}
		r := New(Options{Address: missing, Runtime: c.runtime})
		if _, err := r.Describe(t.Context()); !errors.Is(err, fault.Unavailable) || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%+v: got %v", c, err)
		}
		if checks := r.Check(t.Context()); len(checks) != 1 || checks[0].Result != wire.CheckFailed {
			t.Errorf("%+v: the checks are %+v", c, checks)
		}
	}
}

func TestCheckNamesWhatIsLacking(t *testing.T) {
	withEachRuntime(t, func(t *testing.T, runtime string) {
		checks := sharedRuntime(t, runtime).Check(t.Context())
		if checks[0].Result != wire.CheckOK || !strings.Contains(checks[0].Detail, shared.Address) || (len(checks) > 1) != (runtime == "gvisor") {
			t.Errorf("got %+v", checks)
		}
	})
}

// The mounts are read, since a change that got through would be to the host's own files.
func TestTheHostsDevicesAreReadOnlyUnderRunc(t *testing.T) {
	t.Parallel()
	f := enginetest.NewFixture(t, daemon.New(sharedRuntime(t, "runc"), t.TempDir()))
	_, writable := start(f, `declare -A last
		while read -r _ _ _ _ path options _; do last[$path]=$options; done </proc/self/mountinfo
		echo >/dev/null && echo writable: $(for path in "${!last[@]}"; do test -c $path && [[ ${last[$path]} = rw* ]] && echo $path; done)`, nil)
	if writable != "writable:" {
		t.Errorf("got %q", writable)
	}
}
