package daemons

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
)

// podmanSettings keep all of Podman's state in one folder, and need no systemd.
const podmanSettings = `[containers]
default_ulimits = []
[engine]
runtime = "runc"
cgroup_manager = "cgroupfs"
events_logger = "file"
lock_type = "file"
tmp_dir = "%[1]s/tmp"
[network]
network_config_dir = "%[1]s/networks"
`

// Podman starts Podman's service. It needs root. Its Address is for DOCKER_HOST.
func Podman(flags ...string) (*Daemon, error) {
	d, err := newDaemon("podman")
	if err != nil {
		return nil, err
	}
	d.Address = "unix://" + d.Dir + "/socket"
	settings := filepath.Join(d.Dir, "containers.conf")
	if err := os.WriteFile(settings, fmt.Appendf(nil, podmanSettings, d.Dir), 0o600); err != nil {
		return nil, err
	}
	podman := append([]string{"podman", "--root", d.Dir + "/data", "--runroot", d.Dir + "/run", "--storage-driver", "overlay"}, flags...)
	// Its containers do not end with the service.
	d.tidy = func() {
		_ = d.command(slices.Concat(podman, []string{"rm", "--all", "--force", "--time", "0"})...).Run() // Stop unmounts what stays
	}
	return d.start(slices.Concat(podman, []string{"system", "service", "--time", "0", d.Address}),
		[]string{"CONTAINERS_CONF=" + settings}, func() error { return ping(d.Dir + "/socket") })
}
