package native

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/koloni-dev/koloni/orchestrator/engine"
	"github.com/koloni-dev/koloni/orchestrator/engine/native/keeper"
)

// maxIdleCgroups is how many a space keeps for reuse.
const maxIdleCgroups = 16

type limits struct{ memoryBytes, pids int64 }

// A cgroupSet holds one space's cgroups. Each serves one container at a time
// and is then reused, because making one costs more than making a container.
type cgroupSet struct {
	home   *cgroupHome // nil where there are none to be had
	prefix string

	mu     sync.Mutex
	made   int
	idle   []*cgroup // oldest first
	closed bool
}

func newCgroupSet(home *cgroupHome) *cgroupSet {
	return &cgroupSet{home: home, prefix: fmt.Sprintf("%s%016x-", cgroupPrefix, rand.Uint64())}
}

var globEscaper = strings.NewReplacer(`\`, `\\`, `[`, `\[`, `*`, `\*`, `?`, `\?`)

// patterns matches all of the set's cgroups.
func (s *cgroupSet) patterns() []string {
	if s.home == nil {
		return nil
	}
	var patterns []string
	for _, dir := range s.home.dirs() {
		patterns = append(patterns, globEscaper.Replace(filepath.Join(dir, s.prefix))+"*")
	}
	return patterns
}

// configure tells the blueprint how its containers come under the limits.
func (s *cgroupSet) configure(b *keeper.Blueprint, l limits) {
	switch {
	case s.home == nil:
		var ceiling unix.Rlimit
		_ = unix.Getrlimit(unix.RLIMIT_NPROC, &ceiling) // the resource exists
		pids := min(uint64(l.pids), ceiling.Max)
		b.Rlimits = append(b.Rlimits, keeper.Rlimit{Resource: unix.RLIMIT_NPROC, Soft: pids, Hard: pids})
	case s.home.v2:
		b.CgroupV2 = true
	default:
		b.CgroupV1Files = len(s.home.dirs())
	}
}

// take returns an empty cgroup with these limits, or nil if there are no cgroups.
func (s *cgroupSet) take(l limits) (*cgroup, error) {
	if s.home == nil {
		return nil, nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return nil, engine.ErrLost
	}
	if i := slices.IndexFunc(s.idle, func(c *cgroup) bool { return c.limits == l && c.vacant() }); i >= 0 {
		c := s.idle[i]
		s.idle = slices.Delete(s.idle, i, i+1)
		return c, nil
	}
	s.made++
	return newCgroup(s.home, s.prefix+strconv.Itoa(s.made), l)
}

// give takes back a cgroup, along with the init that may still be leaving it.
func (s *cgroupSet) give(c *cgroup, init *os.File) {
	s.mu.Lock()
	defer s.mu.Unlock()
	c.lastInit = init
	if s.closed {
		c.remove()
		return
	}
	s.idle = append(s.idle, c)
	for len(s.idle) > maxIdleCgroups && s.idle[0].vacant() {
		s.idle[0].remove()
		s.idle = slices.Delete(s.idle, 0, 1)
	}
}

// close removes what a keeper that was killed has left.
func (s *cgroupSet) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, c := range s.idle {
		c.remove()
	}
	s.idle, s.closed = nil, true
}

// A cgroup limits one container.
type cgroup struct {
	limits   limits
	dirs     []string
	unlocks  []func()
	joining  []int // v1's tasks files, or v2's folder
	counters []counter
	lastInit *os.File
}

// A counter is a line in a cgroup's file that counts the times a limit struck.
type counter struct {
	limit engine.Limit
	fd    int
	key   []byte
	seen  string
}

func newCgroup(home *cgroupHome, name string, l limits) (_ *cgroup, err error) {
	c := &cgroup{limits: l}
	defer func() {
		if err != nil {
			c.remove()
		}
	}()
	// Writing to v1's tasks moves one thread, and so takes no system-wide lock.
	entrance, flags := "tasks", unix.O_WRONLY
	memoryLimit, memoryEvents := "memory.limit_in_bytes", "memory.oom_control"
	swapLimit, swapBytes := "memory.memsw.limit_in_bytes", l.memoryBytes
	if home.v2 {
		entrance, flags = "", unix.O_PATH
		memoryLimit, memoryEvents = "memory.max", "memory.events"
		swapLimit, swapBytes = "memory.swap.max", 0
	}
	for _, parent := range home.dirs() {
		dir := filepath.Join(parent, name)
		unlock, err := makeLocked(dir)
		if err != nil {
			return nil, err
		}
		c.dirs, c.unlocks = append(c.dirs, dir), append(c.unlocks, unlock)
		fd, err := unix.Open(filepath.Join(dir, entrance), flags|unix.O_CLOEXEC, 0)
		if err != nil {
			return nil, err
		}
		c.joining = append(c.joining, fd)
	}
	memory, pids := filepath.Join(home.memory, name), filepath.Join(home.pids, name)
	if err := errors.Join(setLimit(memory, memoryLimit, l.memoryBytes), setLimit(pids, "pids.max", l.pids)); err != nil {
		return nil, err
	}
	// The file is missing where the kernel does not count swap.
	if err := setLimit(memory, swapLimit, swapBytes); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	return c, errors.Join(
		c.count(engine.LimitMemory, filepath.Join(memory, memoryEvents), "oom_kill "),
		c.count(engine.LimitPids, filepath.Join(pids, "pids.events"), "max "))
}

func setLimit(dir, file string, value int64) error {
	fd, err := unix.Open(filepath.Join(dir, file), unix.O_WRONLY|unix.O_CLOEXEC, 0)
	if err == nil {
		_, err = unix.Write(fd, strconv.AppendInt(nil, value, 10))
		unix.Close(fd)
	}
	if err != nil {
		return fmt.Errorf("set %s to %d: %w", file, value, err)
	}
	return nil
}

func (c *cgroup) count(limit engine.Limit, file, key string) error {
	fd, err := unix.Open(file, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err == nil {
		c.counters = append(c.counters, counter{limit: limit, fd: fd, key: []byte(key), seen: "0"})
	}
	return err
}

func (c *cgroup) entrances() []int {
	if c == nil {
		return nil
	}
	return c.joining
}

// struck names a limit that has struck since the last call.
func (c *cgroup) struck() (limit engine.Limit) {
	var buffer [256]byte
	for i := range c.counters {
		counter := &c.counters[i]
		n, _ := unix.Pread(counter.fd, buffer[:], 0)
		for line := range bytes.Lines(buffer[:max(n, 0)]) {
			if value, found := bytes.CutPrefix(bytes.TrimSpace(line), counter.key); found && string(value) != counter.seen {
				counter.seen = string(value)
				if limit == "" {
					limit = counter.limit
				}
			}
		}
	}
	return limit
}

// vacant reports whether the last container has left, with its memory.
func (c *cgroup) vacant() bool {
	if c.lastInit != nil && initExited(c.lastInit, 0) {
		c.lastInit.Close()
		c.lastInit = nil
	}
	return c.lastInit == nil
}

func (c *cgroup) remove() {
	c.lastInit.Close()
	for _, fd := range c.joining {
		unix.Close(fd)
	}
	for _, counter := range c.counters {
		unix.Close(counter.fd)
	}
	for i, dir := range c.dirs {
		_ = unix.Rmdir(dir) // the keeper removes one that is still in use
		c.unlocks[i]()
	}
}
