package docker

import (
	"context"
	"errors"
	"time"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/filters"
	"github.com/docker/docker/api/types/image"
	volumes "github.com/docker/docker/api/types/volume"
)

// rootLifetime lets later runs use a root's image again.
const rootLifetime = 7 * 24 * time.Hour

// Sweep removes containers, then volumes, then old images.
func (r *Runtime) Sweep(ctx context.Context, gone func(owner string) bool) error {
	s, ctx, done, err := r.begin(ctx)
	if err != nil {
		return err
	}
	defer done()
	labelled := filters.NewArgs(filters.Arg("label", ownerLabel))

	containers, err := s.ContainerList(ctx, container.ListOptions{All: true, Filters: labelled})
	errs := []error{err}
	var again []string
	for _, c := range containers {
		if gone(c.Labels[ownerLabel]) && s.remove(ctx, c.ID) != nil {
			again = append(again, c.ID) // an anchor goes only after those that joined it
		}
	}
	for _, id := range again {
		errs = append(errs, s.remove(ctx, id))
	}

	list, err := s.VolumeList(ctx, volumes.ListOptions{Filters: labelled})
	errs = append(errs, err)
	for _, v := range list.Volumes {
		if gone(v.Labels[ownerLabel]) {
			errs = append(errs, r.removeVolume(ctx, s, v))
		}
	}

	images, err := s.ImageList(ctx, image.ListOptions{Filters: labelled})
	for _, i := range images {
		if time.Since(time.Unix(i.Created, 0)) > rootLifetime && gone(i.Labels[ownerLabel]) {
			_, _ = s.ImageRemove(ctx, i.ID, image.RemoveOptions{}) // the daemon keeps one that is in use
		}
	}
	return errors.Join(append(errs, err)...)
}
