// Package batch runs a file of tasks, some at once, and takes up where an earlier run stopped.
package batch

import (
	"context"
	"fmt"
	"io"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/ci"
	"github.com/koloni-dev/koloni/ci/report"
	"github.com/koloni-dev/koloni/orchestrator/branches/project"
)

// MaxParallel is the most tasks that run at once.
const MaxParallel = 10_000

// Options describe a batch.
type Options struct {
	// File has a task on each line, and Folder gets their reports.
	File, Folder string
	Repository   project.Repo
	// Defaults lie under each line. Their name, if any, goes before each task's.
	Defaults ci.Job
	// These find what a line only names: a prompt, a secret's value, and an agent's Task.Model.
	ReadPrompt func(path string) (string, error)
	Lend       func(wire.Secret) (wire.Secret, error)
	Model      func(agent string) (wire.Grants, error)
	// Progress gets lines for a person.
	Progress io.Writer
}

// A Batch is a checked file of tasks, with the lock on its folder.
type Batch struct {
	Options
	list   *list
	folder folder
	unlock func()
	log    io.Writer
	start  string
	// done has the lines that earlier runs finished.
	done   map[int]bool
	packer packer

	mu     sync.Mutex
	totals report.Totals
}

// Open checks every line, and what earlier runs have left. It starts no task.
func Open(ctx context.Context, o Options) (_ *Batch, err error) {
	b := &Batch{Options: o, folder: folder(o.Folder), unlock: func() {}, log: report.Log(o.Progress), done: map[int]bool{}}
	if b.list, err = readList(o); err != nil {
		return nil, err
	}
	for _, step := range []func(context.Context) error{b.checkFolder, b.lockFolder, b.pinStart, b.resume} {
		if err := step(ctx); err != nil {
			b.Close()
			return nil, err
		}
	}
	return b, nil
}

// Close gives up the folder.
func (b *Batch) Close() {
	b.unlock()
	b.list.spool.Close()
}

// Result counts a batch's tasks, with those of earlier runs.
type Result struct {
	report.Totals
	// Tasks is above the totals' sum after an interruption.
	Tasks int `json:"tasks"`
	// Earlier were finished by earlier runs.
	Earlier int    `json:"earlier"`
	Start   string `json:"start"`
}

// Run runs the tasks that are left, up to parallel at once. An error is for an interruption, or a report that could not be written.
func (b *Batch) Run(ctx context.Context, runner ci.Runner, parallel int) (Result, error) {
	if left := b.list.count - len(b.done); len(b.done) > 0 {
		b.say("earlier runs finished %d of %d tasks, and %d are left", len(b.done), b.list.count, left)
	}
	group, running := errgroup.WithContext(ctx)
	group.SetLimit(parallel)
	for next, err := range b.list.items() {
		if running.Err() != nil {
			break
		}
		if err != nil {
			group.Go(func() error { return err })
		} else if !b.done[next.Line] {
			group.Go(func() error { return b.runTask(running, runner, next) })
		}
	}
	err := group.Wait()
	if err == nil && b.totals.All() < b.list.count {
		err = context.Cause(ctx)
	}
	return Result{Totals: b.totals, Tasks: b.list.count, Earlier: len(b.done), Start: b.start}, err
}

func (b *Batch) runTask(ctx context.Context, runner ci.Runner, next item) (err error) {
	if ctx.Err() != nil { // It ended while this waited for its place.
		return nil //nolint:nilerr // Run tells of the interruption.
	}
	job := b.Defaults
	if job.Task, err = b.list.whole(next.Task); err != nil {
		return err
	}
	job.Start, job.Transcript, job.Patch = b.start, b.folder.of(job.Name, transcriptFile), b.folder.of(job.Name, patchFile)
	if err := b.folder.clear(job.Name); err != nil {
		return err
	}
	recordOf := func(r wire.TaskReport, finished bool) record {
		r.Name = job.Name
		return record{r, b.digestOf(next), finished}
	}
	job.Landing = func(r wire.TaskReport) error { return b.folder.write(landingFile, recordOf(r, false)) }
	r, runErr := runner.Run(ctx, job)
	if runErr != nil && ctx.Err() != nil {
		return nil //nolint:nilerr // With no report, the next run does it again.
	}
	if runErr != nil && r.Reason == "" {
		r.Reason = runErr.Error()
	}
	if runErr != nil && r.Outcome == wire.OutcomePassed {
		r.Outcome = wire.OutcomeFailed
	}
	if err := b.folder.finish(recordOf(r, runErr == nil)); err != nil {
		return fmt.Errorf("cannot write the report of %s: %w", job.Name, err)
	}
	b.count(r)
	if r.Outcome == wire.OutcomePassed {
		if err := b.packer.add(ctx, b.Repository, b.start, r.Commit); err != nil && ctx.Err() == nil {
			b.say("the new objects stay loose, which is only slower: %v", err)
		}
	}
	return nil
}

func (b *Batch) count(r wire.TaskReport) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.totals.Add(r.Outcome)
	_ = report.Progress(b.log, b.totals.All(), b.list.count, r) // The work goes on if nobody reads.
}

// Reports yields the reports that the file's tasks have, one at a time from the folder.
func (b *Batch) Reports(yield func(wire.TaskReport) bool) {
	for next, err := range b.list.items() {
		var r record
		if err == nil {
			_, err = load(b.folder.of(next.Task.Name, reportFile), &r)
		}
		if err != nil {
			b.say("%v", err)
		} else if r.Digest == b.digestOf(next) && !yield(r.TaskReport) {
			return
		}
	}
}

func (b *Batch) say(format string, args ...any) {
	fmt.Fprintf(b.log, "koloni: "+format+"\n", args...)
}
