package sandbox

import (
	"context"
	"path/filepath"
	"slices"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/koloni-dev/koloni/internal/bind"
	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/internal/hostos"
	"github.com/koloni-dev/koloni/internal/nofollow"
	"github.com/koloni-dev/koloni/mounts"
	"github.com/koloni-dev/koloni/mounts/pathkind"
	"github.com/koloni-dev/koloni/orchestrator/engine"
)

// LentPath is where commands see a Branch's Lent folder.
const LentPath = "/var/lib/koloni/git"

// A Branch is what a branch workspace shows in place of its project.
type Branch struct {
	// Tree and Lent are folders of the host's.
	Tree, Lent string
	// Dependencies are folders of the project's, relative to it.
	Dependencies []string
	// bare leaves out even the stand-ins for secret files.
	bare bool
}

// OnBranch makes w a branch workspace. Call it before the first use, and again when b changes.
func (w *Workspace) OnBranch(b Branch) {
	for _, dir := range []*string{&b.Tree, &b.Lent} {
		if resolved, err := filepath.EvalSymlinks(filepath.Dir(*dir)); err == nil {
			*dir = filepath.Join(resolved, filepath.Base(*dir))
		}
	}
	b.Dependencies = slices.DeleteFunc(slices.Clone(b.Dependencies), func(rel string) bool { return !filepath.IsLocal(rel) || rel == "." })
	if hostos.IsMac() { // whose packages are not for Linux
		b.Dependencies = nil
	}
	w.branch.Store(&b)
	w.points.reload()
}

// Sealed returns the View for koloni's own scripts in a branch workspace. They
// can write the clone and scratch space, and have no sockets, no grants, no
// dependency folders, an empty home and only the image's variables. They need
// bash and git, and must not trust an OCI image, so v is of the host image, or on macOS of koloni's choice.
func (v *View) Sealed() *View {
	sealed := &View{
		Rules: v.Rules, Env: withScratch(v.image.Env), Shell: v.Shell, MemoryBytes: v.Rules.Limits.Memory(), Pids: v.Rules.Limits.Pids,
		image: v.image, access: mounts.Access{Lent: v.access.Lent}, umask: v.umask, sealed: true,
	}
	sealed.key = "sealed " + sealed.describe()
	sealed.readOnly = func() *View { return sealed }
	return sealed
}

// Access returns what a command with view gets beyond the workspace's files.
func (w *Workspace) Access(view *View) mounts.Access {
	access := view.access
	access.OnBranch = w.branch.Load() != nil
	return access
}

// Written lists view's paths to write, less those at which a command sees its clone.
func (w *Workspace) Written(view *View) []string {
	if w.branch.Load() == nil {
		return view.access.Write
	}
	return slices.DeleteFunc(slices.Clone(view.access.Write), func(path string) bool { return pathkind.Within(nofollow.Trace(path).Target, w.project) })
}

// Files returns the host's folder that commands see at the project's path.
func (w *Workspace) Files() string {
	if b := w.branch.Load(); b != nil {
		return b.Tree
	}
	return w.project
}

// A fitting is what goes on top of the clone at one moment. A container has lost
// a mount whose point was replaced, so only those for equal fittings are alike.
type fitting struct {
	branch *Branch
	// dependencies and files are relative to the project.
	dependencies, files []point
}

// A point is a mount point in the clone.
type point struct {
	rel string
	id  nofollow.ID
	// source is the person's folder, for a dependency.
	source nofollow.ID
}

func (f fitting) equal(other fitting) bool {
	return (f.branch == other.branch || f.branch != nil && other.branch != nil && f.branch.Tree == other.branch.Tree && f.branch.Lent == other.branch.Lent) &&
		slices.Equal(f.dependencies, other.dependencies) && slices.Equal(f.files, other.files)
}

// dependencyOf returns the one that holds rel, and the rest of that path.
func (f fitting) dependencyOf(rel string) (dependency, rest string, ok bool) {
	for _, d := range f.dependencies {
		if pathkind.Within(rel, d.rel) {
			return d.rel, strings.TrimPrefix(rel[len(d.rel):], "/"), true
		}
	}
	return "", "", false
}

