package gate

import (
	"slices"
	"strings"

	"github.com/koloni-dev/koloni/mounts/pathkind"
)

// A change is a file or folder that a commit has otherwise than each of its parents.
type change struct {
	path, name string
	now        version
	// before has one for each parent.
	before []version
	in     *level
}

func (c change) isNewName() bool {
	return !slices.ContainsFunc(c.before, func(v version) bool { return v.mode != modeNone })
}

// A level is one folder, in a commit and in its parents.
type level struct {
	// path ends in a slash, but for the top.
	path   string
	depth  int
	kind   pathkind.Folder
	root   *tree
	now    *tree
	before []*tree
	// twins is made by whyTwin.
	twins map[string][]string
}

// compare visits the changes from parents, of which there is at least one, to root. A folder comes before what is in it.
func (s *scan) compare(root *tree, parents []*tree, visit func(change)) {
	s.renew()
	s.compareLevel(&level{kind: s.Matcher.Top(), root: root, now: root, before: parents}, visit)
}

func (s *scan) compareLevel(l *level, visit func(change)) {
	if l.now.disordered {
		s.malformed("a folder whose names are out of order, or that has one twice")
	}
	for _, t := range append([]*tree{l.now}, l.before...) {
		if s.spend(0, t.size); t.parts.Complete() {
			l.kind = l.kind.AsRepository()
		}
	}
	var batch []change
	for now, first := l.now.entries, l.before[0].entries; len(now)+len(first) > 0 && !s.failed(); {
		var is, was entry
		switch {
		case len(now) > 0 && len(first) > 0 && now[0].name == first[0].name:
			is, was, now, first = now[0], first[0], now[1:], first[1:]
		case len(first) == 0 || len(now) > 0 && now[0].name < first[0].name:
			is, now = now[0], now[1:]
		default:
			is.name, was, first = first[0].name, first[0], first[1:]
		}
		if is.version == was.version {
			continue
		}
		c := change{name: is.name, now: is.version, before: []version{was.version}, in: l}
		for _, t := range l.before[1:] {
			c.before = append(c.before, t.find(c.name))
		}
		if !slices.Contains(c.before, c.now) {
			batch = append(batch, c)
		} else if s.whole && c.now.mode != modeNone { // a merge can bring two harmless names together
			s.noteUnsafe(l.path+c.name, s.whyTwin(c))
		}
		if len(batch) == queueLength/2 {
			s.enterAll(batch, visit)
			batch = batch[:0]
		}
	}
	s.enterAll(batch, visit)
}

func (s *scan) enterAll(changes []change, visit func(change)) {
	s.fetchFolders(changes)
	for _, c := range changes {
		if !s.failed() {
			s.enter(c, visit)
		}
	}
}

func (s *scan) enter(c change, visit func(change)) {
	l := c.in
	if len(l.path)+len(c.name) > maxPathBytes || l.depth >= maxDepth {
		s.tooLarge("a path of over 4,096 bytes, or more than 200 names")
		return
	}
	// What is kept of a change must not keep its whole tree alive.
	c.path, c.now.id = l.path+strings.Clone(c.name), strings.Clone(c.now.id)
	s.spend(1, len(c.path))
	visit(c)
	if c.now.mode != modeFolder && slices.ContainsFunc(c.before, func(v version) bool { return v.mode != modeFolder }) {
		return
	}
	inner := &level{path: c.path + "/", depth: l.depth + 1, kind: s.Matcher.Enter(l.kind, onWindows(c.name)), root: l.root, now: s.folder(c.now)}
	for _, v := range c.before {
		inner.before = append(inner.before, s.folder(v))
	}
	s.compareLevel(inner, visit)
}
