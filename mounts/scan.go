package mounts

import (
	"iter"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/koloni-dev/koloni/internal/nofollow"
	"github.com/koloni-dev/koloni/mounts/pathkind"
)

const (
	// maxFolderPath leaves room below PATH_MAX for a file's name, and for the
	// place where an engine builds the container.
	maxFolderPath = 3500
	// soloFolders is how many folders are listed before threads are worth starting.
	soloFolders = 64
)

// A scanner lists part of a tree. It reads the Guard, whose lock its caller
// holds, and leaves changing the index to that caller.
type scanner struct {
	*Guard
	tree *tree
	// asking is set while a path is only judged, and nothing is indexed or watched.
	asking *question

	listed    atomic.Int64
	helpers   atomic.Int32
	unwatched atomic.Bool
}

var listingBuffers = sync.Pool{New: func() any { return new(make([]byte, 16<<10)) }}

func (g *Guard) newScanner(t *tree) *scanner { return &scanner{Guard: g, tree: t} }

func (s *scanner) scanRoot() finding {
	t := s.tree
	top := &folder{tree: t, path: t.root, scope: s.matcher.Outside(t.root)}
	if t.root == s.project {
		top.scope = s.matcher.Top()
	}
	info, _ := nofollow.Stat(t.root) // listing it fails in the same way
	if info.ID != t.id {
		t.id = info.ID
		s.version++
	}
	found := finding{folder: top}
	if r, ok := s.rules.at(filepath.Dir(t.root), filepath.Base(t.root)); ok && (r.kind == steering || r.kind == control) && t.role >= gitRole {
		top.scope, top.derived = top.scope.As(pathkind.Steering, r.name), true
		found.entry = &entry{tree: t, path: t.root, Info: info, kind: steering, rule: r.name, derived: true}
	}
	found = s.list(found)
	t.polled = s.unwatched.Load() || found.folder == nil || t.role != lentRole && changesUnseen(t.root)
	return found
}

func (s *scanner) scanName(in *folder, name string) finding {
	var info nofollow.Info
	err := s.withAccess(in.path, func() (err error) {
		info, err = nofollow.Stat(in.child(name))
		return err
	})
	if err != nil {
		if !nofollow.Gone(err) {
			s.troubled = append(s.troubled, location{s.tree, in.path})
		}
		return finding{}
	}
	found := s.examine(in, s.rules[pathkind.Fold(in.path)], name, info.ID.Inode, info.Type(), func() (nofollow.Info, error) { return info, nil })
	if found.folder != nil {
		found = s.list(found)
	}
	if found.entry != nil && found.entry.countsWriters() {
		if fd, err := nofollow.Folder(in.path); err == nil {
			s.watch(fd, eventModified)
			unix.Close(fd)
		}
	}
	s.tree.polled = s.tree.polled || s.unwatched.Load()
	return found
}

// list fills in a found folder, and all below it.
func (s *scanner) list(found finding) finding {
	f := found.folder
	below, err := s.listOne(f)
	if nofollow.Gone(err) {
		return finding{} // an event will say where it went
	} else if err != nil {
		s.events.release(f.wd)
		return finding{entry: s.unlistable(f.path, found.entry, err)}
	}
	if f.repository && (found.entry == nil || found.entry.inherited) {
		// It may be gone by now, which leaves an entry that the next event removes.
		info, _ := nofollow.Stat(f.path)
		match := f.scope.Inherited()
		found.entry = &entry{tree: s.tree, path: f.path, Info: info, kind: kind(match.Kind), rule: match.Rule, inherited: found.entry != nil}
	}
	if found.entry != nil {
		found.entry.repository = f.repository
	}

	var helpers sync.WaitGroup
	names := make([]string, len(below))
	for i := range below {
		names[i] = below[i].folder.path[len(f.path)+1:]
		if i < len(below)-1 && s.recruit() {
			helpers.Go(func() {
				defer s.helpers.Add(-1)
				below[i] = s.list(below[i])
			})
		} else {
			below[i] = s.list(below[i])
		}
	}
	helpers.Wait()
	for i, name := range names {
		f.put(name, below[i])
	}
	return found
}

