package mounts

import (
	"strings"

	"golang.org/x/sys/unix"

	"github.com/koloni-dev/koloni/internal/nofollow"
)

// Layers are the two folders of a copy-on-write view, as the host sees them.
// Upper has what commands wrote, with overlayfs's marks for what they deleted.
type Layers struct{ Upper, Lower string }

// Find returns where the file at rel in the view really is, or "" if there is
// none. For a folder that is in both layers, below is its part in Lower. What
// cannot be seen in Upper covers nothing: a command can shut a folder, and open it again.
func (l Layers) Find(rel string) (host, below string) {
	host, below = l.Upper, l.Lower
	for name := range strings.SplitSeq(rel, "/") {
		if name == "" || name == "." {
			continue
		}
		if below != "" {
			below += "/" + name
		}
		host += "/" + name
		info, err := nofollow.Stat(host)
		switch {
		case err != nil && below != "":
			host, below = below, ""
			if _, err := nofollow.Stat(host); nofollow.Gone(err) {
				return "", ""
			}
		case nofollow.Gone(err), info.Type() == unix.S_IFCHR: // commands can make no other device
			return "", ""
		case below != "" && (!info.IsDir() || isOpaque(host)):
			below = ""
		}
	}
	if info, _ := nofollow.Stat(below); !info.IsDir() {
		below = ""
	}
	return host, below
}

// isOpaque is true of a folder that replaces the one beneath it.
func isOpaque(dir string) bool {
	fd, err := nofollow.Folder(dir)
	if err != nil {
		return false
	}
	defer unix.Close(fd)
	var value [1]byte
	_, err = unix.Getxattr(nofollow.PathOf(fd), "user.overlay.opaque", value[:])
	return err == nil && value[0] == 'y'
}
