package images

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/koloni-dev/koloni/internal/nofollow"
)

// onHost returns where the host keeps what a container has at path, in whose
// folders there is no link.
func (i *Image) onHost(path string) string {
	switch {
	case path == "": // where a loop of links leads
		return ""
	case i.visible(path):
		return i.unpacked + path
	}
	return i.Rootfs + path
}

// Has reports whether an absolute path leads to something of the image's.
func (i *Image) Has(path string) bool { return reachable(i.onHost(i.follow(path))) }

func (i *Image) readlink(path string) (string, error) { return os.Readlink(i.onHost(path)) }

// follow returns where path leads in a container.
func (i *Image) follow(path string) string { return nofollow.TraceWith(path, i.readlink).Target }

func (i *Image) read(path string) string {
	return readHead(i.onHost(i.follow(path)), maxPublicFileBytes)
}

// findFiles returns the files that paths lead to in a container, each once. It
// follows no link in the folder covered.
func (i *Image) findFiles(paths []string, covered string) (found []string) {
	links := map[string]string{}
	readlink := func(path string) (string, error) {
		if _, known := links[path]; !known && !strings.HasPrefix(path, covered+"/") {
			links[path], _ = i.readlink(path)
		}
		if links[path] == "" {
			return "", fs.ErrInvalid
		}
		return links[path], nil
	}
	for _, path := range paths {
		if path = nofollow.TraceWith(path, readlink).Target; slices.Contains(found, path) {
			continue
		}
		dir := i.follow(filepath.Dir(path))
		if info, err := os.Lstat(i.onHost(filepath.Join(dir, filepath.Base(path)))); path != "" && dir != "" && err == nil && !info.IsDir() {
			found = append(found, path)
		}
	}
	return found
}
