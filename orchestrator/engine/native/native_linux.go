// Package native is koloni's built-in engine. It needs no daemon, no root and
// no download, only Linux 5.14 or later with user namespaces allowed.
//
// This package runs in the controller, outside every namespace. It checks
// specs, manages cgroups, carries streams and works the sockets that a keeper
// makes for it; package keeper does the rest.
package native

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/koloni-dev/koloni/internal/rawfd"
	"github.com/koloni-dev/koloni/orchestrator/engine"
	"github.com/koloni-dev/koloni/orchestrator/engine/native/keeper"
)

// Engine is the native engine.
type Engine struct {
	// cgroups returns nil where koloni may not make any.
	cgroups func() *cgroupHome
	// ahead waits for the keeper that OpenAhead has started, if no Open has taken it.
	ahead atomic.Pointer[func() (*space, error)]
}

// New returns the native engine. It touches nothing until it is used.
func New() *Engine { return &Engine{cgroups: sync.OnceValue(findCgroupHome)} }

// Open starts a keeper, and does not wait for it to come up.
func (e *Engine) Open(_ context.Context, dir string) (engine.Space, error) {
	start := e.startKeeper
	if ahead := e.ahead.Swap(nil); ahead != nil {
		start = *ahead
	}
	s, err := start()
	if err != nil {
		return nil, err
	}
	s.dir = dir
	return s, nil
}

// OpenAhead starts the keeper of the next Open in the background, which touches no file. Drop ends it if none came.
func (e *Engine) OpenAhead() (drop func()) {
	start := sync.OnceValues(e.startKeeper)
	e.ahead.Store(&start)
	go start() //nolint:errcheck // Open tells of a failure
	return func() {
		if e.ahead.Swap(nil) == nil {
			return
		}
		if s, err := start(); err == nil {
			s.Close()
		}
	}
}

func (e *Engine) startKeeper() (*space, error) {
	ours, theirs, err := socketPair()
	if err != nil {
		return nil, err
	}
	keeperSocket := os.NewFile(uintptr(theirs), "keeper")
	defer keeperSocket.Close()

	s := &space{socket: ours, cgroups: newCgroupSet(e.cgroups()), views: map[string]string{}}
	s.network.Socket, s.network.Keep, s.network.Lost = s.makeSocket, s.Keep, engine.ErrLost
	uid, gid := os.Getuid(), os.Getgid()
	process := &exec.Cmd{
		Path: "/proc/self/exe",
		Args: []string{keeper.ProcessName},
		// Each init has a copy of the keeper's memory, so it is given nothing of the person's.
		Env:        []string{"GOMAXPROCS=1", keeper.CgroupsVariable + "=" + strings.Join(s.cgroups.patterns(), "\n")},
		Dir:        "/",
		ExtraFiles: []*os.File{keeperSocket},
		SysProcAttr: &syscall.SysProcAttr{
			Setsid:      true,
			Cloneflags:  unix.CLONE_NEWUSER | unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWNET,
			UidMappings: []syscall.SysProcIDMap{{ContainerID: uid, HostID: uid, Size: 1}},
			GidMappings: []syscall.SysProcIDMap{{ContainerID: gid, HostID: gid, Size: 1}},
			AmbientCaps: keeperCapabilities,
		},
	}
	if err := process.Start(); err != nil {
		ours.Close()
		return nil, explainRefusal(fmt.Errorf("make namespaces: %w", unwrapPath(err)), readKernelSetting)
	}
	s.keeper = process.Process
	go process.Wait() //nolint:errcheck // its end shows as engine.ErrLost on the next request
	return s, nil
}

// keeperCapabilities hold in the keeper's own user namespace only.
var keeperCapabilities = []uintptr{
	unix.CAP_SYS_ADMIN,                       // to mount
	unix.CAP_SYS_RESOURCE,                    // to set its namespace's quotas
	unix.CAP_NET_ADMIN,                       // to start the loopback network
	unix.CAP_SYS_CHROOT, unix.CAP_SYS_PTRACE, // to enter a running container
	unix.CAP_DAC_OVERRIDE, unix.CAP_FOWNER, unix.CAP_CHOWN, // for overlays, which act with their mounter's rights
}

func unwrapPath(err error) error {
	if pathErr, ok := err.(*os.PathError); ok { //nolint:errorlint // exec.Cmd.Start does not wrap it
		return pathErr.Err
	}
	return err
}

// socketPair returns our end, which Go polls, and the other, which blocks.
func socketPair() (ours *os.File, theirs int, err error) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, -1, fmt.Errorf("make a socket: %w", err)
	}
	return rawfd.Pollable(fds[0]), fds[1], nil
}
