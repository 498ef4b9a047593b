package keeper

import (
	"os"
	"reflect"
	"unsafe"
)

// A span is a range of addresses.
type span struct{ start, end uintptr }

// programEnd is above all of a program that is linked at a fixed address.
const programEnd = 1 << 32

// needed lists the memory above programEnd that a zygote must keep, leaving the
// first span for its stack. It unmaps the rest, Go's heap above all, so that
// there is less to copy and free for each container. With no spans it keeps all.
func needed(a *arena) (kept [4]span) {
	// The C library has the kernel write to memory of its own.
	if linksC || reflect.ValueOf(needed).Pointer() >= programEnd {
		return kept
	}
	start := uintptr(unsafe.Pointer(&a.memory[0]))
	arguments := uintptr(unsafe.Pointer(unsafe.StringData(os.Args[0]))) // at the top of the first stack
	return [...]span{{}, {start, start + uintptr(len(a.memory))}, {arguments, arguments + 1}, threadStorage()}
}
