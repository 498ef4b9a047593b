package daemon

import (
	"cmp"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/moby/sys/mountinfo"
	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"github.com/koloni-dev/koloni/internal/bind"
	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/internal/hostos"
	"github.com/koloni-dev/koloni/internal/nofollow"
	"github.com/koloni-dev/koloni/mounts/pathkind"
	"github.com/koloni-dev/koloni/orchestrator/engine"
	"github.com/koloni-dev/koloni/orchestrator/engine/daemon/fence"
	"github.com/koloni-dev/koloni/orchestrator/engine/guest"
)

// PinsPath is a folder that no command can enter, except on macOS.
const PinsPath = "/.koloni/pins"

// hostnamePath always has a mount, since daemons put their own there otherwise.
const hostnamePath = "/etc/hostname"

// A layout is a spec that a Runtime can take, and what its meaning rests on.
type layout struct {
	spec   *specs.Spec
	sights []sight
	links  []link
	// hidesSockets is true if a cover lies on a socket, or on a folder, which may have one.
	hidesSockets bool
}

// A node is one of a spec's mounts, or its root.
type node struct {
	specs.Mount
	order int
	kind  kind // of its source
	// holder is the mount that it was put in.
	holder *node
	// made, if set, is shown in place of the source.
	made *madeFolder
}

func (n *node) has(option string) bool { return slices.Contains(n.Options, option) }
func (n *node) isBind() bool           { return n.Type == "bind" || n.has("bind") || n.has("rbind") }
func (n *node) isReadOnly() bool       { return n.has("ro") || n.has("rro") }
func (n *node) isCover() bool          { return n.isReadOnly() && !n.has("rbind") && n.made == nil }

// within returns the part of destination that lies in n, with a slash before it.
func (n *node) within(destination string) string {
	return destination[len(strings.TrimSuffix(n.Destination, "/")):]
}

// An arranger works out one layout.
type arranger struct {
	layout
	space *space
	nodes []*node
	// top has the last node at each destination.
	top    map[string]*node
	mounts []specs.Mount
	pins   map[pinGroup]string
	// linked are the mounts of a link on a file.
	linked []*node
}

func (s *space) layOut(spec *specs.Spec, command func() (args, env []string), fenced bool) (*layout, error) {
	own, loader, loaderEnv, err := s.showGuest()
	if err != nil {
		return nil, fmt.Errorf("ready koloni's binary for a container: %w", err)
	}
	args, env := command()
	if args, env = slices.Concat(loader, args), slices.Concat(env, loaderEnv); fenced {
		args = fence.Wrap(slices.Concat(loader, []string{guest.Path}), args)
	}
	if !slices.ContainsFunc(spec.Mounts, func(m specs.Mount) bool { return m.Destination == hostnamePath }) {
		file, err := s.writeOwn("hostname", strings.NewReader(spec.Hostname+"\n"), 0o644)
		if err != nil {
			return nil, err
		}
		own = append(own, bind.ReadOnly(file, hostnamePath))
	}
	root := &node{Mount: specs.Mount{Destination: "/"}, made: newMadeFolder(spec.Root.Path)}
	root.made.split["/run"] = true // daemons make mount points there
	a := &arranger{space: s, top: map[string]*node{"/": root}, pins: map[pinGroup]string{}}
	skeleton, err := a.arrange(root, slices.Concat(spec.Mounts, own))
	if err != nil {
		return nil, err
	}

	loaded, process, linux, resources := *spec, *spec.Process, *spec.Linux, *spec.Linux.Resources
	process.Args, process.Env, process.Cwd = args, env, "/"
	resources.Pids = &specs.LinuxPids{Limit: new(*resources.Pids.Limit + guest.Threads)}
	linux.Resources = &resources
	loaded.Process, loaded.Linux, loaded.Mounts, loaded.Root = &process, &linux, a.mounts, &specs.Root{Path: skeleton, Readonly: true}
	a.spec = &loaded
	return &a.layout, nil
}

func (a *arranger) arrange(root *node, mounts []specs.Mount) (skeleton string, err error) {
	for _, m := range mounts {
		if err := a.add(m); err != nil {
			return "", fmt.Errorf("mount %q: %w", m.Destination, err)
		}
	}
	shown := slices.DeleteFunc(slices.Clone(a.nodes), a.isCovered)
	if err := a.addPins(root); err != nil {
		return "", err
	}
	for _, n := range shown {
		if err := a.place(n); err != nil {
			return "", fmt.Errorf("mount %q: %w", n.Destination, err)
		}
	}
	for _, n := range a.linked {
		a.showTarget(n)
	}
	for _, n := range shown {
		if n.made != nil {
			dir, err := a.finish(n)
			if err != nil {
				return "", err
			}
			a.mounts = append(a.mounts, bind.ReadOnly(dir, n.Destination))
		}
	}
	if skeleton, err = a.finish(root); err != nil {
		return "", fmt.Errorf("read the image: %w", err)
	}
	if err := a.freezeSubmounts(); err != nil {
		return "", err
	}
	slices.SortFunc(a.mounts, func(x, y specs.Mount) int { return cmp.Compare(x.Destination, y.Destination) })
	return skeleton, nil
}

