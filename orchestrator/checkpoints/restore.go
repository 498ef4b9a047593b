package checkpoints

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/koloni-dev/koloni/internal/nofollow"
	"github.com/koloni-dev/koloni/mounts"
)

// draftName is what a file is called until it is whole. No command can have foreseen
// the id, which is that of the checkpoint where the undo first began.
func draftName(id string) string { return ".koloni-undo-" + id }

var (
	errChanged  = errors.New("it changed while the undo ran")
	errNoFolder = errors.New("its folder is no longer there")
	errMovedIn  = errors.New("it is older than the turn, which moved it from a place that checkpoints do not cover")
)

// restore makes the moves, which are sorted by path. One that fails is reported, and the others go on.
func (s *Store) restore(ctx context.Context, moves []move, r *report) error {
	above, top, err := s.folder.openAbove()
	if err != nil {
		return err
	}
	defer unix.Close(above)
	failed := make([]error, len(moves))
	do := func(i int, act func(in int, m move) error) {
		if failed[i] == nil && ctx.Err() == nil {
			failed[i] = within(above, top+"/"+moves[i].path, func(in int, name string) error {
				moves[i].now.name, moves[i].want.name = name, name
				return act(in, moves[i])
			})
		}
	}
	for i, m := range moves {
		if !m.arrived.IsZero() {
			do(i, checkNotMovedIn)
		}
	}
	for i, m := range slices.Backward(moves) {
		// The guard would judge a link by its target, so one is never replaced in a single step.
		if m.now.exists() && (m.now.kind() != m.want.kind() || m.now.kind() != unix.S_IFREG && m.now.kind() != folderType) {
			do(i, s.remove)
			moves[i].now = entry{}
		}
	}
	for i, m := range moves {
		if m.want.exists() && (!m.want.isOpen() || !m.now.exists()) {
			do(i, func(in int, m move) error { return s.create(ctx, in, m) })
		}
	}
	for i, m := range slices.Backward(moves) {
		if m.want.isOpen() {
			do(i, setFolderMode)
		}
	}
	for i, m := range moves {
		switch err := failed[i]; {
		case errors.Is(err, unix.ENOSPC), errors.Is(err, unix.EDQUOT):
			return fmt.Errorf("the undo is not finished: %w; make room, and repeat it", err)
		case err == nil:
			r.change(m.path)
		case m.want.exists() || !errors.Is(err, unix.ENOTEMPTY): // a folder stays for what stays in it
			r.leave(m.path, err)
		}
	}
	return context.Cause(ctx)
}

// within calls use with the folder that a path lies in, whatever the modes on the way.
func within(in int, path string, use func(in int, name string) error) error {
	last := strings.LastIndexByte(path, '/')
	fd, done, err := openFolder(in, path[:last], unix.R_OK|unix.X_OK|unix.W_OK)
	if err != nil {
		return stepWithin(in, path, use)
	}
	defer done()
	return use(fd, path[last+1:])
}

// stepWithin opens each folder on the way, for a path that is too long for one call or has a closed folder.
func stepWithin(in int, path string, use func(in int, name string) error) error {
	name, rest, _ := strings.Cut(path, "/")
	access, isLast := uint32(unix.R_OK|unix.X_OK), !strings.Contains(rest, "/")
	if isLast {
		access |= unix.W_OK
	}
	fd, done, err := openFolder(in, name, access)
	if nofollow.Gone(err) {
		return errNoFolder
	} else if err != nil {
		return err
	}
	defer done()
	if isLast {
		return use(fd, rest)
	}
	return stepWithin(fd, rest, use)
}

// checkUnchanged makes sure that the checkpoint before the undo has all that is about to be lost.
func checkUnchanged(in int, e entry) error {
	var info unix.Stat_t
	if err := unix.Fstatat(in, e.name, &info, unix.AT_SYMLINK_NOFOLLOW); err != nil || nofollow.ModeOf(&info)&unix.S_IFMT != e.kind() {
		return errChanged
	}
	if e.sum == "" || stampOf(&info) == e.stamp {
		return nil
	}
	if content, err := readContent(in, e, nil); err != nil || sumOf(content) != e.sum {
		return errChanged
	}
	return nil
}

// checkNotMovedIn spares the only copy of a file that the undo could not put back where it was.
func checkNotMovedIn(in int, m move) error {
	var stat unix.Stat_t
	info, err := nofollow.StatAt(in, m.now.name)
	if err = cmp.Or(err, unix.Fstatat(in, m.now.name, &stat, unix.AT_SYMLINK_NOFOLLOW)); err == nil && info.ID.Born != 0 && info.Links == 1 &&
		!isFresh(unix.NsecToTimespec(info.ID.Born), m.arrived) && !isFresh(stat.Mtim, m.arrived) {
		return errMovedIn
	}
	return nil
}

