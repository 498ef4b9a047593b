package containerd

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"

	containers "github.com/containerd/containerd/api/services/containers/v1"
	tasks "github.com/containerd/containerd/api/services/tasks/v1"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// remove ends a container in whatever state, also one that was never made.
func (r *Runtime) remove(ctx context.Context, id string, ended bool) error {
	defer drain(id)()
	// Kill and Wait fail for a task that has gone, and Delete tells what matters.
	if !ended {
		if _, err := r.tasks.Kill(ctx, &tasks.KillRequest{ContainerID: id, Signal: uint32(unix.SIGKILL)}); err != nil && !answered(err) {
			return err
		}
	}
	// Waiting first would never end for a sandbox that was not started, which runsc does not kill.
	_, err := r.tasks.Delete(ctx, &tasks.DeleteTaskRequest{ContainerID: id})
	if answered(err) && status.Code(err) != codes.NotFound {
		_, _ = r.tasks.Wait(ctx, &tasks.WaitRequest{ContainerID: id})
		_, err = r.tasks.Delete(ctx, &tasks.DeleteTaskRequest{ContainerID: id})
	}
	if err == nil || status.Code(err) == codes.NotFound {
		_, err = r.containers.Delete(ctx, &containers.DeleteContainerRequest{ID: id})
	}
	if err != nil && status.Code(err) != codes.NotFound {
		return fmt.Errorf("remove the container %s: %w", id, err)
	}
	return os.RemoveAll(containerDir(id))
}

func answered(err error) bool {
	_, is := errors.AsType[refusal](err)
	return is
}

// removeOrKeep keeps for later what a daemon that is away cannot remove now.
func (r *Runtime) removeOrKeep(id string, ended bool) error {
	err := r.remove(context.Background(), id, ended)
	if err != nil && !answered(err) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.leftovers = append(r.leftovers, id)
	}
	return err
}

func (r *Runtime) removeLeftovers() {
	r.mu.Lock()
	leftovers := r.leftovers
	r.leftovers = nil
	r.mu.Unlock()
	for _, id := range leftovers {
		_ = r.removeOrKeep(id, false) // Close has reported it
	}
}

// Sweep implements daemon.Runtime.
func (r *Runtime) Sweep(ctx context.Context, gone func(owner string) bool) error {
	// No runsc is looked for, since a controller sweeps before it knows of any project.
	if os.Geteuid() != 0 {
		return r.usable()
	}
	defer sweepViews()
	listed, err := r.containers.List(ctx, &containers.ListContainersRequest{Filters: []string{fmt.Sprintf("labels.%q", ownerLabel)}})
	if err != nil {
		return err
	}
	var removals errgroup.Group
	removals.SetLimit(4)
	for _, c := range listed.Containers {
		if gone(c.Labels[ownerLabel]) {
			removals.Go(func() error {
				if c.GetRuntime().GetOptions() != nil {
					_ = r.linkRunsc(c.ID) // its own links may still do
				}
				err := r.remove(ctx, c.ID, false)
				if err == nil {
					endShim(c.ID)
				}
				return err
			})
		}
	}
	return removals.Wait()
}

// endShim kills the shim of a container that has been removed. If koloni was killed
// while that started, containerd has lost track of it, and it would stay for good.
func endShim(id string) {
	files, _ := filepath.Glob("/proc/[0-9]*/cmdline") // the pattern is sound
	isShim := func(file string) bool {
		args, _ := os.ReadFile(file) // it may have gone
		return bytes.Contains(args, []byte("containerd-shim-runc-v2\x00-namespace\x00"+Namespace+"\x00-id\x00"+id+"\x00"))
	}
	for _, file := range files {
		if !isShim(file) {
			continue
		}
		pid, _ := strconv.Atoi(filepath.Base(filepath.Dir(file)))
		if process, err := os.FindProcess(pid); err == nil {
			// From here on, its number cannot stand for another.
			if isShim(file) {
				_ = process.Kill() // it may have gone
			}
			_ = process.Release()
		}
	}
}
