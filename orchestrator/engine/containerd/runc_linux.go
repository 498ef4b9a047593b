package containerd

import (
	"fmt"
	"os"
	"slices"

	"github.com/opencontainers/runtime-spec/specs-go"
)

// forRunc puts the container in its anchor's network. The file, if there is one,
// must stay open until the task has been created.
func (i *instance) forRunc(spec *specs.Spec) (*os.File, error) {
	// In a user namespace runc mounts the host's own devices, whose modes root needs no capability
	// to change. Read-only stops that, and not writes. Masks are made of /dev/null afterwards.
	spec.Linux.ReadonlyPaths = append(slices.Clip(spec.Linux.ReadonlyPaths), "/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty")
	if len(spec.Linux.Sysctl) > 0 {
		freezeProcLater(spec)
	}
	if i.anchor == nil {
		return nil, nil
	}
	network, err := i.anchor.openNetwork()
	if err != nil {
		return nil, err
	}
	// A path with the anchor's process id could come to mean another process, in the host's network.
	path := fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), network.Fd())
	spec.Linux.Namespaces = append(without(spec.Linux.Namespaces, specs.NetworkNamespace), specs.LinuxNamespace{Type: specs.NetworkNamespace, Path: path})
	return network, nil
}

// freezeProcLater is for runc's sake, which sets sysctls through the container's /proc.
func freezeProcLater(spec *specs.Spec) {
	if thaw(spec, "/proc") {
		spec.Linux.ReadonlyPaths = append(slices.Clip(spec.Linux.ReadonlyPaths), "/proc")
	}
}

// thaw makes a mount writable, and reports whether it was not.
func thaw(spec *specs.Spec, destination string) bool {
	at := slices.IndexFunc(spec.Mounts, func(m specs.Mount) bool { return m.Destination == destination && slices.Contains(m.Options, "ro") })
	if at >= 0 {
		spec.Mounts = slices.Clone(spec.Mounts)
		spec.Mounts[at].Options = slices.DeleteFunc(slices.Clone(spec.Mounts[at].Options), func(option string) bool { return option == "ro" })
	}
	return at >= 0
}

func without(namespaces []specs.LinuxNamespace, kinds ...specs.LinuxNamespaceType) []specs.LinuxNamespace {
	return slices.DeleteFunc(slices.Clone(namespaces), func(n specs.LinuxNamespace) bool { return slices.Contains(kinds, n.Type) })
}
