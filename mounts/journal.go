package mounts

import (
	"bytes"
	"errors"
	"iter"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/koloni-dev/koloni/internal/filelock"
	"github.com/koloni-dev/koloni/internal/nofollow"
)

// A mark is a file that a koloni process keeps locked while it lives. Its one
// byte says whether a command is running, so a set mark without a lock means a
// crash. Marks are numbered and reused, since making a file costs far more
// than opening one.
type mark struct {
	file    *os.File
	name    string
	running bool
	// journal is what the file beside it holds. It was made at this version of
	// the index, for these plans.
	journal []byte
	version uint64
	plans   []*Plan
}

const journalSuffix = ".journal"

// lockMark returns nil if a live process has the mark.
func (s state) lockMark(name string) (*mark, error) {
	file, err := os.OpenFile(s.path(marksDir, name), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, stateError(s.dir, err)
	}
	if err := filelock.Take(file, filelock.Exclusive); err != nil {
		file.Close()
		if errors.Is(err, filelock.ErrHeld) {
			return nil, nil
		}
		return nil, stateError(s.dir, err)
	}
	var flag [1]byte
	_, _ = file.ReadAt(flag[:], 0) // a new mark is empty
	m := &mark{file: file, name: name, running: flag[0] == '1'}
	m.journal, _ = os.ReadFile(s.path(marksDir, name+journalSuffix))
	return m, nil
}

func (m *mark) set(running bool) error {
	if m.running == running {
		return nil
	}
	flag := []byte{'0'}
	if running {
		flag[0] = '1'
	}
	_, err := m.file.WriteAt(flag, 0)
	if err == nil {
		m.running = running
	}
	return err
}

func (m *mark) close() { filelock.Release(m.file) }

// A journal is what a process knew while its commands ran. It is a set of
// lines, each a tag and a path or a file's identity.
type journal map[string]bool

const (
	tagProtected = "P"
	tagCandidate = "C"
	tagHidden    = "H" // a folder that no command could enter
	tagFile      = "F"
	tagExposed   = "E"
	tagSeal      = "S" // the digest of an exposed path, and the path
	tagLead      = "L"
	tagAlias     = "O" // a lead to another name of a protected file
	tagAjar      = "A"
	tagWritable  = "W" // the root of a tree
	tagGit       = "G" // the same
)

func parseJournal(encoded []byte) journal {
	j := journal{}
	for line := range strings.SplitSeq(string(encoded), "\x00") {
		j[line] = true
	}
	return j
}

func (j journal) encode() []byte { return []byte(strings.Join(slices.Sorted(maps.Keys(j)), "\x00")) }

func (j journal) trees() []treeKey {
	var keys []treeKey
	for line := range j {
		if root, ok := strings.CutPrefix(line, tagWritable); ok {
			keys = append(keys, treeKey{root: root, role: writableRole})
		} else if root, ok := strings.CutPrefix(line, tagGit); ok {
			keys = append(keys, treeKey{root: root, role: gitRole})
		}
	}
	return keys
}

// lacks reports whether e appeared after the journal was written, or was
// exposed and has changed. A nil journal lacks nothing.
func (j journal) lacks(e *entry) bool {
	if j != nil && j[tagExposed+e.path] {
		now, _, _ := takeSnapshot(e.path)
		return now == nil || !j[tagSeal+now.digest("")+e.path]
	}
	if j == nil || j[tagProtected+e.path] || j[tagFile+e.ID.String()] && e.ID.Born != 0 || e.namedSecret && j[tagCandidate+e.path] {
		return false
	}
	for dir := e.path; len(dir) >= len(e.tree.root); dir = filepath.Dir(dir) {
		if j[tagHidden+dir] {
			return false
		}
	}
	return (j[tagWritable+e.tree.root] || j[tagGit+e.tree.root]) && (!e.inherited || j[tagAjar+filepath.Dir(e.path)])
}

