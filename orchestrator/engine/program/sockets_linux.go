package program

import (
	"fmt"
	"io/fs"
	"os"
	"slices"

	"golang.org/x/sys/unix"
)

// HoldsSocket reports whether a process in the container with this root has the socket open.
// An ordinary user cannot see the descriptors of a process that forbids tracing.
func HoldsSocket(root *os.Root, inode uint32) bool {
	link := fmt.Sprintf("socket:[%d]", inode)
	processes, _ := fs.Glob(root.FS(), "proc/[0-9]*")
	return slices.ContainsFunc(processes, func(process string) bool {
		dir, err := root.Open(process + "/fd")
		if err != nil {
			return false
		}
		defer dir.Close()
		return hasLink(dir, link)
	})
}

func hasLink(dir *os.File, link string) bool {
	names, _ := dir.Readdirnames(0) // the process may end meanwhile
	fd, target := int(dir.Fd()), make([]byte, len(link)+1)
	return slices.ContainsFunc(names, func(name string) bool {
		length, err := unix.Readlinkat(fd, name, target)
		return err == nil && string(target[:length]) == link
	})
}
