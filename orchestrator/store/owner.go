package store

import (
	"errors"
	"io/fs"
	"strings"
	"syscall"

	"github.com/koloni-dev/koloni/internal/fault"
)

// An owner is "PID START BOOT": process ids are used again, and start times
// count from the boot.

func thisProcess() (string, error) {
	owner, err := identify("self")
	if err != nil {
		return "", fault.Unavailable.Errorf("cannot identify this process: %w; koloni needs /proc to be mounted", err)
	}
	return owner, nil
}

// alive says yes when it cannot tell, so that no live row is ended.
func alive(owner string) bool {
	pid, _, _ := strings.Cut(owner, " ")
	present, err := identify(pid)
	if err != nil {
		return !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ESRCH)
	}
	return present == owner
}
