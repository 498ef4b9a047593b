package daemon

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/koloni-dev/koloni/internal/nofollow"
	"github.com/koloni-dev/koloni/orchestrator/engine"
)

// errChanged is a loss, so that the caller plans again.
var errChanged = fmt.Errorf("%w: a path changed while it was being mounted", engine.ErrLost)

func changedError(path string) error {
	return fmt.Errorf("%w (%q); stop whatever keeps changing it, then try again", errChanged, path)
}

// A sight is a path that the daemon will follow, with root's rights and through any link.
type sight struct {
	path string
	view *view
	kind kind
	// holder is set for a mount point, which the daemon makes if it is missing. It is the source of the mount that has it.
	holder string
}

// A sitting lasts from before a container's paths are checked until its mounts exist.
type sitting struct {
	space   *space
	sights  []sight
	witness *witness
	stamps  stamps
	views   []*view
	// points are the files at the mount points and above them, as it began.
	points map[string]nofollow.ID
}

func (s *space) beginSitting(l *layout) (*sitting, error) {
	w, err := newWitness()
	if err != nil {
		return nil, err
	}
	st := &sitting{space: s, sights: l.sights, witness: w, points: map[string]nofollow.ID{}}
	if w == nil {
		st.stamps = takeStamps(l.sights)
	}
	for _, seen := range l.sights {
		if v := seen.view; v != nil && !slices.Contains(st.views, v) {
			if err := v.beginUse(); err != nil {
				return nil, cmp.Or(st.endViews(), st.refuse(v.Lower, err))
			}
			st.views = append(st.views, v)
		}
		for path := seen.path; seen.holder != "" && seen.view == nil && path != "/" && st.points[path] == (nofollow.ID{}); path = filepath.Dir(path) {
			info, _ := nofollow.Stat(path) // check tells if it is missing
			st.points[path] = info.ID
		}
	}
	if path, err := st.check(w); err != nil {
		return nil, cmp.Or(st.endViews(), st.refuse(path, err))
	}
	return st, nil
}

func (st *sitting) refuse(path string, err error) error {
	st.witness.close()
	if nofollow.Gone(err) {
		return changedError(path)
	}
	return err
}

func (st *sitting) check(w *witness) (path string, err error) {
	for _, seen := range st.sights {
		if found, err := w.look(seen.view, seen.path); err != nil || found != seen.kind {
			return seen.path, cmp.Or(err, error(unix.ENOENT))
		}
	}
	return "", nil
}

// end fails unless each path has led to the same file throughout.
func (st *sitting) end() error {
	defer st.witness.close()
	path, err := st.check(nil)
	if err != nil {
		err = changedError(path)
	} else if st.witness.sawChange() {
		err = changedError(st.witness.name)
	} else if dir := st.stamps.changed(); dir != "" {
		err = changedError(dir)
	}
	return cmp.Or(st.endViews(), err)
}

// endViews loses the Space if a view is in doubt, since a wrong mount may last.
func (st *sitting) endViews() (err error) {
	for _, v := range st.views {
		if changed := v.endUse(); changed != nil {
			st.space.end(changed)
			err = changed
		}
	}
	return err
}

// removeStrays takes away what the daemon has made in place of a mount point that went.
func (st *sitting) removeStrays() {
	for _, path := range slices.Backward(slices.Sorted(maps.Keys(st.points))) {
		parent, err := nofollow.Folder(filepath.Dir(path))
		if err != nil {
			continue
		}
		// A rootless daemon's are the person's own. No editor's new file is executable.
		name := filepath.Base(path)
		switch info, err := nofollow.StatAt(parent, name); {
		case err != nil || info.ID == st.points[path]:
		case info.IsDir():
			_ = unix.Unlinkat(parent, name, unix.AT_REMOVEDIR) // it fails unless that is empty
		case info.IsRegular() && (!info.IsMine() || info.Mode&0o100 != 0):
			if stat := new(unix.Stat_t); unix.Fstatat(parent, name, stat, unix.AT_SYMLINK_NOFOLLOW) == nil && stat.Size == 0 {
				_ = unix.Unlinkat(parent, name, 0) // it may have gone
			}
		}
		unix.Close(parent)
	}
}
