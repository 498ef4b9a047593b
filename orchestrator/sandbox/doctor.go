package sandbox

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/koloni-dev/koloni/internal/hostos"
	"github.com/koloni-dev/koloni/orchestrator/engine"
)

// A Diagnosis holds what went wrong, if anything, with each thing that was tried.
type Diagnosis struct{ Container, CopyOnWrite error }

// Diagnose runs a command in an empty project of its own, and leaves nothing behind.
func (h *Host) Diagnose(ctx context.Context, e engine.Engine, rules *Rules, wants Wants) (found Diagnosis) {
	project, err := os.MkdirTemp("", "koloni-doctor-")
	if err == nil {
		defer os.Remove(project)
		project, err = filepath.EvalSymlinks(project)
	}
	if err != nil {
		return Diagnosis{Container: fmt.Errorf("make a folder to try: %w", err)}
	}
	apart := NewHost(h.dirs, e, 0)
	apart.current = rules
	w := apart.Workspace(project, filepath.Join(h.dirs.Project(project), "workspace"))
	defer func() {
		apart.Close(w)
		_ = removeTree(h.dirs.Project(project)) // it holds nothing of value
	}()
	if hostos.IsMac() {
		bare, err := apart.Bare(project, w.dir)
		if err != nil {
			return Diagnosis{Container: err}
		}
		w = bare
	}
	if found.Container = w.tryShell(ctx, rules, wants); found.Container == nil {
		_, found.CopyOnWrite = w.space.CopyOnWrite(ctx, project)
	}
	return found
}

func (w *Workspace) tryShell(ctx context.Context, rules *Rules, wants Wants) error {
	view, err := w.host.View(rules, w.project, wants)
	if err != nil {
		return err
	}
	if err := view.CheckShell(); err != nil {
		return err
	}
	process, err := w.Start(ctx, Launch{View: view, Describe: func(bool) engine.Process {
		return engine.Process{Args: []string{view.Shell, "-c", "true"}, Env: view.Env, Cwd: w.project}
	}})
	if err != nil {
		return err
	}
	outcome, err := process.Wait()
	if err == nil && outcome.Code != 0 {
		return fmt.Errorf("%s -c true ended with status %d", view.Shell, outcome.Code)
	}
	return err
}
