package native

import (
	"context"
	_ "embed"
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/fault"
)

// Check says how limits are kept. Whether a container starts at all shows when
// one is tried, and that error carries its cure.
func (e *Engine) Check(context.Context) []wire.Check {
	limits := wire.Check{Name: "limits", Result: wire.CheckOK}
	switch home := e.cgroups(); {
	case home == nil:
		limits.Result = wire.CheckWarning
		limits.Detail = "this user may make no cgroups, so RLIMIT_NPROC holds the number of processes, and a watchdog checks memory every 10 to 200 ms: a command can pass that limit for a moment"
		limits.Cure = "Under systemd with cgroups v2, start koloni in a scope of your own:\n  systemd-run --user --scope koloni up"
	case home.v2:
		limits.Detail = "cgroups v2, under " + home.memory
	default:
		limits.Detail = "cgroups v1, under " + strings.Join(home.dirs(), " and ")
	}
	return []wire.Check{limits}
}

// Sweep removes what an earlier run left when it was killed along with its keepers.
func (e *Engine) Sweep() {
	if home := e.cgroups(); home != nil {
		home.sweep()
	}
}

// readKernelSetting returns a sysctl's value, or "" if this kernel has no such setting.
func readKernelSetting(name string) string {
	value, _ := os.ReadFile("/proc/sys/" + strings.ReplaceAll(name, ".", "/"))
	return strings.TrimSpace(string(value))
}

// explainRefusal adds the likely cause, and its cure, to the kernel's refusal
// to make a container.
func explainRefusal(refusal error, setting func(name string) string) error {
	return fault.Unavailable.Errorf("cannot start a container (%w), so nothing was run.\n%s\n%s", refusal, cure(setting),
		"Or start Docker or Podman, which koloni then uses unless you have named an engine.")
}

func cure(setting func(name string) string) string {
	var major, minor int
	release := setting("kernel.osrelease")
	if n, _ := fmt.Sscanf(release, "%d.%d", &major, &minor); n == 2 && (major < 5 || major == 5 && minor < 14) {
		return "The native engine needs Linux 5.14 or later, and this is " + release + ". Upgrade the kernel."
	}
	for _, name := range []string{"user.max_user_namespaces", "user.max_mnt_namespaces", "user.max_pid_namespaces", "user.max_net_namespaces",
		"user.max_ipc_namespaces", "user.max_uts_namespaces", "user.max_cgroup_namespaces"} {
		if setting(name) == "0" {
			return sysctlCure(name, 15000)
		}
	}
	if name := "kernel.unprivileged_userns_clone"; setting(name) == "0" {
		return sysctlCure(name, 1)
	}
	if setting("kernel.apparmor_restrict_unprivileged_userns") == "1" {
		return appArmorCure()
	}
	return `Something around koloni forbids user namespaces or mounts in them; most often that is another container. Either:
  - run koloni outside that container, or
  - with Docker, add: --security-opt seccomp=koloni-seccomp.json --security-opt systempaths=unconfined --security-opt apparmor=unconfined
    That file is in koloni's docs, where in-a-container.md also covers Podman and Kubernetes.
  - on a plain machine, see that "sysctl user.max_user_namespaces" is well above 0, and that no security module refuses them.`
}

func sysctlCure(name string, value int) string {
	return fmt.Sprintf(`The setting %s = 0 turns off namespaces that containers need. To turn them on, now and after a restart:
  echo '%[1]s = %d' | sudo tee /etc/sysctl.d/60-koloni.conf
  sudo sysctl --system`, name, value)
}

// appArmorProfile is also what the package installs, and what the GitHub action loads.
//
//go:embed koloni.apparmor
var appArmorProfile string

func appArmorCure() string {
	binary, _ := os.Executable()
	return fmt.Sprintf(`The setting kernel.apparmor_restrict_unprivileged_userns = 1, as on Ubuntu 24.04, denies user namespaces to a program without an AppArmor profile. To give koloni one:

sudo tee /etc/apparmor.d/koloni <<'EOF'
%sEOF
sudo apparmor_parser -r /etc/apparmor.d/koloni`, strings.Replace(appArmorProfile, `"/usr/bin/koloni"`, strconv.Quote(binary), 1))
}
