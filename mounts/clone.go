package mounts

import (
	"cmp"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/internal/nofollow"
	"github.com/koloni-dev/koloni/mounts/pathkind"
)

// A Clone judges paths as a command on a branch sees them. Nothing in it has an
// index or a protection, so its own files count by name and content alone. The
// Guard judges those that are the person's.
type Clone struct {
	Guard *Guard
	// Tree is the host's folder that commands see at the project's path.
	Tree string
	// Dependencies has, by relative path, what returns each folder's Layers, or
	// the zero ones if commands do not see it.
	Dependencies map[string]func() (Layers, error)
	// IsPoint is true of a file that is only there to be mounted on.
	IsPoint func(rel string) bool
}

// Place is as a Guard's.
func (c *Clone) Place(access Access, path string) (Place, error) {
	place, _, err := c.ask(access, question{path: path}, false)
	return place, err
}

// Survey is as a Guard's. With own, it is for a write, which is never to a file of the person's.
func (c *Clone) Survey(access Access, path string, own bool) (Place, Spot, error) {
	return c.ask(access, question{path: path}, own)
}

// PlaceWritten is as a Guard's.
func (c *Clone) PlaceWritten(access Access, path string, content []byte) (Place, error) {
	place, _, err := c.ask(access, question{path: path, written: true, content: content}, true)
	return place, err
}

// A site is where a path of the project's really is.
type site struct {
	// host is "" if nothing is there. below is as in Layers.Find.
	host, below string
	// layers is set in a dependency folder.
	layers Layers
}

func (s site) isPersons() bool {
	return s.layers.Lower != "" && pathkind.Within(s.host, s.layers.Lower)
}

func (c *Clone) site(path string) (site, error) {
	rel := strings.TrimPrefix(path[len(c.Guard.project):], "/")
	for dir := rel; dir != "." && dir != ""; dir = filepath.Dir(dir) {
		if open := c.Dependencies[dir]; open != nil {
			layers, err := open()
			if err != nil {
				return site{}, err
			} else if layers.Lower != "" {
				host, below := layers.Find(rel[len(dir):])
				return site{host, below, layers}, nil
			}
		}
	}
	return site{host: filepath.Join(c.Tree, rel)}, nil
}

func (c *Clone) ask(access Access, q question, own bool) (place Place, spot Spot, err error) {
	g := c.Guard
	if !filepath.IsAbs(q.path) {
		return place, spot, fault.Invalid.Errorf("the path %q is not absolute; write it in full", q.path)
	}
	inProject := func(path string) bool { return pathkind.Within(path, g.project) }
	entered := false
	route, tooLong := Follow(q.path, func(step string) string {
		if !inProject(step) {
			return step
		}
		at, failure := c.site(step)
		entered, err = true, cmp.Or(err, failure)
		return at.host
	})
	if err = cmp.Or(err, tooLong); err != nil {
		return place, spot, err
	}
	if entered && route.Target == "" {
		q.path = route.Links[len(route.Links)-1] // a loop, which fails when it is opened
	} else if entered {
		q.path = route.Target
	}
	if !entered || !inProject(q.path) {
		place, spot, err = g.ask(access, q)
		if at := slices.IndexFunc(route.Links, inProject); at >= 0 {
			place.LeadsOut = route.Links[at]
		}
		return place, spot, err
	}
	if place, spot, err = c.place(access, q, own); err != nil {
		return place, spot, err
	}
	matcher, _ := g.settings()
	for _, link := range slices.DeleteFunc(route.Links, func(link string) bool { return !inProject(link) }) {
		if match := matcher.Classify(g.relative(link), false); KindOf(match) > place.Kind && !match.InDependency {
			place.Kind, place.Rule, place.Writable = KindOf(match), match.Rule, grantsByName(matcher, g.project, access, link, KindOf(match))
		}
	}
	return place, spot, nil
}

