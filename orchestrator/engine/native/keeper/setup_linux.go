package keeper

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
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
	// beforeReady is how many steps come before the init says that it is ready.
	beforeReady int
	arena       *arena
}

func (s *setup) add(name string, number uintptr, args ...uintptr) {
	next := step{number: number}
	copy(next.args[:], args)
	s.steps = append(s.steps, next)
	s.names = append(s.names, name)
}

func (s *setup) text(value string) uintptr { return address(s.arena, append([]byte(value), 0)...) }

// plan lists the steps for b. It looks at the keeper's own /proc.
func (s *setup) plan(b *Blueprint) error {
	proc := b.Fresh[0]
	s.mount(proc.Type, proc.Destination, proc.Type, proc.Flags&^unix.MS_RDONLY, proc.Data)
	// A user namespace of its own gives each container a process count of its
	// own, and locks the tree's mounts in place.
	s.writeFile("/proc/self/uid_map", fmt.Sprintf("%d %[1]d 1", os.Getuid()))
	s.writeFile("/proc/self/gid_map", fmt.Sprintf("%d %[1]d 1", os.Getgid()))
	// The seccomp filter stops further ones too.
	s.writeFile("/proc/sys/user/max_user_namespaces", "0")
	if proc.Flags&unix.MS_RDONLY != 0 {
		s.freeze(proc.Destination)
	}
	// The next mount point is still an empty, read-only folder, and a mask made
	// of that costs less than a tmpfs.
	if err := s.protectProc(b, b.Fresh[1].Destination); err != nil {
		return err
	}
	for _, f := range b.Fresh[1:] {
		s.mount(f.Type, f.Destination, f.Type, f.Flags, f.Data)
	}
	// Only now is the init in its cgroup, which becomes the namespace's root.
	s.add("make a cgroup namespace", unix.SYS_UNSHARE, unix.CLONE_NEWCGROUP)
	s.add("set the host name", unix.SYS_SETHOSTNAME, s.text(b.Hostname), uintptr(len(b.Hostname)))
	s.add("take a name", unix.SYS_PRCTL, unix.PR_SET_NAME, s.text("koloni-init"))
	s.add("set the umask", unix.SYS_UMASK, uintptr(b.Umask))
	s.add("start a session", unix.SYS_SETSID)
	s.add("hear of children", unix.SYS_RT_SIGACTION, uintptr(unix.SIGCHLD), address(s.arena, sigaction{}), 0, sigsetBytes)
	s.dropPrivileges()
	if b.WritesOnlyIn != "" {
		s.confineWrites(b.WritesOnlyIn)
	}
	// Saying "ready" passes a descriptor, which a lower limit on those could stop.
	s.beforeReady = len(s.steps)
	for _, limit := range b.Rlimits {
		s.add("set a resource limit", unix.SYS_PRLIMIT64, 0, uintptr(limit.Resource), address(s.arena, unix.Rlimit{Cur: limit.Soft, Max: limit.Hard}))
	}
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

func (s *setup) freeze(mount string) {
	s.add("make "+mount+" read-only", unix.SYS_MOUNT_SETATTR, atCwd, s.text(mount), unix.AT_RECURSIVE,
		address(s.arena, unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY}), unsafe.Sizeof(unix.MountAttr{}))
}

// protectProc hides and freezes those of b's paths that this kernel has.
func (s *setup) protectProc(b *Blueprint, emptyFolder string) error {
	for _, name := range b.Masked {
		info, err := os.Stat(name)
		switch {
		case errors.Is(err, fs.ErrNotExist):
		case err != nil:
			return err
		case !info.IsDir():
			s.mount("/dev/null", name, "", unix.MS_BIND, "")
		default:
			s.mount(emptyFolder, name, "", unix.MS_BIND, "")
		}
	}
	for _, name := range b.ReadOnly {
		if _, err := os.Stat(name); errors.Is(err, fs.ErrNotExist) {
			continue
		}
		s.mount(name, name, "", unix.MS_BIND|unix.MS_REC, "")
		s.freeze(name)
	}
	return nil
}

// WriteRights returns the Landlock rights that confine writing, or 0 on a kernel without Landlock.
func WriteRights() uint64 {
	version, _, errno := unix.RawSyscall(unix.SYS_LANDLOCK_CREATE_RULESET, 0, 0, unix.LANDLOCK_CREATE_RULESET_VERSION)
	if errno != 0 {
		return 0
	}
	rights := uint64(unix.LANDLOCK_ACCESS_FS_WRITE_FILE)
	if version >= 2 {
		rights |= unix.LANDLOCK_ACCESS_FS_REFER // or no file could move between folders
	}
	return rights
}

// confineWrites does nothing on a kernel without Landlock. It cannot be done
// once in the zygote, because Landlock forbids all later mounts.
func (s *setup) confineWrites(folder string) {
	rights := WriteRights()
	if rights == 0 {
		return
	}
	const rulesFD, folderFD = SocketFD + 1, SocketFD + 2
	s.add("make Landlock rules", unix.SYS_LANDLOCK_CREATE_RULESET, address(s.arena, rights), unsafe.Sizeof(rights))
	s.add("open "+folder, unix.SYS_OPENAT, atCwd, s.text(folder), unix.O_PATH)
	s.add("allow writing in "+folder, unix.SYS_LANDLOCK_ADD_RULE, rulesFD, unix.LANDLOCK_RULE_PATH_BENEATH,
		address(s.arena, unix.LandlockPathBeneathAttr{Allowed_access: rights, Parent_fd: folderFD}))
	s.add("apply Landlock rules", unix.SYS_LANDLOCK_RESTRICT_SELF, rulesFD)
	s.add("close Landlock rules", unix.SYS_CLOSE_RANGE, rulesFD, folderFD)
}

func (s *setup) dropPrivileges() {
	for capability := uintptr(0); unix.Prctl(unix.PR_CAPBSET_READ, capability, 0, 0, 0) == nil; capability++ {
		s.add("drop a capability", unix.SYS_PRCTL, unix.PR_CAPBSET_DROP, capability)
	}
	s.add("drop all capabilities", unix.SYS_CAPSET,
		address(s.arena, unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}), address(s.arena, [2]unix.CapUserData{}))
	// The command has the init's user id. This keeps it from tracing the
	// init, and from opening its memory and descriptors.
	s.add("forbid tracing", unix.SYS_PRCTL, unix.PR_SET_DUMPABLE, 0)
}
