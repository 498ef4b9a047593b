package ci

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/orchestrator"
)

// A LocalRunner runs jobs on this machine.
type LocalRunner struct {
	o *orchestrator.Orchestrator
	// Daemons is as in wire.NewWorkspace.
	Daemons map[string]string
}

// Local returns the Runner that uses o, which is the process's own or a controller's.
func Local(o *orchestrator.Orchestrator) *LocalRunner { return &LocalRunner{o: o} }

// NewName returns one for a task that has none.
func NewName() string {
	return "ci-" + time.Now().UTC().Format("20060102-150405-") + strings.ToLower(rand.Text()[:5])
}

// Unfinished returns the report of a task that koloni could not run.
func Unfinished(name string, cause error) wire.TaskReport {
	r := newReport(name)
	r.Reason = cause.Error()
	return r
}

func newReport(name string) wire.TaskReport {
	return wire.TaskReport{Name: name, Outcome: wire.OutcomeFailed, Changed: []string{}, Findings: []wire.Finding{}, Refused: []wire.Refusal{}}
}

// Run implements Runner.
func (r *LocalRunner) Run(ctx context.Context, job Job) (wire.TaskReport, error) {
	return r.follow(ctx, validateWork(job.Task), job, doing(ctx, workOf(job)))
}

// doing is the course of a turn that does its work here.
func doing(ctx context.Context, do work) course {
	return func(t *turn, request orchestrator.NewErrand, report *wire.TaskReport) error {
		return t.conduct(ctx, request, do, report)
	}
}

func workOf(job Job) work {
	if job.Agent != "" {
		return runAgent
	}
	return runProgram
}

// A course gives a turn its errand, takes it to its end, and fills in the report on the way.
type course func(t *turn, request orchestrator.NewErrand, r *wire.TaskReport) error

// follow does what comes before and after any course, which it leaves out for an invalid job.
func (r *LocalRunner) follow(ctx context.Context, invalid error, job Job, take course) (wire.TaskReport, error) {
	began := time.Now()
	job.Name = cmp.Or(job.Name, NewName())
	t, report := &turn{o: r.o, job: job, log: &sharedLog{to: job.Log}}, newReport(job.Name)
	if job.Transcript != "" {
		t.transcript = new(transcript)
	}
	var refused refusals
	complete := func(r *wire.TaskReport) {
		r.Refused, r.DurationS = refused.list(), time.Since(began).Round(time.Millisecond).Seconds()
	}
	if job.Landing != nil {
		t.job.Landing = func(r wire.TaskReport) error {
			complete(&r)
			r.Outcome, r.Branch = wire.OutcomePassed, t.workspace.Branch
			if err := Export(job.Project, job.Transcript, func(w io.Writer) error { return t.transcript.end(w, r) }); err != nil {
				return err
			}
			return job.Landing(r)
		}
	}
	// What lies at these paths may be the checkout's own, and must not pass for a result.
	err := cmp.Or(ClearExports(job.Project, job.Transcript, job.Patch, job.Bundle), invalid, validateRest(job.Task))
	if err == nil {
		err = take(t, orchestrator.NewErrand{
			Task: job.Task, Project: job.Project, Start: job.Start, Uncommitted: job.Uncommitted, BaseNeedsTrust: job.BaseNeedsTrust, Triggered: job.Triggered,
			Daemons: r.Daemons, Hidden: jobsCredentials(os.Environ()), Vet: job.vetSettings, Log: t.log,
			OnAction: func(action wire.Command) { t.transcript.add(entry{Type: "action", Action: &action}) }, OnRefusal: refused.add, OnNotice: t.tell,
		}, &report)
	}
	if t.errand != nil {
		err = masked(t.errand.Mask, err)
		if failure := t.errand.Close(); failure != nil {
			t.tell(fmt.Sprintf("its workspace could not be deleted (%v); koloni gc tries again", failure))
		}
	}
	if err != nil && ctx.Err() != nil {
		err = fault.Unavailable.Errorf("the job was cancelled, and its work was deleted: %w", context.Cause(ctx))
	}
	if err != nil {
		if report.Reason, report.Verified = err.Error(), false; report.Outcome == wire.OutcomePassed {
			report.Outcome = wire.OutcomeFailed
		}
	}
	complete(&report)
	return report, errors.Join(err, Export(job.Project, job.Transcript, func(w io.Writer) error { return t.transcript.end(w, report) }))
}

// masked keeps an error's class.
func masked(hide func(string) string, err error) error {
	if err == nil || hide(err.Error()) == err.Error() {
		return err
	}
	return cmp.Or(fault.ClassOf(err), fault.Unavailable).Errorf("%s", hide(err.Error()))
}

// A sharedLog goes on without a reader that has left.
type sharedLog struct {
	mu sync.Mutex
	to io.Writer
}

func (l *sharedLog) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.to != nil {
		if _, err := l.to.Write(p); err != nil {
			l.to = nil
		}
	}
	return len(p), nil
}
