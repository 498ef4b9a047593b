package mounts

import (
	"errors"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/nofollow"
	"github.com/koloni-dev/koloni/mounts/pathkind"
)

// hold moves a condemned entry out of the project. It may instead adopt one
// that the person has accepted, or leave one that is worth waiting for.
func (g *Guard) hold(e *entry) error {
	path, reason := e.path, reasonFor(e)
	// Only HEAD is taken from a folder that was turned into a repository, since
	// the rest may be the person's, or the whole project.
	if e.repository && !e.inherited && (path == e.tree.root || g.matcher.Classify(filepath.Base(path), true).Kind == pathkind.Ordinary && !e.derived) {
		path += "/" + g.headOf(e)
		reason = "it makes its folder a git repository, whose config and hooks git would run"
	}
	if path == e.tree.root {
		g.adopt(e) // only a setting of the person's leads there
		return nil
	}
	unlock, err := g.state.lockHeld()
	if err != nil {
		return err
	}
	defer unlock()
	if g.exposeIfAccepted(e, path) {
		e.doubtful = false
		g.adopt(e)
		return nil
	}
	if g.shouldWait(e) {
		return nil
	}

	file, err := g.moveToStore(e, path, reason)
	if err != nil && !nofollow.Gone(err) {
		return err
	}
	// What comes next at this path is new, and no part of a save.
	delete(g.departed, e.path)
	g.rescan(e.tree, e.path)
	if err == nil {
		for w := range g.watches {
			w.announce(file)
		}
	}
	return nil
}

// exposeIfAccepted reports whether path holds just what the person said yes to.
func (g *Guard) exposeIfAccepted(e *entry, path string) bool {
	info, _ := nofollow.Stat(path)
	accepted := g.state.acceptedAs(path, info)
	if accepted == "" || path == e.path && info.ID != e.ID {
		return false
	}
	now, found, _ := takeSnapshot(path)
	if now == nil || found.ID != info.ID || now.digest("") != accepted {
		g.stopWriters(g.display(path) + " was put in place while the command ran, and has changed since or is too large to tell; " + readIt)
		return false
	}
	g.expose(info.ID, &exposure{seal: now, accepted: true})
	g.stopForRepository(e) // its HEAD alone may be what was accepted
	return true
}

func (e *entry) folder() *folder {
	if in, name := e.tree.nearest(e.path); in != nil {
		return in.folders[name]
	}
	return e.tree.top
}

func (g *Guard) headOf(e *entry) string {
	for name := range e.folder().entries {
		if _, exact := e.folder().entries["HEAD"]; !exact && strings.EqualFold(name, "HEAD") {
			return name
		}
	}
	return "HEAD"
}

func reasonFor(e *entry) string {
	switch {
	case e.kind > secret:
		return e.rule
	case e.kind == secret:
		return "a new secret file (" + e.rule + ")"
	}
	reason := "a new steering file (" + e.rule + ")"
	// Of all that lies in an ignored dependency folder, only .pth files are held.
	if in, _ := e.tree.nearest(e.path); in != nil && in.dependency != nil && !e.byContent && !e.derived && !e.inherited {
		return reason + "; to install packages, first add " + filepath.Base(in.dependency.outermost().path) + "/ to .gitignore, or do it on the host"
	}
	if isDotGit(e) {
		return reason + "; a repository's config and hooks run programs, so run git init or git clone on the host"
	}
	return reason
}

// scratchPatience is how long sed or perl may take over an opened file.
const scratchPatience = 10 * time.Second

// shouldWait delays the holds that would spoil somebody's work half way. A
// folder without files steers nothing, and taking it would lose the file that
// comes next. An editor's temporary copy of a secret is about to be renamed, and
// so is the one that sed -i or perl -i makes beside an opened file.
func (g *Guard) shouldWait(e *entry) bool {
	if len(g.watches) == 0 {
		return false
	}
	if g.isScratchCopy(e) {
		return g.delay(e) < scratchPatience
	}
	for w := range g.watches {
		if w.ending || w.stopped {
			return false
		}
	}
	if f := e.folder(); f != nil {
		isEmpty := true
		finding{folder: f}.walk(func(*folder) {}, func(below *entry) { isEmpty = isEmpty && below.IsDir() && below.kind <= secret })
		return isEmpty
	}
	return e.kind == secret && isCompanion(e) && g.delay(e) < saveWindow
}