// place judges a resolved path in the project.
func (c *Clone) place(access Access, q question, own bool) (Place, Spot, error) {
	g, rel := c.Guard, strings.TrimPrefix(q.path[len(c.Guard.project):], "/")
	at, err := c.site(q.path)
	if err != nil {
		return Place{}, Spot{}, err
	}
	matcher, onWindows := g.settings()
	info, _ := nofollow.Stat(at.host)
	place := Place{
		Path: q.path, Host: at.host, Layered: at.layers.Lower != "", Mounted: true, MountedWritable: true, Readable: true,
		Exists: info.Mode != 0, IsDir: info.IsDir(), ID: info.ID,
	}
	in := &cloneFolder{clone: c, access: access, matcher: matcher, scope: matcher.Top()}
	if rel != "" {
		dir, name := filepath.Split(rel)
		for step := range strings.FieldsFuncSeq(dir, func(r rune) bool { return r == '/' }) {
			in.scope = matcher.Enter(in.scope, step)
		}
		place.Kind, place.Rule = in.kindOf(name, info.IsDir(), func(match pathkind.Match) bool {
			return q.written && match.Content(q.content[:min(len(q.content), pathkind.MaxContent)]) || info.IsRegular() && holds(unix.AT_FDCWD, at.host, match)
		})
		place.NeverWritten, in.scope = pathkind.NeverWritten(rel, onWindows), matcher.Enter(in.scope, name)
	}
	place.Writable = place.Kind == Ordinary || grantsByName(matcher, g.project, access, q.path, place.Kind)
	in.path, in.site = q.path, at
	spot := Spot{Kind: place.Kind, clone: in}

	isOwn := place.Exists && !c.IsPoint(rel)
	isLayer := at.isPersons() || at.below != ""
	if !isLayer && (place.Layered || isOwn && place.Kind != Secret && len(access.Read) == 0 || inGit(rel)) {
		return place, spot, nil
	}
	persons, personsSpot, err := g.askOfPersons(access, q.path)
	switch {
	case err != nil:
		return place, spot, err
	case at.isPersons() && persons.Path != q.path:
		// It is a link, and the Guard has followed it among the person's files, which are not the clone's.
		place.Host, place.Exists, place.IsDir, place.ID = "", false, false, nofollow.ID{}
		return place, Spot{Kind: place.Kind}, nil
	case at.isPersons(), isLayer && persons.Kind >= Secret:
		persons.Layered, persons.Writable = true, place.Writable && persons.Kind < Secret
		return persons, personsSpot, nil
	case isLayer, personsSpot.Kind != Secret, persons.Kind != Secret, !persons.Exists, persons.Outside, inGit(g.relative(persons.Path)):
		return place, spot, nil
	}
	if place.Kind != Secret {
		place.Kind, place.Rule, place.Writable = Secret, persons.Rule, slices.Contains(access.Write, q.path)
	}
	if isShown := persons.Readable && persons.StandIn == ""; own || isOwn && !isShown {
		place.LeftOut, place.Shadows = !isOwn, isOwn
		return place, spot, nil
	}
	persons.Writable, persons.LeftOut = place.Writable, true
	return persons, personsSpot, nil
}

func inGit(rel string) bool { return slices.Contains(strings.Split(pathkind.Fold(rel), "/"), ".git") }

// grantsByName reports whether a Write path spares a protected one its card. None does so for .git.
func grantsByName(matcher *pathkind.Matcher, project string, access Access, path string, kind PlaceKind) bool {
	return !inGit(pathkind.Relative(project, path)) && slices.ContainsFunc(access.Write, func(granted string) bool {
		if granted = filepath.Clean(granted); granted == path || !isBelow(granted, project) || !isBelow(path, granted) {
			return granted == path
		}
		return KindOf(matcher.Classify(pathkind.Relative(project, granted), true)) >= kind
	})
}

func (g *Guard) settings() (matcher *pathkind.Matcher, onWindows bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.matcher, g.isOnWindows(g.project)
}

// askOfPersons judges the person's own file at a path, for a command that can at most read it.
func (g *Guard) askOfPersons(access Access, path string) (Place, Spot, error) {
	return g.ask(Access{Read: access.Read}, question{path: path})
}

// holds applies a match's test to a file. One that cannot be read counts.
func holds(dir int, name string, match pathkind.Match) bool {
	file, err := nofollow.OpenFile(dir, name)
	if err != nil {
		return !nofollow.Gone(err)
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(file, pathkind.MaxContent))
	return err != nil || match.Content(content)
}

// A cloneFolder is what a Spot in a Clone knows of its folder.
type cloneFolder struct {
	clone   *Clone
	access  Access
	matcher *pathkind.Matcher
	path    string
	scope   pathkind.Folder
	site
}

// kindOf judges a name in f. A steering name among installed packages is for the merge gate, if it is ever committed.
func (f *cloneFolder) kindOf(name string, isDir bool, contentMatches func(pathkind.Match) bool) (PlaceKind, string) {
	match := f.matcher.Name(f.scope, name, isDir)
	if match.Content != nil && !contentMatches(match) {
		match = f.matcher.Otherwise(f.scope, name)
	}
	if match.InDependency && match.Kind == pathkind.Steering && pathkind.Fold(name) != ".git" {
		return Ordinary, ""
	}
	return KindOf(match), match.Rule
}

// next is Spot.Below.
func (f *cloneFolder) next(dir int, name nofollow.Name) Spot {
	c, isDir := f.clone, name.Type == unix.S_IFDIR
	kind, _ := f.kindOf(name.Text, isDir, func(match pathkind.Match) bool { return name.Type == unix.S_IFREG && holds(dir, name.Text, match) })
	path := f.path + "/" + name.Text
	if rel := c.Guard.relative(path); f.below != "" || isDir && c.Dependencies[rel] != nil || c.IsPoint(rel) {
		place, spot, err := c.place(f.access, question{path: path}, false)
		if err != nil {
			return Spot{Kind: Blocked}
		}
		if place.LeftOut && !isDir && place.StandIn == "" {
			return Spot{Kind: Secret, view: hidden}
		}
		return spot
	}
	if !isDir {
		return Spot{Kind: kind}
	}
	below := *f
	below.path, below.scope, below.host = path, f.matcher.Enter(f.scope, name.Text), f.host+"/"+name.Text
	return Spot{Kind: kind, clone: &below}
}

// Layers returns those that make up a folder, if it is in both. They are as the folder's own.
func (s Spot) Layers() (layers Layers, ok bool) {
	if s.clone == nil || s.clone.below == "" {
		return layers, false
	}
	return Layers{s.clone.host, s.clone.below}, true
}
