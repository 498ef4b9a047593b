package config

import (
	"cmp"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/koloni-dev/koloni/internal/fault"
)

// maxProjects is how many projects' settings are kept in memory.
const maxProjects = 256

// A Source gives the settings as they are now. It is safe for concurrent use.
// Its methods take a project as an absolute path without links.
type Source struct {
	dirs Dirs
	now  func() time.Time

	mu       sync.Mutex
	file     cachedFile
	parsed   snapshot
	settings *Settings
	projects map[string]*project
	uses     uint64
}

// A project holds its files, and the settings that were last made of them.
type project struct {
	dir     string
	lastUse uint64 // under the Source's lock

	mu          sync.Mutex
	file, trust cachedFile
	madeOf      ingredients
	settings    *Settings
	err         error
}

type ingredients struct {
	person      *Settings
	file, trust snapshot
}

// NewSource returns the Source for the person whose folders these are.
func NewSource(dirs Dirs) *Source {
	return &Source{dirs: dirs, now: time.Now, file: ownFile(dirs.File()), projects: map[string]*project{}}
}

// Current returns the person's settings: the same pointer until the file's
// content changes. Without a file it returns the defaults.
func (s *Source) Current() (*Settings, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	file, err := s.file.current(s.now())
	if err != nil {
		return nil, fault.Invalid.Errorf("cannot read the settings in %s: %w; mend the file, or remove it to use the defaults", s.dirs.File(), err)
	}
	if s.settings == nil || file != s.parsed {
		settings, err := parse(s.dirs.File(), file.content)
		if err != nil {
			return nil, err
		}
		s.parsed, s.settings = file, settings
	}
	return s.settings, nil
}

// For returns the person's settings with a project's on top: the same pointer
// until either file or the trust changes, and the person's own if the project
// has no file.
func (s *Source) For(dir string) (*Settings, error) {
	p, now, err := s.look(dir)
	if err != nil {
		return nil, err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if now != p.madeOf {
		p.madeOf = now
		p.settings, p.err = now.combine(dir)
	}
	return p.settings, p.err
}

func (in ingredients) combine(dir string) (*Settings, error) {
	trusted, err := in.checkTrust(dir)
	if err != nil {
		return nil, err
	}
	if !in.file.exists {
		return in.person, nil
	}
	l, err := parseProject(in.person, dir, in.file.content, trusted)
	if err != nil {
		return nil, err
	}
	return &l.Settings, nil
}

// look returns what a project's settings are made of at this moment.
func (s *Source) look(dir string) (p *project, now ingredients, err error) {
	if err := checkAbsolute(dir); err != nil {
		return nil, now, err
	}
	if now.person, err = s.Current(); err != nil {
		return nil, now, err
	}
	p = s.project(dir)
	p.mu.Lock()
	defer p.mu.Unlock()
	if now.file, err = p.file.current(s.now()); err != nil {
		return nil, now, shownErrorf(fault.Invalid, "cannot read the project's settings in %s: %v; put a plain file there, or remove it", ProjectFile(dir), err)
	}
	if now.trust, err = p.trust.current(s.now()); err != nil {
		return nil, now, fault.Unavailable.Errorf("cannot read %s: %w; remove it, and run `koloni trust` again", s.trustFile(dir), err)
	}
	return p, now, nil
}

func checkAbsolute(dir string) error {
	if !filepath.IsAbs(dir) {
		return fault.Invalid.Errorf("the project %.200q is not an absolute path; give it in full", dir)
	}
	return nil
}

func (s *Source) project(dir string) *project {
	s.mu.Lock()
	defer s.mu.Unlock()
	p := s.projects[dir]
	if p == nil {
		if len(s.projects) >= maxProjects {
			oldest := slices.MinFunc(slices.Collect(maps.Values(s.projects)), func(a, b *project) int { return cmp.Compare(a.lastUse, b.lastUse) })
			delete(s.projects, oldest.dir)
		}
		p = &project{dir: dir, file: hostileFile(dir), trust: ownFile(s.trustFile(dir))}
		if s.isPersons(dir) {
			p.file.stat = func(*unix.Stat_t) error { return fs.ErrNotExist }
		}
		s.projects[dir] = p
	}
	s.uses++
	p.lastUse = s.uses
	return p
}

// isPersons reports whether KOLONI_HOME is the project's .koloni, so that the
// file there is not the project's.
func (s *Source) isPersons(dir string) bool { return ProjectFile(dir) == s.dirs.File() }
