package mounts

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/internal/filelock"
	"github.com/koloni-dev/koloni/internal/nofollow"
	"github.com/koloni-dev/koloni/mounts/pathkind"
)

// The names in a held file's slot. The content loses its own name, so that an
// editor or agent which is shown it does not obey it.
const (
	slotRecord  = "record.json"
	slotContent = "content"
	slotUntold  = "untold" // present until somebody has been told of the hold
)

// noteLifetime is how long the note of an accepted file is kept.
const noteLifetime = 30 * 24 * time.Hour

// A record describes a held file. Its path is bytes because JSON would damage
// a name that is not UTF-8.
type record struct {
	Path   []byte    `json:"path"`
	Reason string    `json:"reason"`
	HeldAt time.Time `json:"held_at"`
}

// A slot is the folder for one held file.
type slot struct {
	file    wire.HeldFile
	content nofollow.Place
}

// newSlot writes the record first, so that a crash never leaves content without one.
func (s state) newSlot(path, reason string, untold bool) (slot, error) {
	id, r := strings.ToLower(rand.Text()[:10]), record{[]byte(path), reason, time.Now().UTC()}
	encoded, err := json.Marshal(r)
	if err == nil {
		err = os.Mkdir(s.path(heldDir, id), 0o700)
	}
	if err == nil {
		err = os.WriteFile(s.path(heldDir, id, slotRecord), encoded, 0o600)
	}
	if err == nil && untold {
		err = os.WriteFile(s.path(heldDir, id, slotUntold), nil, 0o600)
	}
	if err != nil {
		return slot{}, stateError(s.dir, err)
	}
	dir, err := nofollow.Folder(s.path(heldDir, id))
	return slot{s.describe(id, r), nofollow.Place{Dir: dir, Name: slotContent}}, err
}

func (s state) describe(id string, r record) wire.HeldFile {
	return wire.HeldFile{ID: id, Path: string(r.Path), Reason: r.Reason, StoredAt: s.path(heldDir, id, slotContent), HeldAt: r.HeldAt}
}

func (s slot) remove() error { return removeSlot(s.file) }

func removeSlot(file wire.HeldFile) error {
	if err := detachHeld(file); err != nil {
		return err
	}
	return os.RemoveAll(filepath.Dir(file.StoredAt))
}

// lockHeld keeps other processes from holding or putting back files.
func (s state) lockHeld() (unlock func(), err error) {
	if err := unlessExists(os.Mkdir(s.path(heldDir), 0o700)); err != nil {
		return nil, stateError(s.dir, err)
	}
	// The slash refuses a file in the folder's place. Later, its ENOTDIR would pass for a race that is worth another try.
	if unlock, err = filelock.Lock(context.Background(), s.path(heldDir)+"/"); err != nil {
		return nil, stateError(s.dir, err)
	}
	return unlock, nil
}

func (s state) heldChangedSince(t time.Time) bool {
	const clockTick = 20 * time.Millisecond // file times lag by up to one
	info, err := nofollow.StatAt(unix.AT_FDCWD, s.dir+"/"+heldDir)
	return err == nil && info.Changed >= t.Add(-clockTick).UnixNano()
}

func (s state) takeUntold(id string) bool { return unix.Unlink(s.path(heldDir, id, slotUntold)) == nil }

// acceptedNote names a file exactly as it was put back. Any later change to it
// changes its ctime, and so the name.
func acceptedNote(path string, info nofollow.Info) string {
	return digest(fmt.Sprint(path, "\x00", info.ID, info.Changed))
}

// acceptedAs returns the digest of what had a yes at path, or "".
func (s state) acceptedAs(path string, info nofollow.Info) string {
	content, _ := os.ReadFile(s.path(acceptedDir, acceptedNote(path, info)))
	return string(content)
}

// noteAccepted must be given a digest that was not taken at path, where a
// command may have been quicker.
func (s state) noteAccepted(path string, info nofollow.Info, digest string) error {
	notes, _ := os.ReadDir(s.path(acceptedDir))
	for _, note := range notes {
		if old, err := note.Info(); err == nil && time.Since(old.ModTime()) > noteLifetime {
			_ = os.Remove(s.path(acceptedDir, note.Name()))
		}
	}
	return s.write(acceptedDir, acceptedNote(path, info), []byte(digest))
}

// HeldFolder returns where a project's held files are kept.
func HeldFolder(stateDir string) string { return state{stateDir}.path(heldDir) }

