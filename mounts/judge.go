package mounts

import (
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/koloni-dev/koloni/internal/nofollow"
	"github.com/koloni-dev/koloni/mounts/internal/sockets"
)

// A departure is a path that left the index while commands ran.
type departure struct {
	id    nofollow.ID
	since uint64
	at    time.Time // zero unless it was protected
}

func (g *Guard) noteDeparture(e *entry) {
	g.forgetInode(e)
	if len(g.watches) == 0 || e.inherited || e.condemned || e.unjudged || e.kind.isChannel() {
		return
	}
	left := departure{id: e.ID, since: e.since}
	if e.isProtected() {
		left.at = time.Now()
	} else if !g.predatesACommand(e) {
		// It is new to every command, and so will its successor be.
		delete(g.departed, e.path)
		return
	}
	g.departed[e.path] = left
}

func (g *Guard) predatesACommand(e *entry) bool {
	for w := range g.watches {
		if e.since < w.firstSerial {
			return true
		}
	}
	return false
}

// judge decides, for each path that has appeared, whether it is the person's
// or is to be held, and holds those.
func (g *Guard) judge() {
	if len(g.pending) == 0 {
		return
	}
	defer func() {
		maps.DeleteFunc(g.delayed, func(id nofollow.ID, _ time.Time) bool {
			return !slices.ContainsFunc(g.pending, func(e *entry) bool { return e.ID == id })
		})
	}()
	ofHost := sync.OnceValue(sockets.OfHost)
	var waiting []*entry
	var failure error
	seen := map[*entry]bool{}
	// Holding a repository's HEAD turns its files back into what their names say.
	for len(g.pending) > 0 {
		batch := g.pending
		g.pending = nil
		slices.SortFunc(batch, func(a, b *entry) int { return comparePaths(a.path, b.path) })
		var settledAbove *entry // a folder whose verdict covers all in it
		for _, e := range batch {
			if e.tree.entries[e.path] != e || seen[e] {
				continue
			}
			seen[e] = true
			if settledAbove != nil && settledAbove.tree == e.tree && isBelow(e.path, settledAbove.path) {
				if settledAbove.condemned {
					waiting = append(waiting, e)
				} else {
					g.adopt(e)
				}
				continue
			}
			if e.unjudged && !e.condemned {
				g.decide(e, ofHost)
			}
			if !e.condemned {
				continue
			}
			if err := g.hold(e); err != nil {
				failure = fmt.Errorf("the new protected path %s could not be moved out of the project: %w; move or delete it yourself", g.display(e.path), cause(err))
			}
			if e.tree.entries[e.path] == e {
				settledAbove = e
				if e.condemned {
					waiting = append(waiting, e)
				}
			}
		}
	}
	g.pending, g.failure = waiting, nil
	if failure != nil {
		g.fail(failure)
	}
}

func (g *Guard) adopt(e *entry) {
	e.unjudged, e.condemned = false, false
	g.noteInode(e)
	g.noteChange(e)
}

func (g *Guard) decide(e *entry, ofHost func() func(string, uint64) bool) {
	suspects := g.suspects(e)
	e.doubtful = e.doubtful || len(suspects) > 0
	switch {
	case e.kind == candidate, e.alias, e.hidesReflogs():
	case e.kind.isChannel() && e.tree.entries[filepath.Dir(e.path)] != nil && (len(suspects) > 0 || g.crashed.lacks(e)) && (e.kind == pipe || !ofHost()(e.path, e.ID.Inode)):
		// A later command could feed it to whatever reads that folder's files.
		e.condemned, e.rule = true, "a new pipe or socket in a protected folder"
	case e.kind == socket:
		e.commandMade = e.commandMade || len(suspects) > 0 && !ofHost()(e.path, e.ID.Inode)
	case e.kind == pipe:
		e.commandMade = g.state.isCommandPipe(e.ID) || len(suspects) > 0 && g.state.rememberPipe(e.ID)
	case e.kind == unlistable:
		if len(suspects) > 0 && (e.IsMine() || !errors.Is(e.cause, unix.EACCES)) {
			for _, w := range suspects {
				w.unexamined = append(w.unexamined, location{e.tree, e.path})
				w.stop(fmt.Sprintf("%s could not be checked for new steering files: %v; leave it readable, and run the command again", g.display(e.path), e.cause))
			}
			return // it stays unjudged, so that End tries again
		}
	case e.installed, e.namedSecret && (g.newSettings || isEditorLeftover(e)):
	case e.kind == blocked && (g.newSettings || slices.Contains(g.mountTable.kernelPoints, e.path)):
	case g.crashed.lacks(e):
		e.condemned = true
	case len(suspects) == 0, e.derived && g.predatesRule(e):
	case e.namedSecret && e.byContent && !slices.ContainsFunc(suspects, func(w *Watch) bool { return e.since >= w.firstSerial }):
		// It is the project's own file, with new content.
		if slices.ContainsFunc(suspects, func(w *Watch) bool { return w.mounted[e.path].view == writable }) {
			e.condemned = g.state.notePlanted(e) != nil
		}
	case g.isSave(e, suspects):
		e.doubtful = g.saves[e.path] == nil
	default:
		e.condemned = true
	}
	if !e.condemned {
		g.adopt(e)
	}
}

// suspects returns the running commands that could have made e, and had no grant to.
func (g *Guard) suspects(e *entry) []*Watch {
	var suspects []*Watch
	for w := range g.watches {
		if e.inherited && !w.plan.ajar[filepath.Dir(e.path)] || w.guarded[e.ID] != writable {
			continue
		}
		if write, _ := w.plan.opens(e); !write && w.viewAround(e.tree, e.path) == writable {
			suspects = append(suspects, w)
		}
	}
	return suspects
}

// predatesRule is true of a path that was there before something came to lead to it.
func (g *Guard) predatesRule(e *entry) bool {
	change := g.ruleChange
	before, _ := change.before.at(filepath.Dir(e.path), filepath.Base(e.path))
	return change.firstSerial <= e.serial && e.serial <= change.lastSerial && before.kind == candidate && (!before.passage || !e.IsLink())
}