// over returns the node that shows at destination, of those added so far.
func (a *arranger) over(destination string) *node {
	found := a.top["/"]
	for dir := destination; dir != "/"; dir = path.Dir(dir) {
		if n := a.top[dir]; n != nil && n.order > found.order {
			found = n
		}
	}
	return found
}

func (a *arranger) isCovered(n *node) bool { return a.over(n.Destination) != n }

func (a *arranger) add(m specs.Mount) (err error) {
	if len(m.UIDMappings)+len(m.GIDMappings) > 0 || !path.IsAbs(m.Destination) || path.Clean(m.Destination) != m.Destination || m.Destination == "/" {
		return engine.Unsupported("a mount with id mappings or an unclean path")
	}
	if !utf8.ValidString(m.Source + m.Destination) {
		return fault.Unavailable.Errorf("a daemon takes only names in UTF-8; rename it, or use the native engine")
	}
	n := &node{Mount: m, order: len(a.nodes) + 1, kind: folderKind, holder: a.over(path.Dir(m.Destination))}
	switch {
	case n.isBind():
		if n.Type = "bind"; !path.IsAbs(m.Source) || path.Clean(m.Source) != m.Source {
			return engine.Unsupported("a mount from an unclean path")
		}
		if n.kind, err = a.look(m.Source); err != nil {
			return err
		}
		if m.Destination == path.Dir(hostnamePath) && n.kind == folderKind && n.isReadOnly() {
			if found, _ := a.look(m.Source + n.within(hostnamePath)); found != fileKind {
				n.made = newMadeFolder(m.Source)
			}
		}
	case m.Type == "tmpfs" && n.isReadOnly() && m.Destination != "/dev":
		n.made = newMadeFolder("")
	}
	if isSystem := func(n *node) bool { return n.made == nil && !n.isBind() }; isSystem(n.holder) && !isSystem(n) {
		return engine.Unsupported("a mount inside " + n.holder.Destination)
	}
	a.nodes, a.top[m.Destination] = append(a.nodes, n), n
	return nil
}

func (a *arranger) look(source string) (kind, error) {
	return (*witness)(nil).look(a.space.viewAround(source), source)
}

func (a *arranger) see(source string, k kind, holder string) {
	a.sights = append(a.sights, sight{source, a.space.viewAround(source), k, holder})
}

func (a *arranger) bind(m specs.Mount, k kind) {
	a.mounts = append(a.mounts, m)
	a.see(m.Source, k, "")
}

// place finds or makes n's mount point, and mounts it.
func (a *arranger) place(n *node) error {
	switch holder := n.holder; {
	case holder.made != nil:
		point := leaf{kind: n.kind}
		if n.kind == linkKind {
			var err error
			if point.target, err = os.Readlink(n.Source); err != nil {
				return err
			}
		}
		if err := holder.made.want(holder.within(n.Destination), point); err != nil || n.kind == linkKind {
			return err
		}
	case holder.isBind():
		point := holder.Source + holder.within(n.Destination)
		found, err := a.look(point)
		if err != nil {
			return err
		}
		a.see(point, found, holder.Source)
		switch {
		case found == linkKind:
			return a.placeOnLink(n, point)
		case n.kind == linkKind && hostos.IsMac(): // its source would be where commands write
			return engine.Unsupported("a mount of a link on macOS")
		case n.kind == linkKind && found == fileKind:
			a.linked = append(a.linked, n)
			return nil
		case n.kind != found:
			return unix.ENOTDIR
		}
		// No view leads to the host's sockets.
		if n.isCover() && n.Source != point && a.space.viewAround(point) == nil {
			info, err := nofollow.Stat(point)
			a.hidesSockets = a.hidesSockets || err != nil || info.IsDir() || info.Type() == unix.S_IFSOCK
		}
	}
	switch {
	case n.made != nil:
	case n.isBind():
		a.bind(n.Mount, n.kind)
	default:
		a.mounts = append(a.mounts, n.Mount)
	}
	return nil
}

