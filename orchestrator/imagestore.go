package orchestrator

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/images/oci"
	"github.com/koloni-dev/koloni/internal/fault"
)

func (o *Orchestrator) imageStore() *oci.Store { return oci.In(o.dirs.Cache) }

func describeImage(image oci.Image) wire.Image {
	return wire.Image{Names: append([]string{}, image.Names...), Digest: image.Digest, SizeBytes: image.Size, CreatedAt: image.Created}
}

// PullImage gets an image with the person's logins, authorities and proxy. progress may be nil.
func (o *Orchestrator) PullImage(ctx context.Context, request wire.ImagePull, progress func(oci.Progress)) (wire.Image, error) {
	rules, err := o.host.Rules()
	if err != nil {
		return wire.Image{}, err
	}
	runner, err := o.programs.runner()
	if err != nil {
		return wire.Image{}, err
	}
	dialer, err := o.newDialer(rules.Network)
	if err != nil {
		return wire.Image{}, err
	}
	transport := dialer.ServiceTransport()
	defer transport.CloseIdleConnections()
	image, err := o.imageStore().Pull(ctx, request.Ref, oci.PullOptions{
		Transport: transport, Keychain: oci.Logins{Env: os.Environ(), Find: runner.Find, Dir: runner.Dir}, Progress: progress,
	})
	return describeImage(image), err
}

// ImportImage reads an image from a file or a folder.
func (o *Orchestrator) ImportImage(ctx context.Context, request wire.ImageImport) (wire.Image, error) {
	if !filepath.IsAbs(request.Path) {
		return wire.Image{}, fault.Invalid.Errorf("%.200q is a relative path; give an absolute one", request.Path)
	}
	image, err := o.imageStore().Import(ctx, request.Path, request.Name)
	return describeImage(image), err
}

// Images lists those on this machine.
func (o *Orchestrator) Images() (described []wire.Image, err error) {
	images, err := o.imageStore().List()
	for _, image := range images {
		described = append(described, describeImage(image))
	}
	return described, err
}

// RemoveImage takes a name from an image, and deletes one that has no other. It returns the image as it was.
func (o *Orchestrator) RemoveImage(ref string) (wire.Image, error) {
	image, err := o.imageStore().Find(ref)
	if err != nil {
		return wire.Image{}, err
	}
	var why error
	err = o.imageStore().Remove(ref, func(digest string) bool {
		why = o.checkUnpinned(digest)
		return why != nil
	})
	if why != nil {
		err = fmt.Errorf("cannot remove %s: %w", ref, why)
	}
	return describeImage(image), err
}

// checkUnpinned fails if a workspace needs the image, or if that cannot be told.
func (o *Orchestrator) checkUnpinned(digest string) error {
	record, err := o.record()
	for page := (wire.Page[wire.Workspace]{}); err == nil; {
		page, err = record.Workspaces(page.Next, 0)
		for _, w := range page.Items {
			if oci.PinnedTo(w.Image, digest) {
				return fault.Conflict.Errorf("the workspace %s of %s is pinned to it; end that first, with: koloni discard %s", w.Name, w.Project, w.ID)
			}
		}
		if page.Next == "" {
			break
		}
	}
	return err
}

// collectImages deletes the images that nothing names or needs, and what was cut short.
func (o *Orchestrator) collectImages(ctx context.Context, dryRun bool) (removed []wire.Collected, err error) {
	found, err := o.imageStore().Collect(ctx, func(digest string) bool { return o.checkUnpinned(digest) != nil }, dryRun)
	for _, image := range found.Images {
		removed = append(removed, wire.Collected{ID: image.Digest, Why: "it is an image with no name and no workspace"})
	}
	if found.Leftovers > 0 {
		removed = append(removed, wire.Collected{ID: "images", Why: fmt.Sprintf("layers of no image, or parts of one that was cut short: %d", found.Leftovers)})
	}
	return removed, err
}
