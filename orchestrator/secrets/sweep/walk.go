package sweep

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/koloni-dev/koloni/internal/nofollow"
)

const (
	// maxDepth bounds the open folders, and the length of a path.
	maxDepth = 200
	// A file's times come from a clock that lags by a tick. Some file systems
	// keep only seconds, and FAT only even ones.
	tickMargin    = 50 * time.Millisecond
	secondsMargin = 2*time.Second + tickMargin
)

// An entry is a name in an open folder.
type entry struct {
	in         *folder
	name, path string // path is below the Folder, and empty for that itself
	info       unix.Stat_t
	changed    bool
}

// A level is a folder that is being walked.
type level struct {
	*entry
	open  *folder
	depth int
	// moved says that it, or one above it, seems renamed. That leaves the times of what is in it as they were.
	moved bool
	work  sync.WaitGroup
}

// isRecent takes a ctime, which no command can set back.
func (s *sweep) isRecent(changed unix.Timespec) bool {
	margin := tickMargin
	if changed.Nsec == 0 {
		margin = secondsMargin
	}
	return !time.Unix(changed.Unix()).Add(margin).Before(s.since)
}

// spread does a job beside the caller if a worker is free.
func (s *sweep) spread(l *level, job func()) {
	select {
	case s.workers <- struct{}{}:
		l.work.Go(func() { job(); <-s.workers })
	default:
		job()
	}
}

func (s *sweep) visitTop() {
	// What is above a Folder is the person's, and may have links in its path.
	above, err := unix.Open(filepath.Dir(s.Path), nofollow.Handle|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	top := &level{entry: new(entry)}
	if err == nil {
		defer unix.Close(above)
		top.open, err = openFolder(above, filepath.Base(s.Path), nofollow.Open, s.Remove)
	}
	if errors.Is(err, unix.ENOTDIR) && above >= 0 && !s.Remove {
		if e := (&entry{in: &folder{fd: above}, name: filepath.Base(s.Path)}); unix.Fstatat(above, e.name, &e.info, unix.AT_SYMLINK_NOFOLLOW) != nil || s.isRecent(e.info.Ctim) {
			s.visitFile(e)
		}
		return
	}
	if err == nil {
		defer top.open.close()
		top.changed = unix.Fstat(top.open.fd, &top.info) != nil || s.isRecent(top.info.Ctim)
		err = s.walk(top)
	}
	if err != nil && !errors.Is(err, unix.ENOENT) {
		s.fail("check", "", err)
	}
}

func (s *sweep) walk(l *level) error {
	if l.changed {
		if err := s.checkFolderAttributes(l); err != nil {
			return err
		}
	}
	defer l.work.Wait()
	for s.ctx.Err() == nil {
		names, err := l.open.Readdirnames(batchNames)
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return bare(err)
		}
		visit := func() {
			for _, name := range names {
				s.visit(l, name)
			}
		}
		if len(names) == batchNames {
			s.spread(l, visit)
		} else {
			visit()
		}
	}
	return nil
}

func (s *sweep) visit(l *level, name string) {
	var info unix.Stat_t
	err := unix.Fstatat(l.open.fd, name, &info, unix.AT_SYMLINK_NOFOLLOW)
	changed, isFolder := err != nil || l.moved || s.isRecent(info.Ctim), info.Mode&unix.S_IFMT == unix.S_IFDIR
	if !changed && !isFolder || s.ctx.Err() != nil {
		return
	}
	e := &entry{l.open, name, filepath.Join(l.path, name), info, changed}
	switch {
	case s.skip(filepath.Join(s.Path, e.path)):
	case err != nil:
		s.settle(e, s.inName(e), err)
	case isFolder:
		s.spread(l, func() { s.visitFolder(l, e) })
	default:
		s.visitFile(e)
	}
}

func (s *sweep) visitFile(e *entry) {
	held := s.inName(e)
	handle, err := s.open(e.in.fd, e.name, nofollow.Handle)
	if err == nil {
		if err = errUnknown; !s.wipes() {
			err = s.inFile(handle, &held)
		}
		unix.Close(handle)
	} else if kind := nofollow.ModeOf(&e.info) & unix.S_IFMT; errors.Is(err, unix.EOPNOTSUPP) && !s.wipes() && (kind == unix.S_IFIFO || kind == unix.S_IFSOCK) {
		err = nil // macOS has no handle for these, and they store nothing
	}
	s.settle(e, held, err)
}

// errUnknown is a wipe's verdict on all that has changed.
var errUnknown = errors.New("the values are not known")

func (s *sweep) visitFolder(parent *level, e *entry) {
	// A rename changes the folder above too, and unlike a new name inside, it does not set the mtime.
	l := &level{entry: e, depth: parent.depth + 1, moved: parent.moved || parent.changed && e.changed && e.info.Ctim != e.info.Mtim}
	held := s.inName(e)
	var err error
	if l.open, err = openFolder(e.in.fd, e.name, s.open, s.Remove); err == nil {
		switch {
		case l.depth > maxDepth:
			err = fmt.Errorf("it is more than %d folders deep", maxDepth)
		case l.moved && s.wipes():
			err = errUnknown
		default:
			err = s.walk(l)
		}
		l.open.close()
	} else if !s.Remove && !e.changed && unix.Faccessat(e.in.fd, e.name, unix.X_OK, 0) != nil {
		return // it has been shut all along, to commands too
	}
	if err == nil && s.wipes() && e.changed {
		_ = e.in.unlink(e.name, unix.AT_REMOVEDIR) // unless older files are left in it
	}
	s.settle(e, held, err)
}

// settle acts on the secrets that an entry holds, and on why it could not be checked.
func (s *sweep) settle(e *entry, held found, unchecked error) {
	switch {
	case errors.Is(unchecked, unix.EXDEV), errors.Is(unchecked, unix.ENOENT):
	case len(held) == 0 && s.Remove && (errors.Is(unchecked, unix.EMFILE) || errors.Is(unchecked, unix.ENFILE) || errors.Is(unchecked, unix.ENOMEM)):
		s.fail("check", e.path, unchecked) // the fault is koloni's, and says nothing of the file
	case len(held) == 0 && (unchecked == nil || s.ctx.Err() != nil):
	case s.Remove:
		err := s.remove(e)
		if s.report(e.path, held, err == nil); err != nil {
			s.fail("remove", e.path, err)
		}
	default:
		if s.report(e.path, held, false); unchecked != nil {
			s.fail("check", e.path, unchecked)
		}
	}
}

// bare takes the path out of an error, since it may hold a secret.
func bare(err error) error {
	if named, ok := errors.AsType[*os.PathError](err); ok {
		return named.Err
	}
	return err
}
