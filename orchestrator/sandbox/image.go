package sandbox

import (
	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/images"
	"github.com/koloni-dev/koloni/images/oci"
	"github.com/koloni-dev/koloni/internal/fault"
)

// findImage takes a name as in Wants.
func (h *Host) findImage(name string, options images.HostOptions) (*images.Image, error) {
	if name == "" || name == wire.HostImage {
		if err := CheckHostImage(); err != nil {
			return nil, err
		}
		return images.Host(options)
	}
	stored, err := oci.In(h.dirs.Cache).Find(name)
	if err != nil {
		return nil, err
	}
	return images.OCI(stored.Rootfs, stored.Env, options)
}

// OnHostImage reports whether commands have this machine's programs.
func (v *View) OnHostImage() bool { return v.image.IsHost() }

// ImageHas reports whether commands find something of an OCI image's at an absolute path.
func (v *View) ImageHas(path string) bool { return !v.OnHostImage() && v.image.Has(path) }

// CheckShell returns why no shell line can run, or nil.
func (v *View) CheckShell() error {
	switch {
	case v.Shell != "":
		return nil
	case v.OnHostImage():
		return fault.Unavailable.Errorf("shell lines need bash, and this machine has none; install it")
	}
	return fault.Unavailable.Errorf("the image has no shell, neither bash nor sh, so no shell line can run in it; choose an image that has one. koloni run --image IMAGE -- PROGRAM needs none")
}
