package mounts

import (
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/internal/gitrepo"
	"github.com/koloni-dev/koloni/internal/nofollow"
	"github.com/koloni-dev/koloni/mounts/pathkind"
)

const (
	// maxRounds bounds the work of one settle, so that a busy command cannot
	// keep others from starting or ending.
	maxRounds = 8
	// maxRuleRounds is how long a chain of links and includes may be.
	maxRuleRounds = 64
	// pollPeriod is the least time between rescans of a tree without events.
	pollPeriod = 100 * time.Millisecond
	// waitPeriod is how often a decision that waits for something is reviewed.
	waitPeriod = 20 * time.Millisecond
)

var errClosed = errors.New("the project's guard is closed")

// A Guard protects one project. It is safe for concurrent use.
type Guard struct {
	project  string
	state    state
	standIns StandIns

	mu         sync.Mutex // guards all below
	closed     bool
	matcher    *pathkind.Matcher
	events     *inotify
	mountTable *mountTable
	timer      *time.Timer
	crashTimer *time.Timer

	// The index.
	trees       map[treeKey]*tree
	influential []*entry // those that the leads and hard links start from
	leads       []lead
	worktrees   map[string]gitFiles
	rules       ruleSet
	inodes      map[uint64]*entry // protected files, by which their hard links are known
	ignores     *gitrepo.Ignores
	serial      uint64
	ruleChange  ruleChange
	version     uint64 // grows with each change to the index
	// mountChanges counts the mounts and unmounts in trees, which a prepared
	// container would not see.
	mountChanges uint64
	secrets      *SecretFiles // nil if they must be listed again
	marksVersion uint64       // that of standIns, or 0 until one was asked for

	// What is left to do to the index.
	rulesStale, ignoresStale, ignoresUnsettled bool
	keepsOldLeads                              bool
	eventsLost                                 bool
	newSettings                                bool
	pending                                    []*entry
	troubled                                   []location
	modeChanged                                map[location]struct{}
	pried                                      priedFolders
	probedAt, askedAt                          time.Time
	pollCost                                   time.Duration

	plans []*Plan // the most recently used last

	// Running commands. Onlookers are those that cannot change the project.
	watches       map[*Watch]struct{}
	onlookers     map[*Watch]struct{}
	departed      map[string]departure
	saves         map[string]*save
	exposures     exposures
	delayed       map[nofollow.ID]time.Time
	mark          *mark
	crashed       journal // set while the work of a crashed process is taken over
	stragglers    []nofollow.Straggler
	mayHaveUntold bool  // a hold after a crash may not have been reported
	failure       error // why a file could not be held
}

// Open indexes a project, and holds what a crashed koloni left in it.
func Open(options Options) (*Guard, error) {
	state, err := openState(options.StateDir)
	if err != nil {
		return nil, err
	}
	table, err := openMountTable()
	if err != nil {
		return nil, err
	}
	g := &Guard{
		project: filepath.Clean(options.Project), state: state, matcher: options.Matcher, standIns: options.StandIns,
		events: newInotify(), mountTable: table, ignores: &gitrepo.Ignores{Home: options.Matcher.Home()},
		trees: map[treeKey]*tree{}, modeChanged: map[location]struct{}{},
		watches: map[*Watch]struct{}{}, onlookers: map[*Watch]struct{}{},
		departed: map[string]departure{}, saves: map[string]*save{}, delayed: map[nofollow.ID]time.Time{},
	}
	g.mu.Lock()
	err = g.indexAndRecover()
	g.mu.Unlock()
	if err != nil {
		return nil, errors.Join(err, g.Close())
	}
	if g.events.file != nil {
		go g.followEvents()
	}
	return g, nil
}

// SetMatcher applies new settings, also to the commands that are running.
func (g *Guard) SetMatcher(matcher *pathkind.Matcher) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.closed {
		return errClosed
	}
	g.settle(true)
	g.matcher, g.newSettings = matcher, true
	g.rules, g.rulesStale = g.placeRules(), true
	for _, t := range g.trees {
		g.rescan(t, t.root)
	}
	g.version++
	g.settle(true)
	g.newSettings = false
	return g.checkProject()
}

// Linger returns a duplicate of the inotify descriptor, or nil if there is none.
// Closing the last one blocks for milliseconds, also when a process exits, so
// a short-lived process can hand this to one that outlives it.
func (g *Guard) Linger() *os.File {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.closed {
		return nil
	}
	fd, err := unix.FcntlInt(uintptr(g.events.fd), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil
	}
	return os.NewFile(uintptr(fd), "inotify")
}

// Close stops the commands that still run. The next Open holds what they leave.
func (g *Guard) Close() error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.closed {
		return nil
	}
	g.closed = true
	g.stopAll("koloni stopped guarding the project")
	if g.timer != nil {
		g.timer.Stop()
	}
	if g.mark != nil {
		g.mark.close()
	}
	unix.Close(g.mountTable.fd)
	if g.events.file == nil {
		return nil
	}
	return g.events.file.Close()
}

func (g *Guard) followEvents() {
	for g.events.wait() {
		// Pausing lets the kernel merge a stream of writes into one event.
		if g.settleInBackground(false) == eventModified {
			time.Sleep(time.Millisecond)
		}
	}
}

