package keeper

import (
	"fmt"
	"unsafe"

	"golang.org/x/sys/unix"
)

// arenaBytes is the room for all that a zygote needs, besides the Job.
const arenaBytes = 1 << 20

// An arena is memory outside Go's heap, which a zygote keeps when it lets go of that.
type arena struct {
	memory []byte
	used   uintptr
}

func newArena() (*arena, error) {
	memory, err := unix.Mmap(-1, 0, arenaBytes+MaxJobBytes, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS|unix.MAP_NORESERVE)
	if err != nil {
		return nil, fmt.Errorf("reserve memory: %w", err)
	}
	// A huge page would have to be zeroed for every command. Not every kernel has them.
	_ = unix.Madvise(memory, unix.MADV_NOHUGEPAGE)
	return &arena{memory: memory}, nil
}

func (a *arena) free() { _ = unix.Munmap(a.memory) } // it is a whole mapping

// place copies values into the arena. They must not point into Go's heap.
func place[T any](a *arena, values ...T) []T {
	size := uintptr(len(values)) * unsafe.Sizeof(values[0])
	placed := unsafe.Slice((*T)(unsafe.Pointer(&a.memory[a.used : a.used+size : arenaBytes][0])), len(values))
	a.used += (size + wordBytes - 1) &^ (wordBytes - 1)
	copy(placed, values)
	return placed
}

// address places values, and returns where as a system call's argument.
func address[T any](a *arena, values ...T) uintptr {
	return uintptr(unsafe.Pointer(&place(a, values...)[0]))
}

// job returns the rest of the arena, so that a small Job shares a page table with it.
func (a *arena) job() *[MaxJobBytes]byte { return (*[MaxJobBytes]byte)(a.memory[a.used:]) }
