package keeper

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// An init that meets trouble exits. That ends its PID namespace, and the
// engine sees the socket close.

// becomeInit is the whole life of a container's process 1.
//
//go:nosplit
//go:norace
func (z *zygote) becomeInit() {
	z.setUp()
	z.readJob()
	z.openStreams()
	z.status = Status{}
	if pid := z.spawn(); pid < 0 {
		z.status = Status{Kind: ExecFailed, Errno: uint32(-pid)}
	} else {
		z.program = int32(pid)
	}
	if z.status.Kind != 0 {
		z.tell(SocketFD)
		exit()
	}
	// From here on only the program holds its pipes, so it can close them. A
	// terminal stays open, as the program may come back to it through /dev/tty.
	for stream := range uintptr(3) {
		if z.header().streams[stream] == 0 {
			call(unix.SYS_CLOSE, stream, 0, 0, 0)
		}
	}
	z.supervise()
	z.killLeftovers()
	z.sendReport()
	// The engine may still want to seal the container's mounts.
	for {
		if call(unix.SYS_READ, SocketFD, uintptr(unsafe.Pointer(&z.scratch)), 1, 0) <= 0 {
			exit()
		}
	}
}

// signalFD is where the init hears of SIGCHLD.
const signalFD = SocketFD + 1

//go:nosplit
//go:norace
//go:nocheckptr
func (z *zygote) setUp() {
	fds := &z.request.rights.fds
	z.scratch[0] = '0' // in a tasks file, this means the writer
	for i := range z.cgroupV1Files {
		if result := call(unix.SYS_WRITE, uintptr(fds[requestCgroups+i]), uintptr(unsafe.Pointer(&z.scratch)), 1, 0); result < 0 {
			z.status = Status{Kind: SetupFailed, Value: CloneStep, Errno: uint32(-result)}
			z.tell(uintptr(fds[requestSocket]))
			exit()
		}
	}
	for stream := range uintptr(3) {
		if call(unix.SYS_DUP3, uintptr(fds[requestStdin+stream]), stream, 0, 0) < 0 {
			exit()
		}
	}
	z.keepOnlySocket(uintptr(fds[requestSocket]))
	z.takeSteps(0, z.beforeReady)
	z.mask = 1 << (unix.SIGCHLD - 1)
	if call(unix.SYS_SIGNALFD4, ^uintptr(0), uintptr(unsafe.Pointer(&z.mask)), sigsetBytes, unix.SFD_CLOEXEC) != signalFD {
		exit()
	}
	pidfd := call(unix.SYS_PIDFD_OPEN, 1, 0, 0, 0)
	z.ready.rights.fds[0] = int32(pidfd)
	if call(unix.SYS_SENDMSG, SocketFD, uintptr(unsafe.Pointer(&z.ready.header)), 0, 0) < 0 {
		exit()
	}
	call(unix.SYS_CLOSE, uintptr(pidfd), 0, 0, 0)
	z.takeSteps(z.beforeReady, len(z.steps))
}

//go:nosplit
//go:norace
func (z *zygote) takeSteps(from, to int) {
	for i := from; i < to; i++ {
		s := &z.steps[i]
		if result := callWith(s.number, s.args[0], s.args[1], s.args[2], s.args[3], s.args[4], z.pass); result < 0 {
			z.status = Status{Kind: SetupFailed, Value: uint32(i), Errno: uint32(-result)}
			z.tell(SocketFD)
			exit()
		}
	}
}

//go:nosplit
//go:norace
//go:nocheckptr
func (z *zygote) header() *jobHeader { return (*jobHeader)(unsafe.Pointer(z.job)) }

// word returns the word at an address inside the job.
//
//go:nosplit
//go:norace
//go:nocheckptr
func (z *zygote) word(address uintptr) *uintptr {
	return (*uintptr)(unsafe.Add(unsafe.Pointer(z.job), address-uintptr(unsafe.Pointer(z.job))))
}

// readJob takes no byte beyond the job, since signals may follow it.
//
//go:nosplit
//go:norace
func (z *zygote) readJob() {
	z.header().size = wordBytes
	for have := uintptr(0); have < z.header().size; {
		want := z.header().size - have
		if call(unix.SYS_RECVFROM, SocketFD, uintptr(unsafe.Pointer(z.job))+have, want, unix.MSG_WAITALL) != int(want) {
			exit()
		}
		have += want
	}
}

//go:nosplit
//go:norace
func (z *zygote) openStreams() {
	job := z.header()
	for stream := range uintptr(3) {
		if job.streams[stream] == 0 {
			continue
		}
		call(unix.SYS_CLOSE, stream, 0, 0, 0)
		if call(unix.SYS_OPENAT, atCwd, job.streams[stream], unix.O_RDWR|unix.O_NOCTTY, 0) != int(stream) {
			exit()
		}
	}
	if job.mergeOutput && call(unix.SYS_DUP3, 1, 2, 0, 0) < 0 {
		exit()
	}
	if job.controlling && call(unix.SYS_IOCTL, 0, unix.TIOCSCTTY, 0, 0) < 0 {
		exit()
	}
}

// spawn starts the program as process 2, because process 1 would be deaf to
// signals that it has no handler for. The child runs on this stack, so this
// frame must hold nothing else.
//
//go:nosplit
//go:norace
//go:noinline
func (z *zygote) spawn() int {
	pid := vfork()
	if pid == 0 {
		z.exec()
	}
	return pid
}

