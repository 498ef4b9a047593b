package mounts

import (
	"path/filepath"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/koloni-dev/koloni/internal/gitrepo"
	"github.com/koloni-dev/koloni/internal/nofollow"
	"github.com/koloni-dev/koloni/mounts/pathkind"
)

// A kind says why a path is in the index. Where two apply, the greater counts.
type kind uint8

const (
	// candidate is a file that other content would make secret or steering.
	candidate = kind(pathkind.Ordinary)
	steering  = kind(pathkind.Steering)
	control   = kind(pathkind.GitControl)
	secret    = kind(pathkind.Secret)
)

const (
	socket kind = secret + 1 + iota
	pipe
	unlistable
	tooDeep
	blocked
)

func (k kind) isChannel() bool { return k == socket || k == pipe }

// An entry is a path that is protected, or may come to be.
type entry struct {
	tree *tree
	path string
	nofollow.Info
	kind kind
	rule string

	inherited   bool   // protected through a folder above it
	namedSecret bool   // its own name is on the list of secret files
	byContent   bool   // of its kind only for what it holds
	derived     bool   // protected for what leads to it, and not for its name
	origin      string // the link or other name that leads to it
	alias       bool   // a hard link to origin
	installed   bool   // a secret file in an ignored folder of packages
	repository  bool   // a git folder
	gitConfig   bool
	cause       error // why it is unlistable
	wd          int32
	// cleaned caches cleanedCopy's result, until the file changes.
	cleaned *string
	standIn *string // the same for standInFor
	gitView *gitView

	standing
}

// A standing is what has been decided about an entry. It lasts across rescans.
type standing struct {
	// serial changes whenever a mount on the path may have been lost.
	serial uint64
	// since is the serial that the path had when it first appeared.
	since uint64
	// unjudged entries wait for judge, and condemned ones for hold.
	unjudged, condemned bool
	// commandMade marks a socket or pipe that commands may use.
	commandMade bool
	// doubtful marks a file that stays although a command may have it open, and
	// so may yet give it another name.
	doubtful bool
}

func (e *entry) isProtected() bool { return e.kind != candidate && !e.commandMade }

// isHidden is false for a link, which is only kept in place while its target is hidden.
func (e *entry) isHidden() bool { return e.kind >= secret && !e.IsLink() || e.isChannel() }

// isChannel goes by the file's type, since a read-only mount does not shut a
// socket or a pipe, whatever its name.
func (e *entry) isChannel() bool { return e.Type() == unix.S_IFSOCK || e.Type() == unix.S_IFIFO }

// countsWriters is true of a file for which a save would need IN_MODIFY.
func (e *entry) countsWriters() bool {
	return e.isProtected() && !e.inherited && e.IsRegular() && e.tree.role >= gitRole
}

// A role says what a tree is mounted for.
type role uint8

const (
	lentRole     role = iota // read-only, and indexed to a depth
	readRole                 // read-only
	gitRole                  // the git folder of a linked worktree or submodule
	writableRole             // the project, or a folder granted for writing
)

type treeKey struct {
	root  string
	role  role
	depth int
}

// A tree is the index of one mounted folder.
type tree struct {
	treeKey
	id      nofollow.ID
	top     *folder // nil while the root is missing or unlistable
	entries map[string]*entry
	// polled trees cannot rely on events, and are rescanned instead.
	polled       bool
	scanned      bool
	dependencies map[*dependency]struct{}
}

// A folder is a directory that was listed.
type folder struct {
	tree    *tree
	path    string
	scope   pathkind.Folder
	folders map[string]*folder
	entries map[string]*entry

	dependency *dependency // the innermost that it is, or lies in
	depth      int32
	wd         int32
	repository bool
	// derived and origin pass on to what inherits the folder's protection.
	derived bool
	origin  string
	// gitData says that its objects and refs are git's, and need no index.
	gitData bool
	removed bool
}

// A dependency is a folder of installed packages. Most hold no protected name,
// so whether git ignores one is worked out only when that matters.
type dependency struct {
	path  string
	outer *dependency

	once           sync.Once
	asked, ignored bool
}

func (d *dependency) isIgnored(ignores *gitrepo.Ignores) bool {
	if d == nil {
		return false
	}
	if d.outer.isIgnored(ignores) {
		return true
	}
	d.once.Do(func() { d.asked, d.ignored = true, ignores.Folder(d.path) })
	return d.ignored
}

func (d *dependency) outermost() *dependency {
	for d.outer != nil {
		d = d.outer
	}
	return d
}

func (f *folder) child(name string) string { return f.path + "/" + name }

func (f *folder) put(name string, found finding) {
	if found.entry != nil {
		if f.entries == nil {
			f.entries = map[string]*entry{}
		}
		f.entries[name] = found.entry
	}
	if found.folder != nil {
		if f.folders == nil {
			f.folders = map[string]*folder{}
		}
		f.folders[name] = found.folder
	}
}

