package containerd

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	containers "github.com/containerd/containerd/api/services/containers/v1"
	tasks "github.com/containerd/containerd/api/services/tasks/v1"
	"github.com/opencontainers/runtime-spec/specs-go"
	"google.golang.org/protobuf/types/known/anypb"

	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/orchestrator/engine"
	"github.com/koloni-dev/koloni/orchestrator/engine/daemon"
)

const (
	ownerLabel = "dev.koloni.owner"
	specType   = "types.containerd.io/opencontainers/runtime-spec/1/Spec"
	// runDir is root's alone. What is there outlasts a Space's own folder, until the container is removed.
	runDir = "/run/koloni-containerd"
)

func containerDir(id string) string { return filepath.Join(runDir, "containers", id) }

// Start implements daemon.Runtime.
func (r *Runtime) Start(ctx context.Context, request daemon.Request) (daemon.Instance, error) {
	if err := errors.Join(ctx.Err(), r.usable()); err != nil {
		return nil, err
	}
	i := &instance{runtime: r, id: "koloni-" + strings.ToLower(rand.Text())}
	i.anchor, _ = request.Anchor.(*instance)
	// A call that is cut short can leave a shim that containerd knows nothing of.
	launched := make(chan error, 1)
	go func() { launched <- i.launch(context.WithoutCancel(ctx), request) }()
	select {
	case <-ctx.Done():
		cleared := make(chan struct{})
		go func() {
			defer close(cleared)
			<-launched // nobody is left to tell
			i.Close()
		}()
		// koloni may exit next, which would cut the call short after all.
		select {
		case <-cleared:
		case <-time.After(r.patience / 3):
		}
		return nil, ctx.Err()
	case err := <-launched:
		if err == nil {
			go r.removeLeftovers()
			return i, nil
		}
		if !answered(err) {
			go i.Close()
			return nil, err
		}
		i.Close()
		return nil, i.explain(err)
	}
}

func (i *instance) launch(ctx context.Context, request daemon.Request) (err error) {
	r := i.runtime
	spec := adapt(request.Spec, i.id)
	record := &containers.Container{ID: i.id, Labels: map[string]string{ownerLabel: request.Owner}, Runtime: &containers.Container_Runtime{Name: runcShim}}
	if r.gvisor() {
		record.Runtime.Options, err = i.forGVisor(spec)
	} else {
		var network *os.File
		if network, err = i.forRunc(spec); network != nil {
			defer network.Close()
		}
	}
	if err != nil {
		return err
	}
	text, err := json.Marshal(spec)
	if err != nil {
		return err
	}
	record.Spec = &anypb.Any{TypeUrl: specType, Value: text}
	if _, err := r.containers.Create(ctx, &containers.CreateContainerRequest{Container: record}); err != nil {
		return err
	}
	if err := i.pipes.make(i.id); err != nil {
		return fmt.Errorf("make a container's pipes: %w", err)
	}
	if r.gvisor() {
		if err := r.linkRunsc(i.id); err != nil {
			return fmt.Errorf("ready runsc for containerd: %w", err)
		}
	}
	task, err := r.tasks.Create(ctx, &tasks.CreateTaskRequest{
		ContainerID: i.id, Stdin: i.pipes.in.Name(), Stdout: i.pipes.out.Name(), Stderr: i.pipes.errs.Name(),
	})
	if err != nil {
		return err
	}
	i.pipes.collectErrors()
	// This closes only the shim's own writing end. Ours is then the last, so the guest's
	// input ends when this process does, even by SIGKILL and with containerd down.
	if _, err := r.tasks.CloseIO(ctx, &tasks.CloseIORequest{ContainerID: i.id, Stdin: true}); err != nil {
		return err
	}
	// A member that has failed already will say why.
	if err := i.hold(int(task.Pid)); err != nil && !i.isMember() {
		return err
	}
	_, err = r.tasks.Start(ctx, &tasks.StartRequest{ContainerID: i.id})
	return err
}

// explain adds the next step to the daemon's refusal to start a container.
func (i *instance) explain(err error) error {
	if i.anchor != nil && i.anchor.ended(0) {
		return errNoAnchor()
	}
	return fault.Unavailable.Errorf("cannot start a container with %s: %w. containerd's log may say more", i.runtime.runtime, err)
}

func errNoAnchor() error {
	return fmt.Errorf("%w: the container that held the workspace's network has ended; run the command again", engine.ErrLost)
}

// adapt returns a copy of spec in which the runtime's part may replace fields of Linux and add annotations.
func adapt(original *specs.Spec, id string) *specs.Spec {
	spec, linux := *original, *original.Linux
	spec.Linux, spec.Annotations = &linux, map[string]string{}
	linux.CgroupsPath = cgroupPath(id)
	return &spec
}
