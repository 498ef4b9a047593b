package checkpoints

import (
	"cmp"
	"context"
	"errors"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/koloni-dev/koloni/internal/gitignore"
	"github.com/koloni-dev/koloni/internal/gitrepo"
	"github.com/koloni-dev/koloni/internal/nofollow"
	"github.com/koloni-dev/koloni/mounts"
)

const (
	// batchNames is how much of a folder one worker takes.
	batchNames = 512
	// hiddenPrefix starts what stands for a name with a secret in it. No real name has it.
	hiddenPrefix = "\x00"
)

var buffers = sync.Pool{New: func() any { return new(make([]byte, 64<<10)) }}

// A walk compares a folder with its last checkpoint, and stores what differs.
type walk struct {
	*Store
	ctx   context.Context
	began time.Time
	holds func([]byte) bool
	// blind says that any new content may hold a secret, and so may a new name of shortestLent bytes or more.
	blind        bool
	shortestLent int

	fail      context.CancelCauseFunc
	tracks    func(path string) bool
	lent      func() lentBlobs // nil unless it is a clone's first
	workers   chan struct{}
	mostAdded int64
	// large lets one large file at a time be in memory.
	large        sync.Mutex
	names, added atomic.Int64
	tainted      atomic.Bool
}

// A level is a folder that is being walked.
type level struct {
	fd    int
	path  string
	depth int
	rules *gitignore.Rules
	// isIgnored and inGit go for all below.
	isIgnored, inGit bool
	spot             mounts.Spot
	before           []entry
}

// run returns the listing of the top.
func (w *walk) run(before entry) (extent, error) {
	w.ctx, w.fail = context.WithCancelCause(w.ctx)
	defer w.fail(nil)
	// Some workers only wait for those below them.
	w.workers = make(chan struct{}, min(4*runtime.GOMAXPROCS(0), 16))
	w.mostAdded = w.room()
	f, top := w.folder, level{path: w.folder.Path}
	var err error
	if f.isClone() {
		top.rules, w.tracks = gitrepo.CloneIgnores(f.Path)
		if f.Lent != "" && len(w.saved.List) == 0 {
			w.lent = sync.OnceValue(func() lentBlobs { return listLent(w.ctx, f) })
		}
	} else {
		top.rules, w.tracks = gitrepo.ProjectIgnores(f.Path, f.Guard.Home())
		if _, top.spot, err = f.Guard.Survey(mounts.Access{}, f.Path); err != nil {
			return extent{}, err
		}
	}
	above, name, err := f.openAbove()
	if err != nil {
		return extent{}, err
	}
	defer unix.Close(above)
	listing, err := w.enter(above, name, top, before)
	return listing, cmp.Or(context.Cause(w.ctx), err)
}

// enter stores the listing of a folder, unless that is as before.
func (w *walk) enter(in int, name string, l level, before entry) (listing extent, err error) {
	var repay func()
	if l.fd, repay, err = openFolder(in, name, unix.R_OK|unix.X_OK); err != nil {
		return listing, err
	}
	defer repay()
	entries, err := namesIn(l.fd)
	if err != nil {
		return listing, err
	} else if w.names.Add(int64(len(entries))) > maxNames && l.depth > 0 || l.depth > maxDepth {
		return listing, errPastLimit
	}
	if l.spot.Kind != mounts.Ordinary && l.depth > 0 && isGitFolder(entries) {
		return listing, errGitFolder
	}
	if l.before, err = w.listing(before); err != nil {
		w.fail(err)
		return listing, err
	}
	if !l.isIgnored && !l.inGit && find(entries, ".gitignore").name != "" {
		// One that cannot be read ignores nothing.
		text, _ := readFile(l.fd, ".gitignore", nil, gitignore.MaxBytes+1)
		l.rules = l.rules.With(l.path, string(text))
	}
	var work sync.WaitGroup
	for batch := range slices.Chunk(entries, batchNames) {
		w.spread(&work, len(batch) == batchNames, func() {
			for i := 0; i < len(batch) && w.ctx.Err() == nil; i++ {
				w.visit(&l, &batch[i], &work)
			}
		})
	}
	work.Wait()
	entries = slices.DeleteFunc(entries, func(e entry) bool { return !e.exists() })
	if slices.Equal(entries, l.before) && before.isOpen() && before.Size > 0 || w.ctx.Err() != nil {
		return before.extent, nil
	}
	sortByName(entries) // again, for the hidden names
	if listing, err = w.putListing(entries); err != nil {
		w.fail(err)
	}
	return listing, err
}