// nearest returns the deepest indexed folder above path, and the name in it
// that leads to path. For the root itself it returns nil.
func (t *tree) nearest(path string) (in *folder, name string) {
	if len(path) <= len(t.root) || t.top == nil {
		return nil, ""
	}
	dir := filepath.Dir(path)
	if in, name = t.nearest(dir); in == nil {
		return t.top, filepath.Base(path)
	}
	if below := in.folders[name]; below != nil && below.path == dir {
		return below, filepath.Base(path)
	}
	return in, name
}

// A finding is what a scan made of one name. A protected folder has both parts.
type finding struct {
	entry  *entry
	folder *folder
}

func (f finding) walk(onFolder func(*folder), onEntry func(*entry)) {
	if f.entry != nil {
		onEntry(f.entry)
	}
	if f.folder == nil {
		return
	}
	onFolder(f.folder)
	for _, e := range f.folder.entries {
		onEntry(e)
	}
	for _, below := range f.folder.folders {
		finding{folder: below}.walk(onFolder, onEntry)
	}
}

// rescan brings the index up to date for a path and all below it.
func (g *Guard) rescan(t *tree, path string) {
	in, name := t.nearest(path)
	g.rescanName(t, in, name, false)
}

// rescanName rescans one name, or the whole tree if in is nil. moved says that
// the name was made anew, so that even the same file has lost its mounts.
func (g *Guard) rescanName(t *tree, in *folder, name string, moved bool) {
	s := g.newScanner(t)
	if in == nil {
		old := finding{t.entries[t.root], t.top}
		found := s.scanRoot()
		t.top, t.scanned = found.folder, true
		g.replace(t, old, found, moved)
		return
	}
	old := finding{in.entries[name], in.folders[name]}
	found := s.scanName(in, name)
	delete(in.entries, name)
	delete(in.folders, name)
	in.put(name, found)
	g.replace(t, old, found, moved)
}

// replace puts what was found in the place of what was known, and queues what
// is new for judgement.
func (g *Guard) replace(t *tree, old, found finding, moved bool) {
	old.walk(func(f *folder) {
		f.removed = true
		if found == (finding{}) {
			delete(g.modeChanged, location{t, f.path})
		}
		g.events.forget(f.wd, subscriber{folder: f})
		if f.dependency != nil && f.dependency.path == f.path {
			delete(t.dependencies, f.dependency)
		}
	}, func(e *entry) { g.events.forget(e.wd, subscriber{entry: e}) })

	found.walk(func(f *folder) {
		g.events.subscribe(f.wd, subscriber{folder: f})
		if f.dependency != nil && f.dependency.path == f.path {
			t.dependencies[f.dependency] = struct{}{}
		}
	}, func(e *entry) {
		g.events.subscribe(e.wd, subscriber{entry: e})
		g.admit(e, t.entries[e.path], moved)
		t.entries[e.path] = e
	})

	old.walk(func(*folder) {}, func(e *entry) {
		if t.entries[e.path] == e {
			delete(t.entries, e.path)
			g.noteChange(e)
			g.noteDeparture(e)
		}
	})
}

// admit gives e the standing of the entry that it follows, if it is the same thing.
func (g *Guard) admit(e, previous *entry, moved bool) {
	if previous != nil && previous.ID == e.ID && previous.kind == e.kind && previous.inherited == e.inherited && previous.alias == e.alias {
		e.standing = previous.standing
		// Without events, a change of ctime is the only trace of a rename.
		moved = moved || previous.Changed != e.Changed && !e.IsDir() && (e.tree.polled || g.eventsLost)
		if e.kind == secret && (previous.Changed != e.Changed || g.eventsLost) {
			g.noteEdit(previous)
		}
		if !moved {
			e.standIn = previous.standIn
			if e.unjudged || e.condemned {
				g.pending = append(g.pending, e)
			}
			if e.gitConfig || previous.gitView != nil || e.kind == control || previous.repository != e.repository || previous.rule != e.rule || previous.Links != e.Links && e.IsRegular() {
				g.noteChange(e)
			}
			return
		}
	} else if previous != nil {
		g.noteChange(previous)
		g.noteDeparture(previous)
	}
	g.serial++
	e.serial, e.since, e.unjudged = g.serial, g.serial, true
	if before, ok := g.departed[e.path]; ok {
		e.since = before.since
	} else if previous != nil {
		e.since = previous.since
	}
	g.pending = append(g.pending, e)
	g.noteChange(e)
}

func (g *Guard) noteChange(e *entry) {
	g.version++
	if e.tree.role >= gitRole && (e.kind == secret || e.gitConfig || isDotGit(e)) {
		g.secrets = nil
	}
	// Files come and go in .git all the time, and most imply nothing. Nor do those of a toolchain.
	isPlain := e.inherited && e.kind == steering || e.tree.role == lentRole && !e.gitConfig && !isDotGit(e)
	if !isPlain || e.IsLink() || e.repository || e.Links > 1 && e.IsRegular() {
		g.rulesStale = true
	}
}
