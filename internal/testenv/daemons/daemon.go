// Package daemons starts private daemons for tests and the benchmark. Each has a
// folder of its own, leaves the host's network alone, and dies with this process.
package daemons

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/moby/sys/mountinfo"
)

const patience = time.Minute

// A Daemon is a running server.
type Daemon struct {
	// Address is what its clients are given.
	Address string
	// Pid changes with Restart.
	Pid int
	// Dir holds all its files.
	Dir string

	args, env []string
	// ready returns nil once it serves.
	ready func() error
	// tidy, if set, ends what the daemon would leave running. Stop calls it first.
	tidy func()

	process *os.Process
	exited  chan struct{}
}

// newDaemon makes the folder. Its path is short, for the sake of sockets.
func newDaemon(name string) (*Daemon, error) {
	dir, err := os.MkdirTemp("/tmp", name)
	return &Daemon{Dir: dir}, err
}

// start runs args, with env added to a PATH and a home of its own, until ready succeeds.
func (d *Daemon) start(args, env []string, ready func() error) (*Daemon, error) {
	d.args, d.env, d.ready = args, env, ready
	if err := d.launch(); err != nil {
		d.Stop()
		return nil, err
	}
	return d, nil
}

// command prepares a program that runs in the daemon's surroundings.
func (d *Daemon) command(args ...string) *exec.Cmd {
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Dir, cmd.Env = d.Dir, append([]string{"PATH=" + os.Getenv("PATH") + ":/usr/sbin:/sbin", "HOME=" + d.Dir}, d.env...)
	return cmd
}

func (d *Daemon) launch() error {
	log, err := os.OpenFile(filepath.Join(d.Dir, "log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := d.command(d.args...)
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = log, log, dieWithParent()
	started, exited := make(chan error), make(chan struct{})
	go func() {
		// The signal comes when the thread that started it ends.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		defer close(exited)
		started <- cmd.Start()
		_ = cmd.Wait() // its log says why
	}()
	if err := <-started; err != nil {
		return err
	}
	d.process, d.Pid, d.exited = cmd.Process, cmd.Process.Pid, exited
	for deadline := time.After(patience); ; {
		if err = d.ready(); err == nil {
			return nil
		}
		select {
		case <-time.After(20 * time.Millisecond):
			continue
		case <-exited:
		case <-deadline:
		}
		return fmt.Errorf("%s did not come up: %w\n%s", d.args[0], err, d.Log())
	}
}

// Log returns all that it has printed.
func (d *Daemon) Log() string {
	log, _ := os.ReadFile(filepath.Join(d.Dir, "log")) // none is empty
	return string(log)
}

// Restart ends it as a service manager does, and starts it again with the same files.
func (d *Daemon) Restart() error {
	d.end()
	return d.launch()
}

// Kill ends it as a crash would. Restart brings it back.
func (d *Daemon) Kill() {
	_ = d.process.Kill() // it may have exited
	<-d.exited
	// Docker's own containerd dies with it, but until that is reaped the next Docker would wait for it.
	_ = os.Remove(d.Dir + "/run/containerd/containerd.pid")
}

func (d *Daemon) end() {
	if d.process == nil {
		return
	}
	_ = errors.Join(d.process.Signal(syscall.SIGTERM), d.process.Signal(syscall.SIGCONT)) // it may have exited
	select {
	case <-d.exited:
	case <-time.After(patience):
		_ = d.process.Kill()
		<-d.exited
	}
}

// Stop ends it and removes its files. It may be called twice.
func (d *Daemon) Stop() {
	if d.tidy != nil {
		d.tidy()
		d.tidy = nil
	}
	d.end()
	// A daemon that was killed has lost track of those that it was starting.
	for _, pid := range d.Shims("") {
		_ = syscall.Kill(pid, syscall.SIGKILL) // it may have just gone
	}
	inside := func(m *mountinfo.Info) (skip, stop bool) { return !strings.HasPrefix(m.Mountpoint, d.Dir+"/"), false }
	left, _ := mountinfo.GetMounts(inside)
	for _, m := range slices.Backward(left) {
		detach(m.Mountpoint)
	}
	// What is still mounted there is not the daemon's to lose.
	if left, err := mountinfo.GetMounts(inside); err == nil && len(left) == 0 {
		os.RemoveAll(d.Dir)
	}
}
