package native

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/rawfd"
	"github.com/koloni-dev/koloni/orchestrator/engine"
	"github.com/koloni-dev/koloni/orchestrator/engine/native/keeper"
	"github.com/koloni-dev/koloni/orchestrator/engine/program"
)

// A container is the engine's end of one init.
type container struct {
	template *template
	socket   *os.File
	init     *os.File // a pidfd
	pipes    [3]int   // our ends, until Start hands them to streams
	cgroup   *cgroup  // nil where the watchdog keeps the limits

	killed     context.Context // ends when Kill is called
	markKilled context.CancelFunc

	used      bool
	streams   *program.Streams
	terminal  *os.File // its master side
	watchdog  *watchdog
	onSuspend func()

	// How far it has come: the init has its job, no other process is left, Wait has returned.
	started, emptied, ended atomic.Bool

	searching sync.Mutex // held by Made

	waiting sync.Once
	exit    engine.Exit
	waitErr error
	closing sync.Once
}

func (c *container) Start(p engine.Process) error {
	if c.used {
		return errors.New("a container runs only one process")
	}
	c.used = true
	if len(p.Args) == 0 {
		return &engine.StartError{Errno: unix.ENOENT}
	}
	job := keeper.Job{
		Candidates: program.Candidates(p.Args[0], p.Env), Args: p.Args, Env: p.Env, Cwd: p.Cwd,
		Report: engine.ReportPath, MaxReportBytes: engine.MaxReportBytes,
	}
	if job.Shortcut = p.Shortcut; len(p.Shortcut) > 0 {
		job.ShortcutCandidates = program.Candidates(p.Shortcut[0], p.Env)
	}
	var terminal *os.File
	if p.Terminal != nil {
		var err error
		if terminal, err = c.openTerminal(*p.Terminal); err != nil {
			return fmt.Errorf("open a terminal: %w", err)
		}
	}
	ends := program.Ends{Stdin: p.Stdin, Stdout: p.Stdout, Stderr: p.Stderr, OnStdinTaken: p.OnStdinTaken}
	wiring := ends.Wiring(p.Terminal)
	job.Streams, job.Controlling, job.MergeOutput = wiring.Files, wiring.Controlling, wiring.MergeOutput
	image, err := job.Encode(c.template.jobAddress)
	if errno, bad := errors.AsType[syscall.Errno](err); bad {
		terminal.Close()
		return &engine.StartError{Errno: errno}
	}
	if _, err := c.socket.Write(image); err != nil {
		terminal.Close()
		return fmt.Errorf("%w: %w", engine.ErrLost, err)
	}
	c.started.Store(true)
	c.onSuspend = p.OnSuspend
	c.terminal, c.streams = terminal, ends.Carry(wiring, c.takePipe, terminal)
	if c.cgroup == nil {
		c.watchdog = startWatchdog(c)
	}
	return nil
}

func (c *container) takePipe(stream int) *os.File {
	fd := c.pipes[stream]
	c.pipes[stream] = -1
	return rawfd.Pollable(fd)
}

func (c *container) openTerminal(want wire.Terminal) (*os.File, error) {
	root, err := c.enter(keeper.Enter{})
	if err != nil {
		return nil, err
	}
	defer unix.Close(root)
	return program.OpenTerminal(root, want)
}

func (c *container) Wait() (engine.Exit, error) {
	if c.streams == nil {
		return engine.Exit{}, errors.New("the container was not started")
	}
	c.waiting.Do(func() {
		defer c.ended.Store(true)
		c.waitErr = c.awaitEnd()
		c.emptied.Store(true)
		if c.cgroup != nil {
			c.exit.Limit = c.cgroup.struck()
		} else {
			c.exit.Limit = c.watchdog.stop(c.exit.Leftovers, c.exit.Code != 0)
		}
		if errors.Is(c.waitErr, engine.ErrLost) && (c.exit.Limit == engine.LimitMemory || c.killed.Err() != nil) {
			c.waitErr = nil
		}
		var delivered bool
		if c.exit.StdinRead, delivered = c.streams.Finish(c.killed); !delivered {
			c.exit.Code, c.exit.Signal = killedCode, unix.SIGKILL
		}
	})
	return c.exit, c.waitErr
}

const killedCode = 128 + int(unix.SIGKILL)

