package containerd

import (
	"os"
	"path/filepath"

	containers "github.com/containerd/containerd/api/services/containers/v1"
	runtimeoptions "github.com/containerd/containerd/api/types/runtimeoptions/v1"
	"github.com/containerd/typeurl/v2"
	"github.com/google/renameio/v2"
	"github.com/opencontainers/runtime-spec/specs-go"
)

// runscConfig spells out the defaults that koloni relies on, too.
const runscConfig = `[runsc_config]
network = "none"              # gVisor's own stack, with only loopback
file-access-mounts = "shared" # what the host or another container changes is seen at once
overlay2 = "none"
host-uds = "none"
host-fifo = "none"
`

// forGVisor makes an anchor the root of a sandbox, and the others containers in it, as in a Kubernetes pod.
func (i *instance) forGVisor(spec *specs.Spec, dir string) (*containers.Container_Runtime, error) {
	const kind, sandbox = "io.kubernetes.cri.container-type", "io.kubernetes.cri.sandbox-id"
	spec.Annotations[kind] = "sandbox"
	if i.anchor != nil {
		spec.Annotations[kind], spec.Annotations[sandbox] = "container", i.anchor.id
	}
	linux := spec.Linux
	// runsc would answer EPERM for each refusal, whatever the filter says. The init loads it as it is.
	linux.Seccomp = nil
	// The sandbox has user namespaces of its own making.
	linux.Namespaces, linux.UIDMappings, linux.GIDMappings = without(linux.Namespaces, specs.UserNamespace), nil, nil
	linux.Resources = nil

	path := filepath.Join(dir, "runsc.toml")
	if _, err := os.Stat(path); err != nil {
		if err := renameio.WriteFile(path, []byte(runscConfig), 0o600); err != nil {
			return nil, err
		}
	}
	options, err := typeurl.MarshalAnyToProto(&runtimeoptions.Options{TypeUrl: gvisorShim + ".options", ConfigPath: path})
	return &containers.Container_Runtime{Name: gvisorShim, Options: options}, err
}
