package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"
)

// holdings are what a controller and all its descendants take of the machine.
type holdings struct {
	processes, mounts, descriptors, cgroups int
	// Memory is the anonymous part, which the kernel cannot take back.
	controllerKiB, keepersKiB int
}

func (h holdings) String() string {
	return fmt.Sprintf("%d processes, %d mounts, %d descriptors, %d cgroups, %d MiB in the controller and %d in keepers",
		h.processes, h.mounts, h.descriptors, h.cgroups, h.controllerKiB>>10, h.keepersKiB>>10)
}

// A census remembers what it has seen, and so finds what has lost its parent too.
type census struct {
	pid  int
	root string
	// started is, by process id, when each began.
	started map[int]string
	// cgroups are patterns for those of each workspace.
	cgroups map[string]bool
}

func newCensus(c *controller) *census {
	pid := c.cmd.Process.Pid
	return &census{pid: pid, root: c.user.root, started: map[int]string{pid: statFields(pid)[19]}, cgroups: map[string]bool{}}
}

// statFields gives those of /proc/PID/stat from the state on, or none if the process is gone.
func statFields(pid int) []string {
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	return strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))
}

// family returns each process's parent.
func (c *census) family() map[int]int {
	stats, parents := map[int][]string{}, map[int]int{}
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil {
			stats[pid] = statFields(pid)
		}
	}
	for size := -1; size != len(parents); {
		size = len(parents)
		for pid, stat := range stats {
			if len(stat) == 0 {
				continue
			}
			if parent, _ := strconv.Atoi(stat[1]); c.started[pid] == stat[19] || parents[parent] != 0 {
				parents[pid], c.started[pid] = parent, stat[19]
			}
		}
	}
	return parents
}

func (c *census) take() (h holdings) {
	connections, _ := os.ReadFile("/proc/self/net/tcp")
	for pid, parent := range c.family() {
		h.processes++
		dir := fmt.Sprintf("/proc/%d/", pid)
		c.noteCgroups(dir)
		mounts, _ := os.ReadFile(dir + "mountinfo")
		h.mounts += strings.Count(string(mounts), c.root) // Others may come and go on the machine.
		memory, _ := strconv.Atoi(statusField(dir+"status", "RssAnon"))
		switch c.pid {
		case pid:
			h.controllerKiB = memory
		case parent:
			h.keepersKiB += memory
		default:
			continue
		}
		descriptors, _ := os.ReadDir(dir + "fd")
		for _, fd := range descriptors {
			if target, _ := os.Readlink(dir + "fd/" + fd.Name()); pid != c.pid || !isPooled(target, string(connections)) {
				h.descriptors++
			}
		}
	}
	names := map[string]bool{}
	for pattern := range c.cgroups {
		found, _ := filepath.Glob(pattern)
		for _, dir := range found {
			names[filepath.Base(dir)] = true
		}
	}
	h.cgroups = len(names)
	return h
}

// isPooled is for what comes and goes by itself: the test's idle connections, and the record's.
func isPooled(target, connections string) bool {
	if inode, isSocket := strings.CutPrefix(target, "socket:["); isSocket {
		return strings.Contains(connections, " "+strings.TrimSuffix(inode, "]")+" ")
	}
	return strings.Contains(target, "record.db")
}

func (c *census) noteCgroups(process string) {
	memberships, _ := os.ReadFile(process + "cgroup")
	for line := range strings.Lines(string(memberships)) {
		if parts := strings.SplitN(strings.TrimSpace(line), ":", 3); strings.HasPrefix(filepath.Base(parts[2]), "koloni") {
			c.cgroups[filepath.Join("/sys/fs/cgroup", parts[1], strings.TrimRight(parts[2], "0123456789"))+"*"] = true
		}
	}
}

func (c *census) await(t *testing.T, when string, holds func(holdings) bool) (h holdings) {
	t.Helper()
	if !within(patience, func() bool {
		time.Sleep(100 * time.Millisecond)
		h = c.take()
		return holds(h)
	}) {
		t.Fatalf("%s, there are %v", when, h)
	}
	return h
}
