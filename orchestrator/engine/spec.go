package engine

import (
	"context"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"syscall"

	"github.com/containerd/containerd/v2/core/containers"
	"github.com/containerd/containerd/v2/pkg/namespaces"
	"github.com/containerd/containerd/v2/pkg/oci"
	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/koloni-dev/koloni/internal/hostos"
)

// Hostname is the name of every container.
const Hostname = "koloni"

// maxOpenFiles is ample for builds, yet quick for programs that close every
// possible descriptor.
const maxOpenFiles = 65536

// A Sandbox is all that differs between koloni's containers.
type Sandbox struct {
	// Rootfs is a folder that becomes the read-only root.
	Rootfs string
	// Mounts are in the order of mounting.
	Mounts      []specs.Mount
	MemoryBytes int64
	Pids        int64
	Umask       uint32
	// FileBytes, unless 0, is the largest file that the command can write. It then
	// cannot reserve space either.
	FileBytes int64
	// Aloof keeps the command from reaching any other: it has no socket with an
	// address, and its locks hold nobody up. See also WritesOnlyIn. It has no
	// terminals either, which makes its container cheaper.
	Aloof bool
}

// WritesOnlyIn is an annotation that names the one folder in which files can be
// opened for writing. Unlike a read-only mount, that also shuts a named pipe, from
// the instant that it is made. It is a second line of defence, which an engine
// leaves out where it has no means.
const WritesOnlyIn = "dev.koloni.writes-only-in"

// ScratchPath is a folder in memory that is private to a container, and always writable.
const ScratchPath = "/dev/shm"

// Spec returns the OCI spec of the sandbox. The command runs as the person,
// with no privileges and no network beyond loopback.
func (s Sandbox) Spec(ctx context.Context) (*specs.Spec, error) {
	uid, gid := uint32(os.Getuid()), uint32(os.Getgid())
	var openFiles syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &openFiles); err != nil {
		return nil, err
	}
	// Descriptors in transit are counted for the whole user, against the
	// sender's limit. With koloni's own limit, a command could use them all up.
	mostFiles := openFiles.Max / 2
	if hostos.IsMac() { // which has no limit, unlike the virtual machine
		mostFiles = min(mostFiles, maxOpenFiles)
	}
	return oci.GenerateSpecWithPlatform(namespaces.WithNamespace(ctx, Hostname), nil, "linux/"+runtime.GOARCH, &containers.Container{},
		oci.WithRootFSPath(s.Rootfs),
		oci.WithRootFSReadonly(),
		oci.WithHostname(Hostname),
		oci.WithCgroup(""),
		oci.WithLinuxNamespace(specs.LinuxNamespace{Type: specs.CgroupNamespace}),
		oci.WithUserNamespace(
			[]specs.LinuxIDMapping{{ContainerID: uid, HostID: uid, Size: 1}},
			[]specs.LinuxIDMapping{{ContainerID: gid, HostID: gid, Size: 1}}),
		withUser(specs.User{UID: uid, GID: gid, Umask: &s.Umask}),
		oci.WithCapabilities(nil),
		oci.WithNoNewPrivileges,
		withSeccomp(s),
		withSystemMounts(s.MemoryBytes, s.Aloof),
		oci.WithMounts(s.Mounts),
		oci.WithMemoryLimit(uint64(s.MemoryBytes)),
		oci.WithMemorySwap(s.MemoryBytes),
		oci.WithPidsLimit(s.Pids),
		oci.WithRlimit(&specs.POSIXRlimit{Type: "RLIMIT_NOFILE", Soft: min(mostFiles, maxOpenFiles), Hard: mostFiles}),
		oci.WithRlimit(&specs.POSIXRlimit{Type: "RLIMIT_CORE"}),
		edit(func(spec *specs.Spec) {
			if s.FileBytes > 0 {
				spec.Process.Rlimits = append(spec.Process.Rlimits, specs.POSIXRlimit{Type: "RLIMIT_FSIZE", Soft: uint64(s.FileBytes), Hard: uint64(s.FileBytes)})
			}
			if s.Aloof {
				spec.Annotations = map[string]string{WritesOnlyIn: "/dev"}
			}
		}),
	)
}

func edit(change func(*specs.Spec)) oci.SpecOpts {
	return func(_ context.Context, _ oci.Client, _ *containers.Container, spec *specs.Spec) error {
		change(spec)
		return nil
	}
}

// withUser stands in for oci.WithUIDGID, which adds groups that an ordinary
// user's namespace cannot set.
func withUser(user specs.User) oci.SpecOpts {
	return edit(func(spec *specs.Spec) { spec.Process.User = user })
}

// withSystemMounts replaces the usual set, which has /sys and a writable /dev and /run.
func withSystemMounts(memoryBytes int64, aloof bool) oci.SpecOpts {
	return edit(func(spec *specs.Spec) {
		spec.Mounts = []specs.Mount{
			{Destination: "/proc", Type: "proc", Source: "proc", Options: []string{"nosuid", "noexec", "nodev"}},
			{Destination: "/dev", Type: "tmpfs", Source: "tmpfs", Options: []string{"ro", "nosuid", "noexec", "mode=755"}},
			{Destination: "/dev/pts", Type: "devpts", Source: "devpts", Options: []string{"nosuid", "noexec", "newinstance", "ptmxmode=0666", "mode=0620", "max=256"}},
			{Destination: ScratchPath, Type: "tmpfs", Source: "shm", Options: []string{"nosuid", "nodev", "mode=1777", fmt.Sprintf("size=%d", memoryBytes)}},
		}
		spec.Linux.MaskedPaths = slices.DeleteFunc(spec.Linux.MaskedPaths, func(path string) bool { return strings.HasPrefix(path, "/sys/") })
		// The host's kernel command line can carry a cloud machine's tokens.
		spec.Linux.MaskedPaths = append(spec.Linux.MaskedPaths, "/proc/cmdline")
		// Root owns the host's entries in /proc, and needs no capability to
		// read, write or chmod them.
		isRoot := os.Getuid() == 0
		if isRoot {
			spec.Linux.MaskedPaths = append(spec.Linux.MaskedPaths,
				"/proc/slabinfo", "/proc/vmallocinfo", "/proc/pagetypeinfo", "/proc/kpagecount", "/proc/kpageflags", "/proc/kpagecgroup")
		}
		if isRoot || aloof {
			spec.Mounts[0].Options = append(spec.Mounts[0].Options, "ro")
			spec.Linux.ReadonlyPaths = nil
		}
		if aloof {
			spec.Mounts = slices.DeleteFunc(spec.Mounts, func(m specs.Mount) bool { return m.Type == "devpts" })
		}
	})
}