// exec becomes the program, or leaves the cause in z.status, which the init shares.
//
//go:nosplit
//go:norace
//go:noinline
func (z *zygote) exec() {
	job := z.header()
	if result := call(unix.SYS_CHDIR, job.cwd, 0, 0, 0); result < 0 {
		z.status = Status{Kind: CwdFailed, Errno: uint32(-result)}
		exit()
	}
	call(unix.SYS_SETPGID, 0, 0, 0, 0)
	if job.controlling {
		z.program = int32(call(unix.SYS_GETPID, 0, 0, 0, 0))
		call(unix.SYS_IOCTL, 0, unix.TIOCSPGRP, uintptr(unsafe.Pointer(&z.program)), 0)
	}
	z.mask = 0
	call(unix.SYS_RT_SIGPROCMASK, unix.SIG_SETMASK, uintptr(unsafe.Pointer(&z.mask)), 0, sigsetBytes)

	// Only the first that exists is tried. Whatever is wrong with it, the full way will tell.
	for next := job.shortcutCandidates; *z.word(next) != 0; next += wordBytes {
		if call(unix.SYS_FACCESSAT, atCwd, *z.word(next), unix.F_OK, 0) == 0 {
			call(unix.SYS_EXECVE, *z.word(next), job.shortcut, job.env, 0)
			break
		}
	}
	args := job.shellArgs + wordBytes
	cause := unix.ENOENT
	for next := job.candidates; *z.word(next) != 0; next += wordBytes {
		errno := unix.Errno(-call(unix.SYS_EXECVE, *z.word(next), args, job.env, 0))
		if errno == unix.ENOEXEC {
			*z.word(args) = *z.word(next)
			call(unix.SYS_EXECVE, *z.word(job.shellArgs), job.shellArgs, job.env, 0)
		}
		if errno == unix.ENOENT || errno == unix.ENOTDIR {
			continue
		}
		if cause = errno; errno != unix.EACCES {
			break
		}
	}
	z.status = Status{Kind: ExecFailed, Errno: uint32(cause)}
	exit()
}

// supervise passes signals on and reaps orphans until the program has ended.
//
//go:nosplit
//go:norace
func (z *zygote) supervise() {
	z.polled[0] = unix.PollFd{Fd: SocketFD, Events: unix.POLLIN}
	z.polled[1] = unix.PollFd{Fd: signalFD, Events: unix.POLLIN}
	scratch := uintptr(unsafe.Pointer(&z.scratch))
	for {
		if result := call(unix.SYS_PPOLL, uintptr(unsafe.Pointer(&z.polled)), 2, 0, 0); result == -int(unix.EINTR) {
			continue
		} else if result < 0 {
			exit()
		}
		if z.polled[0].Revents != 0 {
			if call(unix.SYS_READ, SocketFD, scratch, 1, 0) != 1 {
				exit()
			}
			target, signal := z.program, z.scratch[0]&^ToGroup
			if z.scratch[0] == KillAll {
				target, signal = -1, byte(unix.SIGKILL)
			} else if z.scratch[0]&ToGroup != 0 {
				target = -target
			}
			call(unix.SYS_KILL, uintptr(target), uintptr(signal), 0, 0)
		}
		if z.polled[1].Revents != 0 {
			call(unix.SYS_READ, signalFD, scratch, unsafe.Sizeof(z.scratch), 0)
			if z.reap() {
				return
			}
		}
	}
}

// reap collects the children that have ended, and reports whether the program
// is one. Its wait status is then in z.status.
//
//go:nosplit
//go:norace
func (z *zygote) reap() bool {
	const stopped = 0x7f
	for {
		pid := call(unix.SYS_WAIT4, ^uintptr(0), uintptr(unsafe.Pointer(&z.status.Value)), unix.WNOHANG|unix.WUNTRACED|unix.WALL, 0)
		switch {
		case pid <= 0:
			return false
		case pid != int(z.program):
		case z.status.Value&0xff != stopped:
			return true
		default:
			z.status.Kind = Suspended
			z.tell(SocketFD)
		}
	}
}

// killLeftovers returns once the init is alone. Every other process descends
// from it, so it is alone when it has no child.
//
//go:nosplit
//go:norace
func (z *zygote) killLeftovers() {
	if call(unix.SYS_WAIT4, ^uintptr(0), 0, unix.WNOHANG|unix.WALL, 0) == -int(unix.ECHILD) {
		return
	}
	call(unix.SYS_KILL, ^uintptr(0), uintptr(unix.SIGKILL), 0, 0)
	for call(unix.SYS_WAIT4, ^uintptr(0), 0, unix.WALL, 0) != -int(unix.ECHILD) {
		z.status.Leftovers++
	}
}

// sendReport sends the exit status and the report in one write. It builds
// them over the job, which has served.
//
//go:nosplit
//go:norace
//go:nocheckptr
func (z *zygote) sendReport() {
	const statusBytes = unsafe.Sizeof(Status{})
	buffer, limit := uintptr(unsafe.Pointer(z.job)), z.header().maxReportBytes
	// The command chose what is there: a link could lead to the init's own memory.
	if fd := call(unix.SYS_OPENAT, atCwd, z.header().report, unix.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0); fd >= 0 {
		if n := call(unix.SYS_READ, uintptr(fd), buffer+statusBytes, limit+1, 0); n > 0 && uintptr(n) <= limit {
			z.status.ReportBytes = uint32(n)
		}
	}
	z.status.Kind = Exited
	*(*Status)(unsafe.Pointer(z.job)) = z.status
	call(unix.SYS_WRITE, SocketFD, buffer, statusBytes+uintptr(z.status.ReportBytes), 0)
}
