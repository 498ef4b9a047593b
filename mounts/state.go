package mounts

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/koloni-dev/koloni/internal/gitrepo"
	"github.com/koloni-dev/koloni/internal/nofollow"
	"github.com/koloni-dev/koloni/mounts/pathkind"
)

// The names in a project's state folder.
const (
	hiddenFolder = "hidden-folder" // empty and of mode 000
	cleanedDir   = "cleaned"       // git configs without credentials and stand-ins, by content
	gitViewsDir  = "gitviews"      // copies of indexes and exclude files
	pipesDir     = "pipes"         // a note for each pipe that a command made
	plantedDir   = "planted"       // a note for each file that a command may have made a secret one
	heldDir      = "held"          // a slot for each held file
	acceptedDir  = "accepted"      // a note for each file that was put back
	marksDir     = "marks"         // a mark and a journal for each koloni process
)

// A state is a project's folder in koloni's state.
type state struct{ dir string }

func openState(dir string) (state, error) {
	resolved, err := filepath.EvalSymlinks(dir)
	if errors.Is(err, fs.ErrNotExist) {
		if err = os.MkdirAll(dir, 0o700); err == nil {
			resolved, err = filepath.EvalSymlinks(dir)
		}
	}
	if err == nil {
		resolved, err = filepath.Abs(resolved)
	}
	s := state{resolved}
	if err == nil {
		err = errors.Join(
			unlessExists(unix.Mkdir(s.path(marksDir), 0o700)),
			unlessExists(unix.Mkdir(s.path(hiddenFolder), 0)))
	}
	if err != nil {
		return s, stateError(dir, err)
	}
	return s, nil
}

func stateError(dir string, err error) error {
	return fmt.Errorf("cannot write koloni's state in %q: %w; free some space or mend the permissions there, or set KOLONI_HOME to another folder", dir, cause(err))
}

func unlessExists(err error) error {
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	return err
}

func (s state) path(names ...string) string {
	return filepath.Join(append([]string{s.dir}, names...)...)
}

func (s state) hiddenSource(isDir bool) string {
	if isDir {
		return s.dir + "/" + hiddenFolder
	}
	return hiddenFile
}

// hiddenFile stands in for each hidden file. A device on a mount that allows
// none cannot be opened. Unlike a file of mode 000 it can be watched, and
// loaders that look for a regular file pass over it. Nobody writes to this one,
// so it wakes no watcher.
const hiddenFile = "/dev/full"

// write replaces a file in one step, so that other processes never read half of it.
func (s state) write(dir, name string, content []byte) error {
	if err := unlessExists(os.Mkdir(s.path(dir), 0o700)); err != nil {
		return err
	}
	file, err := os.CreateTemp(s.path(dir), ".new-")
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	if err = errors.Join(err, file.Close()); err == nil {
		err = os.Rename(file.Name(), s.path(dir, name))
	}
	if err != nil {
		_ = os.Remove(file.Name())
	}
	return err
}

func (s state) has(dir, name string) bool { return unix.Access(s.path(dir, name), unix.F_OK) == nil }

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:16])
}

func (s state) isCommandPipe(id nofollow.ID) bool { return s.has(pipesDir, id.String()) }

func (s state) rememberPipe(id nofollow.ID) bool { return s.write(pipesDir, id.String(), nil) == nil }

func (s state) forgetPipe(id nofollow.ID) { _ = os.Remove(s.path(pipesDir, id.String())) }

func (s state) isPlanted(e *entry) bool { return s.has(plantedDir, digest(e.path+e.ID.String())) }

func (s state) notePlanted(e *entry) error {
	return s.write(plantedDir, digest(e.path+e.ID.String()), nil)
}

// keepCleaned returns a file that holds text.
func (s state) keepCleaned(text string) (string, error) {
	name := digest(text)
	// Replacing it would take the source from under other containers' mounts.
	if !s.has(cleanedDir, name) {
		if err := s.write(cleanedDir, name, []byte(text)); err != nil {
			return "", stateError(s.dir, err)
		}
	}
	return s.path(cleanedDir, name), nil
}

// cleanedCopy returns a copy of a git config without its credentials, or "" if it has none.
func (g *Guard) cleanedCopy(e *entry) (string, error) {
	if e.cleaned != nil {
		return *e.cleaned, nil
	}
	content, err := nofollow.Read(e.path, pathkind.MaxContent)
	text, had := gitrepo.WithoutCredentials(string(content))
	var source string
	switch {
	case err != nil || len(content) == pathkind.MaxContent:
		source = g.state.hiddenSource(false)
	case had:
		if source, err = g.state.keepCleaned(text); err != nil {
			return "", err
		}
	}
	e.cleaned = &source
	return source, nil
}
