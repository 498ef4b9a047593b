package mounts

import (
	"golang.org/x/sys/unix"

	"github.com/koloni-dev/koloni/internal/gitrepo"
	"github.com/koloni-dev/koloni/internal/nofollow"
)

const reflogsRule = "git's reflog, which holds an address with a password"

// hidesReflogs is true of a git folder's logs while they hold a credential.
func (e *entry) hidesReflogs() bool { return e.rule == reflogsRule }

// examineReflogs judges a git folder's logs by HEAD's alone, since a pull writes
// the same words there as in the branch's.
func (s *scanner) examineReflogs(e *entry) {
	if e.kind != candidate && (e.kind != steering || !e.inherited) {
		return
	}
	e.byContent = true
	if fd, err := nofollow.Folder(e.path); err == nil {
		e.wd = s.watch(fd, folderEvents)
		unix.Close(fd)
	}
	file, err := nofollow.OpenFile(unix.AT_FDCWD, e.path+"/HEAD")
	if nofollow.Gone(err) {
		return
	} else if err == nil {
		defer file.Close()
	}
	if err != nil || gitrepo.ReflogHasCredential(file) {
		e.kind, e.rule, e.inherited = secret, reflogsRule, false
	}
}
