package native

import (
	"errors"
	"fmt"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// Refusal returns why this user may make no containers, with the cure, or nil.
// It makes the namespaces and mounts in them, and starts no program.
func Refusal() error {
	_, err := syscall.ForkExec("", nil, &syscall.ProcAttr{Sys: &syscall.SysProcAttr{
		Cloneflags:   unix.CLONE_NEWUSER,
		Unshareflags: unix.CLONE_NEWNS,
		UidMappings:  []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
		GidMappings:  []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
	}})
	// The first is as far as it can get. The others are no refusal, and must not move work to another engine.
	if errors.Is(err, syscall.ENOENT) || errors.Is(err, syscall.EAGAIN) || errors.Is(err, syscall.ENOMEM) {
		return nil
	}
	return explainRefusal(fmt.Errorf("make namespaces: %w", err), readKernelSetting)
}
