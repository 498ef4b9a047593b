package orchestrator

import (
	"cmp"
	"os"
	"path/filepath"
	"sync"

	"github.com/koloni-dev/koloni/internal/nofollow"
	"github.com/koloni-dev/koloni/mounts"
	"github.com/koloni-dev/koloni/mounts/pathkind"
	"github.com/koloni-dev/koloni/orchestrator/cards/approvers"
	"github.com/koloni-dev/koloni/orchestrator/config"
	"github.com/koloni-dev/koloni/orchestrator/hooks"
)

// maxHooks is how many hooks one workspace may have running.
const maxHooks = 8

// programs are the person's own, which koloni runs on the host: hooks and approvers.
type programs struct {
	runner func() (hooks.Runner, error)
	// newEnoughGits holds the paths of those whose version has been checked.
	newEnoughGits sync.Map

	mu sync.Mutex
	// written holds the folders that commands can write, or could once.
	written   map[string]bool
	settings  config.Approvers
	approvers []approvers.Approver
}

func (o *Orchestrator) newRunner() (hooks.Runner, error) {
	record, err := o.record()
	if err != nil {
		return hooks.Runner{}, err
	}
	written, err := record.Written()
	if err != nil {
		return hooks.Runner{}, err
	}
	if here, err := mounts.FindProject(".", os.Getenv("HOME")); err == nil {
		o.distrust(here)
	}
	o.programs.noteWritable(append(written, o.workspacesDir())...)
	dir := filepath.Join(o.dirs.State, "hooks")
	return hooks.Runner{Dir: dir, AgentsWrite: o.programs.agentsWrite}, os.MkdirAll(dir, 0o700)
}

// distrust is for the folder that the person is in. If that can be a project, it may be a stranger's, or an agent may have worked there.
func (o *Orchestrator) distrust(dir string) {
	if project, err := o.resolveProject(dir); err == nil {
		o.programs.noteWritable(project)
	}
}

func (p *programs) noteWritable(paths ...string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, path := range paths {
		p.written[path] = true
	}
}

// noteGranted remembers, also across restarts, paths that commands may write.
func (o *Orchestrator) noteGranted(paths []string) error {
	for _, path := range paths {
		record, err := o.record()
		if err != nil {
			return err
		}
		target := placeOf(path)
		if err := record.NoteWritten(target); err != nil {
			return err
		}
		o.programs.noteWritable(target)
	}
	return nil
}

// placeOf returns where a write to a granted path lands.
func placeOf(path string) string { return cmp.Or(nofollow.Trace(path).Target, path) }

func (p *programs) agentsWrite(path string) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	for dir := range p.written {
		if pathkind.Within(path, dir) {
			return true
		}
	}
	return false
}

// find returns the path of a program on the PATH that no agent can have written.
func (p *programs) find(name string) (string, error) {
	runner, err := p.runner()
	if err != nil {
		return "", err
	}
	path, _, err := runner.Find(name)
	return path, err
}

// approversFor returns the same ones until their settings change, since they
// share connections between cards.
func (p *programs) approversFor(settings config.Approvers) ([]approvers.Approver, error) {
	if settings == (config.Approvers{}) {
		return nil, nil
	}
	runner, err := p.runner()
	if err != nil {
		return nil, err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.settings != settings {
		p.settings, p.approvers = settings, approvers.New(settings, runner)
	}
	return p.approvers, nil
}

// withHooks calls use once there is room for another hook, or ended is closed.
func (p *programs) withHooks(w *workspace, ended <-chan struct{}, use func(hooks.Runner)) error {
	runner, err := p.runner()
	if err != nil {
		return err
	}
	select {
	case w.hookSlots <- struct{}{}:
		defer func() { <-w.hookSlots }()
	case <-ended:
	}
	use(runner)
	return nil
}
