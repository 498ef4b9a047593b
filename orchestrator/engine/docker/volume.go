package docker

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/mount"
	volumes "github.com/docker/docker/api/types/volume"
	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/koloni-dev/koloni/mounts/pathkind"
	"github.com/koloni-dev/koloni/orchestrator/engine/daemon"
	"github.com/koloni-dev/koloni/orchestrator/engine/guest"
)

// workLabel has an overlay's work folder.
const workLabel = "dev.koloni.work"

// A volume is an overlay. The daemon has it mounted at source while a container uses it.
type volume struct {
	name, source string

	mu     sync.Mutex
	holder *instance
}

// Overlay takes one call, and mounts nothing yet.
func (r *Runtime) Overlay(ctx context.Context, layers daemon.Layers) (source string, release func(), err error) {
	s, ctx, done, err := r.begin(context.WithoutCancel(ctx))
	if err != nil {
		return "", nil, err
	}
	defer done()
	// Daemons split the options at each comma, and an agent may choose the lower folder's name.
	lower := filepath.Join(filepath.Dir(layers.Work), "lower")
	if os.Remove(lower); strings.ContainsAny(lower+layers.Upper, `,:\"`) {
		return "", nil, s.failure(ctx, "mount an overlay", fmt.Errorf(`the path of koloni's state, %q, has one of , : \ "; set KOLONI_HOME to another`, layers.Upper))
	}
	if err := os.Symlink(layers.Lower, lower); err != nil {
		return "", nil, err
	}
	made, err := s.VolumeCreate(ctx, volumes.CreateOptions{
		Name: newName(), Driver: "local", Labels: map[string]string{ownerLabel: layers.Owner, workLabel: layers.Work},
		DriverOpts: map[string]string{
			"type": "overlay", "device": "overlay",
			"o": fmt.Sprintf("nosuid,nodev,userxattr,index=off,lowerdir=%s,upperdir=%s,workdir=%s", lower, layers.Upper, layers.Work),
		},
	})
	if err != nil {
		return "", nil, s.failure(ctx, "make a volume", err)
	}
	v := &volume{name: made.Name, source: made.Mountpoint}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.volumes[v.source] = v
	return v.source, func() { r.release(v, &made) }, nil
}

func (r *Runtime) volumeAround(source string) *volume {
	r.mu.Lock()
	defer r.mu.Unlock()
	for ; source != "/"; source = path.Dir(source) {
		if v := r.volumes[source]; v != nil {
			return v
		}
	}
	return nil
}

// hold keeps v mounted, with an idle container like o's, so that parts of it can be a bind mount's source.
func (r *Runtime) hold(ctx context.Context, s *server, v *volume, o *order) (err error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.holder != nil {
		if !v.holder.hasEnded() {
			return nil
		}
		v.holder.Close()
	}
	holder := *o
	holder.name, holder.anchor = newName(), nil
	holder.binds = slices.DeleteFunc(slices.Clone(o.binds), func(b binding) bool {
		return pathkind.Within(b.Destination, daemon.PinsPath) || !pathkind.Within(b.Destination, path.Dir(guest.Path))
	})
	holder.binds = append(holder.binds, binding{Mount: specs.Mount{Destination: "/.koloni/held"}, volume: v.name})
	v.holder, err = r.run(ctx, s, &holder)
	return err
}

func (r *Runtime) release(v *volume, made *volumes.Volume) {
	r.mu.Lock()
	delete(r.volumes, v.source)
	r.mu.Unlock()
	if v.holder != nil {
		v.holder.Close()
	}
	s, ctx, done, _ := r.begin(context.Background()) // it has connected before
	defer done()
	_ = r.removeVolume(ctx, s, made) // it is left to a sweep
}

// removeVolume first empties a folder that the kernel makes for the mount's owner, or the
// person could not delete it. Each new mount does that, and a container need not start to make one.
func (r *Runtime) removeVolume(ctx context.Context, s *server, v *volumes.Volume) error {
	work := filepath.Join(v.Labels[workLabel], "work")
	var clearErr error
	if err := os.Remove(work); errors.Is(err, syscall.ENOTEMPTY) {
		clearErr = r.remount(ctx, s, v)
		os.Remove(work)
	}
	return errors.Join(clearErr, s.VolumeRemove(ctx, v.Name, false))
}

func (r *Runtime) remount(ctx context.Context, s *server, v *volumes.Volume) error {
	owner, empty := v.Labels[ownerLabel], rootName("empty")
	if err := r.importRoot(ctx, s, empty, nil, owner, 0, 0); err != nil {
		return err
	}
	created, err := s.ContainerCreate(ctx,
		&container.Config{Image: empty, Entrypoint: []string{"/never-started"}, Labels: map[string]string{ownerLabel: owner}},
		&container.HostConfig{NetworkMode: "none", Mounts: []mount.Mount{{Type: mount.TypeVolume, Source: v.Name, Target: "/view", VolumeOptions: &mount.VolumeOptions{NoCopy: true}}}},
		nil, nil, newName())
	if err != nil {
		return err
	}
	if s.isPodman {
		_ = s.initOnPodman(ctx, created.ID) // it mounts, and then fails to find the program
	} else {
		_, err = s.ContainerStatPath(ctx, created.ID, "/view")
	}
	return errors.Join(err, s.remove(ctx, created.ID))
}
