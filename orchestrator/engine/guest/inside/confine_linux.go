package inside

import (
	"fmt"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/koloni-dev/koloni/orchestrator/engine/guest/link"
	"github.com/koloni-dev/koloni/orchestrator/engine/landlock"
	"github.com/koloni-dev/koloni/orchestrator/engine/native/keeper"
)

// confine applies setup to the calling thread, from which the program will inherit it.
func confine(setup link.Setup) error {
	unix.Umask(int(setup.Umask))
	for _, limit := range setup.Rlimits {
		if err := lowerLimit(limit); err != nil {
			return fmt.Errorf("set resource limit %d: %w", limit.Resource, err)
		}
	}
	if err := unix.PthreadSigmask(unix.SIG_SETMASK, &unix.Sigset_t{}, nil); err != nil {
		return fmt.Errorf("unblock signals: %w", err)
	}
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return fmt.Errorf("forbid new privileges: %w", err)
	}
	if setup.WritesOnlyIn != "" {
		if err := confineWrites(setup.WritesOnlyIn); err != nil {
			return fmt.Errorf("allow writing only in %s: %w", setup.WritesOnlyIn, err)
		}
	}
	if err := loadFilter(setup.Seccomp); err != nil {
		return fmt.Errorf("load the seccomp filter: %w", err)
	}
	return nil
}

// lowerLimit keeps a hard limit that the runtime has set lower still.
func lowerLimit(limit link.Rlimit) error {
	var now unix.Rlimit
	if err := unix.Getrlimit(limit.Resource, &now); err != nil {
		return err
	}
	return unix.Setrlimit(limit.Resource, &unix.Rlimit{Cur: min(limit.Soft, now.Max), Max: min(limit.Hard, now.Max)})
}

// confineWrites does nothing on a kernel without Landlock.
func confineWrites(folder string) error {
	rights := keeper.WriteRights()
	if rights == 0 {
		return nil
	}
	return landlock.Confine(folder, rights)
}

func loadFilter(code []byte) error {
	filter := unix.SockFprog{Len: uint16(len(code) / unix.SizeofSockFilter), Filter: (*unix.SockFilter)(unsafe.Pointer(unsafe.SliceData(code)))}
	if _, _, errno := unix.RawSyscall(unix.SYS_PRCTL, unix.PR_SET_SECCOMP, unix.SECCOMP_MODE_FILTER, uintptr(unsafe.Pointer(&filter))); errno != 0 {
		return errno
	}
	return nil
}
