package engine

import (
	"os"
	"reflect"
	"slices"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/koloni-dev/koloni/internal/fault"
)

// implemented lists the fields of a spec that every engine reads. Any other that
// is set is refused, so a field of a later OCI version cannot be passed over.
var implemented = []string{
	"Version", "Hostname", "Mounts", "Annotations", "Root.Path", "Root.Readonly",
	"Process.User.UID", "Process.User.GID", "Process.User.Umask", "Process.Rlimits", "Process.NoNewPrivileges",
	"Process.Cwd", // OCI requires one; each engine.Process brings its own
	"Linux.UIDMappings", "Linux.GIDMappings", "Linux.Namespaces", "Linux.MaskedPaths", "Linux.ReadonlyPaths",
	"Linux.Resources.Devices", "Linux.Resources.Memory.Limit", "Linux.Resources.Memory.Swap", "Linux.Resources.Pids.Limit",
	"Linux.Seccomp.DefaultAction", "Linux.Seccomp.DefaultErrnoRet", "Linux.Seccomp.Syscalls",
}

var allNamespaces = []specs.LinuxNamespaceType{
	specs.UserNamespace, specs.MountNamespace, specs.PIDNamespace, specs.IPCNamespace,
	specs.UTSNamespace, specs.CgroupNamespace, specs.NetworkNamespace,
}

// Unsupported refuses a part of a spec by name.
func Unsupported(what string) error {
	return fault.Unavailable.Errorf("the engine does not implement %s: leave it out of the container's spec", what)
}

// CheckSpec refuses a spec that asks for more than a Sandbox's does.
func CheckSpec(spec *specs.Spec) error {
	if field := firstUnimplemented(reflect.ValueOf(spec).Elem(), ""); field != "" {
		return Unsupported(field)
	}
	process, linux := spec.Process, spec.Linux
	if process == nil || linux == nil || spec.Root == nil || linux.Seccomp == nil || linux.Resources == nil ||
		linux.Resources.Memory == nil || linux.Resources.Pids == nil {
		return Unsupported("a spec without Process, Root, Linux.Seccomp or limits on memory and processes")
	}
	memory, pids := linux.Resources.Memory, linux.Resources.Pids
	uid, gid := uint32(os.Getuid()), uint32(os.Getgid())
	switch {
	case !spec.Root.Readonly:
		return Unsupported("a writable Root")
	case !process.NoNewPrivileges:
		return Unsupported("a Process that may gain privileges")
	case process.User.UID != uid || process.User.GID != gid || !mapsOnly(linux.UIDMappings, uid) || !mapsOnly(linux.GIDMappings, gid):
		return Unsupported("a Process.User or id mapping other than the caller's own")
	case len(linux.Namespaces) != len(allNamespaces) || slices.ContainsFunc(allNamespaces, func(kind specs.LinuxNamespaceType) bool {
		return !slices.Contains(linux.Namespaces, specs.LinuxNamespace{Type: kind})
	}):
		return Unsupported("Linux.Namespaces other than a new one of each kind")
	// Commands cannot make device files, so those in /dev are all that they have.
	case slices.ContainsFunc(linux.Resources.Devices, func(rule specs.LinuxDeviceCgroup) bool { return rule.Allow }):
		return Unsupported("Linux.Resources.Devices that allow more")
	case memory.Limit == nil || *memory.Limit <= 0 || pids.Limit == nil || *pids.Limit <= 0:
		return Unsupported("unlimited memory or processes")
	case memory.Swap == nil || *memory.Swap != *memory.Limit:
		return Unsupported("Linux.Resources.Memory.Swap beyond the memory limit")
	}
	return nil
}

func mapsOnly(mappings []specs.LinuxIDMapping, id uint32) bool {
	return slices.Equal(mappings, []specs.LinuxIDMapping{{ContainerID: id, HostID: id, Size: 1}})
}

// firstUnimplemented names a field beneath value that is set but not read.
func firstUnimplemented(value reflect.Value, prefix string) string {
	for i := range value.NumField() {
		field := value.Field(i)
		if field.IsZero() || field.Kind() == reflect.Slice && field.Len() == 0 {
			continue
		}
		name := prefix + value.Type().Field(i).Name
		if slices.Contains(implemented, name) {
			continue
		}
		if field = reflect.Indirect(field); field.Kind() != reflect.Struct {
			return name
		}
		if inner := firstUnimplemented(field, name+"."); inner != "" {
			return inner
		}
	}
	return ""
}
