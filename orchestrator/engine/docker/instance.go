package docker

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"sync"
	"time"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/events"
	"github.com/docker/docker/api/types/filters"
	"github.com/docker/docker/client"
	"github.com/docker/docker/pkg/stdcopy"

	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/internal/hostos"
	"github.com/koloni-dev/koloni/orchestrator/engine"
	"github.com/koloni-dev/koloni/orchestrator/engine/daemon"
)

// An instance is a container, and the attachment to its streams.
type instance struct {
	runtime *Runtime
	server  *server
	id      string
	anchor  *instance
	// joined counts those in its network. Podman removes it only after them.
	joined sync.WaitGroup

	attachment net.Conn
	output     *io.PipeReader
	process    *process

	// ended is closed once the streams have, and stderr is whole.
	ended  chan struct{}
	stderr head
	alive  context.Context
	unfeel func()

	closing sync.Once
}

// Start takes four calls: create, attach, start and inspect. Podman has one more.
func (r *Runtime) Start(ctx context.Context, request daemon.Request) (daemon.Instance, error) {
	// A call that is cut short goes on in the daemon, which would leave a container behind.
	s, calls, done, err := r.begin(context.WithoutCancel(ctx))
	if err != nil {
		return nil, err
	}
	defer done()
	rootless, err := s.vet(calls)
	if err != nil {
		return nil, err
	}
	o, err := r.newOrder(request, rootless)
	if err != nil {
		return nil, err
	}
	for _, b := range o.binds {
		if b.inVolume != nil {
			if err := r.hold(calls, s, b.inVolume, o); err != nil {
				return nil, err
			}
		}
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	i, err := r.run(calls, s, o)
	if err != nil {
		return nil, err
	}
	return i, nil
}

func (r *Runtime) run(ctx context.Context, s *server, o *order) (*instance, error) {
	create, uid, gid := s.createOnDocker, 0, 0
	if s.isPodman {
		// It gives a volume the owner of its mount point.
		create, uid, gid = s.createOnPodman, o.uid, o.gid
	}
	id, err := create(ctx, o)
	if errdefs.IsNotFound(err) {
		if err = r.importRoot(ctx, s, o.image, os.DirFS(o.Spec.Root.Path), o.Owner, uid, gid); err == nil {
			id, err = create(ctx, o)
		}
	}
	if err != nil {
		return nil, o.failure(ctx, s, err)
	}
	i := &instance{runtime: r, server: s, id: id, anchor: o.anchor, ended: make(chan struct{})}
	i.alive, i.unfeel = r.feel(s)
	if i.anchor != nil {
		i.anchor.joined.Add(1)
	}
	if err := i.start(ctx, o); err != nil {
		err = o.failure(ctx, s, err)
		i.Close()
		return nil, err
	}
	return i, nil
}

func (o *order) failure(ctx context.Context, s *server, err error) error {
	if o.anchor != nil && ctx.Err() == nil && (o.anchor.hasEnded() || errdefs.IsConflict(err)) {
		return s.lost()
	}
	return s.failure(ctx, "start a container", err)
}

func (s *server) lost() error {
	return fmt.Errorf("%w under %v, as happens when that stops or restarts, or when memory runs out; run the command again", engine.ErrLost, s)
}

func (i *instance) start(ctx context.Context, o *order) (err error) {
	// Attaching would do this too, and not say why it failed.
	if i.server.isPodman {
		if err := i.server.initOnPodman(ctx, i.id); err != nil {
			return err
		}
	}
	if i.attachment, err = attach(ctx, i.server, i.id); err != nil {
		return err
	}
	var output *io.PipeWriter
	i.output, output = io.Pipe()
	stop := context.AfterFunc(i.alive, func() { i.attachment.Close() })
	go func() {
		defer stop()
		_, _ = stdcopy.StdCopy(output, &i.stderr, i.attachment) // Trouble tells
		close(i.ended)
		output.Close()
	}()
	if err := i.server.ContainerStart(ctx, i.id, container.StartOptions{}); err != nil {
		return err
	}
	found, err := i.server.ContainerInspect(ctx, i.id)
	if errdefs.IsNotFound(err) {
		return nil // it has ended already, and its streams say why
	} else if err != nil {
		return err
	}
	if !hostos.IsMac() {
		i.process = findProcess(found.State.Pid, i.id)
	}
	return o.audit(found)
}

// attach ends with ctx, which the client's own call does not. Nor can that turn off
// the keys for detaching, which Podman looks for in any input.
func attach(ctx context.Context, s *server, id string) (net.Conn, error) {
	type result struct {
		conn net.Conn
		err  error
	}
	results := make(chan result)
	go func() {
		address := fmt.Sprintf("http://%s/v%s/containers/%s/attach?stream=1&stdin=1&stdout=1&stderr=1&detachKeys=", client.DummyHost, s.ClientVersion(), id)
		conn, err := s.DialHijack(ctx, address, "tcp", nil)
		select {
		case results <- result{conn, err}:
		case <-ctx.Done():
			if err == nil {
				conn.Close()
			}
		}
	}()
	select {
	case r := <-results:
		return r.conn, r.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (i *instance) Read(p []byte) (int, error)  { return i.output.Read(p) }
func (i *instance) Write(p []byte) (int, error) { return i.attachment.Write(p) }

func (i *instance) Struck() engine.Limit {
	if limit := i.process.struck(); limit != "" || !i.hasEnded() || i.alive.Err() != nil || i.server.isPodman {
		return limit
	}
	// If the kernel took the guest, the cgroup has gone too. Docker remembers.
	ctx, cancel := context.WithTimeout(i.alive, i.runtime.patience)
	defer cancel()
	found, ended := i.server.Events(ctx, events.ListOptions{
		Since: "1", Until: time.Now().Format(time.RFC3339Nano), Filters: filters.NewArgs(filters.Arg("container", i.id), filters.Arg("event", "oom")),
	})
	select {
	case <-found:
		return engine.LimitMemory
	case <-ended: // whatever ends the list, nothing is known
		return ""
	}
}

// Kill implements daemon.Killer. It works even while the daemon hangs.
func (i *instance) Kill() bool { return i.process.kill(i.runtime.patience) }

func (i *instance) hasEnded() bool {
	select {
	case <-i.ended:
		return true
	default:
		return false
	}
}

func (i *instance) Trouble() error {
	switch hang := context.Cause(i.alive); {
	case fault.ClassOf(hang) != "":
		return hang
	case i.hasEnded() && len(i.stderr) > 0:
		return fmt.Errorf("under %v it said %q", i.server, bytes.TrimSpace(i.stderr))
	}
	return i.server.lost()
}

func (i *instance) Close() (err error) {
	i.closing.Do(func() {
		if i.output != nil {
			i.attachment.Close()
			i.output.Close()
		}
		i.Kill()
		i.process.close()
		i.unfeel()
		i.joined.Wait()
		if i.anchor != nil {
			defer i.anchor.joined.Done()
		}
		s, ctx, done, _ := i.runtime.begin(context.Background()) // it has connected before
		defer done()
		err = s.remove(ctx, i.id)
	})
	return err
}

// remove returns once the container has gone, also if the daemon was at it already.
func (s *server) remove(ctx context.Context, id string) error {
	err := s.ContainerRemove(ctx, id, container.RemoveOptions{Force: true})
	if errdefs.IsConflict(err) {
		removed, failed := s.ContainerWait(ctx, id, container.WaitConditionRemoved)
		select {
		case <-removed:
			return nil
		case err = <-failed:
		}
	}
	if errdefs.IsNotFound(err) {
		return nil
	}
	return err
}

// A head keeps the start of what is written to it.
type head []byte

func (h *head) Write(p []byte) (int, error) {
	const most = 1024
	*h = append(*h, p[:min(len(p), most-len(*h))]...)
	return len(p), nil
}