func (g *Guard) settleInBackground(timed bool) (seen uint32) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.closed {
		return 0
	}
	if timed {
		g.timer = nil
		g.poll()
	}
	serial := g.serial
	if seen = g.settle(false); g.serial != serial {
		g.recoverSoon()
	}
	return seen
}

// settle brings the index up to date and acts on what changed. A final settle
// leaves nothing for later that a new or an ending command depends on.
func (g *Guard) settle(final bool) (seen uint32) {
	if final {
		g.followMounts()
		g.poll()
		g.followSecrets()
	}
	for range maxRounds {
		version := g.version
		seen |= g.applyEvents()
		g.confirmRemounts()
		g.reviewIgnores(final)
		if len(g.watches) == 0 && g.crashed == nil {
			for at := range g.modeChanged {
				g.reviewMode(at)
			}
			clear(g.modeChanged)
		}
		g.judgeAndDerive()
		g.reprotect()
		again := g.reviewSaves()
		g.reviewExposures()
		g.restoreModes()
		g.reopenFolders()
		g.eventsLost = false
		if g.version == version && !again {
			break
		}
	}
	g.events.prune()
	g.ignores.Forget()
	g.updateJournal()
	g.schedule()
	return seen
}

// judgeAndDerive judges before it derives, so that a link which is held never
// gets its target protected.
func (g *Guard) judgeAndDerive() {
	g.judge()
	for i := 0; g.rulesStale && i < maxRuleRounds; i++ {
		g.updateRules()
		g.judge()
	}
}

func (g *Guard) followMounts() {
	if !g.mountTable.hasChanged() {
		return
	}
	changed, err := g.mountTable.reload()
	if err != nil {
		g.fail(err)
	}
	for _, path := range changed {
		for _, t := range g.trees {
			if pathkind.Within(path, t.root) {
				// The rules come first, so that the walk stays out of a new /proc.
				g.applyRules()
				g.rescanEverywhere(path)
				g.mountChanges++
				g.version++
				break
			}
		}
	}
}

func (g *Guard) poll() {
	for _, t := range g.trees {
		if t.polled {
			start := time.Now()
			g.rescan(t, t.root)
			g.pollCost = time.Since(start)
		}
	}
}

// schedule arranges a settle for what no event will prompt.
func (g *Guard) schedule() {
	if fault.IsDiskFull(g.failure) && g.timer == nil { // A file is waiting for room to be held.
		g.timer = time.AfterFunc(time.Second, func() { g.settleInBackground(true) })
	}
	if len(g.watches)+len(g.onlookers) == 0 {
		return
	}
	var after time.Duration
	for _, t := range g.trees {
		if t.polled {
			after = max(pollPeriod, 4*g.pollCost)
		}
	}
	if len(g.saves) > 0 || len(g.delayed) > 0 {
		after = waitPeriod
	}
	if after > 0 && g.timer == nil {
		g.timer = time.AfterFunc(after, func() { g.settleInBackground(true) })
	}
}

// addTrees indexes those of the trees that are new.
func (g *Guard) addTrees(keys ...treeKey) {
	var added []*tree
	for _, key := range keys {
		if g.trees[key] == nil {
			g.trees[key] = &tree{treeKey: key, entries: map[string]*entry{}, dependencies: map[*dependency]struct{}{}}
			added = append(added, g.trees[key])
		}
	}
	if len(added) == 0 {
		return
	}
	g.applyRules()
	for _, t := range added {
		g.rescan(t, t.root)
	}
	g.settle(false)
}

func (g *Guard) projectKey() treeKey { return treeKey{root: g.project, role: writableRole} }

// checkProject fails if commands must not run in the project as it is now.
func (g *Guard) checkProject() error {
	t := g.trees[g.projectKey()]
	info, err := nofollow.StatAt(unix.AT_FDCWD, g.project)
	if err == nil && info.ID != t.id && len(g.watches) == 0 {
		g.rescanName(t, nil, "", true) // say, a new clone in the same place
		g.settle(false)
	}
	switch {
	case err != nil || info.ID != t.id || !info.IsDir():
		return g.projectGone()
	case t.top == nil:
		return fault.Invalid.Errorf("the project %q cannot be listed, so its secret files cannot be found; make it readable with chmod u+rx", g.project)
	case g.rulesStale:
		return fault.TooLarge.Errorf("the project %q has a chain of more than %d protected links; shorten it", g.project, maxRuleRounds)
	}
	for _, l := range g.leads {
		if l.route.TooLong {
			return fault.TooLarge.Errorf("%s cannot be protected: %w", l.rule.name, tooLong())
		}
	}
	return g.failure
}

func (g *Guard) projectGone() error {
	if _, err := nofollow.Stat(g.project); err != nil && !nofollow.Gone(err) {
		return fault.Unavailable.Errorf("the project %q cannot be opened: %w; check the modes of the folders above it, and run koloni doctor", g.project, cause(err))
	}
	return fault.Conflict.Errorf("the project %q was moved or deleted; run koloni from where it is now", g.project)
}

// relative returns a path as the person knows it: relative, if it is in the project.
func (g *Guard) relative(path string) string { return pathkind.Relative(g.project, path) }

// display quotes a path for a message.
func (g *Guard) display(path string) string { return strconv.Quote(g.relative(path)) }
