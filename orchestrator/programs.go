package orchestrator

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/koloni-dev/koloni/mounts/pathkind"
	"github.com/koloni-dev/koloni/orchestrator/cards/approvers"
	"github.com/koloni-dev/koloni/orchestrator/config"
	"github.com/koloni-dev/koloni/orchestrator/hooks"
)

// maxHooks is how many hooks may run at once.
const maxHooks = 16

// programs are the person's own, which koloni runs on the host: hooks and approvers.
type programs struct {
	slots  chan struct{}
	runner func() (hooks.Runner, error)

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
	projects, err := record.Projects()
	if err != nil {
		return hooks.Runner{}, err
	}
	o.programs.noteWritable(append(projects, o.workspacesDir())...)
	dir := filepath.Join(o.dirs.State, "hooks")
	return hooks.Runner{Dir: dir, AgentsWrite: o.programs.agentsWrite}, os.MkdirAll(dir, 0o700)
}

func (p *programs) noteWritable(paths ...string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, path := range paths {
		p.written[path] = true
	}
}

// noteGranted is noteWritable for paths that may have links in them.
func (p *programs) noteGranted(paths []string) {
	for _, path := range paths {
		resolved, err := filepath.EvalSymlinks(path)
		if p.noteWritable(path); err == nil {
			p.noteWritable(resolved)
		}
	}
}

func (p *programs) agentsWrite(path string) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.ContainsFunc(slices.Collect(maps.Keys(p.written)), func(dir string) bool { return pathkind.Within(path, dir) })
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
func (p *programs) withHooks(ended <-chan struct{}, use func(hooks.Runner)) error {
	runner, err := p.runner()
	if err != nil {
		return err
	}
	select {
	case p.slots <- struct{}{}:
		defer func() { <-p.slots }()
	case <-ended:
	}
	use(runner)
	return nil
}