// delay returns how long e's hold has been put off.
func (g *Guard) delay(e *entry) time.Duration {
	if g.delayed[e.ID].IsZero() {
		g.delayed[e.ID] = time.Now()
	}
	return time.Since(g.delayed[e.ID])
}

// isScratchCopy goes by the names that those two use, on which no tool acts,
// and by a live command that was given a file in the same folder.
func (g *Guard) isScratchCopy(e *entry) bool {
	dir, name := filepath.Dir(e.path), filepath.Base(e.path)
	isRandom := !strings.Contains(name, ".") && (len(name) == len("sedXXXXXX") && strings.HasPrefix(name, "sed") || len(name) == len("XXXXXXXX") && strings.HasPrefix(name, "XX"))
	if !isRandom || !e.inherited || !e.IsRegular() {
		return false
	}
	for w := range g.watches {
		if !w.ending && !w.stopped && slices.ContainsFunc(w.plan.grants, func(grant grant) bool { return grant.write && filepath.Dir(grant.path) == dir }) {
			return true
		}
	}
	return false
}

func (g *Guard) moveToStore(e *entry, path, reason string) (wire.HeldFile, error) {
	slot, err := g.state.newSlot(g.relative(path), reason, g.crashed != nil)
	if err != nil {
		return wire.HeldFile{}, err
	}
	defer unix.Close(slot.content.Dir)
	// Moving a folder rewrites its "..", and so needs write access to it.
	reach := filepath.Dir(path)
	if e.IsDir() {
		reach = e.path
	}
	s := g.newScanner(e.tree)
	s.pry(reach)
	err = s.withAccess(reach, func() error {
		parent, err := nofollow.Folder(filepath.Dir(path))
		if err != nil {
			return err
		}
		defer unix.Close(parent)
		stragglers, err := nofollow.Move(nofollow.Place{Dir: parent, Name: filepath.Base(path)}, slot.content)
		g.stragglers = append(g.stragglers, stragglers...)
		return err
	})
	// A copy that failed half way may hold the only copy of some files.
	if _, statErr := nofollow.StatAt(slot.content.Dir, slot.content.Name); statErr != nil {
		return wire.HeldFile{}, errors.Join(err, slot.remove())
	} else if nofollow.Gone(err) {
		err = nil
	}
	// The command may still be at work in it. finishHolds does this again, and reports.
	_ = nofollow.Detach(slot.content)
	return slot.file, err
}

// finishHolds completes the holds of a command that has ended, and adds those
// that other processes made meanwhile or that followed a crash.
func (g *Guard) finishHolds(w *Watch) error {
	var errs []error
	for _, s := range g.stragglers {
		errs = append(errs, s.Update())
		if len(g.watches) == 0 {
			errs = append(errs, s.Finish())
		}
	}
	if len(g.watches) == 0 {
		g.stragglers = nil
	}
	for _, file := range w.held {
		errs = append(errs, detachHeld(file))
	}
	if !g.mayHaveUntold && !g.state.heldChangedSince(w.began) {
		return errors.Join(errs...)
	}
	g.mayHaveUntold = false
	all, err := Held(g.state.dir)
	for _, file := range all {
		isKnown := slices.ContainsFunc(w.held, func(known wire.HeldFile) bool { return known.ID == file.ID })
		if untold := g.state.takeUntold(file.ID); !isKnown && (untold || file.HeldAt.After(w.began)) {
			w.announce(file)
		}
	}
	return errors.Join(append(errs, err)...)
}

// detachHeld cuts the hard links by which a later command could change a held file.
func detachHeld(file wire.HeldFile) error {
	dir, err := nofollow.Folder(filepath.Dir(file.StoredAt))
	if err == nil {
		defer unix.Close(dir)
		err = nofollow.Detach(nofollow.Place{Dir: dir, Name: filepath.Base(file.StoredAt)})
	}
	if nofollow.Gone(err) {
		return nil // the person has answered already
	}
	return err
}
