// Package sandbox starts a workspace's commands in containers. It joins the
// image, the project's guard and an engine, and makes sure that no container
// runs with an outdated view of what must be hidden.
package sandbox

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"sync"
	"time"

	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/internal/hostos"
	"github.com/koloni-dev/koloni/internal/visible"
	"github.com/koloni-dev/koloni/mounts"
	"github.com/koloni-dev/koloni/mounts/pathkind"
	"github.com/koloni-dev/koloni/orchestrator/config"
	"github.com/koloni-dev/koloni/orchestrator/engine"
	"github.com/koloni-dev/koloni/orchestrator/secrets/dotenv"
)

// guardIdleTime is how long a project's index is kept with nobody at work in it.
const guardIdleTime = time.Hour

// A Host is what all workspaces of one koloni process share.
type Host struct {
	dirs     config.Dirs
	engine   engine.Engine
	source   *config.Source
	poolSize int
	running  neighbourhood
	trust    trustFolder

	mu      sync.Mutex
	current *Rules
	guards  map[string]*sharedGuard // by project
}

// Rules are the settings at one time, and what follows from them.
type Rules struct {
	*config.Settings
	Matcher *pathkind.Matcher
	Home    string
}

// NewHost keeps up to poolSize containers ready for each workspace at work. A Host that
// keeps any is there to stay, and clears away what a killed one has left.
func NewHost(dirs config.Dirs, e engine.Engine, poolSize int) *Host {
	h := &Host{dirs: dirs, engine: e, source: config.NewSource(dirs), poolSize: poolSize, guards: map[string]*sharedGuard{}}
	if poolSize > 0 {
		go h.clearTrials()
	}
	return h
}

// Rules returns the person's rules: the same pointer until the settings change.
func (h *Host) Rules() (*Rules, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	settings, err := h.source.Current()
	if err != nil {
		return nil, err
	}
	if h.current == nil || h.current.Settings != settings {
		rules, err := h.newRules(settings, h.dirs.File())
		if err != nil {
			return nil, err
		}
		h.current = rules
	}
	return h.current, nil
}

// RulesFor returns the rules of a project, whose path has no links: the same
// pointer until its settings change.
func (h *Host) RulesFor(project string) (*Rules, error) {
	person, err := h.Rules()
	if err != nil {
		return nil, err
	}
	settings, err := h.source.For(project)
	if err != nil {
		return nil, err
	} else if settings == person.Settings {
		return person, nil
	}
	// They are kept with the project's guard, and dropped with it.
	g := h.acquireGuard(project)
	defer h.releaseGuard(g)
	g.rulesMu.Lock()
	defer g.rulesMu.Unlock()
	if g.rules != nil && g.rules.Settings == settings {
		return g.rules, nil
	}
	// A new matcher makes the guard walk the project again.
	rules := &Rules{settings, person.Matcher, person.Home}
	if !reflect.DeepEqual(settings.Paths, person.Paths) {
		if rules, err = h.newRules(settings, config.ProjectFile(project)); err != nil {
			return nil, err
		}
	}
	g.rules = rules
	return rules, nil
}

// PinnedRules returns the rules of settings that are no file's as it is now. See Workspace.Pin.
func (h *Host) PinnedRules(settings *config.Settings, file string) (*Rules, error) {
	person, err := h.Rules()
	if err != nil {
		return nil, err
	} else if reflect.DeepEqual(settings.Paths, person.Paths) {
		return &Rules{settings, person.Matcher, person.Home}, nil
	}
	return h.newRules(settings, file)
}

// newRules blames file for a path that cannot be used.
func (h *Host) newRules(settings *config.Settings, file string) (*Rules, error) {
	home, err := findHome()
	if err != nil {
		return nil, err
	}
	binary, err := os.Executable()
	if err != nil {
		return nil, err
	}
	own := append(h.dirs.All(), binary)
	if hostos.IsMac() {
		companion, err := hostos.Companion()
		if err != nil {
			return nil, err
		}
		own = append(append(own, companion), pathkind.MacPlaces(home)...)
	}
	paths := settings.Paths
	matcher, err := pathkind.New(pathkind.Rules{
		Home: home, Own: own,
		Blocked: paths.Blocked, Secret: paths.Secret, Steering: paths.Steering, Exempt: paths.Exempt,
	})
	if err != nil {
		return nil, fault.Invalid.Errorf("%s", visible.Line(file+": "+err.Error()))
	}
	return &Rules{settings, matcher, home}, nil
}

// Settings returns where the rules come from.
func (h *Host) Settings() *config.Source { return h.source }

// findHome allows a home that does not exist, as a service's account has.
func findHome() (string, error) {
	home := filepath.Clean(os.Getenv("HOME"))
	resolved, _ := filepath.EvalSymlinks(home)
	if home = cmp.Or(resolved, home); !filepath.IsAbs(home) || home == "/" {
		return "", fault.Invalid.Errorf("HOME is %q, and commands need a home folder below /: set HOME to yours", os.Getenv("HOME"))
	}
	return home, nil
}

