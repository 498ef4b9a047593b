package daemons

import (
	"syscall"
)

// None of these daemons runs on macOS.

func dieWithParent() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }

func detach(string) {}
