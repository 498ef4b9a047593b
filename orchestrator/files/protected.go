package files

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"

	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/internal/nofollow"
	"github.com/koloni-dev/koloni/mounts"
)

// putProtected writes a steering or secret file. It is called under the Guard's
// lock, and the Guard then checks that no command touched the draft.
func putProtected(t target, old version, content []byte, keepFile bool) (mounts.Installed, error) {
	if keepFile && old.exists() {
		return mounts.Installed{Info: old.Info}, overwrite(t, old, content)
	}
	draft, err := newDraft(t, old, content)
	if err != nil {
		return mounts.Installed{}, err
	}
	defer draft.close()
	return draft.put()
}

func overwrite(t target, old version, content []byte) error {
	fd, err := nofollow.Open(unix.AT_FDCWD, t.host, unix.O_WRONLY|unix.O_NONBLOCK)
	if err != nil {
		return err
	}
	file := os.NewFile(uintptr(fd), t.host)
	defer file.Close()
	if now, _ := nofollow.StatAt(fd, ""); now != old.Info {
		return ErrChanged
	} else if now.Links > 1 { // the other name may be anywhere
		return fault.Conflict.Errorf("%q has another hard link, and so cannot be written while a command runs; stop the commands, and repeat the request", t.shown)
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
