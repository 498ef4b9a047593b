// Package fence keeps a container's processes to the files that lie under its own root.
//
// One command can pass another a descriptor of a folder. When the first one's
// container ends, the kernel takes that folder's mounts apart, and all that they
// hid or froze lies open. The native engine locks its mounts together, which no
// daemon does. So Landlock allows everything under the root and nothing else, and
// a mount that has come loose lies under no root.
//
// The package takes the process over in an init function. Keep its imports few.
package fence

import (
	"os"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/koloni-dev/koloni/orchestrator/engine/landlock"
)

const role = "koloni-fence"

// Wrap returns a command that puts the fence up and then becomes args. self starts koloni's binary.
func Wrap(self, args []string) []string {
	return slices.Concat(self, []string{role, kernel()}, args)
}

// Possible reports whether this kernel has the means.
func Possible() bool { return rights() != 0 }

// ShutsSockets reports whether the fence also keeps a process from connecting to a socket by its path.
func ShutsSockets() bool { return rights()&unix.LANDLOCK_ACCESS_FS_RESOLVE_UNIX != 0 }

// rights are all that this kernel's Landlock knows of. Before its third version, it lets any file be truncated.
func rights() uint64 {
	const upTo = 2 // each right is the next bit
	switch version, _, errno := unix.RawSyscall(unix.SYS_LANDLOCK_CREATE_RULESET, 0, 0, unix.LANDLOCK_CREATE_RULESET_VERSION); {
	case errno != 0 || version < 3:
		return 0
	case version < 9:
		return upTo*unix.LANDLOCK_ACCESS_FS_TRUNCATE - 1
	}
	return upTo*unix.LANDLOCK_ACCESS_FS_RESOLVE_UNIX - 1
}

func kernel() string {
	var names unix.Utsname
	_ = unix.Uname(&names) // it never fails
	return unix.ByteSliceToString(names.Release[:]) + " " + unix.ByteSliceToString(names.Version[:])
}

func init() {
	if len(os.Args) < 4 || os.Args[1] != role || os.Getpid() != 1 {
		return
	}
	var err error
	// Containers that have a kernel of their own, as under gVisor, do not have the host's mounts.
	if Possible() || os.Args[2] == kernel() {
		err = landlock.Confine("/", rights())
	}
	if err == nil {
		err = syscall.Exec(os.Args[3], os.Args[3:], os.Environ())
	}
	os.Stderr.WriteString("koloni cannot confine a container with Landlock: " + err.Error() + "; upgrade the daemon and its runtime\n")
	unix.Exit(1)
}
