package inside

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"strconv"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"
)

// harden guards the init against its command, which has the same user id.
func harden() error {
	// This keeps the command from tracing the init, and from opening its memory and descriptors.
	if err := unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0); err != nil {
		return fmt.Errorf("forbid tracing: %w", err)
	}
	descriptors, err := os.ReadDir("/proc/self/fd")
	if err != nil {
		return err
	}
	for _, descriptor := range descriptors {
		if fd, err := strconv.Atoi(descriptor.Name()); err == nil {
			unix.CloseOnExec(fd)
		}
	}
	_, _ = unix.Setsid() // most runtimes have done it
	reserveThreads()
	return dropSignalHandlers()
}

// reserveThreads starts all that the runtime will ever want. Later the command may have
// used up the limit on processes, and a Go program dies if it cannot have a thread.
func reserveThreads() {
	var locked, done sync.WaitGroup
	locked.Add(workers)
	for range workers {
		done.Go(func() {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			locked.Done()
			locked.Wait()
		})
	}
	done.Wait()
}

// sigaction is the kernel's struct sigaction.
type sigaction struct{ handler, flags, restorer, mask uintptr }

const (
	sigDefault, sigIgnore = 0, 1
	sigsetBytes           = 8
	lastSignal            = 64
)

func changeAction(sig unix.Signal, to, old *sigaction) error {
	if _, _, errno := unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(sig), uintptr(unsafe.Pointer(to)), uintptr(unsafe.Pointer(old)), sigsetBytes, 0, 0); errno != 0 {
		return fmt.Errorf("set the action of signal %d: %w", sig, errno)
	}
	return nil
}

// dropSignalHandlers goes behind the runtime's back, since package os/signal leaves
// it to crash on a queued SIGSEGV. The signals that the runtime handled are ignored,
// and it gives those their default action in a child. The rest get that now.
func dropSignalHandlers() error {
	var runtimes sigaction
	err := changeAction(unix.SIGSEGV, nil, &runtimes)
	return errors.Join(err, setActions(func(old sigaction) bool { return old.handler == runtimes.handler }))
}

// ignoreSignals is for once the program has started. Linux keeps a signal with
// the default action from process 1 anyway, but gVisor does not.
func ignoreSignals() error { return setActions(func(sigaction) bool { return true }) }

func setActions(ignore func(old sigaction) bool) error {
	for sig := unix.Signal(1); sig <= lastSignal; sig++ {
		if sig == unix.SIGKILL || sig == unix.SIGSTOP {
			continue
		}
		var old sigaction
		if err := changeAction(sig, nil, &old); err != nil {
			return err
		}
		action := sigaction{handler: sigDefault}
		if ignore(old) && sig != unix.SIGCHLD { // or children would leave no status
			action.handler = sigIgnore
		}
		if old.handler == action.handler {
			continue
		}
		if err := changeAction(sig, &action, nil); err != nil {
			return err
		}
	}
	return nil
}

// An oomScore is the init's oom_score_adj, which a child inherits. Its zero value does nothing.
type oomScore struct {
	file *os.File
	own  []byte
}

// openOOMScore must come before harden, after which only root can open the file.
// Where /proc is read-only there is no means, and the kernel goes by size alone.
func openOOMScore() oomScore {
	const path = "/proc/self/oom_score_adj"
	own, err := os.ReadFile(path)
	if err != nil {
		return oomScore{}
	}
	file, _ := os.OpenFile(path, os.O_WRONLY, 0)
	return oomScore{file, own}
}

func (s oomScore) raise() { _, _ = s.file.WriteAt([]byte("1000"), 0) }

func (s oomScore) restore() {
	_, _ = s.file.WriteAt(s.own, 0)
	s.file.Close()
}
