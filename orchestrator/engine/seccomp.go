package engine

import (
	"slices"

	"github.com/containerd/containerd/v2/contrib/seccomp"
	"github.com/opencontainers/runtime-spec/specs-go"
)

// These are Linux's numbers, whatever system koloni itself runs on.
const (
	tiocsti = 0x5412

	afUnix, afInet, afInet6, afNetlink = 1, 2, 10, 16
)

// withSeccomp narrows containerd's allow-list, which without capabilities
// already leaves out new namespaces, mounts, keyrings, BPF and io_uring.
var withSeccomp = edit(func(spec *specs.Spec) {
	profile := seccomp.DefaultProfile(spec)
	// Only this machine's own calling convention: in 32-bit x86's, socketcall
	// hides its arguments from the filter.
	profile.Architectures = nil
	for i := range profile.Syscalls {
		profile.Syscalls[i].Names = slices.DeleteFunc(profile.Syscalls[i].Names, func(name string) bool {
			return name == "ioctl" || name == "socket" || name == "socketpair" || name == "socketcall"
		})
	}
	profile.Syscalls = slices.DeleteFunc(profile.Syscalls, func(rule specs.LinuxSyscall) bool { return len(rule.Names) == 0 })

	allow := func(name string, condition specs.LinuxSeccompArg) {
		profile.Syscalls = append(profile.Syscalls, specs.LinuxSyscall{Names: []string{name}, Action: specs.ActAllow, Args: []specs.LinuxSeccompArg{condition}})
	}
	// Other families, such as Bluetooth and vsock, can reach past a network namespace.
	for _, family := range []uint64{afUnix, afInet, afInet6, afNetlink} {
		allow("socket", specs.LinuxSeccompArg{Index: 0, Op: specs.OpEqualTo, Value: family})
	}
	allow("socketpair", specs.LinuxSeccompArg{Index: 0, Op: specs.OpEqualTo, Value: afUnix})
	// TIOCSTI types into a terminal. The kernel ignores the request's upper 32
	// bits, so "not equal" would let it through with one of those set. A spec
	// has no masked form of that test, so allow each lower bit that differs.
	for bit := uint64(1); bit < 1<<32; bit <<= 1 {
		allow("ioctl", specs.LinuxSeccompArg{Index: 1, Op: specs.OpMaskedEqual, Value: bit, ValueTwo: ^uint64(tiocsti) & bit})
	}
	spec.Linux.Seccomp = profile
})
