// Package program is what every engine does for a container's program: finding
// it, carrying its streams, and reading how it ended.
package program

import (
	"path/filepath"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// Candidates lists where execvp would look for program.
func Candidates(program string, env []string) []string {
	if program == "" || strings.Contains(program, "/") {
		return []string{program}
	}
	var paths []string
	for _, variable := range env {
		if dirs, found := strings.CutPrefix(variable, "PATH="); found {
			for _, dir := range filepath.SplitList(dirs) {
				paths = append(paths, filepath.Join(dir, program))
			}
			break
		}
	}
	return paths
}

// IsForGroup reports whether a terminal or a shell sends sig to a whole job.
func IsForGroup(sig syscall.Signal) bool {
	return sig == unix.SIGINT || sig == unix.SIGQUIT || sig == unix.SIGHUP || sig == unix.SIGTSTP || sig == unix.SIGCONT
}

// Ending returns the code that a shell would give, and the signal that killed the program or 0.
func Ending(status syscall.WaitStatus) (code int, sig syscall.Signal) {
	if status.Signaled() {
		return 128 + int(status.Signal()), status.Signal()
	}
	return status.ExitStatus(), 0
}

// RlimitNumber knows the limits that koloni sets, by their names in a spec. The numbers are Linux's.
func RlimitNumber(name string) (number int, known bool) {
	switch name {
	case "RLIMIT_CORE":
		return 4, true
	case "RLIMIT_NOFILE":
		return 7, true
	case "RLIMIT_FSIZE":
		return 1, true
	}
	return 0, false
}
