package docker

import (
	"context"
	"errors"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"github.com/koloni-dev/koloni/internal/hostos"
	"github.com/koloni-dev/koloni/orchestrator/engine"
)

// createOnPodman uses Podman's own call. Its copy of Docker's passes over masked
// paths, adds its own files and variables, and reads a comma in a path as an option.
func (s *server) createOnPodman(ctx context.Context, o *order) (string, error) {
	type fields = map[string]any
	profile, err := o.seccompFile()
	if err != nil {
		return "", err
	}
	spec, limits := o.Spec, o.Spec.Linux.Resources
	private, network := fields{"nsmode": "private"}, fields{"nsmode": "none"}
	if o.anchor != nil {
		network = fields{"nsmode": "container", "value": o.anchor.id}
	}
	env := fields{}
	for _, variable := range spec.Process.Env {
		name, value, _ := strings.Cut(variable, "=")
		env[name] = value
	}
	var mounts []specs.Mount
	for _, m := range o.system {
		if m.Destination == engine.ScratchPath {
			m.Options = append(slices.Clip(m.Options), "notmpcopyup")
		}
		mounts = append(mounts, m)
	}
	var volumes []fields
	for _, b := range o.binds {
		options := slices.DeleteFunc(slices.Clone(b.Options), func(option string) bool {
			return option == "rro" || b.volume != "" && (option == "bind" || option == "rbind")
		})
		if has(b.Mount, "rro") && !has(b.Mount, "ro") {
			options = append(options, "ro")
		}
		if b.volume != "" {
			volumes = append(volumes, fields{"Name": b.volume, "Dest": b.Destination, "Options": append(options, "nocopy")})
		} else {
			mounts = append(mounts, specs.Mount{Type: "bind", Source: b.Source, Destination: b.Destination, Options: options})
		}
	}
	var created struct{ ID string }
	err = s.askPodman(ctx, http.MethodPost, "containers/create", fields{
		"name": o.name, "image": o.image, "entrypoint": spec.Process.Args, "user": o.user, "work_dir": "/", "hostname": spec.Hostname,
		"env": env, "unsetenvall": true, "httpproxy": false, "env_host": false,
		"labels": fields{ownerLabel: o.Owner}, "stop_signal": syscall.SIGKILL, "stdin": true, "remove": true, "volatile": true,
		"log_configuration": fields{"driver": "none"}, "systemd": "false", "sdnotifyMode": "ignore", "init": false,
		"manage_password": false, "use_image_hosts": true, "use_image_resolve_conf": true, "image_volume_mode": "ignore",
		"read_only_filesystem": true, "read_write_tmpfs": false, "mounts": mounts, "volumes": volumes, "mask": o.masked,
		"cap_drop": []string{"ALL"}, "cap_add": o.capabilities, "no_new_privileges": true,
		"selinux_opts": []string{"disable"}, "seccomp_profile_path": profile, "sysctl": spec.Linux.Sysctl,
		"userns": fields{"nsmode": "host"}, "netns": network, "pidns": private, "ipcns": private, "utsns": private, "cgroupns": private,
		"resource_limits": specs.LinuxResources{Memory: limits.Memory, Pids: limits.Pids}, "r_limits": podmanRlimits(o.rootless),
	}, &created)
	return created.ID, err
}

// initOnPodman makes a container's mounts and its process, which waits to be started.
func (s *server) initOnPodman(ctx context.Context, id string) error {
	return s.askPodman(ctx, http.MethodPost, "containers/"+id+"/init", nil, nil)
}

// podmanRlimits takes the place of Podman's, which it may have no right to set. The guest lowers them.
func podmanRlimits(rootless bool) []specs.POSIXRlimit {
	// A rootless Podman keeps within its own limits, which may be below koloni's. A Mac's say nothing of its virtual machine's.
	if rootless || hostos.IsMac() {
		return nil
	}
	var files, processes unix.Rlimit
	_ = errors.Join(unix.Getrlimit(unix.RLIMIT_NOFILE, &files), unix.Getrlimit(unix.RLIMIT_NPROC, &processes)) // they fail only on a bad number
	// Podman lowers its own limit to this.
	text, _ := os.ReadFile("/proc/sys/kernel/pid_max")
	if most, err := strconv.ParseUint(strings.TrimSpace(string(text)), 10, 64); err == nil {
		processes.Max = min(processes.Max, most)
	}
	return []specs.POSIXRlimit{{Type: "nofile", Soft: files.Max, Hard: files.Max}, {Type: "nproc", Soft: processes.Max, Hard: processes.Max}}
}
