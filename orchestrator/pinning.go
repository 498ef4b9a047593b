package orchestrator

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/docker/go-units"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/images/oci"
	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/orchestrator/config"
	"github.com/koloni-dev/koloni/orchestrator/sandbox"
)

// pinImage returns the name under which a workspace keeps the image ref, wherever its tag moves to.
func (o *Orchestrator) pinImage(ctx context.Context, caller Caller, ref string, tell func(string), progress func(oci.Progress)) (string, error) {
	if ref == wire.HostImage {
		return ref, sandbox.CheckHostImage()
	}
	if _, err := config.ImageName(ref); err != nil {
		return "", fault.Invalid.Errorf("the image %w", err)
	}
	image, err := o.imageStore().Find(ref)
	digest := image.Digest
	if errors.Is(err, fault.NotFound) && !oci.IsBareDigest(ref) {
		digest, err = o.pullMissing(ctx, caller, ref, tell, progress)
	}
	if err != nil || oci.PinnedTo(ref, digest) {
		return ref, err
	}
	return ref + "@" + digest, nil
}

// pinImages is pinImage, and also provides the image of koloni's own scripts.
func (o *Orchestrator) pinImages(ctx context.Context, caller Caller, ref string, tell func(string), progress func(oci.Progress)) (pinned string, err error) {
	if pinned, err = o.pinImage(ctx, caller, ref, tell, progress); err == nil {
		_, err = o.pinImage(ctx, caller, scriptImage(), tell, progress)
	}
	return pinned, err
}

// ProvideImage pulls the image of a new workspace in project, unless it is here. An empty ref leaves it to the settings.
func (o *Orchestrator) ProvideImage(ctx context.Context, project, ref string, tell func(string), progress func(oci.Progress)) error {
	rules, err := o.host.RulesFor(project)
	if err == nil {
		_, err = o.pinImages(ctx, Person, cmp.Or(ref, rules.Image), tell, progress)
	}
	return err
}

// pullMissing is for the person alone, since it uses their logins and reaches whatever host ref names.
func (o *Orchestrator) pullMissing(ctx context.Context, caller Caller, ref string, tell func(string), progress func(oci.Progress)) (digest string, err error) {
	if !caller.person {
		return "", fault.Refused.Errorf("the image %s is not on this machine, and only the person can get one; ask them to run: koloni images pull %[1]s", ref)
	}
	tell(fmt.Sprintf("the image %s is not on this machine; pulling it", ref))
	pulled, err := o.PullImage(ctx, wire.ImagePull{Ref: ref}, progress)
	if err == nil {
		tell(fmt.Sprintf("pulled %s (%s)", ref, units.HumanSize(float64(pulled.SizeBytes))))
	}
	return pulled.Digest, err
}

// holdImage keeps a pinned image from being removed until release is called.
func (o *Orchestrator) holdImage(pinned string) (release func(), err error) {
	if pinned == wire.HostImage {
		return func() {}, nil
	}
	_, release, err = o.imageStore().Hold(pinned)
	return release, err
}
