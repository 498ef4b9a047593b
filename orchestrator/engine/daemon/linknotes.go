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
// The note has its Space's name, and each path and target ends with a zero byte.
func (s *space) keepNotedLinks(links []link, stop func()) (restore func() error, err error) {
	if restore, err = keepLinks(links, filepath.Join(s.stateDir, keptFolder), stop); err != nil || len(links) == 0 {
		return restore, err
	}
	var text []byte
	for _, l := range links {
		text = fmt.Appendf(text, "%s\x00%s\x00", l.path, l.target)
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
		for pair := range slices.Chunk(fields[:(len(fields)-1)&^1], 2) {
			l, dir := link{pair[0], pair[1]}, filepath.Dir(pair[0])
			parent, err := nofollow.Folder(dir)
			switch {
			case err == nil:
				err = l.restore(parent, filepath.Join(stateDir, keptFolder))
				unix.Close(parent)
			case nofollow.Gone(err):
				continue // no command can have moved it
			default:
				err = fmt.Errorf("its protected link %q cannot be checked: %w; see that it leads to %q", l.path, err, l.target)
			}
			if err != nil {
				tell(dir, "koloni was killed during a command: "+err.Error())
			}
		}
		os.Remove(note)
	}
}
