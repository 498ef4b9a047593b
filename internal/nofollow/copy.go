package nofollow

import (
	"errors"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// A Place is a name in an open folder.
type Place struct {
	Dir  int
	Name string
}

// Copy copies a file, link or folder. It overwrites nothing.
func Copy(from, to Place) error { return new(transfer).run(from, to) }

// A Straggler is a file that was moved by copying while somebody still had it
// open for writing.
type Straggler struct{ original, moved *os.File }

// Update brings over what was written since the move.
func (s Straggler) Update() error { return copyContent(s.original, s.moved) }

// Finish is the last Update.
func (s Straggler) Finish() error {
	defer s.original.Close()
	defer s.moved.Close()
	return s.Update()
}

// Move renames a file, link or folder, or copies and removes it if it must
// cross file systems. It overwrites nothing, and removes only what it copied.
func Move(from, to Place) ([]Straggler, error) {
	err := RenameToFree(from, to)
	if !errors.Is(err, unix.EXDEV) && !errors.Is(err, unix.EINVAL) {
		return nil, err
	}
	t := transfer{remove: true}
	err = t.run(from, to)
	return t.stragglers, err
}

// Detach makes all at a place readable and removable by its owner, and gives
// each file with other hard links content of its own.
func Detach(at Place) error {
	info, err := StatAt(at.Dir, at.Name)
	switch {
	case err != nil:
		return err
	case info.IsDir():
		Permit(at.Dir, at.Name, 0o700)
		return eachName(at, Detach)
	case !info.IsRegular():
		return nil
	}
	Permit(at.Dir, at.Name, 0o400)
	if info.Links == 1 {
		return nil
	}
	fresh := Place{at.Dir, ".detached-" + info.ID.String()}
	if err := Copy(at, fresh); err != nil {
		return err
	}
	return unix.Renameat(fresh.Dir, fresh.Name, at.Dir, at.Name)
}

type transfer struct {
	remove     bool
	stragglers []Straggler
}

func (t *transfer) run(from, to Place) error {
	info, err := StatAt(from.Dir, from.Name)
	if err != nil {
		return err
	}
	switch info.Type() {
	case unix.S_IFDIR:
		return t.folder(from, to, info)
	case unix.S_IFREG:
		return t.file(from, to, info)
	case unix.S_IFLNK:
		text := make([]byte, unix.PathMax)
		var n int
		if n, err = unix.Readlinkat(from.Dir, from.Name, text); err == nil {
			err = unix.Symlinkat(string(text[:n]), to.Dir, to.Name)
		}
	default:
		err = MakeNode(to, info.Mode&(unix.S_IFMT|0o777))
	}
	if err != nil || !t.remove {
		return err
	}
	return unix.Unlinkat(from.Dir, from.Name, 0)
}

func (t *transfer) folder(from, to Place, info Info) error {
	if err := unix.Mkdirat(to.Dir, to.Name, info.Mode&0o777|0o700); err != nil {
		return err
	}
	target, err := Open(to.Dir, to.Name, Handle|unix.O_DIRECTORY)
	if err != nil {
		return err
	}
	defer unix.Close(target)
	// Names may be added while the folder is emptied.
	for range 20 {
		Permit(from.Dir, from.Name, 0o700)
		err = eachName(from, func(child Place) error { return t.run(child, Place{target, child.Name}) })
		if err != nil || !t.remove {
			return err
		}
		if err = unix.Unlinkat(from.Dir, from.Name, unix.AT_REMOVEDIR); !errors.Is(err, unix.ENOTEMPTY) {
			break
		}
	}
	return err
}

func (t *transfer) file(from, to Place, info Info) error {
	Permit(from.Dir, from.Name, 0o400)
	original, err := OpenFile(from.Dir, from.Name)
	if err != nil {
		return err
	}
	fd, err := unix.Openat(to.Dir, to.Name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o600)
	if err != nil {
		original.Close()
		return err
	}
	pair := Straggler{original, os.NewFile(uintptr(fd), to.Name)}
	if err = unix.Fchmod(fd, info.Mode&0o777|0o400); err == nil && t.remove {
		// The original goes only once a whole copy exists. Finish then adds
		// what was written in between.
		if err = copyContent(original, pair.moved); err == nil {
			err = unix.Unlinkat(from.Dir, from.Name, 0)
		}
		if err == nil && HasWriter(original) {
			t.stragglers = append(t.stragglers, pair)
			return nil
		}
	}
	return errors.Join(err, pair.Finish())
}

// copyContent keeps holes, so that a huge empty file cannot fill the disk.
func copyContent(from, to *os.File) error {
	size, err := from.Seek(0, io.SeekEnd)
	if err != nil {
		return err
	}
	for offset := int64(0); offset < size; {
		start, end, err := NextData(int(from.Fd()), offset)
		if errors.Is(err, unix.ENXIO) {
			break
		} else if err != nil {
			return err
		}
		offset = end
		if _, err = io.Copy(io.NewOffsetWriter(to, start), io.NewSectionReader(from, start, offset-start)); err != nil {
			return err
		}
	}
	return to.Truncate(size)
}

// eachName visits what is in a folder, except what vanishes meanwhile.
func eachName(folder Place, visit func(Place) error) error {
	fd, err := Open(folder.Dir, folder.Name, unix.O_RDONLY|unix.O_DIRECTORY)
	if err != nil {
		return err
	}
	dir := os.NewFile(uintptr(fd), folder.Name)
	defer dir.Close()
	names, err := dir.Readdirnames(0)
	if err != nil {
		return err
	}
	for _, name := range names {
		if err := visit(Place{fd, name}); err != nil && !errors.Is(err, unix.ENOENT) {
			return err
		}
	}
	return nil
}
