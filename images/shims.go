package images

import (
	"path/filepath"
	"strings"

	"github.com/koloni-dev/koloni/mounts/pathkind"
)

// shimmedParts are what pyenv and its kin need of their root. A shim is a
// weaker word than the person's own variable, so the rest stays out of sight.
var shimmedParts = []string{"shims", "versions", "version", "bin", "libexec", "plugins", "*env.d"}

// findShimmedRoots finds the managers whose shims are on PATH, although neither
// a variable nor a usual place names their root.
func (f *toolFinder) findShimmedRoots() {
	for _, entry := range f.env.path() {
		if filepath.Base(entry) != "shims" {
			continue
		}
		shims := f.resolve(entry)
		root := filepath.Dir(shims.path)
		// A folder in /opt is shown whole anyway.
		if !shims.onHost() || f.managerOf(root) != nil || pathkind.Within(root, "/opt") || !f.fitToShow(root) || !f.isDir(root+"/versions") {
			continue
		}
		if m, ok := f.managerNamedBy(shims.path); ok {
			m.parts = shimmedParts
			f.roots = append(f.roots, &managerRoot{manager: &m, path: root})
		}
	}
}

// managerNamedBy returns the manager whose variable a shim sets to the folder above it.
func (f *toolFinder) managerNamedBy(shims string) (manager, bool) {
	const shimsRead, shimBytes = 3, 4 << 10
	files := listDir(shims)
	for _, file := range files[:min(len(files), shimsRead)] {
		script := readHead(filepath.Join(shims, file.Name()), shimBytes)
		for _, m := range managers {
			_, rest, found := strings.Cut(script, "\nexport "+m.variable+`="`)
			root, _, _ := strings.Cut(rest, `"`)
			if found && strings.HasSuffix(m.variable, "ENV_ROOT") && f.resolve(root).path == filepath.Dir(shims) {
				return m, true
			}
		}
	}
	return manager{}, false
}