// fit readies the clone's mount points for one command, and keeps them until release is called.
func (w *Workspace) fit(view *View, plan *mounts.Plan) (f fitting, release func(), err error) {
	if f.branch = w.branch.Load(); f.branch == nil {
		return f, func() {}, nil
	}
	owner := w
	if w.original != nil {
		owner = w.original
	}
	var wanted []mounts.Inset
	if !view.sealed && !f.branch.bare {
		// It may have become secret or blocked, or a folder above it.
		f.dependencies = slices.DeleteFunc(owner.dependencies(f.branch, f.branch.Dependencies, view.removes), func(d point) bool { return isInset(plan, w.project+"/"+d.rel) })
		for _, inset := range plan.Insets {
			_, _, inDependency := f.dependencyOf(pathkind.Relative(w.project, inset.Destination))
			inWanted := len(wanted) > 0 && pathkind.Within(inset.Destination, wanted[len(wanted)-1].Destination)
			// What a command is to write is the clone's own file.
			isOwn := removes(view.removes, inset.Destination) && inset.Kind != mounts.Reveals || slices.Contains(view.access.Write, inset.Destination)
			if inset.Kind != mounts.Hides && !inDependency && !inWanted && !isOwn && (!hostos.IsMac() || !isLink(inset.Source)) {
				wanted = append(wanted, inset)
			}
		}
	}
	f.files, release, err = owner.points.make(owner, f.branch.Tree, wanted)
	return f, release, err
}

// layOutBranch returns the mounts of the clone and the lent folder, and those that go on top of the clone.
// Nothing in it needs a pin: a lower folder cannot be renamed, and the rest is the agent's.
func (w *Workspace) layOutBranch(ctx context.Context, l *layout, plan *mounts.Plan, show func(string, string) specs.Mount) (outer, inner []specs.Mount, err error) {
	b := l.fitting.branch
	l.own[b.Tree], l.layers = w.project, map[string]mounts.Layers{}
	for _, d := range l.fitting.dependencies {
		dir := filepath.Join(w.project, d.rel)
		source, layers, err := w.viewOf(ctx, d)
		if err != nil {
			return nil, nil, err
		}
		l.layers[d.rel], l.own[layers.Upper] = layers, dir
		inner = append(inner, show(source, dir))
	}
	for _, inset := range plan.Insets {
		if l.needs(pathkind.Relative(w.project, inset.Destination)) {
			if inset.Kind == mounts.Hides && hostos.IsMac() { // other letter case would get round it
				return nil, nil, fault.Unavailable.Errorf("%q lies in a folder that the command is granted, and on macOS it cannot be hidden there; grant single files instead", inset.Destination)
			}
			inner = append(inner, inset.Mount)
			w.lowers.cover(w.project, inset.Destination, l.fitting)
		}
	}
	return []specs.Mount{show(b.Tree, w.project), bind.ReadOnly(b.Lent, LentPath)}, inner, nil
}

// viewOf needs w.mu, and an open Space.
func (w *Workspace) viewOf(ctx context.Context, d point) (source string, layers mounts.Layers, err error) {
	if _, can := w.space.(engine.Layered); !can {
		return "", layers, errNoLayers
	}
	dir := filepath.Join(w.project, d.rel)
	if source, err = w.space.CopyOnWrite(ctx, dir); err == nil {
		w.lowers.add(d)
	}
	return source, w.layersIn(dir), err
}

func (w *Workspace) layersIn(dir string) mounts.Layers {
	upper := w.space.(engine.Layered).Additions(dir)
	if resolved, err := filepath.EvalSymlinks(upper); err == nil {
		upper = resolved
	}
	return mounts.Layers{Upper: upper, Lower: dir}
}

// needs reports whether the containers show a file of the person's at rel, or in its place.
func (l *layout) needs(rel string) bool {
	if dependency, rest, ok := l.fitting.dependencyOf(rel); ok {
		layers := l.layers[dependency]
		host, below := layers.Find(rest)
		return pathkind.Within(host, layers.Lower) || below != ""
	}
	return slices.ContainsFunc(l.fitting.files, func(file point) bool { return pathkind.Within(rel, file.rel) })
}

// guardedBranch passes over what the guard would hide of the person's, where the container does not show it.
type guardedBranch struct{ guarded }

func (g guardedBranch) Mount(more []specs.Mount) error {
	project := g.p.workspace.project
	more = slices.DeleteFunc(slices.Clone(more), func(m specs.Mount) bool {
		return pathkind.Within(m.Destination, project) && !g.p.pool.needs(pathkind.Relative(project, m.Destination))
	})
	if len(more) == 0 {
		return nil
	}
	for _, m := range more {
		g.p.workspace.lowers.cover(project, m.Destination, g.p.pool.fitting)
	}
	return g.guarded.Mount(more)
}
