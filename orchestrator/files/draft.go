package files

import (
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/koloni-dev/koloni/internal/nofollow"
	"github.com/koloni-dev/koloni/mounts"
)

const (
	newFileMode   = 0o644
	newFolderMode = 0o755
)

// unnamedFile is the flag that some file systems lack.
var unnamedFile = nofollow.Unnamed

// A draft is a file's new content, whole and on disk, but not yet in its place.
// Where it can, it has no name, so that no command sees it and no crash leaves it.
type draft struct {
	path string
	old  version
	// dir is the nearest folder that exists, and missing the names from there to the file's.
	dir     int
	missing []string
	file    *os.File // open for reading only
	name    string   // in dir: empty, or temporary

	temporary string
}

func temporaryName(concealed bool) string {
	name := ".koloni-" + strings.ToLower(rand.Text()[:12])
	if concealed {
		return name + ".env" // so that one which a crash leaves is a secret file too
	}
	return name + ".tmp"
}

func newDraft(t target, old version, content []byte) (d *draft, err error) {
	d = &draft{path: t.host, old: old, temporary: temporaryName(t.isConcealed() && old.exists())}
	for dir := filepath.Dir(d.path); ; dir = filepath.Dir(dir) {
		if d.dir, err = nofollow.Folder(dir); err == nil {
			break
		} else if !errors.Is(err, unix.ENOENT) {
			return nil, err
		}
		d.missing = slices.Insert(d.missing, 0, filepath.Base(dir))
	}
	if err := d.fill(content); err != nil {
		d.close()
		return nil, err
	}
	// A process that was forked just now shares the descriptor until it starts its
	// program, and the Guard would take it for a command that writes the file.
	for deadline := time.Now().Add(time.Second); nofollow.HasWriter(d.file) && time.Now().Before(deadline); {
		time.Sleep(100 * time.Microsecond)
	}
	return d, nil
}

func (d *draft) fill(content []byte) error {
	fd, err := unix.Openat(d.dir, ".", unnamedFile|unix.O_WRONLY|unix.O_CLOEXEC, 0o600)
	if errors.Is(err, unix.EOPNOTSUPP) || errors.Is(err, unix.EISDIR) {
		if fd, err = unix.Openat(d.dir, d.temporary, unix.O_CREAT|unix.O_EXCL|unix.O_WRONLY|unix.O_CLOEXEC, 0o600); err == nil {
			d.name = d.temporary
		}
	}
	if err != nil {
		return err
	}
	writer := os.NewFile(uintptr(fd), d.path)
	if d.file, err = nofollow.ReopenFile(fd, unix.O_RDONLY, d.path); err == nil {
		_, err = writer.Write(content)
	}
	mode := uint32(newFileMode)
	var was unix.Stat_t
	if d.old.exists() && unix.Fstatat(d.dir, filepath.Base(d.path), &was, unix.AT_SYMLINK_NOFOLLOW) == nil {
		mode = d.old.Mode & 0o777
		_ = unix.Fchown(fd, int(was.Uid), int(was.Gid)) // only root can give a file away
	}
	_ = unix.Fchmod(fd, mode) // some file systems have no modes
	if err == nil && d.old.exists() {
		err = writer.Sync() // or a power failure could leave neither version
	}
	return errors.Join(err, writer.Close())
}

func (d *draft) close() {
	if d.name != "" {
		_ = unix.Unlinkat(d.dir, d.name, 0)
	}
	d.file.Close()
	unix.Close(d.dir)
}

// put gives the draft its place, if the old version is still there.
func (d *draft) put() (made mounts.Installed, err error) {
	info, err := nofollow.StatAt(int(d.file.Fd()), "")
	if err != nil {
		return made, err
	}
	made.Info = info
	dir, path := d.dir, d.path
	for range len(d.missing) + 1 {
		path = filepath.Dir(path)
	}
	if there, _ := nofollow.Stat(path); there.ID != idOf(dir) {
		return made, ErrChanged
	}
	for _, name := range d.missing {
		parent, isNew := dir, false
		if dir, isNew, err = makeFolder(parent, name); err != nil {
			return made, err
		}
		defer unix.Close(dir)
		if path += "/" + name; isNew {
			made.Folders = append(made.Folders, path)
			defer func() {
				if err != nil {
					_ = unix.Unlinkat(parent, name, unix.AT_REMOVEDIR)
				}
			}()
		}
	}
	if err = d.moveTo(dir, filepath.Base(d.path)); errors.Is(err, unix.EEXIST) {
		err = ErrChanged
	}
	return made, err
}

func idOf(fd int) nofollow.ID {
	info, _ := nofollow.StatAt(fd, "")
	return info.ID
}

func makeFolder(parent int, name string) (fd int, isNew bool, err error) {
	if err = unix.Mkdirat(parent, name, newFolderMode); err != nil && !errors.Is(err, unix.EEXIST) {
		return -1, false, err
	}
	if isNew = err == nil; isNew {
		nofollow.Permit(parent, name, newFolderMode) // whatever the umask
	}
	fd, err = nofollow.Open(parent, name, nofollow.Handle|unix.O_DIRECTORY)
	return fd, isNew, err
}

func (d *draft) moveTo(dir int, name string) error {
	link := func(dir int, name string) error {
		return unix.Linkat(unix.AT_FDCWD, nofollow.PathOf(int(d.file.Fd())), dir, name, unix.AT_SYMLINK_FOLLOW)
	}
	if d.name == "" && !d.old.exists() {
		return link(dir, name)
	}
	if now, _ := nofollow.StatAt(dir, name); now != d.old.Info {
		return ErrChanged
	}
	// Only a rename replaces a file, and that takes a name to start from.
	if d.name == "" {
		if err := link(d.dir, d.temporary); err != nil {
			return err
		}
		d.name = d.temporary
	}
	err := unix.Renameat(d.dir, d.name, dir, name)
	if err == nil {
		d.name = ""
	}
	return err
}
