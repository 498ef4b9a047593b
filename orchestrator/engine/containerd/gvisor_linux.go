package containerd

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/containerd/containerd/api/types/runc/options"
	"github.com/containerd/typeurl/v2"
	"github.com/google/renameio/v2"
	"github.com/opencontainers/runtime-spec/specs-go"
	"google.golang.org/protobuf/types/known/anypb"

	"github.com/koloni-dev/koloni/orchestrator/engine/containerd/runsc"
)

// forGVisor makes a container with no anchor the root of a sandbox, and the others members
// of their anchor's, as in a Kubernetes pod. It returns the shim's options.
func (i *instance) forGVisor(spec *specs.Spec) (*anypb.Any, error) {
	linux := spec.Linux
	// runsc would answer EPERM for each refusal, whatever the filter says. The init loads it as it is.
	linux.Seccomp = nil
	// The sandbox has user namespaces of its own making.
	linux.Namespaces, linux.UIDMappings, linux.GIDMappings = without(linux.Namespaces, specs.UserNamespace), nil, nil
	// On a read-only mount, gVisor opens not even /dev/null for writing.
	thaw(spec, "/dev")
	spec.Mounts = withoutChannels(spec.Mounts)
	needed := sandboxLimits(linux.Resources)

	const kind, sandbox = "io.kubernetes.cri.container-type", "io.kubernetes.cri.sandbox-id"
	role := runsc.ForSandbox
	spec.Annotations[kind], linux.Resources = "sandbox", needed.resources()
	if i.isMember() {
		role = runsc.ForMember
		spec.Annotations[kind], spec.Annotations[sandbox], linux.Resources = "container", i.anchor.id, nil
		if err := i.anchor.admit(needed); err != nil {
			return nil, err
		}
	}
	return typeurl.MarshalAnyToProto(&options.Options{BinaryName: filepath.Join(containerDir(i.id), role), Root: filepath.Join(runDir, "runsc")})
}

// withoutChannels leaves out the covers of the host's sockets and named pipes. gVisor
// fails to mount on a socket, and is told to let no command open either kind.
func withoutChannels(mounts []specs.Mount) []specs.Mount {
	sources := map[string]string{} // by destination
	return slices.DeleteFunc(slices.Clone(mounts), func(m specs.Mount) bool {
		for dir := filepath.Dir(m.Destination); dir != "/"; dir = filepath.Dir(dir) {
			if source, found := sources[dir]; found {
				point, err := os.Lstat(source + m.Destination[len(dir):])
				if filepath.IsAbs(source) && err == nil && point.Mode()&(fs.ModeSocket|fs.ModeNamedPipe) != 0 {
					return true
				}
				break
			}
		}
		sources[m.Destination] = m.Source
		return false
	})
}

// Gathers implements daemon.Gatherer. Under gVisor a command can stop its init, which then
// misses the end of its input. So every command is in a sandbox that ends with the anchor.
func (r *Runtime) Gathers() bool { return r.gvisor() }

func (i *instance) isMember() bool { return i.runtime.gvisor() && i.anchor != nil }

// sandboxLimits adds what gVisor takes itself. It has up to two tasks on the host for each process inside.
func sandboxLimits(wanted *specs.LinuxResources) limits {
	const ownBytes, ownTasks = 256 << 20, 256
	return limits{*wanted.Memory.Limit + ownBytes, 2**wanted.Pids.Limit + ownTasks}
}

// admit gives a sandbox the largest limits of any member so far. The host sees no member's own processes.
func (i *instance) admit(needed limits) error {
	i.limiting.Lock()
	defer i.limiting.Unlock()
	needed = limits{max(needed.memoryBytes, i.limits.memoryBytes), max(needed.pids, i.limits.pids)}
	if needed == i.limits {
		return nil
	}
	if err := needed.apply(i.id); i.ended(0) {
		return errNoAnchor()
	} else if err != nil {
		return fmt.Errorf("limit gVisor's sandbox: %w", err)
	}
	i.limits = needed
	return nil
}

// linkRunsc makes the links that the shim calls, or mends those of a koloni that has gone.
func (r *Runtime) linkRunsc(id string) error {
	self, selfErr := os.Executable()
	// The one that started it serves for as long as it is there.
	program, err := filepath.EvalSymlinks(filepath.Join(containerDir(id), runsc.Program))
	if err != nil {
		program, err = r.findProgram(runsc.Program)
	}
	if err := errors.Join(selfErr, err, os.MkdirAll(containerDir(id), 0o700)); err != nil {
		return err
	}
	link := func(target, name string) error {
		return renameio.Symlink(target, filepath.Join(containerDir(id), name))
	}
	return errors.Join(link(program, runsc.Program), link(self, runsc.ForSandbox), link(self, runsc.ForMember))
}
