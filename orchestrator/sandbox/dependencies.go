package sandbox

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/koloni-dev/koloni/internal/nofollow"
	"github.com/koloni-dev/koloni/mounts"
)

// A dependency folder is mounted on an empty folder of the clone. Anything else
// in that place is the agent's own, and is left alone.

// dependenciesFolder has a note for each that was shown once, and for each that the agent has removed.
const dependenciesFolder = "dependencies"

const shownNote, removedNote = "shown", "removed"

func (w *Workspace) notePath(rel, note string) string {
	return filepath.Join(w.dir, dependenciesFolder, fmt.Sprintf("%.8x.%s", sha256.Sum256([]byte(rel)), note))
}

func (w *Workspace) hasNote(rel, note string) bool {
	return unix.Access(w.notePath(rel, note), unix.F_OK) == nil
}

func (w *Workspace) note(rel, note string) error {
	return errors.Join(os.MkdirAll(filepath.Join(w.dir, dependenciesFolder), 0o700), os.WriteFile(w.notePath(rel, note), nil, 0o600))
}

// dependencies returns those of rels to show to a command that removes what the
// patterns match, and makes their mount points. Each command pays for this.
func (w *Workspace) dependencies(b *Branch, rels, patterns []string) (shown []point) {
	if len(rels) == 0 {
		return nil
	}
	// Where one of these fails, so does each use of it.
	project, _ := nofollow.Folder(w.project)
	defer unix.Close(project)
	tree, _ := nofollow.Folder(b.Tree)
	defer unix.Close(tree)
	anyNotes := unix.Access(filepath.Join(w.dir, dependenciesFolder), unix.F_OK) == nil
	for _, rel := range rels {
		source, err := statIn(project, rel)
		if err != nil || !source.IsDir() || anyNotes && w.hasNote(rel, removedNote) {
			continue
		}
		id, err := w.emptyFolder(tree, rel)
		if errors.Is(err, unix.ENOENT) {
			// The folders above it are made only the first time: the agent may have moved them.
			if _, err = makePoint(b.Tree, rel, true, !w.hasNote(rel, shownNote)); err == nil {
				_ = w.note(rel, shownNote) // without it, those folders come back once more
			}
			id, err = w.emptyFolder(tree, rel)
		}
		if err == nil && !removes(patterns, w.project+"/"+rel) {
			shown = append(shown, point{rel, id, source.ID})
		}
	}
	return shown
}

// removes reports whether one of the patterns matches path, or a folder above it.
func removes(patterns []string, path string) bool {
	for ; len(patterns) > 0 && path != "/"; path = filepath.Dir(path) {
		if slices.ContainsFunc(patterns, func(pattern string) bool {
			matches, _ := filepath.Match(pattern, path)
			return matches
		}) {
			return true
		}
	}
	return false
}

func statIn(dir int, path string) (nofollow.Info, error) {
	fd, err := nofollow.Open(dir, path, nofollow.Handle)
	if err != nil {
		return nofollow.Info{}, err
	}
	defer unix.Close(fd)
	return nofollow.StatAt(fd, "")
}

// timeGrain is more than any file system rounds a time by.
const timeGrain = 3 * time.Second

// emptyFolder does not list a folder again that was empty, and has not changed.
func (w *Workspace) emptyFolder(dir int, path string) (nofollow.ID, error) {
	fd, err := nofollow.Open(dir, path, unix.O_RDONLY|unix.O_DIRECTORY)
	if err != nil {
		return nofollow.ID{}, err
	}
	defer unix.Close(fd)
	info, err := nofollow.StatAt(fd, "")
	if known, _ := w.empty.Load(path); err != nil || known == info {
		return info.ID, err
	}
	isSettled := time.Since(time.Unix(0, info.Changed)) > timeGrain
	var listing [512]byte
	size, err := unix.ReadDirent(fd, listing[:])
	if _, count, _ := unix.ParseDirent(listing[:max(size, 0)], 1, nil); err == nil && count > 0 {
		err = unix.ENOTEMPTY
	}
	if err == nil && isSettled {
		w.empty.Store(path, info)
	}
	return info.ID, err
}

// Removing returns the View for a command that begins by deleting what the
// absolute patterns match. No command can delete a mount, so it gets none there.
func (v *View) Removing(patterns []string) *View {
	if len(patterns) == 0 {
		return v
	}
	removing := *v
	removing.removes = patterns
	return &removing
}

// noteRemovals is called when a command on a branch has ended. It gives up the
// dependency folders that were deleted, and returns those of them that the
// command could only empty.
func (p *Process) noteRemovals(failed bool) (emptied []string) {
	w, b := p.workspace, p.pool.fitting.branch
	if b == nil || w.original != nil {
		return nil
	}
	for _, d := range p.withheld {
		if id, _ := w.emptyFolder(unix.AT_FDCWD, filepath.Join(b.Tree, d.rel)); id != d.id {
			_ = w.note(d.rel, removedNote) // without it, the folder comes back
		}
	}
	for _, d := range p.pool.fitting.dependencies {
		if failed && wasEmptied(p.pool.layers[d.rel]) && w.note(d.rel, removedNote) == nil {
			emptied = append(emptied, d.rel)
		}
	}
	return emptied
}

// wasEmptied reports whether commands have deleted all that a view held.
func wasEmptied(layers mounts.Layers) bool {
	deleted := false
	for _, dir := range []string{layers.Upper, layers.Lower} {
		folder, err := os.OpenFile(dir, os.O_RDONLY|unix.O_DIRECTORY, 0)
		if err != nil {
			return false
		}
		defer folder.Close()
		for {
			names, err := folder.Readdirnames(1)
			if errors.Is(err, io.EOF) && deleted {
				break
			} else if err != nil {
				return false
			}
			if host, _ := layers.Find(names[0]); host != "" {
				return false
			}
			deleted = true
		}
	}
	return true
}