// isGitFolder finds one of any name, such as the .bare that a .git file leads to.
func isGitFolder(entries []entry) bool {
	has := func(name string) bool { return find(entries, name).name != "" }
	return has("HEAD") && (has("objects") && has("refs") || has("commondir"))
}

func sortByName(entries []entry) {
	slices.SortFunc(entries, func(a, b entry) int { return strings.Compare(a.name, b.name) })
}

func namesIn(folder int) ([]entry, error) {
	buffer := buffers.Get().(*[]byte)
	defer buffers.Put(buffer)
	listing, err := nofollow.ReadListing(folder, buffer)
	const leastRecord = 24
	names := make([]string, 0, len(listing)/leastRecord)
	for name := range nofollow.Names(slices.Clone(listing)) {
		names = append(names, name.Text)
	}
	slices.Sort(names)
	names = slices.Compact(names) // a folder that is changing may give one twice
	entries := make([]entry, len(names))
	for i, name := range names {
		entries[i].name = name
	}
	return entries, err
}

// spread does a job beside the caller, if that is worth it and a worker is free.
func (w *walk) spread(work *sync.WaitGroup, worthIt bool, job func()) {
	if worthIt {
		select {
		case w.workers <- struct{}{}:
			work.Go(func() { job(); <-w.workers })
			return
		default:
		}
	}
	job()
}

// visit fills in an entry that has only its name, by the time that work is done.
func (w *walk) visit(l *level, e *entry, work *sync.WaitGroup) {
	if e.name == ".git" && !w.folder.isClone() {
		return
	}
	var info unix.Stat_t
	if err := unix.Fstatat(l.fd, e.name, &info, unix.AT_SYMLINK_NOFOLLOW); err != nil {
		e.mode = unix.S_IFREG
		w.settle(e, err)
		return
	}
	old := find(l.before, e.name)
	e.mode, e.stamp = nofollow.ModeOf(&info), stampOf(&info)
	switch {
	case old.stamp == e.stamp && old.mode == e.mode && (old.left == covered || old.left == withheld):
		*e = old
	case !old.exists() && w.hide(l, e):
	case e.kind() == folderType:
		inode := info.Ino
		w.spread(work, true, func() { w.visitFolder(l, e, old, inode) })
	default:
		w.visitFile(l, e, old, info)
	}
}

// hide takes the name from an entry if that has a secret in it, or had when the value was still known.
func (w *walk) hide(l *level, e *entry) bool {
	holds := w.blind && len(e.name) >= w.shortestLent || w.holds != nil && w.holds([]byte(l.path[len(w.folder.Path):]+"/"+e.name))
	if !holds && (len(l.before) == 0 || !strings.HasPrefix(l.before[0].name, hiddenPrefix)) {
		return false
	}
	info, _ := nofollow.StatAt(l.fd, e.name)
	name := hiddenPrefix + info.ID.String()
	if !holds && !find(l.before, name).exists() {
		return false
	}
	e.name, e.left = name, withheld
	w.tainted.Store(true)
	return true
}

// admit says whether an entry is to be covered. One that was, stays so though it is ignored now.
func (w *walk) admit(l *level, e *entry, old entry, inode uint64) (below level, ok bool) {
	below = level{path: l.path + "/" + e.name, depth: l.depth + 1, rules: l.rules, inGit: l.inGit || e.name == ".git"}
	below.isIgnored = !below.inGit && (l.isIgnored || l.rules.Ignore(below.path, e.kind() == folderType))
	if below.isIgnored && (!old.exists() || old.left == ignored) && !w.tracks(below.path) {
		e.left = ignored
		return below, false
	}
	below.spot = l.spot.Below(l.fd, nofollow.Name{Text: e.name, Inode: inode, Type: e.kind()})
	if below.spot.Kind >= mounts.Secret || below.spot.StandIn != "" {
		e.left = protected
	}
	e.steers = e.left == covered && below.spot.Kind != mounts.Ordinary
	return below, e.left == covered
}

