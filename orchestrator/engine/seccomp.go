package engine

import (
	_ "embed"
	"encoding/json"
	"slices"

	"github.com/containerd/containerd/v2/contrib/seccomp"
	"github.com/containerd/containerd/v2/pkg/oci"
	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/koloni-dev/koloni/internal/hostos"
)

// These are Linux's numbers, whatever system koloni itself runs on.
const (
	eopnotsupp = 95

	tiocsti = 0x5412
	// The requests that reserve space, such as FS_IOC_RESVSP, pass data in and have
	// the type 'X'. That type has a bit which terminals' 'T' lacks.
	iocIn, iocTypeXBit = 1 << 30, ('X' &^ 'T') << 8

	afUnix, afInet, afInet6, afNetlink = 1, 2, 10, 16

	sockTypeMask, sockStream, sockSeqpacket = 0xf, 1, 5

	fDupfd, fGetfd, fSetfd, fGetfl, fSetfl, fGetlk, fSetlk, fSetlkw = 0, 1, 2, 3, 4, 5, 6, 7
	fOfdGetlk, fOfdSetlk, fOfdSetlkw                                = 36, 37, 38
	fDupfdCloexec, fSetpipeSz, fGetpipeSz, fAddSeals, fGetSeals     = 1030, 1031, 1032, 1033, 1034
)

// withSeccomp narrows containerd's allow-list, which without capabilities
// already leaves out new namespaces, mounts, keyrings, BPF and io_uring.
func withSeccomp(s Sandbox) oci.SpecOpts {
	return edit(func(spec *specs.Spec) {
		f := filter{allowList(spec)}
		// Only this machine's own calling convention: in 32-bit x86's, socketcall
		// hides its arguments from the filter.
		f.Architectures = nil
		f.refuse("ioctl", "socket", "socketpair", "socketcall")
		if s.FileBytes > 0 {
			f.refuseReserving()
		} else {
			f.allowRequests(0)
		}
		if s.Aloof {
			f.allowOnlyPairs()
			f.ignoreLocks()
		} else {
			f.allowSockets()
		}
		spec.Linux.Seccomp = f.LinuxSeccomp
	})
}

// savedAllowList is containerd's for amd64, which has all of arm64's calls too. A test keeps it current.
//
//go:embed allowlist.json
var savedAllowList []byte

// allowList is containerd's, whose package has none on macOS.
func allowList(spec *specs.Spec) (list *specs.LinuxSeccomp) {
	if !hostos.IsMac() {
		return seccomp.DefaultProfile(spec)
	}
	_ = json.Unmarshal(savedAllowList, &list) // that test has read it
	return list
}

type filter struct{ *specs.LinuxSeccomp }

// allowRequests allows each ioctl that has none of the bits in without, except
// TIOCSTI, which types into a terminal. The kernel ignores the request's upper 32
// bits, so "not equal" would let it through with one of those set. A spec has no
// masked form of that test, so allow each lower bit that differs.
func (f filter) allowRequests(without uint64) {
	for bit := uint64(1); bit < 1<<32; bit <<= 1 {
		if bit&without == 0 {
			f.allow("ioctl", masked(1, bit|without, ^uint64(tiocsti)&bit))
		}
	}
}

// refuseReserving makes a program write to take up space. Reserving it can fill
// a disk in one call, whatever the limit on a file's size. Programs expect
// file systems that cannot reserve.
func (f filter) refuseReserving() {
	f.refuse("fallocate")
	f.answer("fallocate", eopnotsupp)
	f.allowRequests(iocIn)
	f.allow("ioctl", masked(1, iocIn|iocTypeXBit, iocIn))
}

// allowSockets leaves out other families, such as Bluetooth and vsock, which can
// reach past a network namespace.
func (f filter) allowSockets() {
	for _, family := range []uint64{afUnix, afInet, afInet6, afNetlink} {
		f.allow("socket", equal(0, family))
	}
	f.allow("socketpair", equal(0, afUnix))
}

// allowOnlyPairs keeps the connected pairs that runtimes use as pipes. One for
// datagrams could send to any address.
func (f filter) allowOnlyPairs() {
	f.refuse("bind", "connect", "listen")
	for _, kind := range []uint64{sockStream, sockSeqpacket} {
		f.allow("socketpair", equal(0, afUnix), masked(1, sockTypeMask, kind))
	}
}

// ignoreLocks refuses leases, and makes locking succeed with no effect. Both work
// on a read-only mount and would hold up other programs, but readers such as go
// and sqlite3 give up if they cannot lock.
func (f filter) ignoreLocks() {
	f.refuse("flock", "fcntl", "fcntl64")
	f.answer("flock", 0)
	for _, command := range []uint64{fDupfd, fGetfd, fSetfd, fGetfl, fSetfl, fGetlk, fOfdGetlk, fDupfdCloexec, fSetpipeSz, fGetpipeSz, fAddSeals, fGetSeals} {
		f.allow("fcntl", equal(1, command))
	}
	for _, command := range []uint64{fSetlk, fSetlkw, fOfdSetlk, fOfdSetlkw} {
		f.answer("fcntl", 0, equal(1, command))
	}
}

func (f filter) refuse(names ...string) {
	for i := range f.Syscalls {
		f.Syscalls[i].Names = slices.DeleteFunc(f.Syscalls[i].Names, func(name string) bool { return slices.Contains(names, name) })
	}
	f.Syscalls = slices.DeleteFunc(f.Syscalls, func(rule specs.LinuxSyscall) bool { return len(rule.Names) == 0 })
}

func (f filter) allow(name string, conditions ...specs.LinuxSeccompArg) {
	f.Syscalls = append(f.Syscalls, specs.LinuxSyscall{Names: []string{name}, Action: specs.ActAllow, Args: conditions})
}

// answer has a call end with errno without being made. With 0 it seems to succeed.
func (f filter) answer(name string, errno uint, conditions ...specs.LinuxSeccompArg) {
	f.Syscalls = append(f.Syscalls, specs.LinuxSyscall{Names: []string{name}, Action: specs.ActErrno, ErrnoRet: &errno, Args: conditions})
}

func equal(index uint, value uint64) specs.LinuxSeccompArg {
	return specs.LinuxSeccompArg{Index: index, Op: specs.OpEqualTo, Value: value}
}

func masked(index uint, mask, value uint64) specs.LinuxSeccompArg {
	return specs.LinuxSeccompArg{Index: index, Op: specs.OpMaskedEqual, Value: mask, ValueTwo: value}
}
