package docker

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/mount"

	"github.com/koloni-dev/koloni/orchestrator/engine"
)

// createOnDocker returns the new container's id.
func (s *server) createOnDocker(ctx context.Context, o *order) (string, error) {
	spec, limits := o.Spec, o.Spec.Linux.Resources
	config := &container.Config{
		Image: o.image, Entrypoint: spec.Process.Args, Env: spec.Process.Env, User: o.user, WorkingDir: "/",
		Labels: map[string]string{ownerLabel: o.Owner}, StopSignal: "SIGKILL",
		// The guest's input ends with the attachment, and the container with that.
		OpenStdin: true, StdinOnce: true, AttachStdin: true, AttachStdout: true, AttachStderr: true,
	}
	host := &container.HostConfig{
		AutoRemove: true, Init: new(false), LogConfig: container.LogConfig{Type: "none"},
		ReadonlyRootfs: true, CapDrop: []string{"ALL"}, CapAdd: o.capabilities, Sysctls: spec.Linux.Sysctl,
		// With an SELinux label, the person's files would have to be relabelled.
		SecurityOpt: []string{"no-new-privileges", "label=disable", "seccomp=" + string(o.seccomp)},
		// Under userns-remap, files would not be the person's.
		UsernsMode: "host", IpcMode: container.IPCModePrivate, CgroupnsMode: container.CgroupnsModePrivate,
		MaskedPaths: o.masked, ReadonlyPaths: append([]string{"/dev"}, spec.Linux.ReadonlyPaths...),
		Resources: container.Resources{Memory: *limits.Memory.Limit, MemorySwap: *limits.Memory.Swap, PidsLimit: limits.Pids.Limit},
	}
	if isReadOnly(o.system["/proc"]) {
		host.ReadonlyPaths = append(host.ReadonlyPaths, "/proc")
	}
	if scratch, wanted := o.system[engine.ScratchPath]; wanted {
		host.Tmpfs = map[string]string{engine.ScratchPath: strings.Join(append([]string{"exec"}, scratch.Options...), ",")}
	}
	if o.anchor != nil {
		host.NetworkMode = container.NetworkMode("container:" + o.anchor.id) // the host name comes with it
	} else {
		// Docker then makes no /etc/hosts or resolv.conf, here or for those who join.
		config.NetworkDisabled, config.Hostname, host.NetworkMode = true, spec.Hostname, "none"
	}
	for _, b := range o.binds {
		m := mount.Mount{Type: mount.TypeBind, Source: b.Source, Target: b.Destination, ReadOnly: isReadOnly(b.Mount)}
		switch {
		case b.volume != "":
			m.Type, m.Source, m.VolumeOptions = mount.TypeVolume, b.volume, &mount.VolumeOptions{NoCopy: true}
		case b.inVolume == nil: // in its own folder, Docker chooses the propagation
			m.BindOptions = &mount.BindOptions{Propagation: mount.PropagationRPrivate, NonRecursive: !has(b.Mount, "rbind")}
		}
		host.Mounts = append(host.Mounts, m)
	}
	created, err := s.ContainerCreate(ctx, config, host, nil, nil, o.name)
	return created.ID, err
}

// audit refuses a container to which the daemon's own settings have added a mount.
func (o *order) audit(found container.InspectResponse) error {
	asked := map[string]bool{}
	for _, m := range o.Spec.Mounts {
		asked[m.Destination] = true
	}
	for _, b := range o.binds {
		asked[b.Destination] = true
	}
	if at := slices.IndexFunc(found.Mounts, func(m container.MountPoint) bool { return !asked[m.Destination] }); at >= 0 {
		return fmt.Errorf("its settings add a mount at %q, which commands must not see", found.Mounts[at].Destination)
	}
	return nil
}
