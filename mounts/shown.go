package mounts

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/internal/nofollow"
)

// A command may still have a held file open, and change it once the person has
// read it. So they read a copy, and that copy is what they accept.
const (
	slotShown = "shown"
	// slotShownDigest sums up what the copy was made from. It is written last.
	slotShownDigest = "shown.digest"
)

// Show is Held for the person, who can read each file at its StoredAt.
func Show(stateDir string) ([]wire.HeldFile, error) {
	files, err := Held(stateDir)
	shown := files[:0]
	for _, file := range files {
		switch err := withHeld(stateDir, file.ID, func(_ state, file wire.HeldFile) error {
			if _, err := os.Lstat(inSlot(file, slotShownDigest)); err == nil {
				return nil
			}
			return copyToShow(file)
		}); {
		case err == nil:
			file.StoredAt = inSlot(file, slotShown)
		case errors.Is(err, fault.NotFound):
			continue
		default:
			// It stays on the list, so that it can be dropped.
			file.StoredAt, file.Reason = "", fmt.Sprintf("%s; it cannot be copied for you to read: %v", file.Reason, cause(err))
		}
		shown = append(shown, file)
	}
	return shown, err
}

func inSlot(file wire.HeldFile, name string) string {
	return filepath.Join(filepath.Dir(file.StoredAt), name)
}

func copyToShow(file wire.HeldFile) error {
	if err := errors.Join(detachHeld(file), os.RemoveAll(inSlot(file, slotShownDigest)), os.RemoveAll(inSlot(file, slotShown))); err != nil {
		return err
	}
	dir, err := nofollow.Folder(filepath.Dir(file.StoredAt))
	if err != nil {
		return err
	}
	defer unix.Close(dir)
	original := digestAt(file.StoredAt)
	if err := nofollow.Copy(nofollow.Place{Dir: dir, Name: slotContent}, nofollow.Place{Dir: dir, Name: slotShown}); err != nil {
		return err
	}
	return os.WriteFile(inSlot(file, slotShownDigest), []byte(original), 0o600)
}

// digestAt gives the same for all that is too large to sum up.
func digestAt(path string) string {
	content, _, _ := takeSnapshot(path)
	return content.digest("")
}

// asShown returns the copy that the person was shown, or file if they were shown none.
func asShown(file wire.HeldFile) (wire.HeldFile, error) {
	was, err := os.ReadFile(inSlot(file, slotShownDigest))
	if errors.Is(err, os.ErrNotExist) {
		return file, nil
	}
	if err == nil {
		err = detachHeld(file)
	}
	if err == nil && string(was) != digestAt(file.StoredAt) {
		if err = copyToShow(file); err == nil {
			err = fault.Conflict.Errorf("a command has changed %q since it was listed; read it again at %q, then accept it", file.Path, inSlot(file, slotShown))
		}
	}
	file.StoredAt = inSlot(file, slotShown)
	return file, err
}
