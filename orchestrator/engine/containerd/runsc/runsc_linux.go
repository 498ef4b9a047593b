// Package runsc lets containerd's usual shim run gVisor. gVisor's own shim does not
// start where root lacks CAP_SYS_RESOURCE, as on many build machines.
//
// The usual shim can call any program in place of runc, but gives it no flags, and
// expects a process for each container. So it calls koloni's binary, through a link
// whose name says that it is to pass the call on to runsc.
package runsc

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"
)

// The names of the link. Beside it is one named Program, which leads to runsc.
const (
	// ForSandbox is for the container that a sandbox starts and ends with.
	ForSandbox = "koloni-runsc-sandbox"
	// ForMember is for one that joins a sandbox.
	ForMember = "koloni-runsc-member"

	Program = "runsc"
)

func init() {
	dir, name := filepath.Split(os.Args[0])
	if name != ForSandbox && name != ForMember {
		return
	}
	if err := pass(dir+Program, os.Args[1:], name == ForMember); err != nil {
		os.Stderr.WriteString("run runsc: " + err.Error() + "\n")
		syscall.Exit(1)
	}
	syscall.Exit(0)
}

// pass takes runc's arguments: pairs of flag and value, a command, and the command's own.
func pass(runsc string, args []string, member bool) error {
	// Defaults that koloni relies on are spelled out too.
	all := slices.Concat([]string{runsc,
		"--network=none",              // gVisor's own stack, with only loopback
		"--file-access-mounts=shared", // what the host or another container changes is seen at once
		// The sandbox gets no descriptors of the host's folders. With those it could rename a
		// folder that a mount pins, and they would outlast their container.
		"--directfs=false",
		"--overlay2=none", "--host-uds=none", "--host-fifo=none",
	}, args)
	create, pidFile := slices.Index(all, "create"), slices.Index(all, "--pid-file")
	switch {
	case member && slices.Contains(args, "start"):
		return nil
	case !member || create < 0 || pidFile < 0:
		return syscall.Exec(runsc, all, os.Environ())
	}
	// A member takes its streams at its start, when the shim no longer offers them, and has no
	// process on the host. `runsc run` starts it now, and stands for it until it ends.
	all[create] = "run"
	path := all[pidFile+1]
	pid, err := syscall.ForkExec(runsc, slices.Delete(all, pidFile, pidFile+2), &syscall.ProcAttr{Env: os.Environ(), Files: []uintptr{0, 1, 2}})
	if err != nil {
		return err
	}
	return os.WriteFile(path, []byte(strconv.Itoa(pid)), 0o600)
}
