package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/koloni-dev/koloni/internal/bind"
	"github.com/koloni-dev/koloni/mounts"
	"github.com/koloni-dev/koloni/mounts/pathkind"
)

// layOut lists all of a container's mounts, and readies the home and /tmp in
// ownDir for them.
func (w *Workspace) layOut(ctx context.Context, view *View, plan *mounts.Plan, ownDir string) ([]specs.Mount, error) {
	home, tmp, void := filepath.Join(ownDir, "home"), filepath.Join(ownDir, "tmp"), filepath.Join(w.dir, "void")
	for _, dir := range []string{home, tmp, void} {
		// A command may have taken its own rights away.
		if err := errors.Join(os.MkdirAll(dir, 0o700), os.Chmod(dir, 0o700)); err != nil {
			return nil, fmt.Errorf("make the workspace's folders: %w", err)
		}
	}
	own := []specs.Mount{bind.Writable(tmp, "/tmp"), bind.Writable(home, view.Rules.Home)}
	var caches []specs.Mount
	for _, cache := range view.caches {
		source, err := w.space.CopyOnWrite(ctx, cache.Source)
		if err != nil {
			return nil, err
		}
		caches = append(caches, bind.Writable(source, cache.Destination))
		for _, name := range cache.Hide {
			if info, err := os.Lstat(filepath.Join(cache.Source, name)); err == nil {
				caches = append(caches, blank(filepath.Join(cache.Destination, name), info.IsDir(), void))
			}
		}
	}
	all := mounts.Arrange(slices.Concat(own, view.image.Mounts, caches, plan.Mounts), void)
	return all, makeMountPoints(all, void, home, tmp)
}

// blank makes a file or folder read as empty.
func blank(destination string, isFolder bool, void string) specs.Mount {
	source := os.DevNull
	if isFolder {
		source = void
	}
	return specs.Mount{Type: "bind", Source: source, Destination: destination, Options: []string{"bind", "ro", "nosuid", "rprivate"}}
}

// makeMountPoints makes those that lie directly in one of the host's folders
// own. Projects and toolchains appear beneath the home and /tmp.
func makeMountPoints(all []specs.Mount, pin string, own ...string) error {
	var above []specs.Mount
	for _, m := range all {
		if m.Source == pin {
			continue // it is on the way to some other mount point
		}
		for len(above) > 0 && !pathkind.Within(m.Destination, above[len(above)-1].Destination) {
			above = above[:len(above)-1]
		}
		if len(above) > 0 {
			if parent := above[len(above)-1]; slices.Contains(own, parent.Source) && parent.Destination != m.Destination {
				source, err := os.Lstat(m.Source)
				if err := makeMountPoint(parent.Source, m.Destination[len(parent.Destination)+1:], err != nil || source.IsDir()); err != nil {
					return fmt.Errorf("make room for %q in the workspace: %w", m.Destination, err)
				}
			}
		}
		above = append(above, m)
	}
	return nil
}

// makeMountPoint makes a folder or a file at name in dir. Commands can write
// there, so whatever else is in the way, such as a link, is moved aside.
func makeMountPoint(dir, name string, isFolder bool) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	var path string
	for part := range strings.SplitSeq(name, "/") {
		path = filepath.Join(path, part)
		wantFolder := isFolder || path != name
		switch info, err := root.Lstat(path); {
		case err != nil:
		case wantFolder && info.IsDir() && info.Mode().Perm()&0o700 != 0o700:
			if err := root.Chmod(path, info.Mode().Perm()|0o700); err != nil {
				return err
			}
			continue
		case wantFolder && info.IsDir(), !wantFolder && info.Mode().IsRegular():
			continue
		default:
			if err := root.Rename(path, fmt.Sprintf("%s.moved-%d", path, info.ModTime().UnixNano())); err != nil {
				return err
			}
		}
		if wantFolder {
			err = root.Mkdir(path, 0o755)
		} else if file, openErr := root.OpenFile(path, os.O_CREATE|os.O_EXCL, 0o644); openErr == nil {
			err = file.Close()
		} else {
			err = openErr
		}
		if err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	return nil
}

// removeTree removes dir, also where folders in it are not writable, as those
// of Go's module cache are not.
func removeTree(dir string) error {
	if os.RemoveAll(dir) == nil {
		return nil
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	_ = fs.WalkDir(root.FS(), ".", func(path string, entry fs.DirEntry, _ error) error { // RemoveAll reports what stays
		if entry != nil && entry.IsDir() {
			_ = root.Chmod(path, 0o700)
		}
		return nil
	})
	return os.RemoveAll(dir)
}