// awaitEnd reads the init's reports until no process is left.
func (c *container) awaitEnd() error {
	var status keeper.Status
	for {
		if _, err := io.ReadFull(c.socket, statusBytes(&status)); err != nil {
			// The init was killed. Its socket closes before the rest have gone.
			c.killInit()
			initExited(c.init, -1)
			c.exit.Code, c.exit.Signal = killedCode, unix.SIGKILL
			return fmt.Errorf("%w: something outside koloni killed it, such as the kernel for want of memory; run the command again", engine.ErrLost)
		}
		switch status.Kind {
		case keeper.Suspended:
			if c.onSuspend != nil {
				c.onSuspend()
			}
		case keeper.SetupFailed:
			return c.template.setupError(status)
		case keeper.Exited:
			c.exit.Code, c.exit.Signal = program.Ending(syscall.WaitStatus(status.Value))
			report := make([]byte, min(status.ReportBytes, engine.MaxReportBytes))
			if _, err := io.ReadFull(c.socket, report); err == nil {
				c.exit.Report = report
			}
			c.exit.Leftovers = int64(status.Leftovers)
			return nil
		default:
			return &engine.StartError{InCwd: status.Kind == keeper.CwdFailed, Errno: syscall.Errno(status.Errno)}
		}
	}
}

// initExited waits up to timeoutMS, or without end if that is negative. An
// init exits only after all else in its PID namespace.
func initExited(init *os.File, timeoutMS int) (exited bool) {
	_ = rawfd.With(init, func(fd int) error { // closed means not known
		for {
			n, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, timeoutMS)
			if exited = n > 0; !errors.Is(err, unix.EINTR) {
				return nil
			}
		}
	})
	return exited
}

func (c *container) Signal(sig syscall.Signal) error {
	if c.streams == nil || sig < 1 || sig > 64 {
		return fmt.Errorf("cannot send signal %d", sig)
	}
	request := byte(sig)
	if program.IsForGroup(sig) {
		request |= keeper.ToGroup
	}
	_, err := c.socket.Write([]byte{request})
	return err
}

func (c *container) Resize(rows, cols uint16) error {
	if c.terminal == nil {
		return errors.New("the command has no terminal")
	}
	return program.Resize(c.terminal, rows, cols)
}

func (c *container) Mount(mounts []specs.Mount) error {
	binds := make([]keeper.Mount, len(mounts))
	for i, m := range mounts {
		options, err := parseMountOptions(m)
		if err != nil {
			return err
		}
		if !options.bind {
			return errors.ErrUnsupported
		}
		binds[i] = options.bindMount(m)
	}
	root, err := c.enter(keeper.Enter{Mounts: binds})
	unix.Close(root)
	if errors.Is(err, unix.ESRCH) {
		return nil // it has ended, so nothing is left to keep out
	}
	return err
}

func (c *container) Seal() error {
	root, err := c.enter(keeper.Enter{Seal: true})
	unix.Close(root)
	return err
}

// openRoot returns the files as the container sees them.
func (c *container) openRoot() (*os.Root, error) {
	fd, err := c.enter(keeper.Enter{})
	if err != nil {
		return nil, err
	}
	defer unix.Close(fd)
	return os.OpenRoot("/proc/self/fd/" + strconv.Itoa(fd))
}

// enter changes the container's mounts, and returns its root folder.
func (c *container) enter(changes keeper.Enter) (root int, err error) {
	root = -1
	err = rawfd.With(c.init, func(pidfd int) (err error) {
		_, root, err = c.template.space.call(keeper.Request{Enter: &changes}, pidfd)
		return err
	})
	return root, err
}

func (c *container) Kill() {
	c.markKilled()
	if !c.started.Load() {
		c.killInit()
		return
	}
	// The init is asked to do it, so that the container can still be sealed.
	_ = rawfd.With(c.socket, func(fd int) error { // failing that, the init is killed
		return unix.Send(fd, []byte{keeper.KillAll}, unix.MSG_DONTWAIT|unix.MSG_NOSIGNAL)
	})
	time.AfterFunc(initPatience, func() {
		if !c.emptied.Load() {
			c.killInit()
		}
	})
}

// initPatience is how long an init has to kill its container's processes.
const initPatience = 200 * time.Millisecond

func (c *container) killInit() {
	// It fails only if the init has gone already.
	_ = rawfd.With(c.init, func(pidfd int) error { return unix.PidfdSendSignal(pidfd, unix.SIGKILL, nil, 0) })
}

func (c *container) Close() error {
	c.closing.Do(func() {
		if c.streams != nil && !c.ended.Load() {
			c.Kill()
			_, _ = c.Wait() // its result was Wait's to give
		}
		c.socket.Close() // at which an idle init exits
		for _, fd := range c.pipes {
			if fd >= 0 {
				unix.Close(fd)
			}
		}
		if c.cgroup != nil {
			c.template.space.cgroups.give(c.cgroup, c.init)
		} else {
			c.init.Close()
		}
	})
	return nil
}
