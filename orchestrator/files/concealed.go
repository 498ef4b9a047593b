package files

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"

	"github.com/koloni-dev/koloni/internal/nofollow"
	"github.com/koloni-dev/koloni/mounts"
)

// replaceConcealed changes a file that commands must not read. A rename would
// take the mount that hides it away from those that run, so beside them the
// file is overwritten.
func replaceConcealed(path string, old version, content []byte, commandsRun bool) (mounts.Installed, error) {
	if commandsRun {
		return mounts.Installed{ID: old.ID}, overwrite(path, old, content)
	}
	draft, err := newDraft(path, old, content)
	if err != nil {
		return mounts.Installed{}, err
	}
	defer draft.close()
	return draft.put()
}

func overwrite(path string, old version, content []byte) error {
	fd, err := nofollow.Open(unix.AT_FDCWD, path, unix.O_WRONLY|unix.O_NONBLOCK)
	if err != nil {
		return err
	}
	file := os.NewFile(uintptr(fd), path)
	defer file.Close()
	if idOf(fd) != old.ID {
		return ErrChanged
	}
	// What needs new room goes first, so that a full disk leaves the old content.
	shared := min(old.size, int64(len(content)))
	if _, err := file.WriteAt(content[shared:], shared); err != nil {
		return errors.Join(err, file.Truncate(old.size))
	}
	if _, err := file.WriteAt(content[:shared], 0); err != nil {
		return err
	}
	return errors.Join(file.Truncate(int64(len(content))), file.Sync())
}
