package mounts

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"time"

	"github.com/koloni-dev/koloni/internal/nofollow"
	"github.com/koloni-dev/koloni/mounts/pathkind"
)

// exposurePeriod is how often changes that raise no event are looked for, such
// as those through a memory map.
const exposurePeriod = time.Second

// An exposure is a protected file or folder that got its mount while commands
// ran. One that opened or entered it first keeps a way round the mount, which
// nothing shows and which it can pass on. So until no command runs, each change
// to it that has no yes is taken for a command's.
type exposure struct {
	// seal is what it should hold. It is nil until a save is over.
	seal     snapshot
	accepted bool // it came with a yes, and not by a save

	due    bool
	serial uint64 // of its entry, when it was last compared
}

// exposures holds them by file, since the person may move one.
type exposures struct {
	byID      map[nofollow.ID]*exposure
	anyDue    bool
	checkedAt uint64
	timer     *time.Timer
}

func (g *Guard) expose(id nofollow.ID, x *exposure) {
	if len(g.watches) == 0 {
		return
	}
	if g.exposures.byID == nil {
		g.exposures.byID = map[nofollow.ID]*exposure{}
	}
	g.exposures.byID[id] = x
	g.version++ // for the journal
}

// exposeAsItIs takes all that e holds by now for the person's.
func (g *Guard) exposeAsItIs(e *entry) {
	seal, info, _ := takeSnapshot(e.path)
	if info.ID != e.ID {
		seal = nil
	}
	g.expose(e.ID, &exposure{seal: seal})
}

// stopForRepository spares the person a repository that is held for git's own next write.
func (g *Guard) stopForRepository(e *entry) {
	if e.repository {
		g.stopWriters(fmt.Sprintf("the repository %s was put in place while the command could enter it; run the command again", g.display(e.path)))
	}
}

func (g *Guard) endExposures() {
	if g.exposures.byID != nil {
		g.exposures.byID = nil
		g.version++
	}
}

func (g *Guard) exposedEntries() (entries []*entry) {
	for _, t := range g.trees {
		if t.role < gitRole || g.exposures.byID == nil {
			continue
		}
		for _, e := range t.entries {
			if g.exposures.byID[e.ID] != nil && !e.condemned && !e.alias {
				entries = append(entries, e)
			}
		}
	}
	return entries
}

// touchExposure notes an event on a name that is exposed, or lies in what is.
func (g *Guard) touchExposure(in *folder, name string) {
	if g.exposures.byID == nil {
		return
	}
	touch := func(e *entry) {
		if e != nil && g.exposures.byID[e.ID] != nil {
			g.exposures.byID[e.ID].due, g.exposures.anyDue = true, true
		}
	}
	touch(in.entries[name])
	for e := in.tree.entries[in.path]; e != nil; e = in.tree.entries[filepath.Dir(e.path)] {
		touch(e)
	}
}

func (g *Guard) touchEveryExposure() {
	for _, x := range g.exposures.byID {
		x.due, g.exposures.anyDue = true, true
	}
}

// reviewExposures holds those that have changed.
func (g *Guard) reviewExposures() {
	all := &g.exposures
	if all.byID == nil || !all.anyDue && all.checkedAt == g.version {
		return
	}
	all.anyDue, all.checkedAt = false, g.version
	entries := g.exposedEntries()
	for _, e := range entries {
		g.stopForRepository(e)
		x := all.byID[e.ID]
		if g.isBeingSaved(e) || !x.due && x.serial == e.serial || e.tree.entries[e.path] != e {
			continue
		}
		if x.due, x.serial = false, e.serial; !g.isUnchanged(e, x) {
			g.holdTouched(e, g.display(e.path)+" was changed, and the command may have done it, since it ran when that path was last replaced or put back; "+readIt)
		}
	}
	if all.timer == nil && len(entries) > 0 {
		all.timer = time.AfterFunc(exposurePeriod, func() {
			g.mu.Lock()
			all.timer = nil
			g.touchEveryExposure()
			g.mu.Unlock()
			g.settleInBackground(false)
		})
	}
}

// isUnchanged allows for the changes that had a yes, and adds them to the seal.
func (g *Guard) isUnchanged(e *entry, x *exposure) bool {
	// Under the lock, a permitted write of another process is whole and has its note.
	unlock, err := g.state.lockHeld()
	if err != nil {
		return false
	}
	defer unlock()
	now, info, err := takeSnapshot(e.path)
	if info.ID != e.ID && (info.Mode != 0 || nofollow.Gone(err)) {
		return true // the person has just moved it, and an event will follow
	}
	if x.seal == nil || now == nil {
		return false
	}
	if maps.Equal(now, x.seal) {
		return true
	}
	expected := maps.Clone(x.seal)
	for _, rest := range slices.SortedFunc(maps.Keys(now), comparePaths) {
		if now[rest] == expected[rest] {
			continue
		}
		if info, _ := nofollow.Stat(e.path + rest); g.state.acceptedAs(e.path+rest, info) != now.digest(rest) {
			return false
		}
		for below, like := range now {
			if below == rest || isBelow(below, rest) {
				expected[below] = like
			}
		}
	}
	x.seal = expected
	g.version++
	return maps.Equal(now, expected)
}

// makeWayFor stops the running commands if p opens something that is exposed to
// them, since their changes could not be told from the permitted ones. It
// reports whether it did.
func (g *Guard) makeWayFor(p *Plan) bool {
	if !p.OpensProtected {
		return false
	}
	for _, e := range g.exposedEntries() {
		if write, _ := p.opens(e); write && !p.ajar[e.path] || slices.ContainsFunc(p.grants, func(grant grant) bool { return grant.write && pathkind.Within(grant.path, e.path) }) {
			g.stopWriters(fmt.Sprintf("%s is being opened for another command, and this one could have changed it too; run the command again", g.display(e.path)))
			return true
		}
	}
	return false
}
