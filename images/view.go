package images

import (
	"maps"
	"path/filepath"
	"slices"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/koloni-dev/koloni/internal/bind"
	"github.com/koloni-dev/koloni/mounts/pathkind"
)

// A view collects the parts of the host that a container is shown.
type view struct {
	resolver
	cacheDir string
	blocked  func(string) bool

	shown     map[string]bool // false covers a path inside one that is shown
	depths    map[string]int
	rootLinks map[string]string // links directly in /, by name
}

func newView(options HostOptions) *view {
	v := &view{
		resolver:  resolver{home: filepath.Clean(options.Home), project: filepath.Clean(options.Project), kinds: make(map[string]uint32, 200)},
		cacheDir:  filepath.Clean(options.CacheDir),
		blocked:   options.Blocked,
		shown:     map[string]bool{},
		depths:    map[string]int{},
		rootLinks: map[string]string{},
	}
	if v.blocked == nil {
		v.blocked = func(string) bool { return false }
	}
	return v
}

func (v *view) showSystem() {
	for _, dir := range []string{"/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/etc/alternatives"} {
		if found := v.resolve(dir); found.onHost() && v.isDir(found.path) {
			v.shown[found.path] = true
			v.pathInside(dir, found)
		}
	}
	// These may hold other projects, and other people's files.
	for _, dir := range []string{"/usr/src", "/usr/local/src", "/usr/home"} {
		v.hide(dir)
	}
}

// show adds a path that is free of links, unless it is not fit to be shown.
func (v *view) show(path string, depth int) {
	if v.visible(path) || !v.fitToShow(path) {
		return
	}
	v.shown[path] = true
	if v.isDir(path) {
		v.search(path, depth)
	}
}

// search asks for a folder to be searched for secret files.
func (v *view) search(dir string, depth int) { v.depths[dir] = max(v.depths[dir], depth) }

// hide covers what path names, if that would be seen.
func (v *view) hide(path string) {
	if !v.exists(path) {
		return
	}
	if found := v.resolve(path); found.onHost() && v.visible(found.path) && (v.isDir(found.path) || v.isFile(found.path)) {
		v.shown[found.path] = false
	}
}

func (v *view) fitToShow(path string) bool {
	if !v.isDir(path) && !v.isFile(path) {
		return false
	}
	// A folder above the project holds its neighbours too.
	for _, private := range []string{v.project, v.cacheDir, v.home + "/.local/share", v.home + "/.local/state", v.home + "/.config", v.home + "/.cache",
		"/root", "/home", "/tmp", "/var/tmp", "/var/lib", "/opt", "/srv", "/mnt", "/media"} {
		if pathkind.Within(private, path) {
			return false
		}
	}
	for _, tree := range []string{v.project, v.cacheDir, "/etc", "/proc", "/sys", "/dev", "/run"} {
		if pathkind.Within(path, tree) {
			return false
		}
	}
	return filepath.Dir(path) != "/home" && !v.blocked(path)
}

// visible reports whether a container sees the host's path.
func (v *view) visible(path string) bool {
	for {
		if shown, decided := v.shown[path]; decided {
			return shown
		}
		// The workspace's own home lies over the person's, wherever that is.
		if path == "/" || path == v.home {
			return false
		}
		path = filepath.Dir(path)
	}
}

// leadsToShown reports whether dir exists inside as the way to something shown.
func (v *view) leadsToShown(dir string) bool {
	for path, shown := range v.shown {
		if shown && pathkind.Within(path, dir) {
			return true
		}
	}
	return false
}

// pathInside returns path if its links all exist inside, or else where it
// leads. It copies links that lie directly in /. Deeper ones would need
// read-only folders where the workspace may have to be mounted.
func (v *view) pathInside(path string, found resolution) string {
	for _, l := range found.links {
		switch {
		case v.visible(l.path):
		case filepath.Dir(l.path) == "/" && l.path != "/tmp" && l.path != "/etc" && !pathkind.Within(v.home, l.path):
			v.rootLinks[l.path[1:]] = l.target
		default:
			return found.path
		}
	}
	return filepath.Clean(path)
}

// needsMount is false for a path that its parent's mount settles already.
func (v *view) needsMount(path string) bool {
	return v.shown[path] != v.visible(filepath.Dir(path))
}

func (v *view) mounts(rootfs string) (mounts []specs.Mount) {
	for _, path := range slices.Sorted(maps.Keys(v.shown)) {
		switch {
		case !v.needsMount(path):
		case v.shown[path]:
			mounts = append(mounts, bind.ReadOnly(path, path))
		case v.isFile(path):
			mounts = append(mounts, bind.ReadOnly(filepath.Join(rootfs, standInFor(path)), path))
		default:
			options := []string{"ro", "nosuid", "nodev", "noexec", "mode=755"}
			mounts = append(mounts, specs.Mount{Type: "tmpfs", Source: "tmpfs", Destination: path, Options: options})
		}
	}
	return mounts
}

func (v *view) lent() (lent []Lent) {
	depths := maps.Clone(v.depths)
	for path, shown := range v.shown {
		if shown && v.needsMount(path) {
			depths[path] = v.depths[path]
		}
	}
	for _, path := range slices.Sorted(maps.Keys(depths)) {
		if v.visible(path) {
			lent = append(lent, Lent{path, depths[path]})
		}
	}
	return lent
}
