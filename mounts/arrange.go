package mounts

import (
	"cmp"
	"maps"
	"path"
	"slices"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/koloni-dev/koloni/internal/bind"
	"github.com/koloni-dev/koloni/mounts/pathkind"
)

// Arrange orders a spec's mounts parents first, and pins the folders between
// each writable bind mount and the mounts nested in it. void is an empty
// folder on the host.
//
// Without a pin, "mv sub node_modules" would unhide sub/.env for the next
// command. The kernel renames no folder that is a mount point anywhere in the
// namespace, even in a covered mount. So the pins go on a first copy of the
// writable mount and a second copy covers them, which leaves no mount boundary
// for rename or link to trip over.
func Arrange(all []specs.Mount, void string) []specs.Mount {
	sorted := slices.Clone(all)
	slices.SortStableFunc(sorted, func(a, b specs.Mount) int {
		return comparePaths(path.Clean(a.Destination), path.Clean(b.Destination))
	})
	pins := pinsOf(sorted)
	arranged := make([]specs.Mount, 0, len(sorted))
	for i, mount := range sorted {
		arranged = append(arranged, mount)
		if len(pins[i]) == 0 {
			continue
		}
		for _, folder := range slices.Backward(slices.SortedFunc(maps.Keys(pins[i]), comparePaths)) {
			arranged = append(arranged, bind.Cover(void, folder))
		}
		arranged = append(arranged, mount)
	}
	return arranged
}

// pinsOf returns the folders to pin, by the index of their writable mount.
func pinsOf(sorted []specs.Mount) map[int]map[string]bool {
	pins := map[int]map[string]bool{}
	var above []int
	destination := func(i int) string { return path.Clean(sorted[i].Destination) }
	for i := range sorted {
		for len(above) > 0 && !pathkind.Within(destination(i), destination(above[len(above)-1])) {
			above = above[:len(above)-1]
		}
		if len(above) > 0 && isWritableBind(sorted[above[len(above)-1]]) {
			parent := above[len(above)-1]
			for dir := path.Dir(destination(i)); len(dir) > len(destination(parent)) && !pins[parent][dir]; dir = path.Dir(dir) {
				if pins[parent] == nil {
					pins[parent] = map[string]bool{}
				}
				pins[parent][dir] = true
			}
		}
		above = append(above, i)
	}
	return pins
}

// comparePaths sorts each folder directly before all that lies in it.
func comparePaths(a, b string) int {
	for i := range min(len(a), len(b)) {
		switch {
		case a[i] == b[i]:
		case a[i] == '/':
			return -1
		case b[i] == '/':
			return 1
		default:
			return cmp.Compare(a[i], b[i])
		}
	}
	return cmp.Compare(len(a), len(b))
}

func isWritableBind(mount specs.Mount) bool {
	isBind := mount.Type == "bind" || slices.Contains(mount.Options, "bind") || slices.Contains(mount.Options, "rbind")
	return isBind && !slices.Contains(mount.Options, "ro") && !slices.Contains(mount.Options, "rro")
}
