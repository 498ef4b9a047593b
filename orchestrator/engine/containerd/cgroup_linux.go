package containerd

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/koloni-dev/koloni/orchestrator/engine"
)

// cgroupRoot is where runc and runsc expect the hierarchies.
const cgroupRoot = "/sys/fs/cgroup"

func cgroupPath(id string) string { return "/" + Namespace + "/" + id }

// struck reads a container's cgroup, of v2 or v1. containerd's metrics leave out refused forks.
func struck(id string) engine.Limit {
	for _, counter := range []struct {
		limit                engine.Limit
		hierarchy, file, key string
	}{
		{engine.LimitMemory, "", "memory.events", "oom_kill "},
		{engine.LimitMemory, "memory", "memory.oom_control", "oom_kill "},
		{engine.LimitPids, "", "pids.events", "max "},
		{engine.LimitPids, "pids", "pids.events", "max "},
	} {
		text, _ := os.ReadFile(filepath.Join(cgroupRoot, counter.hierarchy, cgroupPath(id), counter.file)) // half are of the other version
		for line := range strings.Lines(string(text)) {
			if count, found := strings.CutPrefix(line, counter.key); found && count != "0\n" {
				return counter.limit
			}
		}
	}
	return ""
}
