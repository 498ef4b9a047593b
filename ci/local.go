package ci

import (
	"context"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/orchestrator"
)

// A LocalRunner runs jobs on this machine.
type LocalRunner struct{ o *orchestrator.Orchestrator }

// Local returns the Runner that uses o, which is the process's own or a controller's.
func Local(o *orchestrator.Orchestrator) *LocalRunner { return &LocalRunner{o: o} }

// Run implements Runner.
func (r *LocalRunner) Run(ctx context.Context, job Job) (wire.TaskReport, error) {
	return r.run(ctx, job, nil)
}

func (r *LocalRunner) run(_ context.Context, job Job, _ work) (wire.TaskReport, error) {
	return wire.TaskReport{Name: job.Name, Outcome: wire.OutcomeFailed}, fault.Unavailable.Errorf("koloni ci is not in this version")
}
