package mounts

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"time"

	"github.com/koloni-dev/koloni/mounts/pathkind"
)

// crashDelay is how long after a change the other processes are checked on. It
// gives a killed one's command time to die too.
const crashDelay = 500 * time.Millisecond

// indexAndRecover takes a mark for this process and indexes the project. For
// each process that died with a command running, it holds what is new.
func (g *Guard) indexAndRecover() error {
	g.mayHaveUntold, g.rulesStale = true, true
	files, err := os.ReadDir(g.state.path(marksDir))
	if err != nil {
		return stateError(g.state.dir, err)
	}
	isMark := func(number int) bool {
		return slices.ContainsFunc(files, func(file os.DirEntry) bool { return file.Name() == strconv.Itoa(number) })
	}
	var own *mark
	defer func() { g.mark = own }()
	for number := 0; own == nil || isMark(number); number++ {
		m, err := g.state.lockMark(strconv.Itoa(number))
		if err != nil {
			return err
		} else if m == nil {
			continue
		}
		if m.running {
			err = g.recoverFrom(m)
		}
		if own == nil {
			own = m
		} else {
			m.close()
		}
		if err != nil {
			return err
		}
	}
	g.mark = own
	g.addTrees(g.projectKey())
	g.settle(false)
	return g.checkProject()
}

// Interrupted lists the folders that commands could write when the state folder of a project was last
// used, if they have not been seen to end. The project is among them, and opening its Guard holds what they left.
func Interrupted(stateDir string) (folders []string) {
	g := &Guard{state: state{stateDir}}
	for name := range g.othersRunning() {
		encoded, _ := os.ReadFile(g.state.path(marksDir, name+journalSuffix)) // without it, nothing can be judged new
		for _, key := range parseJournal(encoded).trees() {
			folders = append(folders, key.root)
		}
	}
	return folders
}

// recoverOthers holds what is new since the crash of a process that outlived Open.
func (g *Guard) recoverOthers() error {
	for name := range g.othersRunning() {
		m, err := g.state.lockMark(name)
		if m != nil {
			if m.running {
				err = g.recoverFrom(m)
				g.dropUnusedTrees()
			}
			m.close()
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// recoverSoon arranges that, since what has just appeared may be a dead process's.
func (g *Guard) recoverSoon() {
	if g.crashTimer != nil {
		return
	}
	g.crashTimer = time.AfterFunc(crashDelay, func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		if g.crashTimer = nil; !g.closed {
			_ = g.recoverOthers() // the mark stays set, so the next Begin reports it
		}
	})
}

func (g *Guard) recoverFrom(m *mark) error {
	g.crashed, g.mayHaveUntold = parseJournal(m.journal), true
	// A new link goes first, so that its target is not taken for new as well.
	g.rejudge(func(e *entry) bool { return !e.derived })
	g.addTrees(append(g.crashed.trees(), g.projectKey())...)
	g.settle(true)
	for _, links := range []bool{true, false} {
		g.rejudge(func(e *entry) bool {
			lostOrigin := pathkind.Within(e.origin, e.tree.root) && e.tree.entries[e.origin] == nil
			return e.derived && e.IsLink() == links && !lostOrigin
		})
		g.settle(false)
	}
	g.crashed, g.rulesStale = nil, true
	if g.failure != nil {
		return fmt.Errorf("koloni was interrupted during an earlier command, and %w", g.failure)
	}
	if err := m.set(false); err != nil {
		return stateError(g.state.dir, err)
	}
	return nil
}

// rejudge takes back the verdict on those entries that the crashed process did not know.
func (g *Guard) rejudge(applies func(*entry) bool) {
	var shut []location
	for _, t := range g.trees {
		for _, e := range t.entries {
			if !applies(e) || !g.crashed.lacks(e) {
				continue
			}
			e.unjudged, g.pending = true, append(g.pending, e)
			if e.kind == unlistable {
				shut = append(shut, location{t, e.path})
			}
		}
	}
	for _, at := range shut {
		g.rescan(at.tree, at.path)
	}
	g.rulesStale = true
}
