package mounts

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/koloni-dev/koloni/internal/nofollow"
)

const (
	// saveWindow is how long a protected path may be missing in the middle of a
	// save. A file that comes later is new.
	saveWindow = 250 * time.Millisecond
	// writerPatience is how long an editor may take to write the new file.
	writerPatience = 500 * time.Millisecond
)

// A save is the replacing of a protected path while commands run. A command
// cannot begin one, since the kernel keeps it from renaming or removing a mount
// point. But the path has no mount for a moment, so a save counts what happens
// there until the mount is back.
type save struct {
	arrivals int
	created  bool // the file arrived empty, so one writer is to be expected
	writers  int
	modified bool

	tree      *tree
	adoptedAt time.Time // when the new file was taken for the person's
	quiet     bool      // nobody had it open for writing after the remount
}

// noteWrite counts an event on a name, if that is protected from a running command.
func (g *Guard) noteWrite(in *folder, name string, mask uint32) {
	if len(g.watches) == 0 || in.tree.role < gitRole {
		return
	}
	path := in.child(name)
	if !g.isMountPoint(in.tree, path) {
		return
	}
	s := g.saves[path]
	if s == nil {
		if mask&eventAttributes != 0 {
			return
		}
		s = &save{tree: in.tree}
		g.saves[path] = s
	}
	switch {
	case mask&arrivalEvents != 0:
		s.arrivals++
		s.created = mask&eventCreated != 0
	case s.arrivals == 0:
	case mask&eventClosedByWriter != 0, mask&eventModified != 0 && s.writers > 0:
		s.writers++
	case mask&eventModified != 0:
		s.modified = true
	}
}

func (g *Guard) isMountPoint(t *tree, path string) bool {
	for w := range g.watches {
		if w.mounted[path].view != writable && w.plan.decides(t, path) {
			return true
		}
	}
	return false
}

// isSave reports whether e has just replaced a file that each suspect had a mount on.
func (g *Guard) isSave(e *entry, suspects []*Watch) bool {
	left, ok := g.departed[e.path]
	if !ok || left.id == e.ID || time.Since(left.at) > saveWindow || slices.ContainsFunc(suspects, func(w *Watch) bool { return w.mounted[e.path].view == writable }) {
		return false
	}
	// An accepted file can be swapped until its mount is known to be on it.
	if x := g.exposures.byID[left.id]; x != nil && x.accepted && slices.ContainsFunc(suspects, func(w *Watch) bool { return w.guarded[left.id] == writable }) {
		return false
	}
	if s := g.saves[e.path]; s != nil {
		s.tree, s.adoptedAt, s.quiet = e.tree, time.Now(), false
		if e.IsRegular() {
			g.expose(e.ID, &exposure{})
		} else {
			g.exposeAsItIs(e) // nothing counts the writers in a folder
		}
		return true
	}
	// No events tell who wrote it. That matters less for a secret, which runs nothing.
	if e.namedSecret {
		g.exposeAsItIs(e)
		return true
	}
	for _, w := range suspects {
		w.stop(g.interference(e.path, "koloni could not see who wrote it"))
	}
	return false
}

// reviewSaves closes the saves that are over, and holds those that a command
// may have had a hand in. It reports whether events must be read once more.
func (g *Guard) reviewSaves() (again bool) {
	for path, s := range g.saves {
		e := s.tree.entries[path]
		if e == nil && time.Since(g.departed[path].at) <= saveWindow {
			continue
		}
		if e == nil || !e.isProtected() || s.adoptedAt.IsZero() {
			delete(g.saves, path)
			continue
		}
		links, hasWriter := inspect(e)
		var sign string
		switch {
		case s.arrivals > 1:
			sign = "it was replaced twice"
		case s.writers > 1 || !s.created && (s.writers > 0 || s.modified):
			sign = "it had a second writer"
		case links > 1:
			sign = "it has another hard link"
		case hasWriter && (time.Since(s.adoptedAt) > writerPatience || g.isLastEnding()):
			sign = "it is still open for writing"
		case hasWriter:
			continue
		case s.quiet:
			delete(g.saves, path)
			g.touchEveryExposure()
			again = true // to confirm the remount
			continue
		default:
			// The last writer's event is queued by now, but may not have been read.
			if s.quiet, again = true, true; e.IsRegular() {
				g.exposeAsItIs(e)
			}
			continue
		}
		delete(g.saves, path)
		g.holdTouched(e, g.interference(path, sign))
		again = true
	}
	return again
}

// holdTouched holds a path of the person's that a command may have changed.
func (g *Guard) holdTouched(e *entry, whyStopped string) {
	g.stopWriters(whyStopped)
	e.condemned, e.rule = true, e.rule+", saved while a command could write to it"
	g.pending = append(g.pending, e)
	g.judge()
}

func (g *Guard) isBeingSaved(e *entry) bool {
	s := g.saves[e.path]
	return s != nil && !s.adoptedAt.IsZero()
}

func inspect(e *entry) (links uint32, hasWriter bool) {
	file, err := nofollow.OpenFile(unix.AT_FDCWD, e.path)
	if err != nil {
		// A command can make a file unreadable, and still hold it open.
		return 0, e.IsRegular() && e.IsMine() && !nofollow.Gone(err)
	}
	defer file.Close()
	info, _ := nofollow.StatAt(int(file.Fd()), "")
	return info.Links, nofollow.HasWriter(file)
}

// isLastEnding reports whether a verdict is due now, because the last command is over.
func (g *Guard) isLastEnding() bool {
	for w := range g.watches {
		if w.ending && len(g.watches) == 1 {
			return true
		}
	}
	return false
}

const readIt = "read it with koloni held, and accept it if it is yours"

func (g *Guard) interference(path, sign string) string {
	return fmt.Sprintf("%s was saved while the command ran, and the command may have changed it (%s); %s", g.display(path), sign, readIt)
}

// isEditorLeftover is true of the swap file or backup that an editor keeps
// beside a secret file.
func isEditorLeftover(e *entry) bool {
	return isCompanion(e) && slices.ContainsFunc([]string{"~", ".swp", ".swo", ".swx"}, func(suffix string) bool { return strings.HasSuffix(e.path, suffix) })
}

// isCompanion is true of a file whose name extends that of a secret beside it,
// as that of an editor's temporary file does.
func isCompanion(e *entry) bool {
	dir, name := filepath.Split(e.path)
	for _, name := range []string{name, strings.TrimPrefix(name, ".")} {
		for end := len(name) - 1; end > 0; end-- {
			if other := e.tree.entries[dir+name[:end]]; other != nil && other.kind == secret && !other.condemned && !other.unjudged {
				return e.IsRegular()
			}
		}
	}
	return false
}
