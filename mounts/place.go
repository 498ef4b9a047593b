package mounts

import (
	"bytes"
	"errors"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/internal/gitignore"
	"github.com/koloni-dev/koloni/internal/nofollow"
	"github.com/koloni-dev/koloni/mounts/pathkind"
)

// A question is a path to judge, with what the file system cannot say of it.
type question struct {
	path string
	// missing is a file that only its name speaks for.
	missing bool
	// pastEnd says that the way to it has come to a folder that is missing.
	pastEnd bool
	// written is a file that is about to hold content.
	written bool
	content []byte
}

// Place says what an absolute path is. A link is judged by its name and by its
// target, and a missing file by its name alone.
func (g *Guard) Place(access Access, path string) (Place, error) {
	place, _, err := g.ask(access, question{path: path})
	return place, err
}

// PlaceWritten is Place for a file that is to be given content. It counts both
// what the file is and what it would become.
func (g *Guard) PlaceWritten(access Access, path string, content []byte) (Place, error) {
	place, _, err := g.ask(access, question{path: path, written: true, content: content})
	return place, err
}

// Survey is Place for a walk, which goes on from the Spot.
func (g *Guard) Survey(access Access, path string) (Place, Spot, error) {
	return g.ask(access, question{path: path})
}

// Home returns the person's home folder, or "" if there is none.
func (g *Guard) Home() string {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.matcher.Home()
}

func (g *Guard) ask(access Access, q question) (Place, Spot, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if err := g.catchUp(); err != nil {
		return Place{}, Spot{}, err
	}
	return g.place(access, q)
}

// catchUp does not walk a tree without events for every question. The path
// itself is looked at anew in any case.
func (g *Guard) catchUp() error {
	if g.closed {
		return errClosed
	}
	if g.pollCost > 0 && time.Since(g.askedAt) < max(pollPeriod, 4*g.pollCost) {
		g.followMounts()
		g.followSecrets()
		g.settle(false)
	} else {
		g.settle(true)
		g.askedAt = time.Now()
	}
	return g.checkProject()
}

func (g *Guard) place(access Access, q question) (Place, Spot, error) {
	if !filepath.IsAbs(q.path) {
		return Place{}, Spot{}, fault.Invalid.Errorf("the path %q is not absolute; write it in full", q.path)
	}
	route, info, err := resolve(q.path)
	if err != nil {
		return Place{}, Spot{}, err
	}
	q.path = route.Target
	v, err := g.newSurvey(access, len(route.Links) == 0 && pathkind.Within(q.path, g.project))
	if err != nil {
		return Place{}, Spot{}, err
	}
	spot := v.find(q, info)
	place := v.describe(spot, q.path)
	raise := func(other Spot, path string) {
		if by := v.describe(other, path); by.Kind > place.Kind {
			place.Kind, place.Rule = by.Kind, by.Rule
			place.Readable, place.Writable = place.Readable && by.Readable, place.Writable && by.Writable
		}
	}
	if place.Exists, place.IsDir, place.ID = info.Mode != 0, info.IsDir(), info.ID; place.Exists && q.written {
		before := v.find(question{path: q.path}, info)
		raise(before, q.path)
		place.StandIn, place.Reveals = before.StandIn, before.Hidden() && !spot.Hidden()
	}
	for _, link := range route.Links {
		info, _ := nofollow.Stat(link)
		// One that is only the way to something protected says nothing of other paths.
		if at := v.find(question{path: link}, info); at.entry != nil && (!at.entry.derived || at.entry.inherited) {
			raise(at, link)
		}
		if r, ok := v.rootOf(link); ok && r.writable && !pathkind.Within(q.path, r.root) && place.LeadsOut == "" {
			place.LeadsOut = link
		}
	}
	if q.written && place.Kind == Ordinary && filepath.Base(q.path) == ".gitignore" {
		if dir := g.unignoredBy(q.path, q.content); dir != "" {
			place.Kind, place.Rule, place.Writable = Steering, "a .gitignore that would let in the steering files in "+g.display(dir), false
		}
	}
	if q.path != g.project {
		place.NeverWritten = pathkind.NeverWritten(g.relative(q.path), g.isOnWindows(q.path))
	}
	return place, spot, nil
}

func (g *Guard) isOnWindows(path string) bool {
	return slices.ContainsFunc(g.mountTable.windowsPoints, func(point string) bool { return pathkind.Within(path, point) })
}

// unignoredBy returns a dependency folder with protected names in it that git
// may cease to ignore once an ignore file holds content, or "". Nobody was asked
// about those files, and with no command running they would pass for the person's.
func (g *Guard) unignoredBy(path string, content []byte) string {
	dir := filepath.Dir(path)
	old, _ := nofollow.Read(path, gitignore.MaxBytes+1)
	// Over rules that ignore nothing it shows what it ignores, and over those that ignore all, what it takes back.
	var changes [][2]*gitignore.Rules
	for _, outer := range []*gitignore.Rules{nil, (*gitignore.Rules)(nil).With(dir, "*")} {
		changes = append(changes, [2]*gitignore.Rules{outer.With(dir, string(old)), outer.With(dir, string(content))})
	}
	seen := map[string]bool{}
	for _, t := range g.trees {
		for d := range t.dependencies {
			if !d.asked || !d.ignored {
				continue
			} else if d.path == dir && !bytes.Equal(old, content) {
				return d.path // it may ignore itself
			}
			for at := d.path; isBelow(at, dir) && !seen[at]; at = filepath.Dir(at) {
				seen[at] = true
				if slices.ContainsFunc(changes, func(c [2]*gitignore.Rules) bool { return c[0].Ignore(at, true) && !c[1].Ignore(at, true) }) {
					return d.path
				}
			}
		}
	}
	return ""
}

