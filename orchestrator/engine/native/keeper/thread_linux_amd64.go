package keeper

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// threadStorage returns where the calling thread keeps its goroutine's address,
// which compiled code reads again after each call to assembly.
func threadStorage() span {
	const archGetFS = 0x1003
	var base uintptr
	_, _, _ = unix.RawSyscall(unix.SYS_ARCH_PRCTL, archGetFS, uintptr(unsafe.Pointer(&base)), 0) // fails only on a bad address
	return span{base - wordBytes, base}
}
