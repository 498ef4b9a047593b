package triggers

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/ci"
	"github.com/koloni-dev/koloni/orchestrator/config"
)

const testKey = "made-up-signing-key"

// A fixture is a Manager with a Host and a Runner that only take notes.
type fixture struct {
	*Manager
	t       *testing.T
	dirs    config.Dirs
	project string
	source  *config.Source
	// slept is how far the wall clock is ahead of the timers.
	slept atomic.Int64
	// Each run lasts until it is sent its report.
	reports chan wire.TaskReport

	notes     sync.Mutex
	jobs      []ci.Job
	delivered map[string]bool
	cards     []*filedCard
}

type filedCard struct {
	wire.Card
	ctx     context.Context
	putAway context.CancelFunc
}

// newFixture starts with a trigger named a, if it is given any lines for it.
func newFixture(t *testing.T, lines string) *fixture {
	project, err := filepath.EvalSymlinks(t.TempDir())
	must(t, err)
	f := &fixture{t: t, project: project, reports: make(chan wire.TaskReport), delivered: map[string]bool{}}
	f.dirs = config.Dirs{Config: project + "/home", State: project + "/home/state", Cache: project + "/home/cache"}
	f.source = config.NewSource(f.dirs)
	f.configure(lines)
	f.restart()
	t.Cleanup(func() { f.Close() })
	return f
}

func (f *fixture) restart() {
	if f.Manager != nil {
		f.Close()
	}
	f.Manager = start(f, f, slog.New(slog.NewTextHandler(f.t.Output(), nil)), func() time.Time { return time.Now().Add(time.Duration(f.slept.Load())).Round(0) })
}

func (f *fixture) configure(lines string) {
	if lines != "" {
		lines = fmt.Sprintf("[triggers.a]\nproject = %q\nprogram = 'work'\n%s", f.project, lines)
	}
	f.write("home/new.toml", lines)
	must(f.t, os.Rename(f.project+"/home/new.toml", f.dirs.File()))
}

func (f *fixture) write(name, content string) {
	path := filepath.Join(f.project, name)
	must(f.t, os.MkdirAll(filepath.Dir(path), 0o755))
	must(f.t, os.WriteFile(path, []byte(content), 0o644))
}

func (f *fixture) Dirs() config.Dirs        { return f.dirs }
func (f *fixture) Settings() *config.Source { return f.source }

func (f *fixture) Project(dir string) (string, error) { return filepath.EvalSymlinks(dir) }

func (f *fixture) Secret(_ context.Context, s config.Secret) (string, error) {
	return map[string]string{"KEY": testKey, "SHORT": "short"}[s.Variable], nil
}

func (f *fixture) WasDelivered(trigger, digest string) (bool, error) {
	f.notes.Lock()
	defer f.notes.Unlock()
	return f.delivered[trigger+digest], nil
}

func (f *fixture) NoteDelivery(trigger, digest string) error {
	f.notes.Lock()
	defer f.notes.Unlock()
	f.delivered[trigger+digest] = true
	return nil
}

func (f *fixture) Notify(ctx context.Context, card wire.Card) (<-chan struct{}, error) {
	f.notes.Lock()
	defer f.notes.Unlock()
	filed := &filedCard{Card: card}
	filed.ctx, filed.putAway = context.WithCancel(ctx)
	f.cards = append(f.cards, filed)
	return filed.ctx.Done(), nil
}

func (f *fixture) Run(ctx context.Context, job ci.Job) (wire.TaskReport, error) {
	f.notes.Lock()
	f.jobs = append(f.jobs, job)
	f.notes.Unlock()
	select {
	case report := <-f.reports:
		report.Name = job.Name
		return report, nil
	case <-ctx.Done():
		return ci.Unfinished(job.Name, context.Cause(ctx)), context.Cause(ctx)
	}
}

func (f *fixture) pass() { f.reports <- wire.TaskReport{Outcome: wire.OutcomePassed} }

func (f *fixture) started() []ci.Job {
	f.notes.Lock()
	defer f.notes.Unlock()
	return slices.Clone(f.jobs)
}

func (f *fixture) unread() []*filedCard {
	f.notes.Lock()
	defer f.notes.Unlock()
	return slices.DeleteFunc(slices.Clone(f.cards), func(c *filedCard) bool { return c.ctx.Err() != nil })
}

func (f *fixture) state() wire.Trigger {
	list, err := f.Triggers(f.t.Context())
	must(f.t, err)
	return list[0]
}

func signed(key, body string) http.Header {
	mac := hmac.New(sha256.New, []byte(key))
	mac.Write([]byte(body))
	return http.Header{"X-Hub-Signature-256": {fmt.Sprintf("sha256=%x", mac.Sum(nil))}}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
