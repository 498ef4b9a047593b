package native

import (
	"crypto/rand"
	"encoding/binary"
	"fmt"
	"os"
	"path"
	"runtime"
	"slices"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"github.com/koloni-dev/koloni/mounts/pathkind"
	"github.com/koloni-dev/koloni/orchestrator/engine"
	"github.com/koloni-dev/koloni/orchestrator/engine/native/keeper"
	"github.com/koloni-dev/koloni/orchestrator/engine/program"
	"github.com/koloni-dev/koloni/orchestrator/engine/syscallfilter"
)

const readOnlyAttributes = unix.MOUNT_ATTR_RDONLY | unix.MOUNT_ATTR_NOSUID | unix.MOUNT_ATTR_NODEV

// newBlueprint reduces a spec to the keeper's terms. Limits on memory and
// processes are left to the caller.
func newBlueprint(spec *specs.Spec) (*keeper.Blueprint, error) {
	if err := engine.CheckSpec(spec); err != nil {
		return nil, err
	}
	b := &keeper.Blueprint{Hostname: spec.Hostname, Masked: spec.Linux.MaskedPaths, ReadOnly: spec.Linux.ReadonlyPaths, Umask: 0o022}
	b.WritesOnlyIn = spec.Annotations[engine.WritesOnlyIn]
	if umask := spec.Process.User.Umask; umask != nil {
		b.Umask = *umask
	}
	for _, name := range slices.Concat(b.Masked, b.ReadOnly) {
		if !strings.HasPrefix(name, "/proc/") {
			return nil, engine.Unsupported("a masked or read-only path outside /proc, such as " + name)
		}
	}
	for _, limit := range spec.Process.Rlimits {
		number, known := program.RlimitNumber(limit.Type)
		if !known {
			return nil, engine.Unsupported(limit.Type)
		}
		b.Rlimits = append(b.Rlimits, keeper.Rlimit{Resource: number, Soft: limit.Soft, Hard: limit.Hard})
	}
	var err error
	if b.Tree, err = showRootfs(spec.Root.Path, "/", spec.Mounts); err != nil {
		return nil, fmt.Errorf("read the image: %w", err)
	}
	for _, m := range spec.Mounts {
		if err := addMount(b, m); err != nil {
			return nil, err
		}
	}
	if len(b.Fresh) < 2 || b.Fresh[0].Type != "proc" {
		return nil, engine.Unsupported("mounts that do not start with /proc and go on to /dev/pts or /dev/shm")
	}
	// The kernel compiles a filter each time one is loaded, which would be a sixth
	// of a container's cost. So the zygote loads it once, and containers inherit
	// it. The calls that make a container must then get through, and do so by
	// showing a random number that only the zygote and its inits hold. A
	// command that had it would gain nothing: without capabilities, and with no
	// user namespaces left to it, the kernel refuses it the same calls.
	_ = binary.Read(rand.Reader, binary.NativeEndian, &b.Pass) // never fails
	b.Seccomp, err = syscallfilter.Compile(spec.Linux.Seccomp, runtime.GOARCH, syscallfilter.Pass{Calls: keeper.SetupCalls, Number: b.Pass})
	return b, err
}

// showRootfs lists the mounts that show the folder dir of rootfs. The root is
// a tmpfs, so that mount points need not be made in an image that others share.
// For the same reason a folder that lacks one is shown entry by entry.
func showRootfs(rootfs, dir string, mounts []specs.Mount) ([]keeper.Mount, error) {
	entries, err := os.ReadDir(rootfs + dir)
	if err != nil {
		return nil, err
	}
	var tree []keeper.Mount
	for _, entry := range entries {
		name := path.Join(dir, entry.Name())
		shown := keeper.Mount{Source: keeper.Path(rootfs + name), Destination: keeper.Path(name), Recursive: true, Attributes: readOnlyAttributes}
		var inner []keeper.Mount
		switch {
		case slices.ContainsFunc(mounts, func(m specs.Mount) bool { return m.Destination == name }):
			continue
		case entry.Type() == os.ModeSymlink:
			var target string
			target, err = os.Readlink(rootfs + name)
			shown = keeper.Mount{Kind: keeper.Link, Source: keeper.Path(target), Destination: shown.Destination}
		case entry.IsDir() && lacksMountPoint(rootfs, name, mounts):
			shown = keeper.Mount{Kind: keeper.Folder, Destination: shown.Destination}
			inner, err = showRootfs(rootfs, name, mounts)
		}
		if err != nil {
			return nil, err
		}
		tree = append(append(tree, shown), inner...)
	}
	return tree, nil
}

func lacksMountPoint(rootfs, dir string, mounts []specs.Mount) bool {
	return slices.ContainsFunc(mounts, func(m specs.Mount) bool {
		if !strings.HasPrefix(m.Destination, dir+"/") {
			return false
		}
		_, err := os.Lstat(rootfs + m.Destination)
		return err != nil
	})
}

