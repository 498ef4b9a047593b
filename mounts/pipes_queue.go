package mounts

import (
	"runtime"
	"sync"
)

const (
	// pipeWatchShares is how many workspaces it takes to use up the user's watches.
	pipeWatchShares = 8
	// maxArrivals is how many names wait for a busy tree. Past that, it is walked again.
	maxArrivals = 16_384
)

// A pipeQueue shares one inotify queue among all trees, since a user has few. It
// only sorts events into inboxes: its lock is never held for a walk or a mount.
type pipeQueue struct {
	mu     sync.Mutex
	events *inotify             // nil while there are no trees
	trees  map[string]*pipeTree // by root
	owners map[int32]*pipeTree  // by watch
	taken  map[string]int       // watches, by workspace
	share  int                  // the most that one may take
}

// A pipeInbox is the part of a tree that the queue's lock guards.
type pipeInbox struct {
	workspace string
	folders   map[int32]string // by watch
	arrived   map[string]struct{}
	// lost is set if events do not tell all, as for a new tree. woken is set while a call of wake is due.
	lost, woken bool
}

// treesOf returns the trees that r sees, and makes those that are new.
func (q *pipeQueue) treesOf(r *Reader) (trees []*pipeTree) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.events == nil {
		q.events, q.share = newInotify(), watchQuota()/pipeWatchShares
		q.trees, q.owners, q.taken = map[string]*pipeTree{}, map[int32]*pipeTree{}, map[string]int{}
		if q.events.file != nil {
			go q.follow(q.events)
		}
	}
	for root := range r.Own {
		if q.trees[root] == nil {
			q.trees[root] = newPipeTree(q, r.Workspace, root)
		}
		trees = append(trees, q.trees[root])
	}
	return trees
}

func (q *pipeQueue) treesIn(workspace string) (trees []*pipeTree) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, t := range q.trees {
		if t.inbox.workspace == workspace {
			trees = append(trees, t)
		}
	}
	return trees
}

func (q *pipeQueue) remove(t *pipeTree) {
	q.unwatch(t)
	q.mu.Lock()
	defer q.mu.Unlock()
	t.inbox.arrived, t.inbox.lost = nil, false // a call of wake may be due
	delete(q.trees, t.root)
	if len(q.trees) == 0 && q.events != nil {
		go q.events.file.Close() // which takes milliseconds
		q.events = nil
	}
}

// watch follows an open folder, unless the workspace has its share or the kernel refuses.
func (q *pipeQueue) watch(t *pipeTree, fd int, folder string) (watched, refused bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.taken[t.inbox.workspace] >= q.share {
		return false, false
	}
	wd, ok := q.events.add(fd, arrivalEvents)
	if ok {
		q.disown(wd) // a folder that was moved keeps its watch
		q.owners[wd], t.inbox.folders[wd] = t, folder
		q.taken[t.inbox.workspace]++
	}
	return ok, !ok
}

func (q *pipeQueue) disown(wd int32) {
	if t := q.owners[wd]; t != nil {
		delete(q.owners, wd)
		delete(t.inbox.folders, wd)
		if q.taken[t.inbox.workspace]--; q.taken[t.inbox.workspace] == 0 {
			delete(q.taken, t.inbox.workspace)
		}
	}
}

func (q *pipeQueue) unwatch(t *pipeTree) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for wd := range t.inbox.folders {
		q.disown(wd)
		q.events.release(wd)
		q.events.prune()
		q.sort() // each removal is an event, and an overflow would have every tree walked
		q.mu.Unlock()
		runtime.Gosched() // or the lock would be taken again before others get their turn
		q.mu.Lock()
	}
}

// take empties a tree's inbox, which by then has all that has happened.
func (q *pipeQueue) take(t *pipeTree) (arrived map[string]struct{}, lost bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.sort()
	arrived, lost = t.inbox.arrived, t.inbox.lost
	t.inbox.arrived, t.inbox.lost, t.inbox.woken = nil, false, false
	return arrived, lost
}

func (q *pipeQueue) follow(events *inotify) {
	for events.wait() {
		q.mu.Lock()
		q.sort()
		q.mu.Unlock()
	}
}

// sort passes each queued event to its tree.
func (q *pipeQueue) sort() {
	if q.events == nil {
		return
	}
	q.events.read(func(wd int32, mask uint32, name string) {
		switch t := q.owners[wd]; {
		case mask&eventOverflow != 0:
			for _, t := range q.trees {
				t.inbox.lost = true
				q.wake(t)
			}
		case mask&eventWatchGone != 0:
			q.disown(wd)
		case t != nil && name != "":
			t.inbox.add(t.inbox.folders[wd] + "/" + name)
			q.wake(t)
		}
	})
}

func (q *pipeQueue) wake(t *pipeTree) {
	if !t.inbox.woken {
		t.inbox.woken = true
		go t.wake()
	}
}

func (in *pipeInbox) add(path string) {
	switch {
	case len(in.arrived) >= maxArrivals:
		in.lost = true
	case in.arrived == nil:
		in.arrived = map[string]struct{}{path: {}}
	default:
		in.arrived[path] = struct{}{}
	}
}
