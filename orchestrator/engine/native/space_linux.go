package native

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"github.com/moby/sys/mountinfo"
	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/internal/rawfd"
	"github.com/koloni-dev/koloni/mounts/pathkind"
	"github.com/koloni-dev/koloni/orchestrator/engine"
	"github.com/koloni-dev/koloni/orchestrator/engine/native/keeper"
	"github.com/koloni-dev/koloni/orchestrator/engine/netns"
	"github.com/koloni-dev/koloni/orchestrator/engine/overlay"
)

// keeperPatience is how long a keeper may take over anything before it counts as lost.
const keeperPatience = 30 * time.Second

// A space is the engine's end of one keeper.
type space struct {
	dir     string
	cgroups *cgroupSet
	keeper  *os.Process
	network netns.Network

	calling sync.Mutex // the keeper takes one request at a time
	socket  *os.File

	viewing sync.Mutex
	views   map[string]string // by the host's folder
	layers  []*overlay.Layer
}

// A keeperError is a request that a sound keeper could not carry out.
type keeperError struct {
	message string
	errno   syscall.Errno
}

func (e keeperError) Error() string { return e.message }
func (e keeperError) Unwrap() error { return e.errno }

// call returns the keeper's reply, and the descriptor that came with it or -1.
func (s *space) call(request keeper.Request, fds ...int) (reply keeper.Reply, fd int, err error) {
	s.calling.Lock()
	defer s.calling.Unlock()
	_ = s.socket.SetDeadline(time.Now().Add(keeperPatience)) // if it is closed, Send says so
	if err = keeper.Send(s.socket, request, fds...); err == nil {
		fd, err = keeper.Receive(s.socket, &reply)
	}
	if err != nil {
		_ = s.keeper.Kill() // a late reply must not answer the next request
		return reply, -1, fmt.Errorf("%w: its keeper does not answer: %w", engine.ErrLost, err)
	}
	if reply.Error != "" {
		err = keeperError{reply.Error, reply.Errno}
		// A filter or a security module may let namespaces be made, and refuse a later step.
		if reply.Unfit || request.Load != nil && reply.Errno == syscall.EPERM {
			err = explainRefusal(err, readKernelSetting)
		}
		return reply, -1, err
	}
	return reply, fd, nil
}

func (s *space) Load(_ context.Context, spec *specs.Spec) (engine.Template, error) {
	blueprint, err := newBlueprint(spec)
	if err != nil {
		return nil, err
	}
	t := &template{space: s, limits: limits{memoryBytes: *spec.Linux.Resources.Memory.Limit, pids: *spec.Linux.Resources.Pids.Limit}}
	s.cgroups.configure(blueprint, t.limits)

	var zygoteSocket int
	if t.socket, zygoteSocket, err = socketPair(); err != nil {
		return nil, err
	}
	defer unix.Close(zygoteSocket)
	reply, _, err := s.call(keeper.Request{Load: blueprint}, zygoteSocket)
	if err != nil {
		t.socket.Close()
		return nil, err
	}
	t.jobAddress, t.steps = reply.JobAddress, reply.Steps
	return t, nil
}

func (s *space) Network() engine.Network { return &s.network }

// makeSocket has the keeper make one. The user who owns a namespace has every
// capability there, so all else can be done from outside.
func (s *space) makeSocket(family, kind, protocol int) (*os.File, error) {
	_, fd, err := s.call(keeper.Request{Socket: &keeper.Socket{Family: family, Type: kind, Protocol: protocol}})
	if err != nil {
		return nil, err
	}
	if fd < 0 {
		return nil, tooManyFiles()
	}
	return os.NewFile(uintptr(fd), "socket"), nil
}

func (s *space) CopyOnWrite(_ context.Context, dir string) (string, error) {
	s.viewing.Lock()
	defer s.viewing.Unlock()
	if merged, made := s.views[dir]; made {
		_, _, err := s.call(keeper.Request{Overlay: &keeper.Overlay{Merged: keeper.Path(merged)}})
		return merged, err
	}
	claimed, err := overlay.Claim(s.dir, dir)
	if err != nil {
		return "", fmt.Errorf("make room for changes to %q: %w", dir, err)
	}
	defer claimed.Mounted.Close()
	s.layers = append(s.layers, claimed)
	layer := claimed.Dir
	// A volatile overlay leaves a mark, in folders that it shuts, and will not mount with that there.
	for _, shut := range []string{"work", "work/incompat", "work/incompat/volatile"} {
		_ = os.Chmod(filepath.Join(layer, "work", shut), 0o700) // missing the first time
	}
	if err := os.RemoveAll(layer + "/work/work/incompat"); err != nil {
		return "", err
	}
	view := keeper.Overlay{Lower: keeper.Path(dir), Upper: keeper.Path(layer + "/upper"), Work: keeper.Path(layer + "/work"), Merged: keeper.Path(layer + "/merged")}
	if _, _, err := s.call(keeper.Request{Overlay: &view}); errors.Is(err, engine.ErrLost) {
		return "", err
	} else if err != nil {
		return "", explainOverlay(dir, err)
	}
	s.views[dir] = string(view.Merged)
	return s.views[dir], s.Keep(claimed.Mounted)
}

func explainOverlay(dir string, err error) error {
	inside, _ := mountinfo.GetMounts(func(m *mountinfo.Info) (skip, stop bool) { // without the list, the other cause is told
		return m.Mountpoint == dir || !pathkind.Within(m.Mountpoint, dir), false
	})
	if len(inside) > 0 {
		return fault.Unavailable.Errorf("cannot show %q copy-on-write, because a file system is mounted inside it, at %q; unmount that", dir, inside[0].Mountpoint)
	}
	return fault.Unavailable.Errorf("cannot show %q copy-on-write (%w): koloni's state must be on a local file system such as ext4, XFS or Btrfs; set KOLONI_HOME to a folder on one", dir, err)
}

// Changes implements engine.Layered.
func (s *space) Changes(ctx context.Context, dir string, report func(engine.Change)) error {
	return overlay.Changes(ctx, s.Additions(dir), dir, report)
}

// Additions implements engine.Layered.
func (s *space) Additions(dir string) string {
	s.viewing.Lock()
	defer s.viewing.Unlock()
	if merged, made := s.views[dir]; made {
		return filepath.Join(filepath.Dir(merged), "upper")
	}
	return ""
}

// Keep implements engine.Outliver.
func (s *space) Keep(file *os.File) error {
	s.calling.Lock()
	defer s.calling.Unlock()
	return rawfd.With(file, func(fd int) error { return keeper.Send(s.socket, keeper.Request{Keep: true}, fd) })
}

// Close has the keeper end every process, and waits until it has.
func (s *space) Close() error {
	s.network.Close()
	s.viewing.Lock()
	defer s.viewing.Unlock()
	s.calling.Lock()
	defer s.calling.Unlock()
	err := rawfd.With(s.socket, func(fd int) error { return unix.Shutdown(fd, unix.SHUT_WR) })
	if err == nil {
		_ = s.socket.SetDeadline(time.Now().Add(keeperPatience)) // it is open
		_, err = s.socket.Read(make([]byte, 1))
	}
	if !errors.Is(err, io.EOF) {
		_ = s.keeper.Kill() // it may have exited already
	}
	s.socket.Close()
	s.cgroups.close()
	for _, l := range s.layers {
		l.Release()
	}
	return nil
}
