package keeper

import (
	"fmt"

	"golang.org/x/sys/unix"
)

// enter moves the calling thread into a container's mount namespace, makes
// the changes there, and returns its root.
func enter(pidfd int, changes Enter) (root int, err error) {
	mounts := changes.Mounts
	sources := make([]int, len(mounts))
	for i, m := range mounts {
		if sources[i], err = cloneSource(m); err != nil {
			return -1, mountError(m, err)
		}
		defer unix.Close(sources[i])
	}
	if err := unix.Setns(pidfd, unix.CLONE_NEWNS); err != nil {
		return -1, fmt.Errorf("enter the container: %w", err)
	}
	if changes.Seal {
		if err := unix.MountSetattr(unix.AT_FDCWD, "/", unix.AT_RECURSIVE, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY}); err != nil {
			return -1, fmt.Errorf("seal the container's mounts: %w", err)
		}
	}
	var t tree
	if t.root, err = openPath(unix.AT_FDCWD, "/", 0); err != nil {
		return -1, err
	}
	for i, m := range mounts {
		if err := t.attach(sources[i], string(m.Destination)); err != nil {
			unix.Close(t.root)
			return -1, mountError(m, err)
		}
	}
	return t.root, nil
}
