package keeper

import (
	"fmt"
	"strings"

	"golang.org/x/sys/unix"
)

// mountOverlay mounts o in the keeper's own namespace, where later trees find it.
func mountOverlay(o Overlay) error {
	const flags = unix.MS_NOSUID | unix.MS_NODEV
	if o.Lower == "" {
		return unix.Mount("", string(o.Merged), "", unix.MS_REMOUNT|flags, "")
	}
	// Unless it is volatile, unmounting an overlay flushes its whole disk.
	options := []string{"userxattr", "volatile"}
	// The options cannot spell every path, but they can spell descriptors.
	for key, dir := range map[string]Path{"lowerdir": o.Lower, "upperdir": o.Upper, "workdir": o.Work} {
		fd, err := openPath(unix.AT_FDCWD, string(dir), 0)
		if err != nil {
			return fmt.Errorf("open %q: %w", dir, err)
		}
		defer unix.Close(fd)
		options = append(options, fmt.Sprintf("%s=/proc/self/fd/%d", key, fd))
	}
	return unix.Mount("overlay", string(o.Merged), "overlay", flags, strings.Join(options, ","))
}
