package merge

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/koloni-dev/koloni/internal/nofollow"
)

// errChanged says that the person changed something during a merge, which starts over.
var errChanged = errors.New("the project changed meanwhile")

// A place is a folder that is held open, below which no link is followed.
type place int

func openPlace(dir string) (place, error) {
	fd, err := nofollow.Folder(dir)
	if err != nil {
		return -1, &fs.PathError{Op: "open", Path: dir, Err: err}
	}
	return place(fd), nil
}

func (p place) close() { unix.Close(int(p)) }

// file names an entry of the folder itself.
func (p place) file(name string) string { return nofollow.PathOf(int(p)) + "/" + name }

// at calls use with a name for a path below the folder. Only its last part can be a link.
func (p place) at(relative string, use func(file string) error) error {
	fd, err := nofollow.Open(int(p), path.Dir(relative), nofollow.Handle|unix.O_DIRECTORY)
	if err == nil {
		defer unix.Close(fd)
		err = use(place(fd).file(path.Base(relative)))
	}
	if err != nil {
		return fmt.Errorf("%s: %w", relative, err)
	}
	return nil
}

// stat returns nil for a path that leads to nothing, or through a link.
func (p place) stat(relative string) (info fs.FileInfo, err error) {
	err = p.at(relative, func(file string) (err error) {
		info, err = os.Lstat(file)
		return err
	})
	if nofollow.Gone(err) {
		return nil, nil
	}
	return info, err
}

func (p place) makeFolders(dirs []string) error {
	for _, dir := range dirs {
		if err := p.at(dir, func(file string) error { return os.Mkdir(file, 0o777) }); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	return nil
}

// removeFolder leaves one that is not empty.
func (p place) removeFolder(dir string) bool { return p.at(dir, unix.Rmdir) == nil }

func exists(file string) bool {
	_, err := os.Lstat(file)
	return err == nil
}

// moveToFree renames, but never over another file.
func moveToFree(from, to string) error {
	err := nofollow.RenameToFree(nofollow.Place{Dir: unix.AT_FDCWD, Name: from}, nofollow.Place{Dir: unix.AT_FDCWD, Name: to})
	if !errors.Is(err, unix.EINVAL) {
		return err
	} else if exists(to) { // NFS and some others know no such flag
		return unix.EEXIST
	}
	return unix.Rename(from, to)
}

// A fingerprint tells a file's or a link's content, and whether it can be run. It is "" for nothing.
type fingerprint string

// readFile gives use the content of a regular file, or the target of a link.
func readFile(file string, use func(content io.Reader, mode fs.FileMode) error) (fingerprint, error) {
	info, err := os.Lstat(file)
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	} else if err != nil {
		return "", err
	}
	var content io.Reader
	switch info.Mode().Type() {
	case fs.ModeSymlink:
		target, err := os.Readlink(file)
		if err != nil {
			return "", err
		}
		content = strings.NewReader(target)
	case 0:
		opened, err := os.OpenFile(file, os.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0)
		if err != nil {
			return "", err
		}
		defer opened.Close()
		content = opened
	default:
		return "neither a file nor a link", nil
	}
	hash := sha256.New()
	if use != nil {
		err = use(io.TeeReader(content, hash), info.Mode())
	}
	restErr := pour(hash, content)
	return fingerprint(fmt.Sprintf(" %x", hash.Sum(nil))).withMode(info.Mode()), cmp.Or(err, restErr)
}

// withMode returns the fingerprint of the same content in a file of that mode.
func (f fingerprint) withMode(mode fs.FileMode) fingerprint {
	_, sum, _ := strings.Cut(string(f), " ")
	return fingerprint(fmt.Sprintf("%o %s", mode&(fs.ModeSymlink|0o100), sum))
}

var chunks = sync.Pool{New: func() any { return new([64 << 10]byte) }}

// pour is io.Copy without a new buffer for each of a merge's many small files.
func pour(to io.Writer, from io.Reader) error {
	chunk := chunks.Get().(*[64 << 10]byte)
	defer chunks.Put(chunk)
	_, err := io.CopyBuffer(struct{ io.Writer }{to}, struct{ io.Reader }{from}, chunk[:])
	return err
}

func isStill(file string, want fingerprint) bool {
	now, err := readFile(file, nil)
	return err == nil && now == want
}

// isBeingWritten reports whether a program has the file open for writing.
func isBeingWritten(file string) bool {
	opened, err := os.OpenFile(file, os.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0)
	if err != nil {
		return false
	}
	defer opened.Close()
	return nofollow.HasWriter(opened)
}

// writeFile makes a new file, or a link.
func writeFile(file string, content io.Reader, mode fs.FileMode) error {
	if mode.Type() == fs.ModeSymlink {
		target, err := io.ReadAll(content)
		return cmp.Or(err, os.Symlink(string(target), file))
	}
	out, err := os.OpenFile(file, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode.Perm())
	if err != nil {
		return err
	}
	return cmp.Or(pour(out, content), out.Close())
}

func copyFile(from, to string) (fingerprint, error) {
	return readFile(from, func(content io.Reader, mode fs.FileMode) error { return writeFile(to, content, mode) })
}

// overwrite gives a file the content and mode of another, and keeps its inode.
func overwrite(file, with string) error {
	_, err := readFile(with, func(content io.Reader, mode fs.FileMode) error {
		text, err := io.ReadAll(content)
		if err != nil {
			return err
		}
		out, err := os.OpenFile(file, os.O_WRONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0)
		if err != nil {
			return err
		}
		defer out.Close()
		if _, err := out.Write(text); err != nil {
			return err
		}
		return cmp.Or(out.Truncate(int64(len(text))), out.Chmod(mode.Perm()), out.Sync())
	})
	return err
}
