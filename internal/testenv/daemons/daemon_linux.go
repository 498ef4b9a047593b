package daemons

import "syscall"

// dieWithParent uses a signal that lets a daemon end its own helpers.
func dieWithParent() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Pdeathsig: syscall.SIGTERM, Setpgid: true}
}

func detach(mountPoint string) {
	_ = syscall.Unmount(mountPoint, syscall.MNT_DETACH) // Stop looks again
}
