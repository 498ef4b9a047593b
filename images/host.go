// Package images turns an image into what a container needs: a root
// filesystem, mounts and a base environment.
//
// The image "host" is the machine's own programs and the toolchains on the
// person's PATH, read-only, with a generated /etc and no home folder. What it
// shows never depends on a file or link in the project. An OCI image has
// nothing of the machine's, and only some of its /etc is generated.
package images

import (
	"path/filepath"
	"sync"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/koloni-dev/koloni/internal/fault"
)

// HostOptions say whose machine, and for which project.
type HostOptions struct {
	// Env has been through FilterEnv.
	Env []string
	// Home, Project and CacheDir are absolute and free of links.
	Home, Project, CacheDir string
	// Blocked reports places that must never be shown.
	Blocked func(resolved string) bool
}

// An Image is all that a container sees besides its workspace.
type Image struct {
	// Rootfs holds etc/ and, for the host, links such as bin -> usr/bin. It is named
	// after its content and never changes. A container's own comes from Fit.
	Rootfs string
	// Mounts has each folder before what lies in it.
	Mounts []specs.Mount
	// Lent lists the host's paths that are shown, each at its own path.
	Lent []Lent
	Env  []string
	// Shell is the path inside of bash, or else of an OCI image's sh, or "".
	Shell string

	// unpacked is the folder of an OCI image's files. made tells it from the same image, removed and added again.
	unpacked string
	made     int64
	// visible is true for a path that shows the host's, or that in unpacked.
	visible  func(path string) bool
	planOnce sync.Once
	plan     trustPlan
}

// Shows reports whether a container of the host image sees a path that is free of links.
func (i *Image) Shows(path string) bool { return i.IsHost() && i.visible(path) }

// Lent is a path of the host's in which secret files must be hidden.
type Lent struct {
	Path string
	// Depth is how many levels are worth a search: 1 is the folder's own entries.
	Depth int
}

// Host returns the image "host".
func Host(options HostOptions) (*Image, error) {
	for _, path := range []string{options.Home, options.Project, options.CacheDir} {
		if !filepath.IsAbs(path) {
			return nil, fault.Invalid.Errorf("the host image needs the home, project and cache folders as absolute paths, and got %q; check HOME", path)
		}
	}
	env := parseEnv(options.Env)
	view := newView(options)
	view.showSystem()
	view.showToolchains(env)

	image := &Image{Shell: view.findShell(env), visible: view.visible}
	person := currentAccount(options.Home, image.Shell)
	image.Env = view.baseEnv(env, person)

	root := rootfs{
		links:   withChromiumLinks(view.rootLinks),
		files:   view.generatedEtc(env, person),
		hostEtc: "/etc",
	}
	var err error
	if image.Rootfs, err = root.ensure(filepath.Join(options.CacheDir, "images", "host")); err != nil {
		return nil, fault.Unavailable.Errorf("cannot write the host image in %s: %w; free some space there, or set KOLONI_HOME to another folder", options.CacheDir, err)
	}
	image.Mounts, image.Lent = view.mounts(image.Rootfs), view.lent()
	return image, nil
}

// findShell prefers the system's bash, which no version manager can change.
func (v *view) findShell(env environment) string {
	for _, dir := range append([]string{"/usr/bin", "/bin"}, env.path()...) {
		if found := v.resolve(filepath.Join(dir, "bash")); found.onHost() && v.isFile(found.path) && v.visible(found.path) {
			return found.path
		}
	}
	return ""
}