// A sharedGuard is one project's guard, for all its workspaces.
type sharedGuard struct {
	project string
	// key is the project, unless pinned is set, which then counts in place of the project's settings.
	key    string
	pinned *pathkind.Matcher
	dotenv *dotenv.Project
	users  int // under the Host's lock, as is idle
	idle   *time.Timer

	rulesMu sync.Mutex
	rules   *Rules // nil unless the project has had settings of its own

	mu      sync.Mutex
	guard   *mounts.Guard
	matcher *pathkind.Matcher
}

func (h *Host) acquireGuard(project string) *sharedGuard { return h.acquirePinned(project, nil) }

// acquirePinned takes nil for the guard that follows the project's settings.
func (h *Host) acquirePinned(project string, rules *Rules) *sharedGuard {
	key, marks := project, h.dirs.Project(project)
	if rules != nil {
		// The person's marks on their .env files are grants.
		key, marks = fmt.Sprintf("%q %q", project, rules.Paths), filepath.Join(marks, "unmarked")
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	g := h.guards[key]
	if g == nil {
		if g = (&sharedGuard{project: project, key: key, dotenv: dotenv.New(marks)}); rules != nil {
			g.pinned = rules.Matcher
		}
		h.guards[key] = g
	}
	g.users++
	return g
}

func (h *Host) releaseGuard(g *sharedGuard) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if g.users--; g.users > 0 {
		return
	}
	if g.idle != nil {
		g.idle.Stop()
	}
	g.idle = time.AfterFunc(guardIdleTime, func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		if g.users == 0 && h.guards[g.key] == g {
			delete(h.guards, g.key)
			go g.close(nil)
		}
	})
}

// open returns the guard under the present settings. The first call walks the project.
func (g *sharedGuard) open(h *Host) (*mounts.Guard, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.pinned != nil {
		return g.use(h, g.pinned)
	}
	rules, err := h.RulesFor(g.project)
	if err == nil && g.guard != nil && rules.Matcher != g.matcher {
		rules, err = g.confirmedRules(h)
	}
	if err != nil {
		return nil, err
	}
	return g.use(h, rules.Matcher)
}

// confirmedRules reads the rules again, once the guard has judged the project's
// file. With one that it had just planted, a command could blind the guard to a folder.
func (g *sharedGuard) confirmedRules(h *Host) (*Rules, error) {
	kept := g.guard.Keeps(config.ProjectFile(g.project))
	rules, err := h.RulesFor(g.project)
	if err != nil || kept {
		return rules, err
	}
	person, err := h.Rules()
	if err == nil && rules.Matcher != person.Matcher {
		err = mounts.ErrStale
	}
	return rules, err
}

// use needs g's lock.
func (g *sharedGuard) use(h *Host, matcher *pathkind.Matcher) (*mounts.Guard, error) {
	if g.matcher == matcher {
		return g.guard, nil
	}
	// New settings may block the project itself.
	_, err := mounts.CheckProject(matcher, g.project)
	switch {
	case err != nil:
	case g.guard == nil:
		g.guard, err = mounts.Open(mounts.Options{Project: g.project, StateDir: h.dirs.Project(g.project), Matcher: matcher, StandIns: g.dotenv})
	default:
		err = g.guard.SetMatcher(matcher)
	}
	if err != nil {
		return nil, err
	}
	g.matcher = matcher
	return g.guard, nil
}

// close leaves the slow part to outliver, if that is not nil. It takes the
// kernel several milliseconds, longer than all the rest of a short command.
func (g *sharedGuard) close(outliver engine.Outliver) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.guard == nil {
		return
	}
	if outliver != nil {
		if watches := g.guard.Linger(); watches != nil {
			_ = outliver.Keep(watches) // failing that, closing is only slow
			watches.Close()
		}
	}
	g.guard.Close()
}

// Guard returns a project's guard, for a look at its paths with no workspace.
// It stays open for guardIdleTime at the least.
func (h *Host) Guard(project string) (*mounts.Guard, error) {
	shared := h.acquireGuard(project)
	defer h.releaseGuard(shared)
	return shared.open(h)
}

// CheckWants returns the error that a command in project would meet for wanting this.
func (h *Host) CheckWants(rules *Rules, project string, wants Wants) error {
	view, err := h.View(rules, project, wants)
	if err != nil {
		return err
	}
	guard, err := h.Guard(project)
	if err == nil {
		_, err = guard.Plan(view.access)
	}
	return err
}

// Recover holds the steering files that a crash left in project. Opening its guard does that.
func (h *Host) Recover(project string) error {
	g := h.acquireGuard(project)
	defer h.releaseGuard(g)
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.guard != nil {
		return nil
	}
	rules, err := h.RulesFor(project)
	if err != nil {
		// The broken file may be the very one that a command left.
		if rules, err = h.Rules(); err != nil {
			return err
		}
	}
	_, err = g.use(h, rules.Matcher)
	return err
}

// Close rests the Host's workspaces, and stops guarding every project. Release
// them first.
func (h *Host) Close(workspaces ...*Workspace) {
	defer h.trust.Close()
	var outliver engine.Outliver
	for _, w := range workspaces {
		defer w.Rest()
		w.mu.Lock()
		if space, can := w.space.(engine.Outliver); can {
			outliver = space
		}
		w.mu.Unlock()
	}
	h.mu.Lock()
	guards := h.guards
	h.guards = map[string]*sharedGuard{}
	h.mu.Unlock()
	for _, g := range guards {
		g.close(outliver)
	}
}
