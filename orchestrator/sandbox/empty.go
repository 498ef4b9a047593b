package sandbox

import (
	"os"
	"sync"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"
)

// removers work at once. Each spends much of its time waiting for the disk.
const removers = 16

// emptyQuickly deletes most of what is in a folder, and follows no link. It passes over what is closed or deep.
func emptyQuickly(dir string) {
	var spare errgroup.Group
	spare.SetLimit(removers)
	emptyAt(&spare, unix.AT_FDCWD, dir, 0)
}

func emptyAt(spare *errgroup.Group, parent int, name string, depth int) {
	const maxDepth = 16
	fd, err := unix.Openat(parent, name, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return
	}
	folder := os.NewFile(uintptr(fd), name)
	defer folder.Close()
	entries, _ := folder.ReadDir(0)
	var below sync.WaitGroup
	defer below.Wait()
	for _, entry := range entries {
		if !entry.IsDir() {
			_ = unix.Unlinkat(fd, entry.Name(), 0)
		} else if depth < maxDepth {
			below.Add(1)
			remove := func() error {
				defer below.Done()
				emptyAt(spare, fd, entry.Name(), depth+1)
				_ = unix.Unlinkat(fd, entry.Name(), unix.AT_REMOVEDIR)
				return nil
			}
			if !spare.TryGo(remove) {
				_ = remove()
			}
		}
	}
}
