package flood

import (
	"syscall"
)

// widen has no means on macOS.
func widen(syscall.Conn) {}