// vouch leaves out a steering path that the guard does not take for the person's. It asks
// after the reading, so that one which a command has just made is known by then.
func (w *walk) vouch(l *level, e *entry, old entry, path string) {
	if e.steers && l.spot.Kind == mounts.Ordinary && *e != old && !w.folder.Guard.Keeps(path) {
		*e = entry{name: e.name, mode: e.mode, stamp: e.stamp, left: protected}
	}
}

func (w *walk) visitFolder(l *level, e *entry, old entry, inode uint64) {
	below, ok := w.admit(l, e, old, inode)
	if !ok {
		return
	}
	var err error
	e.stamp = 0
	e.extent, err = w.enter(l.fd, e.name, below, old)
	if w.settle(e, err); err == nil {
		w.vouch(l, e, old, below.path)
	}
}

func (w *walk) visitFile(l *level, e *entry, old entry, info unix.Stat_t) {
	below, ok := w.admit(l, e, old, info.Ino)
	switch kind := e.kind(); {
	case !ok:
		return
	case kind != unix.S_IFREG && kind != unix.S_IFLNK && kind != unix.S_IFIFO:
		e.left = special
	case old.left == withheld && !w.folder.isClone(): // its value is no longer known, and an edit may have kept that
		e.left = withheld
	case info.Size > maxFileBytes:
		e.left = tooLarge
	case !w.hasRoom(*e, old, info.Size):
		e.left = pastLimit
	case kind != unix.S_IFIFO:
		w.settle(e, w.keep(l, e, old, info.Size))
	}
	if e.exists() && e.left == covered {
		if isFresh(info.Ctim, w.began) {
			e.stamp = 0
		}
		w.vouch(l, e, old, below.path)
	}
}

// hasRoom leaves the last quarter to small files. A large one that found no room is not tried
// again until it changes, or each checkpoint would copy more of a large project.
func (w *walk) hasRoom(e, old entry, size int64) bool {
	if size <= smallBytes {
		return w.added.Load()+size <= w.mostAdded
	}
	return w.added.Load()+size <= w.mostAdded/4*3 && (old.left != pastLimit || old.stamp != e.stamp)
}

// keep stores a file's content or a link's target, unless that is kept already.
func (w *walk) keep(l *level, e *entry, old entry, size int64) error {
	const pooledBytes = 1 << 20
	var room []byte
	if size < pooledBytes {
		buffer := buffers.Get().(*[]byte)
		defer buffers.Put(buffer)
		*buffer = slices.Grow(*buffer, max(0, int(size)+1-len(*buffer)))
		room = *buffer
	} else if size > 8*pooledBytes {
		w.large.Lock()
		defer w.large.Unlock()
	}
	content, err := readContent(l.fd, *e, room)
	if err != nil {
		return err
	}
	if e.sum = sumOf(content); e.sum == old.sum {
		e.extent, e.blob = old.extent, old.blob
		return nil
	}
	if w.lent != nil {
		if e.blob = w.lent().idOf(content); e.blob != "" {
			return nil
		}
	}
	w.added.Add(int64(len(content))) // even if it is withheld, so that the reading has an end
	if w.blind || w.holds != nil && w.holds(content) {
		e.left, e.sum = withheld, ""
		w.tainted.Store(true)
		return nil
	} else if w.holds != nil && l.inGit && strings.HasSuffix(e.name, ".pack") {
		w.tainted.Store(true) // holds cannot see into it
	}
	if e.extent, err = w.put(content); err != nil {
		w.fail(err)
	}
	return err
}

var (
	errPastLimit = errors.New("it is past a limit")
	errGitFolder = errors.New("it is a git folder")
)

// settle acts on why an entry could not be read.
func (w *walk) settle(e *entry, err error) {
	switch {
	case err == nil:
	case errors.Is(err, unix.ENOENT):
		*e = entry{}
	case errors.Is(err, unix.EMFILE), errors.Is(err, unix.ENFILE), errors.Is(err, unix.ENOMEM):
		w.fail(err) // the fault is koloni's, and says nothing of the file
	case errors.Is(err, errPastLimit):
		e.left = pastLimit
	case errors.Is(err, errGitFolder):
		e.left = protected
	default:
		e.left = unreadable
	}
}