// recruit allows more goroutines than processors, since some only wait for their own.
func (s *scanner) recruit() bool {
	if s.listed.Load() < soloFolders {
		return false
	}
	if int(s.helpers.Add(1)) > 4*runtime.GOMAXPROCS(0) {
		s.helpers.Add(-1)
		return false
	}
	return true
}

// listOne records a folder's files, and returns its folders for listing.
func (s *scanner) listOne(f *folder) (below []finding, err error) {
	s.listed.Add(1)
	var fd int
	err = s.withAccess(f.path, func() (err error) {
		// The dot makes this fail if names could be listed but not looked at.
		fd, err = nofollow.Open(unix.AT_FDCWD, f.path+"/.", unix.O_RDONLY|unix.O_DIRECTORY)
		return err
	})
	if err != nil {
		return nil, err
	}
	defer unix.Close(fd)
	// The watch comes first, so that each name is either listed or reported.
	f.wd = s.watch(fd, folderEvents)

	rules := s.rules[pathkind.Fold(f.path)]
	names := rules.names()
	if !f.isPastDepth() {
		buffer := listingBuffers.Get().(*[]byte)
		defer listingBuffers.Put(buffer)
		listing, err := nofollow.ReadListing(fd, buffer)
		if err != nil {
			return nil, err
		}
		names = nofollow.Names(listing)
		s.recogniseRepository(f, names)
	}
	for d := range names {
		stat := func() (nofollow.Info, error) {
			info, statErr := nofollow.StatAt(fd, d.Text)
			if statErr != nil && !nofollow.Gone(statErr) {
				err = statErr
			}
			return info, statErr
		}
		if found := s.examine(f, rules, d.Text, d.Inode, d.Type, stat); found.folder != nil {
			below = append(below, found)
		} else if found.entry != nil {
			f.put(found.entry.path[len(f.path)+1:], found)
		}
	}
	for _, e := range f.entries {
		if e.countsWriters() {
			s.watch(fd, eventModified)
			break
		}
	}
	return below, err
}

// isPastDepth is true of a folder in a lent path where only rules are looked up.
func (f *folder) isPastDepth() bool { return f.tree.role == lentRole && int(f.depth) >= f.tree.depth }

func (s *scanner) recogniseRepository(f *folder, names iter.Seq[nofollow.Name]) {
	var parts pathkind.RepositoryParts
	var hasHead, hasConfig bool
	for d := range names {
		parts |= pathkind.RepositoryPart(d.Text)
		hasHead = hasHead || d.Text == "HEAD"
		hasConfig = hasConfig || d.Text == "config" || d.Text == "commondir"
	}
	if s.countsAsRepository(f, parts) {
		f.repository, f.scope = true, f.scope.AsRepository()
	}
	f.gitData = f.repository && hasHead && hasConfig
}

func (s *scanner) countsAsRepository(f *folder, parts pathkind.RepositoryParts) bool {
	return parts.Complete() && (f.scope.Inherited().Kind != pathkind.Ordinary || !f.dependency.isIgnored(s.ignores))
}

func (s *scanner) watch(fd int, mask uint32) int32 {
	if s.asking != nil {
		return 0
	}
	wd, ok := s.events.add(fd, mask)
	if !ok {
		s.unwatched.Store(true)
	}
	return wd
}

// unlistable returns the entry for a folder whose contents cannot be known.
func (s *scanner) unlistable(path string, named *entry, cause error) *entry {
	info, err := nofollow.Stat(path)
	if nofollow.Gone(err) {
		return nil
	}
	if named != nil && named.kind >= secret {
		return named
	}
	if err != nil {
		info.Mode = unix.S_IFDIR
	}
	return &entry{tree: s.tree, path: path, Info: info, kind: unlistable, rule: "a folder that cannot be listed", cause: cause}
}

// isGitData lists the large parts of a git folder. Their names are branches'
// and hashes, and mean nothing else.
func isGitData(name string) bool {
	return slices.Contains([]string{"objects", "refs", "logs", "lfs", "reftable", "rr-cache"}, name)
}

// isGitConfig takes in backups, which hold the same credentials.
func isGitConfig(name string) bool {
	name = pathkind.WithoutBackupSuffix(pathkind.Fold(name))
	return name == "config" || name == "config.worktree"
}
