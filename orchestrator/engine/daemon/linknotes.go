package daemon

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/koloni-dev/koloni/internal/filelock"
	"github.com/koloni-dev/koloni/internal/nofollow"
)

// In koloni's state folder.
const spacesFolder, notesFolder, keptFolder = "daemon", "links", "displaced"

// keepNotedLinks is keepLinks, with a note for PutLinksBack in case this process is killed.
// The note has its Space's name, and for each link its path, target and folder's mark, each ended by a zero byte.
func (s *space) keepNotedLinks(links []link, stop func()) (restore func() error, err error) {
	if restore, err = keepLinks(links, filepath.Join(s.stateDir, keptFolder), stop); err != nil || len(links) == 0 {
		return restore, err
	}
	var text []byte
	for _, l := range links {
		folder, _ := nofollow.Stat(filepath.Dir(l.path)) // keepLinks has just opened it
		text = fmt.Appendf(text, "%s\x00%s\x00%s\x00", l.path, l.target, markOf(folder))
	}
	note, putBack := filepath.Join(s.stateDir, notesFolder, filepath.Base(s.ownDir)+"."+rand.Text()), restore
	restore = func() error {
		defer os.Remove(note)
		return putBack()
	}
	if err = os.MkdirAll(filepath.Dir(note), 0o700); err == nil {
		err = os.WriteFile(note, text, 0o600)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("note the protected links: %w", err), restore())
	}
	return restore, nil
}

// markOf tells a folder from a later one at its path. A device's number may change with a reboot.
func markOf(folder nofollow.Info) string { return fmt.Sprint(folder.ID.Inode, folder.ID.Born) }

// PutLinksBack restores the protected links of commands that ran when their koloni was killed. tell hears of each that had changed.
func PutLinksBack(stateDir string, tell func(dir, text string)) {
	notes, _ := os.ReadDir(filepath.Join(stateDir, notesFolder)) // missing before the first link
	for _, entry := range notes {
		name, _, _ := strings.Cut(entry.Name(), ".")
		unlock, err := filelock.Try(filepath.Join(stateDir, spacesFolder, name))
		if err == nil {
			unlock()
		} else if !errors.Is(err, fs.ErrNotExist) {
			continue // its Space is open
		}
		note := filepath.Join(stateDir, notesFolder, entry.Name())
		text, err := os.ReadFile(note)
		if err != nil {
			continue
		}
		// A note that was cut short is of a command that never started.
		fields := strings.Split(string(text), "\x00")
		for noted := range slices.Chunk(fields[:(len(fields)-1)/3*3], 3) {
			if err := (link{noted[0], noted[1]}).restoreIn(noted[2], filepath.Join(stateDir, keptFolder)); err != nil {
				tell(filepath.Dir(noted[0]), "koloni was killed during a command: "+err.Error())
			}
		}
		os.Remove(note)
	}
}

// restoreIn writes only in the folder that has the mark. No command can have moved that, so another is the person's.
func (l link) restoreIn(mark, keptDir string) error {
	parent, err := nofollow.Folder(filepath.Dir(l.path))
	if nofollow.Gone(err) {
		return nil
	} else if err != nil {
		return fmt.Errorf("its protected link %q cannot be checked: %w; see that it leads to %q", l.path, err, l.target)
	}
	defer unix.Close(parent)
	if folder, _ := nofollow.StatAt(parent, ""); markOf(folder) == mark {
		return l.restore(parent, keptDir)
	} else if target, _ := os.Readlink(l.path); target == l.target {
		return nil
	}
	return fmt.Errorf("%q was a protected link to %q then. Its folder has been replaced since, so it is left as it is; look at it before you use the project", l.path, l.target)
}
