package containerd

import (
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"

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

type limits struct{ memoryBytes, pids int64 }

func (l limits) resources() *specs.LinuxResources {
	return &specs.LinuxResources{Memory: &specs.LinuxMemory{Limit: &l.memoryBytes, Swap: &l.memoryBytes}, Pids: &specs.LinuxPids{Limit: &l.pids}}
}

// apply changes a container's cgroup.
func (l limits) apply(id string) error {
	set := func(hierarchy, file string, value int64) error {
		return os.WriteFile(filepath.Join(cgroupRoot, hierarchy, cgroupPath(id), file), strconv.AppendInt(nil, value, 10), 0)
	}
	if _, err := os.Stat(filepath.Join(cgroupRoot, "cgroup.controllers")); err == nil {
		return errors.Join(set("", "memory.max", l.memoryBytes), set("", "pids.max", l.pids))
	}
	// In v1 the limit with swap, where the kernel has one, may never be below the other.
	_ = set("memory", "memory.memsw.limit_in_bytes", l.memoryBytes)
	err := set("memory", "memory.limit_in_bytes", l.memoryBytes)
	_ = set("memory", "memory.memsw.limit_in_bytes", l.memoryBytes)
	return errors.Join(err, set("pids", "pids.max", l.pids))
}
