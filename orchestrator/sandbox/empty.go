package sandbox

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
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

// removeTree removes dir, also where folders in it are not writable, as those of
// Go's module cache are not, and however deep they go.
func removeTree(dir string) error {
	emptyQuickly(dir)
	root, err := os.OpenRoot(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer root.Close()
	for tops := []string{"."}; len(tops) > 0; {
		tops = append(tops[1:], loosen(root, tops[0], 0)...)
	}
	return os.RemoveAll(dir)
}

// loosen makes the folders in path writable. Since RemoveAll keeps a descriptor
// for each level, it moves deep ones to the top, and returns their new names.
// RemoveAll reports whatever fails here.
func loosen(root *os.Root, path string, depth int) (moved []string) {
	const maxDepth = 32
	_ = root.Chmod(path, 0o700)
	if depth == maxDepth {
		if name := rand.Text(); root.Rename(path, name) == nil {
			return []string{name}
		}
		return nil
	}
	folder, err := root.OpenFile(path, os.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return nil
	}
	entries, _ := folder.ReadDir(0)
	folder.Close()
	for _, entry := range entries {
		if entry.IsDir() {
			moved = append(moved, loosen(root, filepath.Join(path, entry.Name()), depth+1)...)
		}
	}
	return moved
}
