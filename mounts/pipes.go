package mounts

import (
	"errors"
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
// such command, and followed from then on. The zero value is ready, and safe for
// concurrent use.
//
// The walk cannot be put off until a command that writes starts: by then the
// reader could have a pipe open, and a cover does not close that.
type Pipes struct {
	queue pipeQueue
}

// A pipeTree is one such folder. Each has its own lock, so that its walks and
// covers hold up no other workspace.
type pipeTree struct {
	root  string
	queue *pipeQueue
	inbox pipeInbox

	mu sync.Mutex // taken before the queue's
	// found holds the pipes, and the folders that cannot be searched for them.
	found map[string]nofollow.Info
	// unwatched folders are listed for each command and during it.
	unwatched map[string]bool
	// A starved tree was refused a watch by the kernel. A crowded one has too many pipes.
	starved, crowded bool
	timer            *time.Timer
	readers          map[*Reader]string // with where each sees the root
}

// A Reader is a read-only container.
type Reader struct {
	Sandbox Sandbox
	// Mounts are all that it has.
	Mounts []specs.Mount
	// Workspace names those who have one share of the inotify watches between them.
	Workspace string
	// Own gives, for the host's folders to search, where each is mounted.
	Own map[string]string
	// Void is an empty folder on the host.
	Void string
}

// Hide covers the pipes that r can see, before its program starts and until end is called.
func (p *Pipes) Hide(r *Reader) (end func(), err error) {
	trees := p.queue.treesOf(r)
	end = func() {
		for _, t := range trees {
			t.mu.Lock()
			delete(t.readers, r)
			t.mu.Unlock()
		}
	}
	for _, t := range trees {
		if err := t.admit(r); err != nil {
			end()
			return nil, err
		}
	}
	return end, nil
}

// Forget stops following a workspace's folders. No call of Hide for it may be under way.
func (p *Pipes) Forget(workspace string) {
	for _, t := range p.queue.treesIn(workspace) {
		t.mu.Lock()
		clear(t.readers)
		p.queue.remove(t)
		t.mu.Unlock()
	}
}

func newPipeTree(queue *pipeQueue, workspace, root string) *pipeTree {
	return &pipeTree{
		root: root, queue: queue, inbox: pipeInbox{workspace: workspace, folders: map[int32]string{}, lost: true},
		found: map[string]nofollow.Info{}, unwatched: map[string]bool{}, readers: map[*Reader]string{},
	}
}

func (t *pipeTree) admit(r *Reader) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.update(); t.crowded {
		return tooManyPipes(r.Own[t.root])
	}
	t.readers[r] = r.Own[t.root]
	t.schedule()
	for path := range t.found {
		if err := t.cover(r, path); errors.Is(err, errors.ErrUnsupported) {
			return fault.Unavailable.Errorf("cannot hide %q from a command that only reads, as it is or may hold a named pipe: %w; delete it", t.readers[r]+strings.TrimPrefix(path, t.root), err)
		} else if err != nil {
			return err
		}
	}
	return nil
}

func tooManyPipes(folder string) error {
	return fault.TooLarge.Errorf("%q has more than %d named pipes, which a command that only reads must not reach; delete them", folder, MaxPipes)
}

// update brings the whole tree up to date.
func (t *pipeTree) update() {
	if t.applyEvents() {
		return
	}
	if t.crowded {
		t.restart()
		return
	}
	for path := range t.found {
		t.look(path)
	}
	unwatched := t.unwatched
	t.unwatched = make(map[string]bool, len(unwatched))
	for folder := range unwatched {
		if !unwatched[filepath.Dir(folder)] {
			t.look(folder)
		}
	}
}

// restart walks the tree as if it were new.
func (t *pipeTree) restart() {
	t.queue.unwatch(t)
	clear(t.found)
	clear(t.unwatched)
	t.crowded = false
	t.look(t.root)
}

// wake is called when events have come.
func (t *pipeTree) wake() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.applyEvents()
	t.schedule()
}

func (t *pipeTree) applyEvents() (restarted bool) {
	arrived, lost := t.queue.take(t)
	if lost {
		t.restart()
		return true
	}
	for path := range arrived {
		delete(t.found, path) // even the same pipe has lost its mounts
		if !t.crowded {
			t.look(path)
		}
	}
	return false
}

func (t *pipeTree) schedule() {
	if len(t.unwatched) > 0 && t.timer == nil && len(t.readers) > 0 {
		t.timer = time.AfterFunc(pollPeriod, func() {
			t.mu.Lock()
			defer t.mu.Unlock()
			if t.timer = nil; len(t.readers) > 0 {
				t.update()
				t.schedule()
			}
		})
	}
}

// look brings the tree up to date for a path and all below it.
func (t *pipeTree) look(path string) {
	info, err := nofollow.Stat(path)
	if err != nil && !nofollow.Gone(err) && path != t.root {
		delete(t.found, path)
		t.look(filepath.Dir(path))
		return
	}
	if info.IsDir() {
		err = t.search(path)
	}
	switch {
	case nofollow.Gone(err), err == nil && info.Type() != unix.S_IFIFO:
		delete(t.found, path)
	case t.isCovered(path, info), t.crowded:
	case len(t.found) >= MaxPipes && t.found[path].ID != info.ID:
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

// isCovered goes by ctime where no event would tell that a pipe was unlinked and
// linked again, which takes its covers off.
func (t *pipeTree) isCovered(path string, now nofollow.Info) bool {
	was := t.found[path]
	return was.ID == now.ID && (was.Changed == now.Changed || !t.unwatched[filepath.Dir(path)])
}

func (t *pipeTree) search(folder string) error {
	if len(folder) > maxFolderPath {
		return unix.ENAMETOOLONG
	}
	below, err := t.list(folder)
	for _, path := range below {
		t.look(path)
	}
	return err
}

// list returns what may be a pipe or a folder.
func (t *pipeTree) list(folder string) (below []string, err error) {
	// The dot makes this fail if names could be listed but not looked at.
	fd, err := nofollow.Open(unix.AT_FDCWD, folder+"/.", unix.O_RDONLY|unix.O_DIRECTORY)
	if err != nil {
		return nil, err
	}
	defer unix.Close(fd)
	// The watch comes first, so that each name is either listed or reported.
	t.watch(fd, folder)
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

func (t *pipeTree) watch(fd int, folder string) {
	if !t.starved {
		watched, refused := t.queue.watch(t, fd, folder)
		if watched {
			delete(t.unwatched, folder)
			return
		}
		if refused {
			t.starved, t.unwatched[t.root] = true, true
			t.queue.unwatch(t) // the projects' guards need them more
		}
	}
	t.unwatched[folder] = true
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
