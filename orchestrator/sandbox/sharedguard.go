package sandbox

import (
	"fmt"
	"path/filepath"
	"sync"
	"time"

	"github.com/koloni-dev/koloni/mounts"
	"github.com/koloni-dev/koloni/mounts/pathkind"
	"github.com/koloni-dev/koloni/orchestrator/config"
	"github.com/koloni-dev/koloni/orchestrator/engine"
	"github.com/koloni-dev/koloni/orchestrator/secrets/dotenv"
)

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
	var err error
	if g.project != h.nothing() {
		_, err = mounts.CheckProject(matcher, g.project)
	}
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
