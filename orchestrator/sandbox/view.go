package sandbox

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/koloni-dev/koloni/images"
	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/internal/hostos"
	"github.com/koloni-dev/koloni/mounts"
	"github.com/koloni-dev/koloni/orchestrator/engine"
)

// Wants is what one turn asks of its containers, beyond the settings.
type Wants struct {
	// Image is as a workspace keeps it. "" is the host's.
	Image string
	// HostEnv is the caller's environment, after images.FilterEnv.
	HostEnv []string
	// Read and Write are absolute, or relative to the project.
	Read, Write, Cache []string
	// A limit of 0 is the one in the settings.
	MemoryBytes, Pids int64
	Umask             uint32
	// Online is nil for a turn that can reach no host.
	Online *Online
	// Mirrors names presets whose tools are told their addresses, whether or not they may go there.
	Mirrors []string
}

// A View is Wants and the settings, worked out against the machine as it is
// now. Containers made for equal Views are alike.
type View struct {
	Rules *Rules
	// Env is the environment that the image and the caches call for.
	Env []string
	// Shell is as in images.Image.
	Shell             string
	MemoryBytes, Pids int64

	image  *images.Image
	caches []images.CacheDir
	// network and networkEnv are for Wants.Online. The latter ends Env.
	network    []specs.Mount
	networkEnv []string
	access     mounts.Access
	umask      uint32
	// diskBytes, unless 0, is how much the command may write.
	diskBytes int64
	sealed    bool
	offline   bool
	// files is as in Housing.
	files string
	// removes is as in Removing.
	removes []string
	// key names its pool. It is empty for a View of one command, which has none.
	key      string
	readOnly func() *View
}

// View works out what containers for project will hold.
func (h *Host) View(rules *Rules, project string, wants Wants) (*View, error) {
	blocked := func(path string) bool {
		_, blocked := rules.Matcher.Blocked(path)
		return blocked
	}
	image, err := h.findImage(wants.Image, images.HostOptions{Env: wants.HostEnv, Home: rules.Home, Project: project, CacheDir: h.dirs.Cache, Blocked: blocked})
	if err != nil {
		return nil, err
	}
	v := &View{
		Rules: rules, Env: slices.Clone(image.Env), Shell: image.Shell, image: image, umask: wants.Umask,
		MemoryBytes: cmp.Or(wants.MemoryBytes, rules.Limits.Memory()),
		Pids:        cmp.Or(wants.Pids, rules.Limits.Pids),
		access:      mounts.Access{Read: absolute(project, rules.Read, wants.Read), Write: absolute(project, rules.Write, wants.Write)},
	}
	for _, lent := range image.Lent {
		v.access.Lent = append(v.access.Lent, mounts.Lent(lent))
	}
	caches := slices.Compact(slices.Sorted(slices.Values(slices.Concat(rules.Cache, wants.Cache))))
	if hostos.IsMac() { // it lends none, and settings that are shared with Linux may name some
		caches = nil
	}
	mirrors, mirrorEnv := h.forMirrors(rules, project, wants, caches)
	v.Env = append(v.Env, mirrorEnv...) // before the caches', which keep a tool offline
	for _, name := range caches {
		cache, err := images.FindCache(name, wants.HostEnv, rules.Home, project)
		if err != nil {
			return nil, err
		}
		for _, dir := range cache.Dirs {
			if blocked(dir.Source) || len(rules.Matcher.BlockedBelow(dir.Source)) > 0 {
				return nil, fault.Refused.Errorf("the %s cache %q cannot be lent, because it lies in a blocked place or holds one; give the cache a folder of its own", name, dir.Source)
			}
		}
		if cache, err = cache.Prepare(h.dirs.Cache); err != nil {
			return nil, err
		}
		v.caches, v.Env = append(v.caches, cache.Dirs...), append(v.Env, cache.Env...)
	}
	if v.network, v.networkEnv, err = h.forNetwork(image, rules, wants.Online); err != nil {
		return nil, err
	}
	v.network, v.Env, v.offline = append(v.network, mirrors...), append(v.Env, v.networkEnv...), wants.Online == nil
	v.key, v.readOnly = v.describe(), sync.OnceValue(v.newReadOnly)
	return v, nil
}

// IsOffline reports whether its commands can reach no host, and ask for none.
func (v *View) IsOffline() bool { return v.offline }

func (v *View) describe() string {
	return fmt.Sprintf("%s %#v %q %#v %d %d %d", v.image.Key(), v.network, v.caches, v.access, v.MemoryBytes, v.Pids, v.umask)
}

func withScratch(env []string) []string {
	return append(slices.DeleteFunc(slices.Clone(env), func(variable string) bool { return strings.HasPrefix(variable, "TMPDIR=") }), "TMPDIR="+engine.ScratchPath)
}

// ReadOnly returns the View for a command that should only read. It has the same
// files, can write only to scratch space of its own, and can reach no other
// command. Its Env sets TMPDIR, which the caller must not override.
func (v *View) ReadOnly() *View {
	if v.isReadOnly() {
		return v
	}
	return v.readOnly()
}

func (v *View) isReadOnly() bool { return v.access.Mode == mounts.ReadOnly }

func (v *View) newReadOnly() *View {
	reading := *v
	reading.access.Mode, reading.network, reading.networkEnv = mounts.ReadOnly, nil, nil
	reading.Env = withScratch(v.Env[:len(v.Env)-len(v.networkEnv)])
	if v.key != "" {
		reading.key = "read-only " + v.key
	}
	return &reading
}

// Opening returns the View with more grants, for one command. The paths are
// absolute and have no links. Those to write that are also in files open nothing but a regular file.
func (v *View) Opening(read, write []string, files ...string) *View {
	if len(read)+len(write) == 0 {
		return v
	}
	opened := *v
	opened.access.Read, opened.access.Write = slices.Concat(v.access.Read, read), slices.Concat(v.access.Write, write)
	opened.access.Judged, opened.access.Files = slices.Concat(read, write), files
	opened.key, opened.readOnly = "", sync.OnceValue(opened.newReadOnly)
	return &opened
}

// Shutting returns the View without those of its paths to write for which shut is true.
func (v *View) Shutting(shut func(path string) bool) *View {
	less := *v
	less.access.Write = slices.DeleteFunc(slices.Clone(v.access.Write), shut)
	if less.readOnly = sync.OnceValue(less.newReadOnly); v.key != "" {
		less.key = fmt.Sprintf("writing only %q %s", less.access.Write, v.key)
	}
	return &less
}

// Access returns what a command gets beyond the project.
func (v *View) Access() mounts.Access { return v.access }

// Access returns the paths that the settings alone grant in project.
func (r *Rules) Access(project string) mounts.Access {
	return mounts.Access{Read: absolute(project, r.Read), Write: absolute(project, r.Write)}
}

func absolute(project string, lists ...[]string) []string {
	paths := slices.Concat(lists...)
	for i, path := range paths {
		if !filepath.IsAbs(path) {
			paths[i] = filepath.Join(project, path)
		}
	}
	return paths
}
