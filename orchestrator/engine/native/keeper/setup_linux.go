package keeper

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A step is one system call by which an init sets itself up.
type step struct {
	number uintptr
	args   [5]uintptr
}

// A setup is the list of steps, worked out once for all of a zygote's inits.
type setup struct {
	steps []step
	names []string
	// pinned keeps what the steps point to in place until the zygote has its copy.
	pinned runtime.Pinner
}

func (s *setup) add(name string, number uintptr, args ...uintptr) {
	next := step{number: number}
	copy(next.args[:], args)
	s.steps = append(s.steps, next)
	s.names = append(s.names, name)
}

func pointer[T any](s *setup, value *T) uintptr {
	s.pinned.Pin(value)
	return uintptr(unsafe.Pointer(value))
}

func (s *setup) text(value string) uintptr { return pointer(s, &append([]byte(value), 0)[0]) }

// plan lists the steps for b. The calling thread must be in b's tree.
func (s *setup) plan(b *Blueprint) error {
	// A user namespace of its own gives each container a process count of its
	// own, and locks the tree's mounts in place.
	s.writeFile("/proc/self/uid_map", fmt.Sprintf("%d %[1]d 1", os.Getuid()))
	s.writeFile("/proc/self/gid_map", fmt.Sprintf("%d %[1]d 1", os.Getgid()))
	// Only now is the init in its cgroup, which becomes the namespace's root.
	s.add("make a cgroup namespace", unix.SYS_UNSHARE, unix.CLONE_NEWCGROUP)
	s.add("set the host name", unix.SYS_SETHOSTNAME, s.text(b.Hostname), uintptr(len(b.Hostname)))
	for _, f := range b.Fresh {
		s.mount(f.Type, f.Destination, f.Type, f.Flags, f.Data)
	}
	if err := s.protectProc(b); err != nil {
		return err
	}
	for _, limit := range b.Rlimits {
		s.add("set a resource limit", unix.SYS_PRLIMIT64, 0, uintptr(limit.Resource), pointer(s, &unix.Rlimit{Cur: limit.Soft, Max: limit.Hard}))
	}
	s.add("set the umask", unix.SYS_UMASK, uintptr(b.Umask))
	s.add("start a session", unix.SYS_SETSID)
	s.add("hear of children", unix.SYS_RT_SIGACTION, uintptr(unix.SIGCHLD), pointer(s, &sigaction{}), 0, sigsetBytes)
	s.dropPrivileges(b.Seccomp)
	return nil
}

func (s *setup) writeFile(name, content string) {
	const fd = SocketFD + 1 // the lowest that is free
	s.add("open "+name, unix.SYS_OPENAT, atCwd, s.text(name), unix.O_WRONLY)
	s.add("write "+name, unix.SYS_WRITE, fd, s.text(content), uintptr(len(content)))
	s.add("close "+name, unix.SYS_CLOSE, fd)
}

func (s *setup) mount(source, destination, kind string, flags uintptr, data string) {
	s.add("mount "+destination, unix.SYS_MOUNT, s.text(source), s.text(destination), s.text(kind), flags, s.text(data))
}

// protectProc hides and freezes those of b's paths that this kernel has.
func (s *setup) protectProc(b *Blueprint) error {
	var emptyFolder string
	for _, name := range b.Masked {
		info, err := os.Stat(name)
		switch {
		case errors.Is(err, fs.ErrNotExist):
		case err != nil:
			return err
		case !info.IsDir():
			s.mount("/dev/null", name, "", unix.MS_BIND, "")
		case emptyFolder == "":
			s.mount("tmpfs", name, "tmpfs", unix.MS_RDONLY, "")
			emptyFolder = name
		default:
			s.mount(emptyFolder, name, "", unix.MS_BIND, "")
		}
	}
	readOnly := pointer(s, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY})
	for _, name := range b.ReadOnly {
		if _, err := os.Stat(name); errors.Is(err, fs.ErrNotExist) {
			continue
		}
		s.mount(name, name, "", unix.MS_BIND|unix.MS_REC, "")
		s.add("make "+name+" read-only", unix.SYS_MOUNT_SETATTR, atCwd, s.text(name), unix.AT_RECURSIVE, readOnly, unsafe.Sizeof(unix.MountAttr{}))
	}
	return nil
}

func (s *setup) dropPrivileges(filter []byte) {
	for capability := uintptr(0); unix.Prctl(unix.PR_CAPBSET_READ, capability, 0, 0, 0) == nil; capability++ {
		s.add("drop a capability", unix.SYS_PRCTL, unix.PR_CAPBSET_DROP, capability)
	}
	s.add("drop all capabilities", unix.SYS_CAPSET,
		pointer(s, &unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}), pointer(s, &[2]unix.CapUserData{}))
	// The command has the init's user id. This keeps it from tracing the
	// init, and from opening its memory and descriptors.
	s.add("forbid tracing", unix.SYS_PRCTL, unix.PR_SET_DUMPABLE, 0)
	s.add("set no_new_privs", unix.SYS_PRCTL, unix.PR_SET_NO_NEW_PRIVS, 1)
	s.pinned.Pin(&filter[0])
	program := &unix.SockFprog{Len: uint16(len(filter) / unix.SizeofSockFilter), Filter: (*unix.SockFilter)(unsafe.Pointer(&filter[0]))}
	s.add("load the seccomp filter", unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, 0, pointer(s, program))
}
