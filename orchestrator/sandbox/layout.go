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
	"github.com/koloni-dev/koloni/orchestrator/engine"
)

// The names in a workspace's folder.
const homeFolder, tmpFolder, voidFolder, engineFolder = "home", "tmp", "void", "engine"

// sealedFolder holds the empty home and /tmp of a Sealed view.
const sealedFolder = "sealed"

// A layout is what the containers of one pool see.
type layout struct {
	mounts []specs.Mount
	// rootfs and beneath are the image's part, on which mounts go.
	rootfs  string
	beneath []specs.Mount
	// own gives, for the host's folders that take the workspace's own files, where each is mounted.
	own  map[string]string
	void string
	// copies are what a trial run sees in place of the folders that it writes to.
	copies []throwaway

	fitting fitting
	// layers are those of the dependency folders, by their paths in the project.
	layers map[string]mounts.Layers
}

// layOut lists all of a container's mounts, and readies /tmp and the home in
// ownDir for them.
func (w *Workspace) layOut(ctx context.Context, view *View, plan *mounts.Plan, fit fitting, ownDir string) (l layout, err error) {
	home, tmp := filepath.Join(ownDir, homeFolder), w.Tmp()
	if w.original != nil {
		home, tmp = filepath.Join(w.original.dir, homeFolder), w.original.Tmp()
	} else if view.sealed {
		home, tmp = filepath.Join(w.dir, sealedFolder, homeFolder), filepath.Join(w.dir, sealedFolder, tmpFolder)
	}
	l.fitting = fit
	l.own, l.void = map[string]string{tmp: "/tmp", home: view.Rules.Home}, filepath.Join(w.dir, voidFolder)
	for _, dir := range []string{home, tmp, l.void} {
		// A command may have taken its own rights away.
		if err := errors.Join(os.MkdirAll(dir, 0o700), os.Chmod(dir, 0o700)); err != nil {
			return l, fmt.Errorf("make the workspace's folders: %w", err)
		}
	}
	show := bind.Writable
	if view.isReadOnly() {
		show = bind.ReadOnly
	}
	own := []specs.Mount{show(tmp, "/tmp"), show(home, view.Rules.Home)}
	if view.sealed {
		own = []specs.Mount{bind.ReadOnly(tmp, "/tmp"), bind.ReadOnly(home, view.Rules.Home)}
	}
	if view.files != "" {
		own = append(own, show(view.files, view.files))
	}
	var caches, inClone []specs.Mount
	if fit.branch != nil {
		var clone []specs.Mount
		if clone, inClone, err = w.layOutBranch(ctx, &l, plan, show); err != nil {
			return l, err
		}
		own = append(own, clone...)
	}
	for _, cache := range view.caches {
		source, err := w.space.CopyOnWrite(ctx, cache.Source)
		if err != nil {
			return l, err
		}
		if layered, can := w.space.(engine.Layered); can {
			l.own[layered.Additions(cache.Source)] = cache.Destination
		}
		caches = append(caches, show(source, cache.Destination))
		for _, name := range cache.Hide {
			if info, err := os.Lstat(filepath.Join(cache.Source, name)); err == nil {
				caches = append(caches, blank(filepath.Join(cache.Destination, name), info.IsDir(), l.void))
			}
		}
	}
	network := view.image.Undiverted(view.network, slices.Concat(own, plan.Mounts))
	l.mounts = mounts.Arrange(slices.Concat(own, view.image.Mounts, network, caches, plan.Mounts), l.void)
	if l.rootfs, l.beneath, err = view.image.Fit(l.mounts); err != nil {
		return l, err
	}
	if err = makeMountPoints(l.mounts, l.void, home, tmp); err == nil && w.original != nil {
		l.copies, err = w.swapForCopies(ctx, l.mounts, slices.Concat(plan.Mounts, own))
	}
	if l.mounts = append(l.mounts, inClone...); w.original != nil {
		for _, d := range fit.dependencies {
			l.copies = append(l.copies, throwaway{dir: l.layers[d.rel].Lower, name: d.rel + "/"})
		}
	}
	return l, err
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
				if err := makeMountPoint(parent.Source, m.Destination[len(parent.Destination)+1:], isFolder(m.Source)); err != nil {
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
