package containerd

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/internal/filelock"
	"github.com/koloni-dev/koloni/internal/nofollow"
	"github.com/koloni-dev/koloni/orchestrator/engine/daemon"
)

// Each view is mounted at mountName in a folder of its own under viewsDir, where
// no removal of a workspace's files can walk into it. Its maker keeps that folder locked.
const viewsDir, mountName = runDir + "/views", "view"

const viewFlags = unix.MS_NOSUID | unix.MS_NODEV

// Overlay implements daemon.Runtime. The mount is the host's, so all of a Space's containers share it.
func (r *Runtime) Overlay(_ context.Context, layers daemon.Layers) (source string, release func(), err error) {
	if err := r.usable(); err != nil {
		return "", nil, err
	}
	sweepViews() // one that a crash left may have these very layers
	if err := os.MkdirAll(viewsDir, 0o700); err != nil {
		return "", nil, err
	}
	dir, err := os.MkdirTemp(viewsDir, "")
	if err != nil {
		return "", nil, err
	}
	lock, err := filelock.Open(dir, filelock.Exclusive)
	if err != nil {
		return "", nil, err
	}
	source, release = filepath.Join(dir, mountName), sync.OnceFunc(func() { removeView(lock) })
	if err := errors.Join(os.Mkdir(source, 0o700), mountOverlay(layers, source)); err != nil {
		release()
		return "", nil, fault.Unavailable.Errorf("cannot mount a copy-on-write view of %s (%w): it needs Linux 5.11 or later, and koloni's state on a file system such as ext4 or XFS", layers.Lower, err)
	}
	return source, release, nil
}

func mountOverlay(layers daemon.Layers, target string) error {
	// Unless it is volatile, unmounting an overlay flushes its whole disk. One that is leaves a mark, and will not mount with that there.
	options := []string{"userxattr", "volatile"}
	if err := os.RemoveAll(filepath.Join(layers.Work, "work", "incompat")); err != nil {
		return err
	}
	// The options cannot spell every path, but they can spell descriptors.
	for key, path := range map[string]string{"lowerdir": layers.Lower, "upperdir": layers.Upper, "workdir": layers.Work} {
		dir, err := nofollow.Folder(path)
		if err != nil {
			return err
		}
		defer unix.Close(dir)
		options = append(options, key+"="+nofollow.ProcPath(dir))
	}
	return unix.Mount("overlay", target, "overlay", viewFlags, strings.Join(options, ","))
}

// Refresh implements daemon.Refresher.
func (r *Runtime) Refresh(_ context.Context, source string) error {
	return unix.Mount("", source, "", unix.MS_REMOUNT|viewFlags, "")
}

// removeView leaves to a later sweep what it cannot remove.
func removeView(lock *os.File) {
	defer lock.Close()
	view := filepath.Join(lock.Name(), mountName)
	_ = unix.Unmount(view, unix.MNT_DETACH|unix.UMOUNT_NOFOLLOW)
	os.Remove(view)
	os.Remove(lock.Name())
}

// sweepViews removes the views whose makers have gone. A folder has no mount point until it is locked.
func sweepViews() {
	views, _ := filepath.Glob(filepath.Join(viewsDir, "*", mountName))
	for _, view := range views {
		if lock, err := filelock.Open(filepath.Dir(view), filelock.Exclusive); err == nil {
			removeView(lock)
		}
	}
}
