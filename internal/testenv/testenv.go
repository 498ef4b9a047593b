//go:build linux

// Package testenv checks what a test needs of the machine. Something missing
// skips the test and says what to install, unless KOLONI_TEST_STRICT is set:
// CI installs everything, so there it is a failure.
package testenv

import (
	"os"
	"os/exec"
	"sync"
	"syscall"
	"testing"
)

// Missing ends the test for want of something.
func Missing(t testing.TB, format string, args ...any) {
	t.Helper()
	if os.Getenv("KOLONI_TEST_STRICT") != "" {
		t.Fatalf(format, args...)
	}
	t.Skipf(format, args...)
}

// Program returns the path of a program, which debianPackage supplies.
func Program(t testing.TB, name, debianPackage string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		Missing(t, "this test needs %s: install it (on Debian or Ubuntu, the package %s)", name, debianPackage)
	}
	return path
}

// Reftable requires a git that can keep refs in that form. Debian 12 has none, so the lack is never a failure.
func Reftable(t testing.TB) {
	t.Helper()
	if exec.Command("git", "init", "--ref-format=reftable", t.TempDir()).Run() != nil {
		t.Skip("this test needs git 2.45 or later")
	}
}

// Containers requires that this user may make namespaces and mount in them.
func Containers(t testing.TB) {
	t.Helper()
	if err := probeNamespaces(); err != nil {
		Missing(t, "this test needs user namespaces (%v): `koloni doctor` says how to allow them", err)
	}
}

var probeNamespaces = sync.OnceValue(func() error {
	probe := exec.Command("true")
	probe.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:   syscall.CLONE_NEWUSER,
		Unshareflags: syscall.CLONE_NEWNS,
		UidMappings:  []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
		GidMappings:  []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
	}
	return probe.Run()
})
