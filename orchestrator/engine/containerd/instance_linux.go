package containerd

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	tasks "github.com/containerd/containerd/api/services/tasks/v1"
	"golang.org/x/sys/unix"

	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/internal/rawfd"
	"github.com/koloni-dev/koloni/orchestrator/engine"
)

// An instance is a daemon.Instance, and a daemon.Killer.
type instance struct {
	runtime *Runtime
	id      string
	anchor  *instance
	pipes   pipes

	// pid and pidfd are of runc's process 1, of gVisor's sandbox, or of the runsc that stands for a member of one.
	pid   int
	pidfd *os.File

	limiting sync.Mutex
	limits   limits       // a sandbox's, once it has members
	struck   engine.Limit // kept for its members, who may ask after its cgroup has gone

	closing  sync.Once
	closeErr error
}

func (i *instance) Read(p []byte) (int, error)  { return i.pipes.out.Read(p) }
func (i *instance) Write(p []byte) (int, error) { return i.pipes.in.Write(p) }

// hold keeps the means to end the container without the daemon.
func (i *instance) hold(pid int) error {
	fd, err := unix.PidfdOpen(pid, 0)
	if err == nil {
		proof := "cgroup"
		if i.isMember() {
			proof = "cmdline"
		}
		if text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, proof)); bytes.Contains(text, []byte(i.id)) {
			i.pid, i.pidfd = pid, os.NewFile(uintptr(fd), "pidfd")
			return nil
		}
		unix.Close(fd)
		err = errors.New("another has its number")
	}
	return fault.Unavailable.Errorf("cannot find the process that containerd started (%w): run koloni beside containerd, not in a container of its own, on Linux 5.3 or later", err)
}

// ended waits for the process. Process 1 ends only after all others in its namespace.
func (i *instance) ended(patience time.Duration) bool {
	var ready int
	err := rawfd.With(i.pidfd, func(fd int) (err error) {
		for err = unix.EINTR; errors.Is(err, unix.EINTR); {
			ready, err = unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, int(patience.Milliseconds()))
		}
		return err
	})
	return err != nil || ready > 0
}

func (i *instance) openNetwork() (*os.File, error) {
	network, err := os.Open(fmt.Sprintf("/proc/%d/ns/net", i.pid))
	// While it lives, its number has not gone to another.
	if err != nil || i.ended(0) {
		network.Close()
		return nil, errNoAnchor()
	}
	return network, nil
}

func (i *instance) Kill() bool {
	if i.pidfd == nil {
		return false
	}
	if i.isMember() {
		// Its init exits at the end of input, unless the command has stopped it.
		i.pipes.in.Close()
		return i.ended(2 * time.Second)
	}
	return rawfd.With(i.pidfd, func(fd int) error {
		if err := unix.PidfdSendSignal(fd, unix.SIGKILL, nil, 0); !errors.Is(err, unix.ESRCH) {
			return err
		}
		return nil
	}) == nil && i.ended(i.runtime.patience)
}

func (i *instance) Struck() engine.Limit {
	if i.isMember() {
		limit := i.anchor.Struck()
		if limit != "" {
			i.anchor.Kill() // gVisor is not sound after that, and later commands would be blamed
		}
		return limit
	}
	i.limiting.Lock()
	defer i.limiting.Unlock()
	if i.struck == "" {
		i.struck = struck(i.id)
	}
	return i.struck
}

func (i *instance) Trouble() error {
	if said := i.pipes.lastWords(); said != "" {
		return fmt.Errorf("%w: it said %q", engine.ErrLost, said)
	}
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	exit, err := i.runtime.tasks.Wait(ctx, &tasks.WaitRequest{ContainerID: i.id})
	if err != nil {
		return fmt.Errorf("%w: its streams ended, and containerd at %s cannot say why (%w): see its log", engine.ErrLost, i.runtime.address, err)
	}
	return fmt.Errorf("%w: containerd says that it ended with status %d", engine.ErrLost, exit.ExitStatus)
}

func (i *instance) Close() error {
	i.closing.Do(func() {
		if i.pipes.close(); !i.isMember() {
			i.Kill()
		}
		i.closeErr = i.runtime.removeOrKeep(i.id, i.pidfd != nil && i.ended(0))
		// A command that has stopped its init must not run on because the daemon is away.
		if i.closeErr != nil && i.isMember() && i.pidfd != nil && !i.ended(2*time.Second) {
			i.anchor.Kill()
		}
		i.pidfd.Close()
	})
	return i.closeErr
}