func (g *Guard) currentJournal() journal {
	j := journal{}
	trees := map[*tree]bool{}
	for w := range g.watches {
		for dir := range w.plan.ajar {
			j[tagAjar+dir] = true
		}
		for _, r := range w.plan.roots {
			if r.writable {
				trees[g.trees[r.treeKey]] = true
			}
		}
	}
	for _, l := range g.leads {
		j[tagLead+l.String()] = true
	}
	for t := range trees {
		if t.role == gitRole {
			j[tagGit+t.root] = true
		} else {
			j[tagWritable+t.root] = true
		}
		for _, e := range t.entries {
			switch {
			case e.condemned || e.unjudged || e.commandMade || e.inherited && !j[tagAjar+filepath.Dir(e.path)]:
			case e.kind == candidate:
				j[tagCandidate+e.path] = true
			case e.kind == unlistable:
				j[tagHidden+e.path] = true
			default:
				j[tagProtected+e.path] = true
				if e.alias {
					j[tagAlias+lead{nofollow.Route{Target: e.path}, rule{kind: e.kind, name: e.rule, origin: e.origin}}.String()] = true
				}
				// Only a file that no command could touch is the same under a new name.
				j[tagFile+e.ID.String()] = true
				for w := range g.watches {
					if w.guarded[e.ID] == writable {
						delete(j, tagFile+e.ID.String())
					}
				}
			}
		}
	}
	for _, e := range g.exposedEntries() {
		j[tagExposed+e.path], j[tagSeal+g.exposures.byID[e.ID].seal.digest("")+e.path] = true, true
		delete(j, tagFile+e.ID.String())
	}
	return j
}

// othersRunning names the set marks of other processes, dead or alive.
func (g *Guard) othersRunning() iter.Seq[string] {
	return func(yield func(string) bool) {
		for number := 0; ; number++ {
			name := strconv.Itoa(number)
			if g.mark != nil && name == g.mark.name {
				continue
			}
			flag, err := os.ReadFile(g.state.path(marksDir, name))
			if err != nil || string(flag) == "1" && !yield(name) {
				return
			}
		}
	}
}

// leadsOfOthers returns the leads of other processes that have a command running.
func (g *Guard) leadsOfOthers() []lead {
	var leads []lead
	for name := range g.othersRunning() {
		encoded, _ := os.ReadFile(g.state.path(marksDir, name+journalSuffix))
		for line := range strings.SplitSeq(string(encoded), "\x00") {
			if strings.HasPrefix(line, tagLead) || strings.HasPrefix(line, tagAlias) {
				leads = append(leads, parseLead(line[1:]))
			}
		}
	}
	return leads
}

// writeJournal rewrites the journal if it no longer covers the running commands.
func (g *Guard) writeJournal() error {
	m := g.mark
	upToDate := m.version == g.version
	for w := range g.watches {
		upToDate = upToDate && slices.Contains(m.plans, w.plan)
	}
	if upToDate || len(g.watches) == 0 {
		return nil
	}
	if encoded := g.currentJournal().encode(); !bytes.Equal(encoded, m.journal) {
		if err := g.state.write(marksDir, m.name+journalSuffix, encoded); err != nil {
			return stateError(g.state.dir, err)
		}
		m.journal = encoded
	}
	m.version, m.plans = g.version, nil
	for w := range g.watches {
		m.plans = append(m.plans, w.plan)
	}
	return nil
}

// updateJournal can fail without harm: an older journal or mark only gets more
// files held.
func (g *Guard) updateJournal() {
	if g.mark != nil {
		_ = errors.Join(g.writeJournal(), g.markIdle())
	}
}

func (g *Guard) markRunning() error {
	if err := g.writeJournal(); err != nil {
		return err
	}
	if err := g.mark.set(true); err != nil {
		return stateError(g.state.dir, err)
	}
	return nil
}

// markIdle leaves the mark set while something is still to be held, so that
// the next Open tries again.
func (g *Guard) markIdle() error {
	if err := g.mark.set(len(g.watches) > 0 || g.failure != nil && g.mark.running); err != nil {
		return stateError(g.state.dir, err)
	}
	return nil
}
