package images

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
)

const passwdFile = "etc/passwd"

// A rootfs describes a root filesystem.
type rootfs struct {
	links   map[string]string // in the root, or beside one of files
	files   map[string]string
	hostEtc string // where the public files are copied from
}

// ensure returns the folder in parent that holds r, and makes it if need be.
func (r rootfs) ensure(parent string) (string, error) {
	public := findPublic(r.hostEtc)
	dir := filepath.Join(parent, r.digest(public))
	if r.isIn(dir) {
		return dir, nil
	}
	if err := os.MkdirAll(parent, 0o700); err != nil {
		return "", err
	}
	scratch, err := os.MkdirTemp(parent, ".new-")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(scratch)
	draft := filepath.Join(scratch, "root")
	if err := r.write(draft, public); err != nil {
		return "", err
	}
	// Losing the race to another process is as good as winning it.
	if os.Rename(draft, dir) == nil || r.isIn(dir) {
		return dir, nil
	}
	_ = os.Rename(dir, filepath.Join(scratch, "damaged"))
	if err := os.Rename(draft, dir); err != nil && !r.isIn(dir) {
		return "", err
	}
	return dir, nil
}

// isIn also notices the empty files that a power cut can leave, since nothing
// here is synced.
func (r rootfs) isIn(dir string) bool {
	info, err := os.Lstat(filepath.Join(dir, passwdFile))
	return err == nil && info.Size() == int64(len(r.files[passwdFile]))
}

// digest takes the host's files by their size and time. A folder's time
// changes with its entries, and deeper changes come with a package upgrade,
// which renews ld.so.cache.
func (r rootfs) digest(public []string) string {
	hash := sha256.New()
	for _, entries := range []map[string]string{r.links, r.files} {
		for _, name := range slices.Sorted(maps.Keys(entries)) {
			fmt.Fprintf(hash, "%s\x00%d\x00%s", name, len(entries[name]), entries[name])
		}
	}
	for _, path := range public {
		if info, err := os.Lstat(r.hostEtc + "/" + path); err == nil {
			fmt.Fprintf(hash, "%s\x00%d %d %d\x00", path, info.Mode(), info.Size(), info.ModTime().UnixNano())
		}
	}
	return hex.EncodeToString(hash.Sum(nil)[:12])
}

func (r rootfs) write(dir string, public []string) error {
	// place makes the folder for a new entry.
	place := func(path string, create func(full string) error) error {
		full := filepath.Join(dir, path)
		if err := os.MkdirAll(filepath.Dir(full), 0o755); err != nil {
			return err
		}
		return create(full)
	}
	if err := os.MkdirAll(filepath.Join(dir, "etc/alternatives"), 0o755); err != nil {
		return err
	}
	for _, path := range public {
		if err := place("etc/"+path, func(full string) error { return copyPublic(filepath.Join(r.hostEtc, path), full) }); err != nil {
			return err
		}
	}
	for path, content := range r.files {
		if err := place(path, func(full string) error { return os.WriteFile(full, []byte(content), 0o644) }); err != nil {
			return err
		}
	}
	for name, target := range r.links {
		if err := os.Symlink(target, filepath.Join(dir, name)); err != nil {
			return err
		}
	}
	return os.Symlink("../proc/self/mounts", filepath.Join(dir, "etc/mtab"))
}
