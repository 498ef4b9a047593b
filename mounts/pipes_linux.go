package mounts

import (
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"github.com/koloni-dev/koloni/internal/bind"
	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/internal/nofollow"
	"github.com/koloni-dev/koloni/mounts/pathkind"
)

// MaxPipes is how many named pipes are hidden in one of a workspace's own folders.
const MaxPipes = 1_000

// Pipes hides named pipes from read-only commands, in the folders that no Guard
// covers: a workspace's /tmp, home and caches. A folder is walked for the first
// such command, and followed from then on. All share one inotify queue, since a
// user has few. The zero value is ready, and safe for concurrent use.
type Pipes struct {
	mu      sync.Mutex
	events  *inotify // nil while there are no trees
	trees   map[string]*pipeTree
	folders map[int32]pipePath // by watch
}

type pipeTree struct {
	root string
	// found holds the pipes, and the folders that cannot be searched for them.
	found map[string]nofollow.Info
	// polled trees are walked for each command and during it. A crowded one has too many pipes.
	polled, crowded bool
	timer           *time.Timer
	readers         map[*Reader]string // with where each sees the root
}

type pipePath struct {
	tree *pipeTree
	path string
}

// A Reader is a read-only container.
type Reader struct {
	Sandbox Sandbox
	// Mounts are all that it has.
	Mounts []specs.Mount
	// Own gives, for the host's folders to search, where each is mounted.
	Own map[string]string
	// Void is an empty folder on the host.
	Void string
}

// Hide covers the pipes that r can see, before its program starts and until end is called.
func (p *Pipes) Hide(r *Reader) (end func(), err error) {
	end = func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		for root := range r.Own {
			if t := p.trees[root]; t != nil {
				delete(t.readers, r)
			}
		}
	}
	if err := p.admit(r); err != nil {
		end()
		return nil, err
	}
	return end, nil
}

func (p *Pipes) admit(r *Reader) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.events == nil {
		p.events, p.trees, p.folders = newInotify(), map[string]*pipeTree{}, map[int32]pipePath{}
		if p.events.file != nil {
			go p.follow(p.events)
		}
	}
	p.applyEvents()
	for root, destination := range r.Own {
		t := p.update(root)
		if t.crowded {
			return tooManyPipes(destination)
		}
		t.readers[r] = destination
		p.schedule(t)
		for path := range t.found {
			if err := t.cover(r, path); err != nil {
				return err
			}
		}
	}
	return nil
}

func tooManyPipes(folder string) error {
	return fault.TooLarge.Errorf("%q has more than %d named pipes, which a command that only reads must not reach; delete them", folder, MaxPipes)
}

// update returns the tree of root, without what has gone from it.
func (p *Pipes) update(root string) *pipeTree {
	t, known := p.trees[root]
	if !known {
		t = &pipeTree{root: root, found: map[string]nofollow.Info{}, readers: map[*Reader]string{}}
		p.trees[root] = t
	}
	for path := range t.found {
		p.look(t, path)
	}
	if !known || t.polled || t.crowded {
		t.crowded = false
		p.look(t, root)
	}
	return t
}

// Forget stops following the folders in dir.
func (p *Pipes) Forget(dir string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for root, t := range p.trees {
		if pathkind.Within(root, dir) {
			p.unwatch(t)
			clear(t.readers)
			delete(p.trees, root)
		}
	}
	if len(p.trees) == 0 && p.events != nil {
		go p.events.file.Close() // which takes milliseconds
		p.events = nil
	}
}

func (p *Pipes) unwatch(t *pipeTree) {
	for wd, folder := range p.folders {
		if folder.tree == t {
			p.events.release(wd)
			delete(p.folders, wd)
		}
	}
	p.events.prune()
}

func (p *Pipes) follow(events *inotify) {
	for events.wait() {
		p.mu.Lock()
		if p.events == events {
			p.applyEvents()
		}
		p.mu.Unlock()
	}
}