// mountOptions are a spec's options, sorted into kinds.
type mountOptions struct {
	bind, recursive bool
	attributes      uint64
	data            []string
}

func parseMountOptions(m specs.Mount) (mountOptions, error) {
	parsed := mountOptions{bind: m.Type == "bind"}
	if len(m.UIDMappings)+len(m.GIDMappings) > 0 || !path.IsAbs(m.Destination) || path.Clean(m.Destination) != m.Destination {
		return parsed, engine.Unsupported(fmt.Sprintf("a mount with id mappings or an unclean path, such as %q", m.Destination))
	}
	for _, option := range m.Options {
		switch option {
		case "bind":
			parsed.bind = true
		case "rbind":
			parsed.bind, parsed.recursive = true, true
		case "ro", "rro":
			parsed.attributes |= unix.MOUNT_ATTR_RDONLY
		case "nosuid":
			parsed.attributes |= unix.MOUNT_ATTR_NOSUID
		case "nodev":
			parsed.attributes |= unix.MOUNT_ATTR_NODEV
		case "noexec":
			parsed.attributes |= unix.MOUNT_ATTR_NOEXEC
		case "rw", "private", "rprivate":
		default:
			if !strings.Contains(option, "=") && option != "newinstance" {
				return parsed, engine.Unsupported("the mount option " + option)
			}
			parsed.data = append(parsed.data, option)
		}
	}
	if parsed.bind && len(parsed.data) > 0 {
		return parsed, engine.Unsupported("the bind mount option " + parsed.data[0])
	}
	return parsed, nil
}

func (o mountOptions) bindMount(m specs.Mount) keeper.Mount {
	return keeper.Mount{Source: keeper.Path(m.Source), Destination: keeper.Path(m.Destination), Recursive: o.recursive, Attributes: o.attributes}
}

// addMount puts m in the shared tree, unless containers could then see each
// other through it.
func addMount(b *keeper.Blueprint, m specs.Mount) error {
	options, err := parseMountOptions(m)
	if err != nil {
		return err
	}
	for _, fresh := range b.Fresh {
		if pathkind.Within(m.Destination, fresh.Destination) {
			return engine.Unsupported(fmt.Sprintf("a mount inside %s, such as %q", fresh.Destination, m.Destination))
		}
	}
	destination := keeper.Path(m.Destination)
	switch {
	case options.bind:
		b.Tree = append(b.Tree, options.bindMount(m))
		return nil
	case m.Type == "tmpfs" && options.attributes&unix.MOUNT_ATTR_RDONLY != 0:
		tmpfs := keeper.Mount{Kind: keeper.Tmpfs, Destination: destination, Attributes: options.attributes, Options: options.data}
		if m.Destination != "/dev" {
			b.Tree = append(b.Tree, tmpfs)
			return nil
		}
		// The kernel mounts a /proc only in a namespace that has a whole one.
		// The keeper's goes beneath /dev, which is locked in place. Beneath the
		// container's own it would show once the container had ended, to
		// another that had been passed a descriptor of the root.
		b.Tree = append(append(b.Tree, keeper.Mount{Source: "/proc", Destination: "/dev/proc"}, tmpfs), defaultDevices()...)
		return nil
	case m.Type == "proc" && m.Destination == "/proc", m.Type == "tmpfs" && m.Destination != "/dev", m.Type == "devpts":
		b.Tree = append(b.Tree, keeper.Mount{Kind: keeper.Folder, Destination: destination})
	default:
		return engine.Unsupported(fmt.Sprintf("a %s mount like that at %q", m.Type, m.Destination))
	}
	// These four attributes have the same bits as mount(2)'s flags.
	b.Fresh = append(b.Fresh, keeper.Filesystem{Type: m.Type, Destination: m.Destination, Flags: uintptr(options.attributes), Data: strings.Join(options.data, ",")})
	return nil
}

// defaultDevices are those that OCI gives every Linux container. They are the
// host's own files, so they are read-only: that stops chmod, and not writes.
func defaultDevices() []keeper.Mount {
	var mounts []keeper.Mount
	for _, name := range []keeper.Path{"null", "zero", "full", "random", "urandom", "tty"} {
		mounts = append(mounts, keeper.Mount{Source: "/dev/" + name, Destination: "/dev/" + name, Attributes: unix.MOUNT_ATTR_RDONLY | unix.MOUNT_ATTR_NOSUID})
	}
	for _, link := range [][2]keeper.Path{
		{"ptmx", "pts/ptmx"}, {"fd", "/proc/self/fd"},
		{"stdin", "/proc/self/fd/0"}, {"stdout", "/proc/self/fd/1"}, {"stderr", "/proc/self/fd/2"},
	} {
		mounts = append(mounts, keeper.Mount{Kind: keeper.Link, Destination: "/dev/" + link[0], Source: link[1]})
	}
	return mounts
}
