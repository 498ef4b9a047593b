package native

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"github.com/koloni-dev/koloni/internal/filelock"
	"github.com/koloni-dev/koloni/orchestrator/engine/native/keeper"
)

// cgroupPrefix starts the name of each of this engine's cgroups.
const cgroupPrefix = "koloni-native-"

// A cgroupHome is where this user may make cgroups that limit memory and
// processes. With cgroups v2 the two folders are the same.
type cgroupHome struct {
	v2           bool
	memory, pids string
}

func findCgroupHome() *cgroupHome {
	membership, err := os.ReadFile("/proc/self/cgroup")
	if err != nil {
		return nil
	}
	mounts, err := mountinfo.GetMounts(mountinfo.FSTypeFilter("cgroup", "cgroup2"))
	if err != nil {
		return nil
	}
	return chooseCgroupHome(string(membership), mounts)
}

func chooseCgroupHome(membership string, mounts []*mountinfo.Info) *cgroupHome {
	_, memory := ownCgroup("memory", membership, mounts)
	_, pids := ownCgroup("pids", membership, mounts)
	if writable(memory) && writable(pids) {
		return &cgroupHome{memory: memory, pids: pids}
	}
	// In v2 a cgroup with processes cannot hand controllers down, so ours go
	// beside it, in the nearest one above that does and that is the user's.
	// Under systemd that is a slice of the user's own manager.
	top, dir := ownCgroup("", membership, mounts)
	for ; top != "" && strings.HasPrefix(dir, top); dir = filepath.Dir(dir) {
		enabled, _ := os.ReadFile(filepath.Join(dir, "cgroup.subtree_control"))
		controllers := strings.Fields(string(enabled))
		if slices.Contains(controllers, "memory") && slices.Contains(controllers, "pids") && writable(dir) && writable(dir+"/cgroup.procs") {
			return &cgroupHome{v2: true, memory: dir, pids: dir}
		}
	}
	return nil
}

// ownCgroup returns where a controller's hierarchy is mounted, and this
// process's folder in it. The controller "" stands for v2.
func ownCgroup(controller, membership string, mounts []*mountinfo.Info) (top, dir string) {
	for line := range strings.Lines(membership) {
		fields := strings.SplitN(strings.TrimSuffix(line, "\n"), ":", 3)
		if len(fields) != 3 || !slices.Contains(strings.Split(fields[1], ","), controller) {
			continue
		}
		for _, m := range mounts {
			holds := controller == "" && m.FSType == "cgroup2" || slices.Contains(strings.Split(m.VFSOptions, ","), controller)
			if relative, err := filepath.Rel(m.Root, fields[2]); holds && err == nil && filepath.IsLocal(relative) {
				return m.Mountpoint, filepath.Join(m.Mountpoint, relative)
			}
		}
	}
	return "", ""
}

func writable(path string) bool { return path != "" && unix.Access(path, unix.W_OK) == nil }

func (h *cgroupHome) dirs() []string { return slices.Compact([]string{h.memory, h.pids}) }

// makeLocked makes a cgroup that no sweep takes until unlock is called or this process ends.
// A pid could not tell that, since the sweep may come from another PID namespace.
func makeLocked(dir string) (unlock func(), err error) {
	for {
		if err := os.Mkdir(dir, 0o755); err != nil {
			return nil, err
		}
		// Until it is locked, a sweep may take it.
		ctx, cancel := context.WithTimeout(context.Background(), keeperPatience)
		unlock, err = filelock.Lock(ctx, dir)
		cancel()
		if err == nil {
			if _, err = os.Stat(dir); err == nil {
				return unlock, nil
			}
			unlock()
		}
		if !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
}

// sweep removes the cgroups of koloni processes that were killed along with their keepers.
func (h *cgroupHome) sweep() {
	for _, dir := range h.dirs() {
		entries, _ := os.ReadDir(dir)
		for _, entry := range entries {
			if !strings.HasPrefix(entry.Name(), cgroupPrefix) {
				continue
			}
			path := filepath.Join(dir, entry.Name())
			if unlock, err := filelock.Try(path); err == nil {
				keeper.RemoveCgroups([]string{globEscaper.Replace(path)})
				unlock()
			}
		}
	}
}
