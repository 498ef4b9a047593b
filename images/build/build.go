package build

import (
	"archive/tar"
	"bufio"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"runtime"
	"slices"
	"strings"
	"time"

	cerrdefs "github.com/containerd/errdefs"
	"github.com/docker/docker/api/types"
	"github.com/docker/docker/api/types/build"
	"github.com/docker/docker/api/types/image"
	"github.com/docker/docker/client"

	"github.com/koloni-dev/koloni/images/oci"
	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/internal/visible"
)

// tidyTime is how long the daemon may take to remove the result.
const tidyTime = 30 * time.Second

// A Builder holds what one build needs besides its recipe.
type Builder struct {
	Trust Trust
	Store *oci.Store
	// Connect is called only for a recipe that is trusted and sound. Its client is closed afterwards.
	Connect func(context.Context) (*client.Client, error)
	Person
}

// Build makes the image, and gives it a name in the store.
func (b Builder) Build(ctx context.Context, r *Recipe, name string) (oci.Image, error) {
	if _, err := oci.NewName(name); err != nil {
		return oci.Image{}, err
	}
	if !b.Trust.Covers(r) {
		return oci.Image{}, fault.Refused.Errorf("%q is not trusted as it is now, so nothing was built. Read it with: koloni trust %q", r.Sources[0].Path, r.Path)
	}
	o, err := outlineOf(r.dockerfile.Content, r.Target, maps.Clone(r.Args))
	if err != nil {
		return oci.Image{}, fmt.Errorf("cannot build %q: %w", r.dockerfile.Path, err)
	}
	leftOut := r.LeftOut
	if o.syntax {
		leftOut = append(slices.Clone(leftOut), "the syntax line")
	}
	b.noteList("left out, since koloni only makes the image", leftOut)

	daemon, err := b.Connect(ctx)
	if err != nil {
		return oci.Image{}, fmt.Errorf("building needs a daemon: %w", err)
	}
	defer daemon.Close()
	options := build.ImageBuildOptions{
		// BuildKit would run the program that a syntax line names, and fetch by itself.
		Version: build.BuilderV1, Dockerfile: sentDockerfile, Target: r.Target, BuildArgs: map[string]*string{}, Remove: true, ForceRemove: true,
		Tags: []string{"localhost/koloni-build:" + strings.ToLower(rand.Text())},
		// This adds a last step, so removing the result leaves every real one in the cache.
		Labels: map[string]string{"dev.koloni.built": "true"},
	}
	for name, value := range o.args {
		options.BuildArgs[name] = &value
	}
	if options.NetworkMode, err = b.chooseNetwork(ctx, daemon, o); err != nil {
		return oci.Image{}, err
	}
	defer b.remove(context.WithoutCancel(ctx), daemon, options.Tags[0])
	if err := b.send(ctx, daemon, r, o.copies, options); err != nil {
		if options.NetworkMode != "" && o.runs && errors.Is(err, errFailed) {
			err = fmt.Errorf("%w. It had no network: if it needs that, pass --network", err)
		}
		return oci.Image{}, err
	}
	return b.keep(ctx, daemon, options.Tags[0], name)
}

// chooseNetwork returns the mode for RUN, which is empty for the daemon's usual network.
func (b Builder) chooseNetwork(ctx context.Context, daemon *client.Client, o *outline) (string, error) {
	version, err := daemon.ServerVersion(ctx)
	if err != nil {
		return "", daemonFailure("name its version", err)
	}
	isPodman := slices.ContainsFunc(version.Components, func(c types.ComponentVersion) bool { return strings.HasPrefix(c.Name, "Podman") })
	needs, err := o.needs(ctx, daemon, isPodman)
	switch {
	case err != nil:
		return "", err
	case (o.runs || len(needs) > 0) && b.AllowsNetwork(needs):
		return "", nil
	case len(needs) > 0:
		return "", fault.Refused.Errorf("the build needs the network, for %s. To allow that, pass --network", strings.Join(needs, ", "))
	case isPodman:
		// It takes "none", like any word that it does not know, for its usual network.
		return "NetworkDisabled", nil
	}
	return "none", nil
}

