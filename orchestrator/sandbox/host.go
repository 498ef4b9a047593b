// Package sandbox starts a workspace's commands in containers. It joins the
// image, the project's guard and an engine, and makes sure that no container
// runs with an outdated view of what must be hidden.
package sandbox

import (
	"cmp"
	"os"
	"path/filepath"
	"reflect"
	"sync"
	"time"

	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/internal/hostos"
	"github.com/koloni-dev/koloni/internal/nofollow"
	"github.com/koloni-dev/koloni/internal/visible"
	"github.com/koloni-dev/koloni/mounts"
	"github.com/koloni-dev/koloni/mounts/pathkind"
	"github.com/koloni-dev/koloni/orchestrator/config"
	"github.com/koloni-dev/koloni/orchestrator/engine"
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

// Guard returns a project's guard, for a look at its paths with no workspace.
// It stays open for guardIdleTime at the least.
func (h *Host) Guard(project string) (*mounts.Guard, error) {
	shared := h.acquireGuard(project)
	defer h.releaseGuard(shared)
	return shared.open(h)
}

// nothing is an empty folder that stands in for a project.
func (h *Host) nothing() string { return filepath.Join(nofollow.Trace(h.dirs.State).Target, "nothing") }

func (h *Host) guardOfNothing() (*mounts.Guard, error) {
	if err := os.MkdirAll(h.nothing(), 0o700); err != nil {
		return nil, err
	}
	return h.Guard(h.nothing())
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
