package docker

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/koloni-dev/koloni/orchestrator/engine"
)

const cgroupRoot = "/sys/fs/cgroup"

// A process is a container's first, as the host sees it. It is nil where the host
// does not, as when the daemon is in another PID namespace.
type process struct {
	pidfd *os.File
	// memory and pids are its cgroups' files of events.
	memory, pids string
}

func findProcess(pid int, containerID string) *process {
	fd, err := unix.PidfdOpen(pid, 0)
	if err != nil {
		return nil
	}
	_ = unix.SetNonblock(fd, true) // it fails only on a bad descriptor
	p := &process{pidfd: os.NewFile(uintptr(fd), "container")}
	// Only this shows that the number meant that process.
	cgroups, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cgroup", pid))
	if p.memory, p.pids = eventFiles(string(cgroups), containerID); p.memory == "" {
		p.close()
		return nil
	}
	return p
}

// eventFiles reads the lines of /proc/PID/cgroup, in which version 1's come first.
func eventFiles(cgroups, containerID string) (memory, pids string) {
	for _, line := range slices.Backward(strings.Fields(cgroups)) {
		fields := strings.SplitN(line, ":", 3)
		if len(fields) < 3 || !strings.Contains(fields[2], containerID) {
			continue
		}
		switch dir := filepath.Join(cgroupRoot, fields[1], fields[2]); fields[1] {
		case "":
			memory, pids = dir+"/memory.events", dir+"/pids.events"
		case "memory":
			memory = dir + "/memory.oom_control"
		case "pids":
			pids = dir + "/pids.events"
		}
	}
	return memory, pids
}

func (p *process) struck() engine.Limit {
	switch {
	case p == nil:
	case hasCounted(p.memory, "oom_kill "):
		return engine.LimitMemory
	case hasCounted(p.pids, "max "):
		return engine.LimitPids
	}
	return ""
}

func hasCounted(file, event string) bool {
	counts, _ := os.ReadFile(file) // it goes with the container
	for line := range strings.Lines(string(counts)) {
		if count, found := strings.CutPrefix(line, event); found {
			return strings.TrimSpace(count) != "0"
		}
	}
	return false
}

// kill reports whether it has exited, which it does only after all else in its PID namespace.
func (p *process) kill(patience time.Duration) (exited bool) {
	if p == nil {
		return false
	}
	conn, err := p.pidfd.SyscallConn()
	if err != nil || p.pidfd.SetReadDeadline(time.Now().Add(patience)) != nil {
		return false
	}
	_ = conn.Read(func(fd uintptr) (done bool) { // exited tells
		// An anchor is root's.
		if err := unix.PidfdSendSignal(int(fd), unix.SIGKILL, nil, 0); errors.Is(err, syscall.EPERM) {
			return true
		}
		for {
			n, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
			if exited = n > 0; !errors.Is(err, unix.EINTR) {
				return exited
			}
		}
	})
	return exited
}

func (p *process) close() {
	if p != nil {
		p.pidfd.Close()
	}
}
