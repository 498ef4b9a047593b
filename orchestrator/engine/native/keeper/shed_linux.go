package keeper

import (
	"fmt"
	"os"
	"reflect"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A span is a range of addresses.
type span struct{ start, end uintptr }

// programEnd is above all of a program that is linked at a fixed address.
const programEnd = 1 << 32

// plainProgram reports whether all of the program lies below programEnd, as its file has it.
// The C library relocates parts of it, and has the kernel write to memory of its own.
func plainProgram() bool { return !linksC && reflect.ValueOf(needed).Pointer() < programEnd }

// ShedStart gives up the pages of code and constants that starting all of koloni has mapped.
// A keeper or a controller uses few of them, and those come back from the file.
func ShedStart() {
	if !plainProgram() {
		return
	}
	mappings, _ := os.ReadFile("/proc/self/maps") // without them, it keeps all
	for line := range strings.Lines(string(mappings)) {
		var s span
		var rights string
		if _, err := fmt.Sscanf(line, "%x-%x %s", &s.start, &s.end, &rights); err == nil && s.end < programEnd && rights[1] != 'w' {
			_, _, _ = unix.Syscall(unix.SYS_MADVISE, s.start, s.end-s.start, unix.MADV_DONTNEED)
		}
	}
}

// needed lists the memory above programEnd that a zygote must keep, leaving the
// first span for its stack. It unmaps the rest, Go's heap above all, so that
// there is less to copy and free for each container. With no spans it keeps all.
func needed(a *arena) (kept [4]span) {
	if !plainProgram() {
		return kept
	}
	start := uintptr(unsafe.Pointer(&a.memory[0]))
	arguments := uintptr(unsafe.Pointer(unsafe.StringData(os.Args[0]))) // at the top of the first stack
	return [...]span{{}, {start, start + uintptr(len(a.memory))}, {arguments, arguments + 1}, threadStorage()}
}
