package mounts

import (
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/koloni-dev/koloni/api/wire"
)

// A project takes one watch for each folder, and editors take as many again.
const (
	enoughWatches    = 65536
	advisedWatches   = 524288
	advisedInstances = 1024
)

// Check reports whether inotify can keep the index of a project current.
func Check() []wire.Check {
	check := wire.Check{Name: "inotify", Result: wire.CheckWarning}
	const slower = "so each command pays for a walk of the project"
	watches := watchQuota()
	fd, err := openInotify()
	if err == nil {
		unix.Close(fd)
	}
	switch {
	case err != nil:
		check.Detail = fmt.Sprintf("no inotify instance is left (%v), %s", err, slower)
		check.Cure = sysctlCure("max_user_instances", advisedInstances)
	case watches < enoughWatches:
		check.Detail = fmt.Sprintf("only %d folders can be watched; a larger project is not, %s", watches, slower)
		check.Cure = sysctlCure("max_user_watches", advisedWatches)
	default:
		check.Result, check.Detail = wire.CheckOK, fmt.Sprintf("up to %d folders can be watched", watches)
	}
	return []wire.Check{check}
}

func sysctlCure(name string, value int) string {
	return fmt.Sprintf("echo fs.inotify.%s=%d | sudo tee -a /etc/sysctl.d/60-koloni.conf && sudo sysctl --system", name, value)
}
