package images

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"github.com/koloni-dev/koloni/internal/bind"
	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/internal/nofollow"
	"github.com/koloni-dev/koloni/mounts/pathkind"
)

// maxImageMounts bounds what each container of an OCI image costs.
const maxImageMounts = 1000

// A piece is one entry of a container's root. With no more than a path, it is an empty file.
type piece struct {
	path     string
	isFolder bool
	// target is a new link's, and original the host's path of a file or link to copy.
	target, original string
}

// Fit returns the root of a container that has mounts, of which each comes after those that it lies in, and the mounts
// that go before them. An OCI image may lack a mount point, or have a file or a link in its way. So its root is
// a small folder that has only the folders on the way to those points, with the image's other folders mounted in them.
func (i *Image) Fit(mounts []specs.Mount) (rootfs string, first []specs.Mount, err error) {
	if i.IsHost() {
		return i.Rootfs, nil, nil
	}
	points, rebuilt := i.findMountPoints(mounts)
	var pieces []piece
	for _, dir := range slices.Sorted(maps.Keys(rebuilt)) {
		pieces = append(pieces, piece{path: dir, isFolder: true})
		from := i.follow(dir)
		for _, name := range i.namesIn(from) {
			path := filepath.Join(dir, name)
			if _, isPoint := points[path]; isPoint || rebuilt[path] {
				continue
			}
			source := i.onHost(filepath.Join(from, name))
			switch info, err := os.Lstat(source); {
			case err != nil:
			case from != dir: // a folder takes the place of a link, and what was behind that is still found
				pieces = append(pieces, piece{path: path, target: filepath.Join(from, name)})
			case !info.IsDir():
				pieces = append(pieces, piece{path: path, original: source})
			case len(first) == maxImageMounts:
				return "", nil, fault.TooLarge.Errorf("the image has more than %d folders beside the way to what is mounted, as in %q; move the project or the granted path, or choose another image", maxImageMounts, dir)
			default:
				if pieces = append(pieces, piece{path: path, isFolder: true}); !isEmpty(source) {
					first = append(first, bind.ReadOnly(source, path))
				}
			}
		}
	}
	for _, path := range slices.Sorted(maps.Keys(points)) {
		if rebuilt[filepath.Dir(path)] {
			pieces = append(pieces, piece{path: path, isFolder: points[path]})
		}
	}
	rootfs = filepath.Join(i.unpacked+"-roots", nameFor(fmt.Sprintf("%#v", pieces)))
	if err := ensureFolder(rootfs, func(draft string) error { return writePieces(draft, pieces) }); err != nil {
		return "", nil, cannotFit(err)
	}
	return rootfs, first, nil
}

// findMountPoints says, for each mount that lies in no other, whether it is of a folder. It also
// returns the root, and the folders on the way to each of those that the image has no place for.
func (i *Image) findMountPoints(mounts []specs.Mount) (points, rebuilt map[string]bool) {
	points, rebuilt = map[string]bool{}, map[string]bool{"/": true}
	for _, m := range mounts {
		above := m.Destination
		for _, known := points[above]; !known && above != "/"; _, known = points[above] {
			above = filepath.Dir(above)
		}
		if above != "/" {
			continue
		}
		points[m.Destination] = m.Type != "bind" || isDir(m.Source)
		if i.follow(m.Destination) == m.Destination {
			if info, err := os.Lstat(i.onHost(m.Destination)); err == nil && info.IsDir() == points[m.Destination] {
				continue
			}
		}
		for dir := filepath.Dir(m.Destination); !rebuilt[dir]; dir = filepath.Dir(dir) {
			rebuilt[dir] = true
		}
	}
	return points, rebuilt
}

// namesIn lists, in order, a folder whose path has no links.
func (i *Image) namesIn(dir string) (names []string) {
	for _, entry := range listDir(i.onHost(dir)) {
		names = append(names, entry.Name())
	}
	if dir == "/" && !slices.Contains(names, "etc") {
		names = append(names, "etc")
	}
	return names
}

func isEmpty(dir string) bool {
	folder, err := openPlain(dir, 0)
	if err != nil {
		return false
	}
	defer folder.Close()
	names, _ := folder.Readdirnames(1)
	return len(names) == 0
}

// writePieces follows no link, since each piece lies in a folder that came before it.
// Where letter case is ignored, a link may have taken the name of a later piece, which then fails.
func writePieces(root string, pieces []piece) (err error) {
	for _, p := range pieces {
		switch path := root + p.path; {
		case p.isFolder:
			if info, statErr := os.Lstat(path); statErr != nil || !info.IsDir() {
				err = os.Mkdir(path, 0o755)
			}
		case p.target != "":
			err = os.Symlink(p.target, path)
		case p.original != "":
			err = linkFile(p.original, path)
		default:
			err = nofollow.MakeNode(nofollow.Place{Dir: unix.AT_FDCWD, Name: path}, unix.S_IFREG|0o644)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Undiverted returns network without those of Trust's mounts that an OCI image's links have led into one of others.
func (i *Image) Undiverted(network, others []specs.Mount) []specs.Mount {
	if i.IsHost() || len(network) == 0 {
		return network
	}
	plan := i.trustPlan()
	return slices.DeleteFunc(slices.Clone(network), func(m specs.Mount) bool {
		return (slices.Contains(plan.bundles, m.Destination) || slices.Contains(plan.keystores, m.Destination)) &&
			slices.ContainsFunc(others, func(other specs.Mount) bool {
				return pathkind.Within(m.Destination, other.Destination) || pathkind.Within(other.Destination, m.Destination)
			})
	})
}
