package mounts

import (
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/koloni-dev/koloni/internal/nofollow"
)

// viewAround returns what the command has of the folder that path lies in. It
// goes by the folders themselves, as a mount follows a folder that is renamed
// and is lost with one that is replaced.
func (w *Watch) viewAround(t *tree, path string) view {
	if !w.plan.decides(t, path) {
		return hidden
	}
	for dir := filepath.Dir(path); len(dir) >= len(t.root); dir = filepath.Dir(dir) {
		if c, ok := w.mounted[dir]; ok && c.view == writable {
			return writable
		}
		if info, err := nofollow.Stat(dir); err == nil && w.guarded[info.ID] != writable {
			return w.guarded[info.ID]
		}
	}
	if c, ok := w.mounted[t.root]; ok {
		return c.view
	}
	return readOnly
}

// reprotect gives each running command the mounts that it has lost or now needs.
func (g *Guard) reprotect() {
	for w := range g.everyWatch {
		if w.checkedAt == g.version || w.stopped || w.ending {
			continue
		}
		w.checkedAt = g.version
		if err := w.remount(); err != nil {
			w.stop(err.Error())
		}
	}
}

func (w *Watch) remount() error {
	g := w.guard
	if g.trees[g.projectKey()].id != w.plan.byPath[g.project].id {
		return g.projectGone()
	}
	covers, err := g.layout(&w.plan.scope)
	if err != nil {
		return err
	}
	all := byPath(covers)
	var missing, views []cover
	var mounts []specs.Mount
	for _, c := range covers {
		if !w.lacks(c, missing) {
			continue
		}
		if c.forGit || w.onlyRenews(c, missing) {
			views = append(views, c)
			continue
		}
		for _, pin := range pinsFor(c, all) {
			// These are hidden under any name, and so need no pins.
			if c.kind.isChannel() || c.kind == unlistable {
				break
			}
			if info, err := nofollow.Stat(pin); err != nil || !w.plan.pinned[info.ID] {
				return fmt.Errorf("%s became a protected path (%s) in a folder that the command could rename; run the command again", g.display(c.path), c.rule)
			}
		}
		missing, mounts = append(missing, c), append(mounts, c.mount())
	}
	if len(missing) > 0 {
		if err := w.sandbox.Mount(mounts); err != nil {
			return w.retryOrFail(missing, err)
		}
		w.noteMounted(missing...)
		w.unconfirmed, w.failedMounts = append(w.unconfirmed, missing...), 0
	}
	for _, c := range views {
		if w.sandbox.Mount([]specs.Mount{c.mount()}) == nil {
			w.noteMounted(c)
		}
	}
	return nil
}

func (w *Watch) noteMounted(covers ...cover) {
	if !w.remounted {
		w.mounted, w.guarded, w.remounted = maps.Clone(w.mounted), maps.Clone(w.guarded), true
	}
	for _, c := range covers {
		w.mounted[c.path] = c
	}
}

// confirmRemounts trusts a remount once its save is over and the events up to it
// have been read. Until then the command may have the file open, or may have
// swapped it and left the mount on a decoy.
func (g *Guard) confirmRemounts() {
	for w := range g.everyWatch {
		w.unconfirmed = slices.DeleteFunc(w.unconfirmed, func(c cover) bool {
			e := g.entryAt(&w.plan.scope, c.path)
			if e == nil || e.serial != c.serial || e.doubtful || e.condemned || e.tree.polled || g.eventsLost {
				return true
			}
			if g.saves[c.path] != nil {
				return false
			}
			w.guarded[c.id] = c.view
			return true
		})
	}
}

// retryOrFail lets a failed mount be tried again if its file has since gone, as
// an editor's temporary files do.
func (w *Watch) retryOrFail(missing []cover, cause error) error {
	g := w.guard
	if slices.ContainsFunc(missing, func(c cover) bool {
		info, err := nofollow.Stat(c.path)
		return nofollow.Gone(err) || err == nil && info.ID != c.id
	}) && !errors.Is(cause, errors.ErrUnsupported) && w.failedMounts < maxRounds {
		w.failedMounts++
		g.version++
		return nil
	}
	return fmt.Errorf("%s changed while the command ran, and could not be protected again: %w; run the command again", g.display(missing[0].path), cause)
}

// lacks reports whether the container needs c, after the earlier covers.
func (w *Watch) lacks(c cover, earlier []cover) bool {
	if isBuried(c, earlier) {
		return true
	}
	if w.mounted[c.path] == c || c.serial == 0 {
		return false
	}
	if c.isDir && (c.view == writable && w.mounted[c.path].id == c.id || c.view != writable && w.guarded[c.id] == c.view) {
		return false // the mount has followed the folder
	}
	e := w.guard.entryAt(&w.plan.scope, c.path)
	// One about to be held needs hiding only if it is a secret. A package's file
	// that was just installed is left alone, since hiding it would need pins.
	isWaiting := e.unjudged && (e.kind != secret || e.IsDir())
	isJustInstalled := e.installed && e.since >= w.firstSerial && w.plan.mode == InPlace && !w.plan.inClone(c.path)
	return !isWaiting && !isJustInstalled && w.viewAround(e.tree, e.path) != hidden
}

// isBuried is true of a cover in a folder that gets a new mount.
func isBuried(c cover, earlier []cover) bool {
	return slices.ContainsFunc(earlier, func(above cover) bool { return above.isDir && isBelow(c.path, above.path) })
}