// placeOnLink mounts nothing. A link needs no cover, since what it leads to has its
// own name inside, and a cover there if it needs one.
func (a *arranger) placeOnLink(n *node, point string) error {
	if n.Source != point && !n.isCover() {
		return fault.Unavailable.Errorf("it is a link, which this engine cannot mount on; replace the link with a file, or use the native engine")
	}
	if !n.isReadOnly() || n.holder.isReadOnly() || a.space.viewAround(point) != nil {
		return nil
	}
	target, err := os.Readlink(point)
	a.links = append(a.links, link{point, target})
	return err
}

// showTarget stands in for a link that is mounted on a file. It shows the file that
// the link would lead to inside, or else leaves the mount point as it is.
func (a *arranger) showTarget(n *node) {
	source := n.holder.Source + n.holder.within(n.Destination)
	const maxLinks = 40
	for from, name, links := n.Source, n.Destination, 0; links < maxLinks; links++ {
		target, err := os.Readlink(from)
		if err != nil {
			break
		}
		if name = path.Join(path.Dir(name), target); path.IsAbs(target) {
			name = path.Clean(target)
		}
		at := a.over(name)
		if !at.isBind() {
			break
		}
		from = at.Source + at.within(name)
		if found, _ := a.look(from); found == fileKind {
			source = from
			break
		} else if found != linkKind {
			break
		}
	}
	a.bind(bind.Cover(source, n.Destination), fileKind)
}

// A pinGroup is the pins in one mount that have one depth, and so hold no other.
type pinGroup struct {
	holder *node
	depth  int
}

// addPins keeps what covered mounts are for: the kernel renames no folder that is a
// mount point anywhere in the container. They go on a copy of their holder in PinsPath.
func (a *arranger) addPins(root *node) error {
	points := tree{}
	for _, n := range a.nodes {
		holder := n.holder
		if !a.isCovered(n) || !n.isBind() || !holder.isBind() || holder.isReadOnly() || !a.isCovered(holder) {
			continue
		}
		point := holder.Source + holder.within(n.Destination)
		if found, err := a.look(point); err != nil || found != n.kind || found == linkKind {
			return fmt.Errorf("mount %q: %w", n.Destination, cmp.Or(err, error(unix.ENOTDIR)))
		}
		group := pinGroup{holder, strings.Count(n.Destination, "/")}
		if a.pins[group] == "" {
			name := fmt.Sprint("/", len(a.pins))
			a.pins[group] = PinsPath + name
			points.add(name, leaf{kind: folderKind})
			a.bind(bind.ReadOnly(holder.Source, a.pins[group]), folderKind)
		}
		a.see(point, n.kind, holder.Source)
		a.bind(bind.Cover(n.Source, a.pins[group]+holder.within(n.Destination)), n.kind)
	}
	if len(points) == 0 {
		return nil
	}
	mode := shutTree
	if hostos.IsMac() { // whose file sharing could not enter it either, and where these copies show nothing hidden
		mode = openTree
	}
	dir, err := points.write(a.space.ownDir, mode)
	a.mounts = append(a.mounts, bind.ReadOnly(dir, PinsPath))
	return cmp.Or(err, root.made.want(PinsPath, leaf{kind: folderKind}))
}

// freezeSubmounts gives each file system beneath a read-only mount one of its own,
// since most daemons leave it writable.
func (a *arranger) freezeSubmounts() error {
	all, err := mountinfo.GetMounts(nil)
	if err != nil {
		return err
	}
	taken := map[string]bool{}
	bySource := map[string][]specs.Mount{}
	for _, m := range a.mounts {
		taken[m.Destination] = true
		if slices.Contains(m.Options, "rbind") && (&node{Mount: m}).isReadOnly() && !pathkind.Within(m.Destination, PinsPath) {
			bySource[m.Source] = append(bySource[m.Source], m)
		}
	}
	added := map[string]bool{}
	for _, info := range all {
		for dir := info.Mountpoint; dir != "/"; {
			dir = path.Dir(dir)
			for _, m := range bySource[dir] {
				destination := path.Join(m.Destination, info.Mountpoint[len(dir):])
				nearest := destination
				for !taken[nearest] {
					nearest = path.Dir(nearest)
				}
				if nearest != m.Destination || added[destination] {
					continue
				}
				// One that the person cannot reach, a command cannot either.
				found, err := a.look(info.Mountpoint)
				if nofollow.Gone(err) || os.IsPermission(err) {
					continue
				} else if err != nil {
					return err
				}
				added[destination] = true
				a.bind(specs.Mount{Type: "bind", Source: info.Mountpoint, Destination: destination, Options: m.Options}, found)
			}
		}
	}
	return nil
}
