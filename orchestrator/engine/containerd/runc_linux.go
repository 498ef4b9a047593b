package containerd

import (
	"fmt"
	"os"
	"slices"

	containers "github.com/containerd/containerd/api/services/containers/v1"
	"github.com/opencontainers/runtime-spec/specs-go"
)

// forRunc puts the container in its anchor's network. The file, if there is one,
// must stay open until the task has been created.
func (i *instance) forRunc(spec *specs.Spec) (*containers.Container_Runtime, *os.File, error) {
	runtime := &containers.Container_Runtime{Name: runcShim}
	if len(spec.Linux.Sysctl) > 0 {
		freezeProcLater(spec)
	}
	if i.anchor == nil {
		return runtime, nil, nil
	}
	network, err := i.anchor.openNetwork()
	if err != nil {
		return nil, nil, err
	}
	// A path with the anchor's process id could come to mean another process, in the host's network.
	path := fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), network.Fd())
	spec.Linux.Namespaces = append(without(spec.Linux.Namespaces, specs.NetworkNamespace), specs.LinuxNamespace{Type: specs.NetworkNamespace, Path: path})
	return runtime, network, nil
}

// freezeProcLater is for runc's sake, which sets sysctls through the container's /proc.
func freezeProcLater(spec *specs.Spec) {
	spec.Mounts = slices.Clone(spec.Mounts)
	for n, m := range spec.Mounts {
		if m.Type == "proc" && slices.Contains(m.Options, "ro") {
			spec.Mounts[n].Options = slices.DeleteFunc(slices.Clone(m.Options), func(option string) bool { return option == "ro" })
			spec.Linux.ReadonlyPaths = append(slices.Clip(spec.Linux.ReadonlyPaths), m.Destination)
		}
	}
}

func without(namespaces []specs.LinuxNamespace, kinds ...specs.LinuxNamespaceType) []specs.LinuxNamespace {
	return slices.DeleteFunc(slices.Clone(namespaces), func(n specs.LinuxNamespace) bool { return slices.Contains(kinds, n.Type) })
}
