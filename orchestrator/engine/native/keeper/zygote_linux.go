package keeper

import (
	"errors"
	"fmt"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// The descriptors in a request for a container, in order.
const (
	requestStdin = iota
	requestStdout
	requestStderr
	requestSocket
	requestCgroups

	maxRequestFDs = requestCgroups + 2
)

const containerNamespaces = unix.CLONE_NEWUSER | unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWIPC | unix.CLONE_NEWUTS

// cloneArgs is the kernel's struct clone_args.
type cloneArgs struct {
	flags, pidfd, childTID, parentTID, exitSignal, stack, stackSize, tls, setTID, setTIDSize, cgroup uint64
}

// sigaction is the kernel's struct sigaction. Zero is the default action.
type sigaction struct{ handler, flags, restorer, mask uintptr }

const (
	sigIgnore   = 1
	sigsetBytes = 8
	lastSignal  = 64
	atCwd       = ^uintptr(-unix.AT_FDCWD - 1)
)

// An envelope is a message with descriptors, for sendmsg and recvmsg.
type envelope struct {
	header unix.Msghdr
	vector unix.Iovec
	rights struct {
		unix.Cmsghdr
		fds [maxRequestFDs]int32
	}
	status Status
}

func (e *envelope) prepare(fds int) {
	e.vector.Base = (*byte)(unsafe.Pointer(&e.status))
	e.vector.SetLen(int(unsafe.Sizeof(e.status)))
	e.rights.Level, e.rights.Type = unix.SOL_SOCKET, unix.SCM_RIGHTS
	e.rights.SetLen(unix.CmsgLen(4 * fds))
	e.header.Iov, e.header.Iovlen = &e.vector, 1
	e.header.Control = (*byte)(unsafe.Pointer(&e.rights))
	e.header.SetControllen(unix.CmsgSpace(4 * fds))
}

// A zygote is all the memory that a zygote and its inits work with. Their
// stack cannot grow, so even scratch values are here.
type zygote struct {
	socket        uintptr
	pass          uintptr
	kept          [4]span // see needed
	pageBytes     uintptr
	steps         []step
	beforeReady   int
	cgroupV1Files int
	cgroupV2      bool
	job           *[MaxJobBytes]byte

	request, ready envelope
	clone          cloneArgs
	defaultAction  sigaction
	status         Status
	mask           uint64
	polled         [2]unix.PollFd
	scratch        [128]byte // one signalfd_siginfo
	program        int32
}

// load builds b's tree, and starts a zygote in it that serves socket. It
// needs a thread of its own.
func load(b *Blueprint, socket int) (Reply, error) {
	memory, err := newArena()
	if err != nil {
		return Reply{}, err
	}
	defer memory.free()
	s := setup{arena: memory}
	if err := s.plan(b); err != nil {
		return Reply{}, err
	}
	if err := buildTree(b.Tree); err != nil {
		return Reply{}, err
	}
	filter := unix.SockFprog{Len: uint16(len(b.Seccomp) / unix.SizeofSockFilter), Filter: (*unix.SockFilter)(unsafe.Pointer(&place(memory, b.Seccomp...)[0]))}
	z := &place(memory, zygote{
		socket: uintptr(socket), pass: uintptr(b.Pass), steps: place(memory, s.steps...), beforeReady: s.beforeReady,
		cgroupV1Files: b.CgroupV1Files, cgroupV2: b.CgroupV2,
		clone: cloneArgs{flags: containerNamespaces | unix.CLONE_INTO_CGROUP, exitSignal: uint64(unix.SIGCHLD)},
	})[0]
	z.request.prepare(maxRequestFDs)
	z.ready.prepare(1)
	z.ready.status.Kind = Ready

	// The zygote inherits these from the thread. Go's signal handlers must
	// never run in a process without Go's runtime.
	all := unix.Sigset_t{Val: [16]uint64{^uint64(0)}}
	if err := errors.Join(unix.PthreadSigmask(unix.SIG_SETMASK, &all, nil), unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0),
		unix.Prctl(unix.PR_SET_NAME, s.text("koloni-zygote"), 0, 0, 0)); err != nil {
		return Reply{}, err
	}
	z.job = memory.job()
	z.kept, z.pageBytes = needed(memory), uintptr(os.Getpagesize())
	if _, _, errno := unix.RawSyscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, 0, uintptr(unsafe.Pointer(&filter))); errno != 0 {
		return Reply{}, fmt.Errorf("load the seccomp filter: %w", errno)
	}
	if errno := z.start(); errno != 0 {
		return Reply{}, fmt.Errorf("start a zygote: %w", errno)
	}
	return Reply{JobAddress: uintptr(unsafe.Pointer(z.job)), Steps: s.names}, nil
}