// allowed says why a place in the project must not be given e, or lose it.
func allowed(place mounts.Place, path string, e entry) error {
	switch {
	case place.Path != path:
		return errChanged
	case place.Kind >= mounts.Secret || place.StandIn != "":
		return fmt.Errorf("it is secret or blocked (%s)", place.Rule)
	case place.Kind != mounts.Ordinary && !e.steers:
		return fmt.Errorf("it would steer (%s), and has had no yes", place.Rule)
	}
	return nil
}

// ask is allowed for a path that will have no content.
func (s *Store) ask(path string, e entry) error {
	if s.folder.isClone() {
		return nil
	}
	path = s.folder.Path + "/" + path
	place, err := s.folder.Guard.PlaceWritten(mounts.Access{}, path, nil)
	return cmp.Or(err, allowed(place, path, e))
}

func (s *Store) remove(in int, m move) error {
	if m.now.isOpen() {
		return unix.Unlinkat(in, m.now.name, unix.AT_REMOVEDIR)
	}
	if m.now.kind() == unix.S_IFREG {
		if err := s.ask(m.path, m.now); err != nil {
			return err
		}
	}
	if err := checkUnchanged(in, m.now); err != nil {
		return err
	}
	return unix.Unlinkat(in, m.now.name, 0)
}

func (s *Store) create(ctx context.Context, in int, m move) error {
	if m.want.isOpen() {
		if err := s.ask(m.path, m.want); err != nil {
			return err
		}
		return unix.Mkdirat(in, m.want.name, m.want.mode&0o777|0o700)
	}
	content, err := s.read(ctx, m.want)
	if err != nil {
		return err
	}
	if s.folder.isClone() {
		return write(in, m, content, false)
	}
	path := s.folder.Path + "/" + m.path
	return s.folder.Guard.Install(ctx, mounts.Installation{
		Path: path, Content: content,
		Check: func(now mounts.Place) error { return allowed(now, path, m.want) },
		Put: func(keepFile bool) (made mounts.Installed, err error) {
			if err = write(in, m, content, keepFile && m.now.exists()); err == nil {
				made.Info, err = nofollow.StatAt(in, m.want.name)
			}
			return made, err
		},
	})
}

// write puts a file, link or pipe in place: whole or not at all, unless it must overwrite the file that is there.
func write(in int, m move, content []byte, overwrite bool) error {
	name := m.want.name
	switch m.want.kind() {
	case unix.S_IFLNK:
		return unix.Symlinkat(string(content), in, name)
	case unix.S_IFIFO:
		if err := nofollow.MakeNode(nofollow.Place{Dir: in, Name: name}, unix.S_IFIFO|0o600); err != nil {
			return err
		}
		return setMode(in, m.want)
	}
	if overwrite {
		if err := checkUnchanged(in, m.now); err != nil {
			return err
		}
		fd, _, err := openRegular(in, name, unix.O_WRONLY|unix.O_TRUNC, unix.W_OK)
		if err != nil {
			return err
		}
		return fill(fd, content, m.want.mode)
	}
	_ = unix.Unlinkat(in, m.draft, 0) // a crash may have left one
	fd, err := unix.Openat(in, m.draft, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return err
	}
	if err = fill(fd, content, m.want.mode); err == nil {
		err = replace(in, m.draft, m.now)
	}
	if err != nil {
		_ = unix.Unlinkat(in, m.draft, 0)
	}
	return err
}

// replace gives the draft the name of now, which may be missing.
func replace(in int, draft string, now entry) error {
	if now.exists() {
		if err := checkUnchanged(in, now); err != nil {
			return err
		}
	} else if err := nofollow.RenameToFree(nofollow.Place{Dir: in, Name: draft}, nofollow.Place{Dir: in, Name: now.name}); !errors.Is(err, unix.EINVAL) {
		return err
	} else if _, err := nofollow.StatAt(in, now.name); err == nil { // the file system lacks that flag
		return errChanged
	}
	return unix.Renameat(in, draft, in, now.name)
}

// fill closes fd.
func fill(fd int, content []byte, mode uint32) error {
	file := os.NewFile(uintptr(fd), "")
	_, err := file.Write(content)
	err = cmp.Or(err, unix.Fchmod(fd, mode&0o7777), file.Close())
	if named, ok := errors.AsType[*fs.PathError](err); ok {
		return named.Err
	}
	return err
}

func setFolderMode(in int, m move) error { return setMode(in, m.want) }

func setMode(in int, e entry) error {
	handle, err := nofollow.Open(in, e.name, nofollow.Handle)
	if err != nil {
		return err
	}
	defer unix.Close(handle)
	if info, err := nofollow.StatAt(handle, ""); err != nil || info.Type() != e.kind() {
		return errChanged
	}
	return nofollow.Chmod(handle, e.mode&0o7777)
}
