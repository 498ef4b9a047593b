package sweep

import (
	"cmp"
	"crypto/rand"
	"errors"
	"io"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/koloni-dev/koloni/internal/nofollow"
)

// A removal takes away a tree of any depth with few open folders: what lies
// too deep is moved up to the top, and has its turn there.
type removal struct {
	*sweep
	top    *folder
	lifted []string
}

const (
	liftDepth = 16
	// removeAttempts bounds the contest with something that keeps adding names.
	removeAttempts = 4
)

var errSkipped = errors.New("it holds a path that is left alone")

func (s *sweep) remove(e *entry) (err error) {
	for range removeAttempts {
		r := removal{sweep: s}
		if err = r.remove(e.in, e.name, filepath.Join(s.Path, e.path), 0); !errors.Is(err, unix.ENOTEMPTY) && !errors.Is(err, unix.ENOTDIR) {
			break
		}
	}
	return err
}

func (r *removal) remove(in *folder, name, path string, depth int) error {
	if r.skip(path) {
		return errSkipped
	}
	err := in.unlink(name, 0)
	if errors.Is(err, unix.EPERM) { // which is also what macOS says of a folder
		if info, _ := nofollow.StatAt(in.fd, name); !info.IsDir() {
			return err
		}
	} else if !errors.Is(err, unix.EISDIR) {
		return err
	}
	f, err := openFolder(in.fd, name, nofollow.OpenHere, true)
	if errors.Is(err, unix.ENOENT) {
		return nil
	} else if err != nil {
		return err
	}
	defer f.close()
	switch depth {
	case 0:
		r.top = f
	case liftDepth:
		f.allowChanges()
		r.top.allowChanges()
		fresh := rand.Text()
		r.lifted = append(r.lifted, fresh)
		return unix.Renameat(in.fd, name, r.top.fd, fresh)
	}
	var failed error
	for r.ctx.Err() == nil {
		names, err := f.Readdirnames(batchNames)
		if depth == 0 {
			names, r.lifted = append(names, r.lifted...), nil
		}
		if len(names) == 0 {
			if !errors.Is(err, io.EOF) {
				failed = bare(err)
			}
			break
		}
		for _, name := range names {
			failed = cmp.Or(r.remove(f, name, path+"/"+name, depth+1), failed)
		}
	}
	return cmp.Or(r.ctx.Err(), failed, in.unlink(name, unix.AT_REMOVEDIR))
}
