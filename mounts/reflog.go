package mounts

import (
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/koloni-dev/koloni/internal/gitrepo"
	"github.com/koloni-dev/koloni/internal/nofollow"
)

const reflogsRule = "git's reflog, which holds an address with a password"

// hidesReflogs is true of a git folder's logs, or its reftable, while they hold a credential.
func (e *entry) hidesReflogs() bool { return e.rule == reflogsRule }

func (s *scanner) examineReflogs(e *entry) {
	if e.kind != candidate && (e.kind != steering || !e.inherited) {
		return
	}
	e.byContent = true
	if fd, err := nofollow.Folder(e.path); err == nil {
		e.wd = s.watch(fd, folderEvents)
		unix.Close(fd)
	}
	if reflogsHaveCredential(e.path) {
		e.kind, e.rule, e.inherited = secret, reflogsRule, false
	}
}

// reflogsHaveCredential judges logs by HEAD's alone, since a pull writes the same words there as in the branch's.
func reflogsHaveCredential(dir string) bool {
	if filepath.Base(dir) == "reftable" {
		return gitrepo.ReftablesHaveCredential(dir)
	}
	file, err := nofollow.OpenFile(unix.AT_FDCWD, dir+"/HEAD")
	if err != nil {
		return !nofollow.Gone(err)
	}
	defer file.Close()
	return gitrepo.ReflogHasCredential(file)
}
