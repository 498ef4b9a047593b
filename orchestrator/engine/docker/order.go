package docker

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/renameio/v2"
	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"github.com/koloni-dev/koloni/orchestrator/engine"
	"github.com/koloni-dev/koloni/orchestrator/engine/daemon"
)

// An order is a Request in the terms that Docker and Podman have in common.
type order struct {
	daemon.Request
	name, image string
	rootless    bool
	// uid and gid are the person's, inside.
	uid, gid     int
	user         string
	capabilities []string
	anchor       *instance
	binds        []binding
	// system has /proc, /dev and what lies in that, by destination.
	system  map[string]specs.Mount
	masked  []string
	seccomp []byte
}

// A binding is a bind mount, of a whole volume if that is set.
type binding struct {
	specs.Mount
	volume string
	// inVolume is set for a part of one.
	inVolume *volume
}

func has(m specs.Mount, option string) bool { return slices.Contains(m.Options, option) }
func isReadOnly(m specs.Mount) bool         { return has(m, "ro") || has(m, "rro") }

func (r *Runtime) newOrder(request daemon.Request, rootless bool) (*order, error) {
	spec := request.Spec
	o := &order{Request: request, name: newName(), image: rootName(spec.Root.Path), rootless: rootless, system: map[string]specs.Mount{}}
	o.anchor, _ = request.Anchor.(*instance)
	// A rootless daemon's root is the person.
	if !rootless {
		o.uid, o.gid = int(spec.Process.User.UID), int(spec.Process.User.GID)
	}
	o.user = fmt.Sprintf("%d:%d", o.uid, o.gid)
	// Docker lets only root keep a capability.
	if c := spec.Process.Capabilities; c != nil && len(c.Effective) > 0 {
		o.user, o.capabilities = "0:0", c.Effective
	}
	for _, m := range spec.Mounts {
		if err := r.addMount(o, m); err != nil {
			return nil, err
		}
	}
	// These are the daemons' own, and cannot be left out.
	o.masked = append(slices.Clone(spec.Linux.MaskedPaths), "/sys", "/dev/mqueue", "/run/secrets")
	if _, wanted := o.system["/dev/pts"]; !wanted {
		o.masked = append(o.masked, "/dev/pts")
	}
	var err error
	o.seccomp, err = json.Marshal(spec.Linux.Seccomp)
	return o, err
}

func newName() string { return "koloni-" + strings.ToLower(rand.Text()) }

func (r *Runtime) addMount(o *order, m specs.Mount) (err error) {
	switch m.Type + " " + m.Destination {
	case "proc /proc", "tmpfs /dev", "devpts /dev/pts", "tmpfs " + engine.ScratchPath:
		o.system[m.Destination] = m
		return nil
	}
	if m.Type != "bind" {
		return engine.Unsupported(fmt.Sprintf("a %s mount at %q", m.Type, m.Destination))
	}
	for _, option := range m.Options {
		switch option {
		case "bind", "rbind", "ro", "rro", "rw", "private", "rprivate":
		// Docker has no way to ask for these. No command gains privileges, the daemon's
		// cgroup shuts devices, and only koloni's own stand-ins are marked noexec.
		case "nosuid", "nodev", "noexec":
		default:
			return engine.Unsupported("the bind mount option " + option)
		}
	}
	b := binding{Mount: m}
	if v := r.volumeAround(m.Source); v != nil && v.source == m.Source {
		b.volume = v.name
	} else if v != nil {
		b.inVolume = v
	} else if info, statErr := os.Lstat(m.Source); statErr == nil && info.Mode()&fs.ModeDevice != 0 && has(m, "nodev") {
		b.Source, err = shutFile(o.Dir)
	}
	o.binds = append(o.binds, b)
	return err
}

// shutFile stands in for a device that must not open, as the cgroup lets a few
// through. It cannot be opened either, and is no regular file.
func shutFile(dir string) (string, error) {
	name := filepath.Join(dir, "shut")
	if err := unix.Mknod(name, unix.S_IFSOCK, 0); err != nil && !errors.Is(err, fs.ErrExist) {
		return "", &os.PathError{Op: "make", Path: name, Err: err}
	}
	return name, nil
}

// seccompFile is for Podman, which takes a profile only by its path.
func (o *order) seccompFile() (string, error) {
	name := filepath.Join(o.Dir, fmt.Sprintf("seccomp-%.16x.json", sha256.Sum256(o.seccomp)))
	if _, err := os.Lstat(name); err == nil {
		return name, nil
	}
	return name, renameio.WriteFile(name, o.seccomp, 0o600, renameio.WithTempDir(o.Dir))
}
