package images

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/mounts/pathkind"
)

// ociPath is Docker's PATH for an image that sets none.
const ociPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// notFromImage are what no container takes from its image: /etc, of which it gets a copy, the workspace's /tmp, and the engines' own.
var notFromImage = []string{"/etc", "/tmp", "/proc", "/dev", "/sys", "/run", "/.koloni", "/.dockerenv"}

// OCI returns the image whose files are in the folder unpacked, which never changes, and whose ENV is env.
// What is made for it lies beside that folder. Its links are followed only as a container would, never on the host.
func OCI(unpacked string, env []string, options HostOptions) (*Image, error) {
	asPacked := &Image{unpacked: unpacked, visible: func(string) bool { return true }}
	variables := environment{"PATH": ociPath}
	callers := parseEnv(options.Env)
	for _, name := range []string{"TZ", "CI", "SOURCE_DATE_EPOCH", "TERM", "COLORTERM", "NO_COLOR", "FORCE_COLOR", "CLICOLOR", "CLICOLOR_FORCE"} {
		if value, has := callers[name]; has {
			variables[name] = value
		}
	}
	for _, entry := range env {
		name, value, _ := strings.Cut(entry, "=")
		variables[name] = value
	}
	shell := asPacked.findShell(variables)
	person := currentAccount(options.Home, shell)
	person.addTo(variables)
	// Go's own image sets GOPATH to an empty folder, which is read-only here.
	if gopath, _, _ := strings.Cut(variables["GOPATH"], ":"); gopath != "" && !asPacked.Has(gopath+"/pkg/mod") {
		variables["GOMODCACHE"] = cmp.Or(variables["GOMODCACHE"], options.Home+"/go/pkg/mod")
	}

	files := newView(options).commonEtc(callers, person)
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(files)) {
		parts = append(parts, name, files[name])
	}
	image := &Image{
		Rootfs: filepath.Join(unpacked+"-etc", nameFor(parts...)), Env: variables.list(), Shell: shell, unpacked: unpacked,
		visible: func(path string) bool {
			return !slices.ContainsFunc(notFromImage, func(dir string) bool { return pathkind.Within(path, dir) }) && !pathkind.Within(path, options.Home)
		},
	}
	if err := ensureFolder(image.Rootfs, func(draft string) error { return asPacked.writeEtc(draft, files) }); err != nil {
		return nil, cannotFit(err)
	}
	info, err := os.Lstat(image.Rootfs)
	if err != nil {
		return nil, cannotFit(err)
	}
	image.made = info.ModTime().UnixNano()
	return image, nil
}

func cannotFit(err error) error {
	return fault.Unavailable.Errorf("cannot make the image ready for a container: %w; free some space there, or choose another image", err)
}

// findShell returns a path that may be a link, since busybox goes by the name that it is called by.
func (i *Image) findShell(env environment) string {
	for _, name := range []string{"bash", "sh"} {
		for _, dir := range append([]string{"/usr/bin", "/bin"}, filepath.SplitList(env["PATH"])...) {
			path := filepath.Join(dir, name)
			target := i.follow(path)
			info, err := os.Lstat(i.onHost(target))
			isAlias := name == "bash" && filepath.Base(target) == "busybox"
			if filepath.IsAbs(path) && err == nil && info.Mode().IsRegular() && info.Mode()&0o100 != 0 && !isAlias {
				return path
			}
		}
	}
	return ""
}

// writeEtc makes root/etc: the image's own, with files in place of whatever is in their way.
func (i *Image) writeEtc(root string, files map[string]string) error {
	if own := i.onHost(i.follow("/etc")); isDir(own) {
		if err := linkTree(own, root+"/etc"); err != nil {
			return err
		}
	}
	for path, content := range files {
		if err := clearWay(root, path); err != nil {
			return err
		}
		if err := os.WriteFile(filepath.Join(root, path), []byte(content), 0o644); err != nil {
			return err
		}
	}
	for path, target := range withChromiumLinks(map[string]string{"etc/mtab": "../proc/self/mounts"}) {
		if err := clearWay(root, path); err != nil {
			return err
		}
		if err := os.Symlink(target, filepath.Join(root, path)); err != nil {
			return err
		}
	}
	// The loader would put the image's code into a daemon's process 1, before that has confined anything.
	if err := clearWay(root, "etc/ld.so.preload"); err != nil {
		return err
	}
	// With no certificates of its own, it still gets koloni's where tools look for them.
	for _, dir := range []string{filepath.Dir(systemTrustFolder), systemTrustFolder} {
		if info, err := os.Lstat(root + dir); err == nil && !info.IsDir() {
			break
		} else if err := os.MkdirAll(root+dir, 0o755); err != nil {
			return err
		}
	}
	return nil
}

// clearWay leaves nothing at path in root, and only real folders above it.
func clearWay(root, path string) error {
	for name := range strings.SplitSeq(filepath.Dir(path), "/") {
		root = filepath.Join(root, name)
		if info, err := os.Lstat(root); err != nil || !info.IsDir() {
			if err := errors.Join(os.RemoveAll(root), os.Mkdir(root, 0o755)); err != nil {
				return err
			}
		}
	}
	return os.RemoveAll(filepath.Join(root, filepath.Base(path)))
}

// linkTree copies the folder from, following no link. Its files are hard links, and so must never be written.
func linkTree(from, to string) error {
	return filepath.WalkDir(from, func(path string, entry fs.DirEntry, err error) error {
		switch copied := filepath.Join(to, path[len(from):]); {
		case err != nil:
			return err
		case entry.IsDir():
			return os.Mkdir(copied, 0o755)
		default:
			return linkFile(path, copied)
		}
	})
}

// linkFile copies a symbolic link or a regular file.
func linkFile(from, to string) error {
	if target, err := os.Readlink(from); err == nil {
		return os.Symlink(target, to)
	}
	return os.Link(from, to)
}

// IsHost reports whether i is the image "host".
func (i *Image) IsHost() bool { return i.unpacked == "" }

// Key is equal for images that give the same containers.
func (i *Image) Key() string { return fmt.Sprintf("%q %d %#v", i.Rootfs, i.made, i.Mounts) }
