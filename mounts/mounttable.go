package mounts

import (
	"fmt"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
)

// kernelFileSystems show the host's processes, devices and kernel, wherever
// they are mounted.
var kernelFileSystems = []string{
	"proc", "sysfs", "devtmpfs", "devpts", "cgroup", "cgroup2", "debugfs", "tracefs", "securityfs",
	"bpf", "configfs", "efivarfs", "pstore", "mqueue", "binfmt_misc", "fusectl", "selinuxfs", "nsfs",
}

// A mountTable follows the host's mounts, of which inotify says nothing. Its
// descriptor stays out of Go's poller, which would swallow the signal of a change.
type mountTable struct {
	fd            int
	points        map[mountPoint]bool
	kernelPoints  []string
	windowsPoints []string
}

type mountPoint struct {
	path   string
	id     int
	device [2]int
}

func openMountTable() (*mountTable, error) {
	fd, err := openMountList()
	if err != nil {
		return nil, err
	}
	table := &mountTable{fd: fd}
	if _, err := table.reload(); err != nil {
		unix.Close(fd)
		return nil, err
	}
	return table, nil
}

// reload returns the paths where something was mounted or unmounted.
func (m *mountTable) reload() (changed []string, err error) {
	all, err := m.read()
	if err != nil {
		return nil, fmt.Errorf("cannot read the list of mounts: %w", err)
	}
	old := m.points
	m.points, m.kernelPoints, m.windowsPoints = make(map[mountPoint]bool, len(all)), nil, nil
	for _, mount := range all {
		point := mountPoint{mount.Mountpoint, mount.ID, [2]int{mount.Major, mount.Minor}}
		if m.points[point] = true; !old[point] {
			changed = append(changed, point.path)
		}
		delete(old, point)
		if slices.Contains(kernelFileSystems, mount.FSType) {
			m.kernelPoints = append(m.kernelPoints, point.path)
		} else if isWindowsDrive(mount) {
			m.windowsPoints = append(m.windowsPoints, point.path)
		}
	}
	for point := range old {
		changed = append(changed, point.path)
	}
	return changed, nil
}

// isWindowsDrive takes in fuseblk, as which ntfs-3g appears.
func isWindowsDrive(mount *mountinfo.Info) bool {
	switch mount.FSType {
	case "drvfs", "ntfs", "ntfs3", "fuseblk", "cifs", "smb3":
		return true
	case "9p", "virtiofs":
		return strings.Contains(mount.Source+" "+mount.VFSOptions, "drvfs")
	}
	return false
}