func (p *Pipes) applyEvents() {
	arrived := map[pipePath]struct{}{}
	p.events.read(func(wd int32, mask uint32, name string) {
		switch folder, known := p.folders[wd]; {
		case mask&unix.IN_Q_OVERFLOW != 0:
			for root, t := range p.trees {
				arrived[pipePath{t, root}] = struct{}{}
			}
		case mask&unix.IN_IGNORED != 0:
			delete(p.folders, wd)
		case known && name != "":
			arrived[pipePath{folder.tree, folder.path + "/" + name}] = struct{}{}
		}
	})
	for at := range arrived {
		delete(at.tree.found, at.path) // even the same pipe has lost its mounts
		if !at.tree.crowded {
			p.look(at.tree, at.path)
		}
	}
}

func (p *Pipes) schedule(t *pipeTree) {
	if t.polled && t.timer == nil && len(t.readers) > 0 {
		t.timer = time.AfterFunc(pollPeriod, func() {
			p.mu.Lock()
			defer p.mu.Unlock()
			if t.timer = nil; len(t.readers) > 0 {
				p.schedule(p.update(t.root))
			}
		})
	}
}

// look brings the tree up to date for a path and all below it.
func (p *Pipes) look(t *pipeTree, path string) {
	info, err := nofollow.Stat(path)
	if err != nil && !nofollow.Gone(err) && path != t.root {
		delete(t.found, path)
		p.look(t, filepath.Dir(path))
		return
	}
	if info.IsDir() {
		err = p.search(t, path)
	}
	switch {
	case nofollow.Gone(err), err == nil && info.Type() != unix.S_IFIFO:
		delete(t.found, path)
	case t.found[path].ID == info.ID, t.crowded:
	case len(t.found) >= MaxPipes:
		t.crowded = true
		for r, destination := range t.readers {
			r.Sandbox.Stop(tooManyPipes(destination).Error())
		}
	default:
		t.found[path] = info
		for r := range t.readers {
			if err := t.cover(r, path); err != nil {
				r.Sandbox.Stop("a named pipe appeared, and could not be hidden: " + err.Error())
			}
		}
	}
}

func (p *Pipes) search(t *pipeTree, folder string) error {
	if len(folder) > maxFolderPath {
		return unix.ENAMETOOLONG
	}
	below, err := p.list(t, folder)
	for _, path := range below {
		p.look(t, path)
	}
	return err
}

// list returns what may be a pipe or a folder.
func (p *Pipes) list(t *pipeTree, folder string) (below []string, err error) {
	// The dot makes this fail if names could be listed but not looked at.
	fd, err := nofollow.Open(unix.AT_FDCWD, folder+"/.", unix.O_RDONLY|unix.O_DIRECTORY)
	if err != nil {
		return nil, err
	}
	defer unix.Close(fd)
	// The watch comes first, so that each name is either listed or reported.
	if !t.polled {
		if wd, ok := p.events.add(fd, arrivalEvents); ok {
			p.folders[wd] = pipePath{t, folder}
		} else {
			t.polled = true
			p.unwatch(t) // the projects' guards need them more
			p.schedule(t)
		}
	}
	buffer := listingBuffers.Get().(*[]byte)
	defer listingBuffers.Put(buffer)
	listing, err := nofollow.ReadListing(fd, buffer)
	for name := range nofollow.Names(listing) {
		if name.Type == unix.S_IFIFO || name.Type == unix.S_IFDIR || name.Type == 0 {
			below = append(below, folder+"/"+name.Text)
		}
	}
	return below, err
}

// cover hides one path from r, unless another mount has buried it.
func (t *pipeTree) cover(r *Reader, path string) error {
	top := t.readers[r]
	inside := top + strings.TrimPrefix(path, t.root)
	if slices.ContainsFunc(r.Mounts, func(m specs.Mount) bool { return isBelow(m.Destination, top) && pathkind.Within(inside, m.Destination) }) {
		return nil
	}
	standIn := hiddenFile
	if t.found[path].IsDir() {
		standIn = r.Void
	}
	err := r.Sandbox.Mount([]specs.Mount{bind.Cover(standIn, inside)})
	if now, statErr := nofollow.Stat(path); nofollow.Gone(err) || nofollow.Gone(statErr) || statErr == nil && now.ID != t.found[path].ID {
		return nil // an event will say where it went
	}
	return err
}