// Held lists a project's held files, oldest first.
func Held(stateDir string) ([]wire.HeldFile, error) {
	dir, err := filepath.EvalSymlinks(stateDir)
	s := state{dir}
	var slots []fs.DirEntry
	if err == nil {
		slots, err = os.ReadDir(s.path(heldDir))
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("cannot list the held files in %q: %w", stateDir, cause(err))
	}
	var files []wire.HeldFile
	for _, slot := range slots {
		var r record
		encoded, err := os.ReadFile(s.path(heldDir, slot.Name(), slotRecord))
		if err != nil || json.Unmarshal(encoded, &r) != nil {
			continue
		}
		file := s.describe(slot.Name(), r)
		if _, err := os.Lstat(file.StoredAt); err == nil {
			files = append(files, file)
		}
	}
	slices.SortFunc(files, func(a, b wire.HeldFile) int { return cmp.Or(a.HeldAt.Compare(b.HeldAt), cmp.Compare(a.ID, b.ID)) })
	return files, nil
}

// withHeld finds one held file, and calls do under the lock.
func withHeld(stateDir, pathOrID string, do func(state, wire.HeldFile) error) error {
	s, err := openState(stateDir)
	if err != nil {
		return err
	}
	unlock, err := s.lockHeld()
	if err != nil {
		return err
	}
	defer unlock()
	files, err := Held(s.dir)
	if err != nil {
		return err
	}
	var ids []string
	var found wire.HeldFile
	for _, file := range files {
		if file.ID == pathOrID {
			return do(s, file)
		}
		if file.Path == filepath.Clean(pathOrID) {
			found, ids = file, append(ids, file.ID)
		}
	}
	switch len(ids) {
	case 0:
		return fault.NotFound.Errorf("no file %q is held for this project; koloni held lists those that are", pathOrID)
	case 1:
		return do(s, found)
	}
	return fault.Conflict.Errorf("%q was held %d times; name one by its id: %s", pathOrID, len(ids), strings.Join(ids, ", "))
}

// Accept puts a held file back. It overwrites nothing and follows no link.
func Accept(project, stateDir, pathOrID string) error {
	return withHeld(stateDir, pathkind.Relative(project, pathOrID), func(s state, held wire.HeldFile) error {
		file, err := asShown(held)
		if err != nil {
			return err
		}
		path := nofollow.From(project, file.Path)
		info, err := putBack(file, path)
		switch {
		case errors.Is(err, unix.EEXIST):
			return fault.Conflict.Errorf("%q exists, and koloni will not overwrite it; compare it with %q, then move it away or drop the held file", file.Path, file.StoredAt)
		case errors.Is(err, unix.ELOOP), errors.Is(err, unix.ENOTDIR):
			return fault.Conflict.Errorf("%q cannot be put back, because a link or a file is now where one of its folders was; remove that first", file.Path)
		case err != nil:
			return fmt.Errorf("cannot put %q back: %w; it is still at %q", file.Path, cause(err), file.StoredAt)
		}
		// One that is too large to sum up is held again if a command runs.
		if err := s.noteAccepted(path, info, digestAt(file.StoredAt)); err != nil {
			return stateError(s.dir, err)
		}
		return removeSlot(held)
	})
}

// putBack copies, because a command may still have the held file itself open.
func putBack(file wire.HeldFile, path string) (nofollow.Info, error) {
	if err := detachHeld(file); err != nil {
		return nofollow.Info{}, err
	}
	from, err := nofollow.Folder(filepath.Dir(file.StoredAt))
	if err != nil {
		return nofollow.Info{}, err
	}
	defer unix.Close(from)
	to, err := makeFolder(filepath.Dir(path))
	if err != nil {
		return nofollow.Info{}, err
	}
	defer unix.Close(to)
	name := filepath.Base(path)
	if err := nofollow.Copy(nofollow.Place{Dir: from, Name: filepath.Base(file.StoredAt)}, nofollow.Place{Dir: to, Name: name}); err != nil {
		return nofollow.Info{}, err
	}
	return nofollow.StatAt(to, name)
}

// makeFolder opens a folder, and makes it and its parents if need be.
func makeFolder(path string) (int, error) {
	fd, err := nofollow.Folder(path)
	if !errors.Is(err, unix.ENOENT) {
		return fd, err
	}
	parent, err := makeFolder(filepath.Dir(path))
	if err != nil {
		return -1, err
	}
	defer unix.Close(parent)
	if err := unlessExists(unix.Mkdirat(parent, filepath.Base(path), 0o777)); err != nil {
		return -1, err
	}
	return nofollow.Folder(path)
}

// Drop deletes a held file.
func Drop(stateDir, pathOrID string) error {
	return withHeld(stateDir, pathOrID, func(_ state, file wire.HeldFile) error {
		if err := removeSlot(file); err != nil {
			return fmt.Errorf("cannot delete %q: %w; delete it yourself", file.StoredAt, cause(err))
		}
		return nil
	})
}
