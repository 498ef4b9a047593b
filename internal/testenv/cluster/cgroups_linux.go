package cluster

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

// makeCgroups makes one beneath each of this process's, and returns their folders.
func makeCgroups(name string) (made []string, err error) {
	own, err := os.ReadFile("/proc/self/cgroup")
	if err != nil {
		return nil, err
	}
	for line := range strings.FieldsSeq(string(own)) {
		fields := strings.SplitN(line, ":", 3)
		if fields[1] == "" {
			continue
		}
		parent := filepath.Join("/sys/fs/cgroup", strings.TrimPrefix(fields[1], "name="), fields[2])
		dir := filepath.Join(parent, name)
		if err := os.Mkdir(dir, 0o755); err != nil {
			return made, err
		}
		made = append(made, dir)
		// On a busy machine, all its programs would get the share of one.
		if slices.Contains(strings.Split(fields[1], ","), "cpu") {
			err = errors.Join(err, os.WriteFile(filepath.Join(dir, "cpu.shares"), []byte("8192"), 0o644))
		}
		// A new cpuset takes no process until it has these.
		for _, file := range []string{"cpuset.cpus", "cpuset.mems"} {
			if value, missing := os.ReadFile(filepath.Join(parent, file)); missing == nil {
				err = errors.Join(err, os.WriteFile(filepath.Join(dir, file), value, 0o644))
			}
		}
	}
	return made, err
}

// removeCgroups removes these and all beneath them. The kernel may take a moment to let go of one.
func removeCgroups(t testing.TB, tops []string) {
	var dirs []string
	for _, top := range tops {
		_ = filepath.WalkDir(top, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.IsDir() {
				dirs = append(dirs, path)
			}
			return nil
		})
	}
	deadline := time.Now().Add(patience)
	for _, dir := range slices.Backward(dirs) {
		for err := os.Remove(dir); err != nil; err = os.Remove(dir) {
			if time.Sleep(10 * time.Millisecond); time.Now().After(deadline) {
				t.Error(err)
				return
			}
		}
	}
}
