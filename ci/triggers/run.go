package triggers

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/ci"
	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/orchestrator/config"
)

// perform does a run by the settings as they are now, fills in its result, and returns its project.
func (m *Manager) perform(ctx context.Context, t *trigger, r *run) (project string) {
	var c config.Trigger
	m.mu.Lock()
	err := cmp.Or(m.refreshLocked(), context.Cause(ctx))
	if t.armed == nil {
		err = errRemoved
	} else if c = t.armed.Trigger; r.delivery != nil && c.Webhook == nil {
		err = errNoWebhook
	}
	m.mu.Unlock()

	shelf, now := m.shelf(t.name), m.now()
	stamp, shelfErr := shelf.add(now)
	name, result := t.name+"-"+stamp, &r.result
	*result = wire.TriggerRun{Trigger: t.name, Cause: r.cause, StartedAt: now.UTC(), Folder: filepath.Join(string(shelf), stamp)}
	// This is what stays if the controller is killed.
	result.Report = ci.Unfinished(name, fmt.Errorf("the controller died during this run; start it again with koloni triggers run %s", t.name))
	if err = cmp.Or(err, shelfErr, save(*result)); err != nil {
		result.Report = ci.Unfinished(name, fmt.Errorf("it never started: %w", err))
	} else if job, err := m.job(ctx, c, r, name); err != nil {
		result.Report = ci.Unfinished(name, fmt.Errorf("it never started: %w", err))
	} else if result.Report, err = m.runner.Run(ctx, job); err != nil {
		result.Report.Reason = cmp.Or(result.Report.Reason, err.Error())
	}
	if err := cmp.Or(save(*result), shelf.prune(stamp)); err != nil {
		m.log.Error("cannot keep the run "+name, "error", err)
	}
	if project, err := m.host.Project(c.Project); err == nil {
		return project
	}
	return c.Project
}

// job has what the trigger lists, and nothing else.
func (m *Manager) job(ctx context.Context, c config.Trigger, r *run, name string) (job ci.Job, err error) {
	job = ci.Job{Task: c.Task, Project: c.Project, Uncommitted: c.Paths != nil, NoEmptyBranch: true, BaseNeedsTrust: true, Triggered: true}
	job.Name, job.Env = name, map[string]string{}
	job.Transcript, job.Patch = filepath.Join(r.result.Folder, "transcript.jsonl"), filepath.Join(r.result.Folder, "changes.patch")
	config.AddVariables(job.Env, c.Env, os.LookupEnv)
	for _, s := range c.Secrets {
		value, err := m.host.Secret(ctx, s)
		if err != nil {
			return job, err
		}
		job.Secrets = append(job.Secrets, wire.Secret{Name: s.Name, Host: s.Host, Value: value})
	}
	if err := m.giveModel(&job); err != nil {
		return job, err
	}
	switch {
	case r.delivery != nil:
		job.Outside = &ci.Outside{Source: fmt.Sprintf("%s to the webhook %s", r.cause, c.Name), Text: r.delivery.body}
		// Only now, so that one which never started can be sent again.
		err = m.host.NoteDelivery(c.Name, r.delivery.digest)
	case r.changed != nil:
		job.Outside = &ci.Outside{Source: "the names of the files that changed", Text: r.changed.String()}
	}
	return job, err
}

// giveModel gives an agent that has no key the one in the controller's variables, or from the settings.
func (m *Manager) giveModel(job *ci.Job) error {
	if model := job.Model; job.Agent == "" || len(model.Secrets)+len(model.Send)+len(model.Service) > 0 {
		return nil
	}
	settings, err := m.host.Settings().Current()
	if err == nil {
		job.Model, err = ci.ModelGrants(job.Agent, os.Environ(), settings.Secrets...)
	}
	return err
}

// RunTask runs a task of the person's, which stops if ctx ends.
func (m *Manager) RunTask(ctx context.Context, task wire.NewTask) (wire.TaskReport, error) {
	for _, path := range []string{task.Project, task.Transcript, task.Patch, task.Bundle} {
		if path != "" && !filepath.IsAbs(path) {
			return wire.TaskReport{}, fault.Invalid.Errorf("%.200q is not an absolute path; give it in full", path)
		}
	}
	job := ci.Job{Task: task.Task, Project: task.Project, Start: task.Start}
	job.Exports = ci.Exports{Transcript: task.Transcript, Patch: task.Patch, Bundle: task.Bundle, PullRequest: task.PullRequest, PullRequestBase: task.PullRequestBase}
	if err := m.giveModel(&job); err != nil {
		return wire.TaskReport{}, err
	}
	m.mu.Lock()
	err := m.refreshLocked()
	if err == nil {
		m.work.Add(1)
		defer m.work.Done()
	}
	if m.mu.Unlock(); err != nil {
		return wire.TaskReport{}, err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(m.ctx, func() { cancel(errShutDown) })()
	return m.runner.Run(ctx, job)
}