// resolve returns where a path leads, and what is there. A loop leads to one of
// its links, and so fails when it is opened.
func resolve(path string) (nofollow.Route, nofollow.Info, error) {
	if path == filepath.Clean(path) {
		if info, err := nofollow.Stat(path); err == nil && !info.IsLink() || errors.Is(err, unix.ENOENT) {
			return nofollow.Route{Target: path}, info, nil
		}
	}
	route, err := Follow(path, func(step string) string { return step })
	if err == nil && route.Target == "" {
		route.Target = route.Links[len(route.Links)-1]
	}
	info, _ := nofollow.Stat(route.Target)
	return route, info, err
}

func tooLong() error {
	return fault.TooLarge.Errorf("with its links written out, the path has more than %d names or %d bytes; shorten it", nofollow.MaxSteps, nofollow.MaxPath)
}

// Follow traces a path whose links a command may have made, or be swapping.
// onHost says where a step really is, or "" if it is no link.
func Follow(path string, onHost func(step string) string) (route nofollow.Route, err error) {
	text := make([]byte, unix.PathMax)
	route = nofollow.TraceWith(path, func(step string) (string, error) {
		// A folder above it may have become a link since it was looked at.
		fd, err := nofollow.Open(unix.AT_FDCWD, onHost(step), nofollow.Handle)
		if err != nil {
			return "", err
		}
		defer unix.Close(fd)
		n, err := nofollow.ReadLink(fd, text)
		return string(text[:max(n, 0)]), err
	})
	if route.TooLong {
		err = tooLong()
	}
	return route, err
}

func (g *Guard) blockedPlace(path string) (place string, isBlocked bool) {
	if place, isBlocked = g.matcher.Blocked(path); isBlocked {
		return place, true
	}
	if pathkind.Within(path, g.state.dir) {
		return g.state.dir, true
	}
	for _, point := range g.mountTable.kernelPoints {
		if pathkind.Within(path, point) {
			return point, true
		}
	}
	return "", false
}

// A survey judges paths for one Access.
type survey struct {
	*Guard
	scope
	lent []Lent
	// persons are the folders that a branch must not see into: the project and its git folder.
	persons []string
}

const personsRule = "the person's own repository, on a branch"

func (v *survey) isOffBranch(path string) bool {
	return slices.ContainsFunc(v.persons, func(dir string) bool { return pathkind.Within(path, dir) })
}

func (g *Guard) newSurvey(access Access, onlyProject bool) (*survey, error) {
	v := &survey{Guard: g, lent: access.Lent}
	if onlyProject && !access.OnBranch && len(access.Read)+len(access.Write) == 0 {
		v.roots = []root{{g.projectKey(), true}}
		return v, nil
	}
	asked, err := g.resolveGrants(access)
	if err != nil {
		return nil, err
	}
	v.scope = g.scopeFor(access, nil, asked)
	if v.mode = InPlace; access.OnBranch {
		v.persons = []string{g.project}
		if dir, ok := g.linkedGitFolder(); ok {
			v.persons = append(v.persons, dir)
		}
	}
	for _, r := range v.roots {
		g.addTrees(r.treeKey)
	}
	g.findAjar(&v.scope)
	return v, nil
}

// find judges a resolved path, at which final is, or nothing if that is empty.
func (v *survey) find(q question, final nofollow.Info) Spot {
	q.missing = final.Mode == 0
	spot := v.start(q.path)
	for rest := strings.TrimPrefix(q.path[len(spot.path):], "/"); rest != ""; {
		var name string
		name, rest, _ = strings.Cut(rest, "/")
		if in := spot.folder; rest != "" && in != nil && in.folders[name] != nil {
			spot = v.spotOf(in.folders[name].path, finding{in.entries[name], in.folders[name]})
			continue
		}
		path, info, ifMissing := spot.path+"/"+name, final, uint32(unix.S_IFREG)
		if rest != "" {
			if info, ifMissing = (nofollow.Info{}), unix.S_IFDIR; !q.pastEnd {
				var err error
				info, err = nofollow.Stat(path)
				q.pastEnd = q.missing && errors.Is(err, unix.ENOENT)
			}
		}
		if info.Mode == 0 {
			info.Mode = ifMissing
			spot = v.withPart(spot, name)
		}
		spot = v.step(spot, nofollow.Name{Text: name, Inode: info.ID.Inode, Type: info.Type()}, &q, func() (nofollow.Info, error) { return info, nil })
		spot.path = path
	}
	return spot
}

// describe says what the Access makes of a spot.
func (v *survey) describe(spot Spot, path string) Place {
	place := Place{Path: path, Kind: spot.Kind, StandIn: spot.StandIn, Outside: !pathkind.Within(path, v.project)}
	r, inRoot := v.rootOf(path)
	place.Mounted, place.MountedWritable = inRoot, r.writable
	for _, grant := range v.grants {
		if grant.path == path {
			place.Mounted, place.MountedWritable = true, place.MountedWritable || grant.write
		}
	}
	place.Readable = place.Mounted || slices.ContainsFunc(v.lent, func(l Lent) bool { return pathkind.Within(path, l.Path) })
	place.Writable = place.MountedWritable
	if spot.entry != nil {
		place.Rule = spot.entry.rule
		place.Readable, place.Writable = place.Readable && spot.view != hidden, place.Writable && spot.view == writable
	}
	if name, isBlocked := v.blockedPlace(path); isBlocked {
		place.Kind, place.Rule, place.Readable, place.Writable = Blocked, "the blocked place "+name, false, false
	} else if v.isOffBranch(path) {
		place.Kind, place.Rule, place.Readable, place.Writable = Blocked, personsRule, false, false
	}
	return place
}
