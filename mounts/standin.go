package mounts

import (
	"path/filepath"
	"slices"
)

// StandIns says what commands see in place of .env files. Its methods are called
// under the Guard's lock, and must not call the Guard.
type StandIns interface {
	// Version changes whenever Of would answer differently for the same content. It is never 0.
	Version() uint64
	// Of returns a file's stand-in, or "" if the file is to be hidden.
	Of(SecretFile) string
}

// coverSecret shows a secret file as its stand-in, if it has one. A command that
// could commit it gets none.
func (g *Guard) coverSecret(s *scope, e *entry, c *cover) error {
	// A survey makes entries of its own, which nobody has judged.
	known := e.tree.entries[e.path]
	if g.standIns == nil || known == nil || known.ID != e.ID || !known.IsRegular() || !g.isDotenv(known) || !g.isPersons(known) {
		return nil
	}
	if c.dotenv = true; s.clone == "" && g.opensRepository(s) {
		return nil
	}
	source, err := g.standInFor(known)
	if source != "" {
		c.view, c.source = cleaned, source
	}
	return err
}

func (g *Guard) standInFor(e *entry) (source string, err error) {
	if e.standIn != nil {
		return *e.standIn, nil
	}
	if g.marksVersion == 0 {
		g.marksVersion = g.standIns.Version()
	}
	if text := g.standIns.Of(g.secretFile(e)); text != "" {
		if source, err = g.state.keepCleaned(text); err != nil {
			return "", err
		}
	}
	e.standIn = &source
	return source, nil
}

// opensRepository reports whether the command may write in a git folder.
func (g *Guard) opensRepository(s *scope) bool {
	return slices.ContainsFunc(s.grants, func(grant grant) bool {
		for dir := grant.path; grant.write && dir != "/"; dir = filepath.Dir(dir) {
			if e := g.entryAt(s, dir); filepath.Base(dir) == ".git" || e != nil && e.repository {
				return true
			}
		}
		return false
	})
}

// followMarks costs nothing until a .env file has been met.
func (g *Guard) followMarks() {
	if g.marksVersion == 0 {
		return
	}
	if now := g.standIns.Version(); now != g.marksVersion {
		g.marksVersion = now
		for _, e := range g.trees[g.projectKey()].entries {
			e.standIn = nil
		}
		g.version++
	}
}

// onlyRenews reports whether c goes over a cover that still keeps the real file
// from the command, so that no harm is done if it cannot be mounted.
func (w *Watch) onlyRenews(c cover, earlier []cover) bool {
	was := w.mounted[c.path]
	return c.dotenv && was.view >= cleaned && was.id == c.id && was.serial == c.serial && !isBuried(c, earlier)
}
