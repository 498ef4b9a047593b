package images

import (
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/koloni-dev/koloni/mounts/pathkind"
)

// maxLinksFollowed bounds the time spent on one folder of PATH.
const maxLinksFollowed = 256

// A toolFinder decides what must be shown for the programs on PATH to work.
type toolFinder struct {
	*view
	env     environment
	roots   []*managerRoot
	guarded map[string]bool
}

// A managerRoot is a manager that this machine has.
type managerRoot struct {
	*manager
	path string
	done bool
}

func (v *view) showToolchains(env environment) {
	f := toolFinder{view: v, env: env, guarded: map[string]bool{}}
	f.findManagers()
	for _, variable := range []string{"GOROOT", "JAVA_HOME"} {
		if root := f.resolve(env[variable]); root.onHost() {
			f.showKnownRoot(filepath.Join(root.path, "bin"))
		}
	}
	done := map[string]bool{}
	for _, entry := range env.path() {
		if dir := f.resolve(entry); dir.onHost() && f.isDir(dir.path) && !done[dir.path] {
			done[dir.path] = true
			f.showPathFolder(dir.path)
		}
	}
}

func (f *toolFinder) findManagers() {
	for i := range managers {
		m := &managers[i]
		for _, place := range append([]string{f.env[m.variable]}, m.places...) {
			found := f.resolve(f.expand(place))
			if found.onHost() && f.fitToShow(found.path) && f.managerOf(found.path) == nil {
				f.roots = append(f.roots, &managerRoot{manager: m, path: found.path})
			}
		}
	}
	f.findShimmedRoots()
	for _, root := range f.roots {
		if root.always {
			f.showManager(root)
		}
	}
}

func (f *toolFinder) expand(place string) string {
	if rest, ok := strings.CutPrefix(place, "$DATA"); ok {
		return f.env.dir("XDG_DATA_HOME", f.home+"/.local/share") + rest
	}
	return expandHome(place, f.home)
}

func (f *toolFinder) managerOf(path string) *managerRoot {
	for _, root := range f.roots {
		if pathkind.Within(path, root.path) {
			return root
		}
	}
	return nil
}

func (f *toolFinder) showManager(root *managerRoot) {
	if root.done {
		return
	}
	root.done = true
	depth := 1
	if root.public {
		depth = 0
	}
	if len(root.parts) == 0 {
		f.show(root.path, depth)
	}
	f.showParts(root.path, root.parts...)
	for _, path := range root.beside {
		f.show(f.expand(path), 0)
	}
	f.hideParts(root.path, root.private)
}

func (f *toolFinder) showParts(root string, patterns ...string) {
	for _, pattern := range patterns {
		for _, path := range glob(root, pattern) {
			// A part that is a link would not be found under its name inside.
			if found := f.resolve(path); found.onHost() && len(found.links) == 0 {
				f.show(found.path, 1)
			}
		}
	}
}

func (f *toolFinder) hideParts(root string, patterns []string) {
	for _, pattern := range patterns {
		for _, path := range glob(root, pattern) {
			f.hide(path)
		}
	}
}

func (f *toolFinder) showPathFolder(dir string) {
	switch {
	case dir == "/usr/local/bin":
		f.showLinkedTools(dir)
	case f.showKnownRoot(dir), f.visible(dir):
	case f.fitToShow(dir):
		f.show(dir, 2)
		f.hide(dir + "/.git")
		f.showSiblings(dir)
		f.showLinkedTools(dir)
	}
	f.guardPrefix(filepath.Dir(dir))
}

// showKnownRoot shows the manager or whole toolchain that dir belongs to, and
// reports whether there is one.
func (f *toolFinder) showKnownRoot(dir string) bool {
	if root := f.managerOf(dir); root != nil {
		f.showManager(root)
		return true
	}
	if f.visible(dir) {
		return false
	}
	root := filepath.Dir(dir)
	if rest, ok := strings.CutPrefix(dir, "/opt/"); ok {
		name, _, _ := strings.Cut(rest, "/")
		root = "/opt/" + name
	} else if !f.hasAny(root, toolchainMarks) {
		return false
	}
	if !f.fitToShow(root) || f.isSomeonesWork(root) {
		return false
	}
	f.show(root, 1)
	f.guardPrefix(root)
	return true
}

func (f *toolFinder) showSiblings(dir string) {
	prefix, name := filepath.Dir(dir), filepath.Base(dir)
	switch {
	case dir == f.home+"/.local/bin":
		// Where pip and npm put the code of the scripts that they install here.
		f.showParts(prefix, "lib/python3*", "lib/node_modules")
	case name != "bin" && name != "sbin":
	case f.hasAny(prefix, []string{"lib", "lib64", "libexec"}) && f.fitToShow(prefix) && !f.isSomeonesWork(prefix):
		f.showParts(prefix, "lib", "lib64", "libexec", "include", "share")
	}
}

func (f *toolFinder) showLinkedTools(dir string) {
	links := slices.DeleteFunc(listDir(dir), func(entry fs.DirEntry) bool { return entry.Type() != fs.ModeSymlink })
	for _, entry := range links[:min(len(links), maxLinksFollowed)] {
		if target := f.resolve(filepath.Join(dir, entry.Name())); target.onHost() {
			f.showKnownRoot(filepath.Dir(target.path))
		}
	}
}

// guardPrefix keeps the credentials of an install prefix out of sight.
func (f *toolFinder) guardPrefix(prefix string) {
	if f.guarded[prefix] || !f.visible(prefix) {
		return
	}
	f.guarded[prefix] = true
	f.hideParts(prefix, prefixSettings)
	if f.isDir(prefix + "/etc") {
		f.search(prefix+"/etc", 2)
	}
	if f.isDir(prefix + "/conda-meta") {
		for _, dir := range append(glob(prefix, "envs/*"), prefix) {
			f.hideParts(dir, condaPrivate)
			f.hideParts(dir, prefixSettings)
		}
	}
}

func (f *toolFinder) isSomeonesWork(dir string) bool {
	return f.repositoryOf(dir) != "" || f.hasAny(dir, projectMarks)
}

func (f *toolFinder) hasAny(dir string, names []string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return f.exists(filepath.Join(dir, name)) })
}