// needs lists what the daemon itself would fetch: its API has no way to forbid that. It adds the bases' ONBUILD steps to o.
func (o *outline) needs(ctx context.Context, daemon *client.Client, isPodman bool) (needs []string, err error) {
	seen := map[string]bool{}
	clear(o.stages) // a base's step may come before the stage that it seems to name
	for len(o.bases) > 0 {
		base := o.bases[0]
		if o.bases = o.bases[1:]; seen[base] {
			continue
		}
		seen[base] = true
		found, err := daemon.ImageInspect(ctx, base)
		switch {
		case cerrdefs.IsNotFound(err) || err == nil && found.Architecture != runtime.GOARCH:
			// Its ONBUILD steps are not known yet.
			if isPodman {
				return nil, fault.Refused.Errorf("Podman would run the ONBUILD steps of %.200s unseen, so not even --network lets it pull that. Get it first, with: podman pull %.200[1]s", base)
			}
			needs, o.copies = append(needs, fmt.Sprintf("pulling %.200s", base)), true
			continue
		case err != nil:
			return nil, daemonFailure("look for "+base, err)
		}
		var triggers []string
		if isPodman {
			if triggers, err = savedTriggers(ctx, daemon, found.ID); err != nil {
				return nil, daemonFailure("list the steps of "+base, err)
			}
		} else if found.Config != nil {
			triggers = found.Config.OnBuild
		}
		for _, line := range triggers {
			if isPodman {
				return nil, fault.Refused.Errorf("%.200s has the ONBUILD step %.200q. Podman lets such a step reach this machine's files, with or without --network; use another base, or %s", base, line, buildItYourself)
			}
			if err := o.trigger(line); err != nil {
				return nil, fmt.Errorf("an ONBUILD step of %s: %w", base, err)
			}
		}
	}
	for _, line := range o.fetches {
		if isPodman && strings.HasPrefix(line, "FROM ") {
			return nil, fault.Refused.Errorf("for %.200q Podman may pull an image, and run its ONBUILD steps unseen; leave --platform out, or %s", line, buildItYourself)
		}
		needs = append(needs, fmt.Sprintf("%.200q", line))
	}
	return needs, nil
}

// savedTriggers is for Podman, which runs an image's ONBUILD steps but does not list them.
// The history is no guide, since the image's maker writes it.
func savedTriggers(ctx context.Context, daemon *client.Client, id string) ([]string, error) {
	const maxConfigBytes = 8 << 20
	saved, err := daemon.ImageSave(ctx, []string{id})
	if err != nil {
		return nil, err
	}
	defer saved.Close()
	for archive := tar.NewReader(saved); ; {
		header, err := archive.Next()
		if err != nil {
			return nil, fmt.Errorf("find its configuration: %w", err)
		}
		if header.Name == "manifest.json" || !strings.HasSuffix(header.Name, ".json") {
			continue
		}
		var config struct {
			Config          *struct{ OnBuild []string }
			ContainerConfig struct{ OnBuild []string } `json:"container_config"`
		}
		err = json.NewDecoder(io.LimitReader(archive, maxConfigBytes)).Decode(&config)
		return cmp.Or(config.Config, &config.ContainerConfig).OnBuild, err
	}
}

// send streams the context to the daemon, and follows the build to its end.
func (b Builder) send(ctx context.Context, daemon *client.Client, r *Recipe, withFiles bool, options build.ImageBuildOptions) error {
	if withFiles {
		withheld, err := r.tryContext()
		if err != nil {
			return err
		}
		b.noteList("kept out of the context, as secret, blocked or leading out", withheld)
	}
	body, feed := io.Pipe()
	packed := make(chan error, 1)
	go func() {
		buffered := bufio.NewWriterSize(feed, 64<<10)
		err := r.pack(buffered, withFiles)
		if err == nil {
			err = buffered.Flush()
		}
		feed.CloseWithError(err)
		packed <- err
	}()
	reply, err := daemon.ImageBuild(ctx, body, options)
	switch {
	case err == nil:
		defer reply.Body.Close()
		err = follow(reply.Body, b.Show)
	case cerrdefs.IsInvalidArgument(err):
		err = failed(err.Error())
	default:
		err = daemonFailure("start the build", err)
	}
	body.Close()
	if cause := <-packed; !errors.Is(cause, io.ErrClosedPipe) {
		err = cmp.Or(cause, err)
	}
	return err
}

// keep reads the result into the store.
func (b Builder) keep(ctx context.Context, daemon *client.Client, tag, name string) (oci.Image, error) {
	saved, err := daemon.ImageSave(ctx, []string{tag})
	if err != nil {
		return oci.Image{}, daemonFailure("hand the image over", err)
	}
	defer saved.Close()
	return b.Store.ImportFrom(ctx, saved, name)
}

// remove leaves the steps before the last, which are the cache. Podman 4.3 takes those too.
func (b Builder) remove(ctx context.Context, daemon *client.Client, tag string) {
	ctx, cancel := context.WithTimeout(ctx, tidyTime)
	defer cancel()
	if _, err := daemon.ImageRemove(ctx, tag, image.RemoveOptions{PruneChildren: false}); err != nil && !cerrdefs.IsNotFound(err) {
		b.Note(fmt.Sprintf("the daemon may still have the image (%.200q). Remove it with: docker rmi %s", err, tag))
	}
}

func (b Builder) noteList(what string, names []string) {
	const most = 30
	if len(names) > most {
		names = append(names[:most:most], fmt.Sprintf("and %d more", len(names)-most))
	}
	if len(names) > 0 {
		b.Note(what + ": " + visible.Line(strings.Join(names, ", ")))
	}
}

func daemonFailure(task string, err error) error {
	return fault.Unavailable.Errorf("the daemon could not %s: %.1000s; see its log", task, visible.Line(err.Error()))
}
