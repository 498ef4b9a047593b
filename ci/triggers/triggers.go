// Package triggers starts a controller's unattended turns: on a schedule, when
// files change, for a signed webhook, and when the person asks.
package triggers

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/ci"
	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/orchestrator/config"
)

// tick is how often the settings and the clock are looked at. For the settings that is one system call.
const tick = 5 * time.Second

var (
	errShutDown = fault.Unavailable.Errorf("the controller was shut down; start it again with koloni up")
	errRemoved  = fault.Conflict.Errorf("the trigger was taken out of the settings")
	// A stranger's text must not get what a trigger of another kind lists.
	errNoWebhook = fault.Conflict.Errorf("the trigger stopped being a webhook while this delivery waited")
)

// A Host is what triggers need of the controller. An orchestrator.TriggerHost is one.
type Host interface {
	Dirs() config.Dirs
	Settings() *config.Source
	Project(dir string) (string, error)
	Secret(context.Context, config.Secret) (string, error)
	WasDelivered(trigger, digest string) (bool, error)
	NoteDelivery(trigger, digest string) error
	Notify(context.Context, wire.Card) (gone <-chan struct{}, err error)
}

// A Manager keeps the triggers in step with the person's settings. It is safe for concurrent use.
type Manager struct {
	host   Host
	runner ci.Runner
	log    *slog.Logger
	// now is the wall clock, which also runs while the machine sleeps.
	now  func() time.Time
	ctx  context.Context
	stop context.CancelCauseFunc
	work sync.WaitGroup

	// mu is also for all that the triggers hold.
	mu       sync.Mutex
	settings *config.Settings
	triggers map[string]*trigger
}

// A trigger is all that goes with one name. It outlasts changes to the settings, so that its runs never overlap.
type trigger struct {
	name string
	// armed is nil while the settings lack it.
	armed            *armed
	running, waiting *run
	last             *wire.TriggerRun
	notices          map[string]*notice // by topic
}

// armed is one version of a trigger's settings, at work.
type armed struct {
	config.Trigger
	disarm context.CancelFunc
	// ready is closed once it would notice its cause, or has a problem.
	ready    chan struct{}
	setReady func()
	problem  string
	next     time.Time
	key      string
}

// Start arms the triggers in the settings, and follows their changes.
func Start(host Host, runner ci.Runner, log *slog.Logger) *Manager {
	return start(host, runner, log, func() time.Time { return time.Now().Round(0) })
}

func start(host Host, runner ci.Runner, log *slog.Logger, now func() time.Time) *Manager {
	m := &Manager{host: host, runner: runner, log: log, now: now, triggers: map[string]*trigger{}}
	m.ctx, m.stop = context.WithCancelCause(context.Background())
	m.work.Go(m.followSettings)
	return m
}

// Close stops every run, and waits until each has cleared up.
func (m *Manager) Close() {
	m.mu.Lock()
	m.stop(errShutDown)
	m.mu.Unlock()
	m.work.Wait()
}

// refreshLocked takes up the settings. While they are broken the triggers stay as they were, and none runs.
// It succeeds only before Close, so whoever holds the lock may then add to m.work.
func (m *Manager) refreshLocked() error {
	if m.ctx.Err() != nil {
		return errShutDown
	}
	settings, err := m.host.Settings().Current()
	if err != nil || settings == m.settings {
		return err
	}
	m.settings = settings
	for _, t := range m.triggers {
		if t.armed != nil && !slices.ContainsFunc(settings.Triggers, func(c config.Trigger) bool { return c.Name == t.name }) {
			t.armed.disarm()
			if t.armed = nil; t.running != nil {
				t.running.cancel(errRemoved)
			}
		}
	}
	for _, c := range settings.Triggers {
		m.arm(c)
	}
	return nil
}

func (m *Manager) followSettings() {
	for told := ""; m.ctx.Err() == nil; sleep(m.ctx, tick) {
		m.mu.Lock()
		err, hasSome := m.refreshLocked(), len(m.triggers) > 0
		if m.mu.Unlock(); err == nil {
			told = ""
		} else if hasSome && err.Error() != told && m.ctx.Err() == nil {
			told = err.Error()
			m.log.Error("no trigger runs until the settings are mended", "error", err)
		}
	}
}

// arm leaves an unchanged trigger alone, but for a webhook that got no key. It needs the lock.
func (m *Manager) arm(c config.Trigger) {
	t := m.triggers[c.Name]
	if t == nil {
		t = &trigger{name: c.Name, last: m.shelf(c.Name).last(), notices: map[string]*notice{}}
		m.triggers[c.Name] = t
	}
	if old := t.armed; old != nil && old.Written == c.Written && (c.Webhook == nil || old.problem == "") {
		return
	} else if old != nil {
		old.disarm()
	}
	ctx, disarm := context.WithCancel(m.ctx)
	a := &armed{Trigger: c, disarm: disarm, ready: make(chan struct{})}
	a.setReady, t.armed = sync.OnceFunc(func() { close(a.ready) }), a
	m.work.Go(func() {
		defer a.setReady()
		switch {
		case c.Schedule != nil:
			m.followSchedule(ctx, t, a)
		case c.Webhook != nil:
			m.fetchKey(ctx, t, a)
		default:
			m.followFiles(ctx, t, a)
		}
	})
}

// setProblem says why nothing sets a trigger off, or with nil that it works. ctx is the one that it was armed with.
func (m *Manager) setProblem(ctx context.Context, t *trigger, a *armed, problem error) {
	defer a.setReady()
	m.mu.Lock()
	defer m.mu.Unlock()
	switch {
	case ctx.Err() != nil:
	case problem == nil:
		a.problem = ""
		t.withdraw(topicProblem, errors.New("the trigger works again"))
	case problem.Error() != a.problem:
		a.problem = problem.Error()
		m.tellProblem(t, a)
	}
}

// Triggers lists those in the settings, by name. It waits for any that are still being armed.
func (m *Manager) Triggers(ctx context.Context) (list []wire.Trigger, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if err := m.refreshLocked(); err != nil {
		return nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(m.triggers)) {
		t := m.triggers[name]
		if a := t.armed; a != nil {
			m.await(ctx, a)
			list = append(list, t.describe(a))
		}
	}
	return list, ctx.Err()
}

// await gives up the lock until a is ready, or ctx ends.
func (m *Manager) await(ctx context.Context, a *armed) {
	m.mu.Unlock()
	defer m.mu.Lock()
	select {
	case <-a.ready:
	case <-ctx.Done():
	}
}

func (t *trigger) describe(a *armed) wire.Trigger {
	d := wire.Trigger{Name: t.name, Project: a.Project, Next: a.next, Problem: a.problem, Running: t.running != nil, Waiting: t.waiting != nil, Last: t.last}
	switch {
	case a.Schedule != nil:
		if d.Kind, d.When = wire.TriggerSchedule, a.Schedule.Text; a.Schedule.Zone != time.Local {
			d.When += " in " + a.Schedule.Zone.String()
		}
	case a.Webhook != nil:
		d.Kind, d.When = wire.TriggerWebhook, "/v1/triggers/"+t.name+"/deliveries"
	default:
		d.Kind, d.When = wire.TriggerPaths, strings.Join(a.Paths, " ")
	}
	return d
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}
