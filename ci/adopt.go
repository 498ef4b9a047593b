package ci

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"slices"
	"sync"

	"golang.org/x/sync/semaphore"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/mask"
	"github.com/koloni-dev/koloni/orchestrator"
	"github.com/koloni-dev/koloni/orchestrator/branches/project"
)

// Of another machine's report, this many entries of each list are kept, and this many characters of each text.
const mostHeard, mostHeardText = 1000, 16 << 10

// mostHeardTokens bounds one JSON value of another machine's, in which the three bytes of an empty entry can take hundreds here.
const mostHeardTokens = 100_000

// DecodeHeard is json.Unmarshal for what another machine wrote.
func DecodeHeard(text []byte, into any) error {
	decoder := json.NewDecoder(bytes.NewReader(text))
	for range mostHeardTokens {
		if _, err := decoder.Token(); errors.Is(err, io.EOF) {
			return json.Unmarshal(text, into)
		} else if err != nil {
			return err
		}
	}
	return errors.New("it has too many entries")
}

// A Remote has RunParcel called on another machine. Nothing that comes back is trusted.
type Remote interface {
	Run(ctx context.Context, parcel Parcel, into Returns) (wire.TaskReport, error)
}

// An AdoptingRunner has its jobs run by a Remote, and judges their work again here. It starts no container.
type AdoptingRunner struct {
	local  *LocalRunner
	remote Remote
	// here bounds the work on this machine, however many turns are away.
	here *semaphore.Weighted

	mu sync.Mutex
	// packed holds each repository's bundle, by its folder, start and base.
	packed map[[3]string]*os.File
}

// Adopting returns the Runner that uses remote. Close it after use.
func Adopting(o *orchestrator.Orchestrator, remote Remote) *AdoptingRunner {
	return &AdoptingRunner{local: Local(o), remote: remote, here: semaphore.NewWeighted(int64(2 * runtime.NumCPU())), packed: map[[3]string]*os.File{}}
}

// Close frees the bundles that were made for the jobs.
func (a *AdoptingRunner) Close() {
	for _, file := range a.packed {
		file.Close()
	}
}

// Run implements Runner.
func (a *AdoptingRunner) Run(ctx context.Context, job Job) (wire.TaskReport, error) {
	return a.local.follow(ctx, validateWork(job.Task), job, func(t *turn, request orchestrator.NewErrand, r *wire.TaskReport) error {
		parcel, secrets, err := a.prepare(ctx, t, request)
		if err != nil {
			return err
		}
		r.Start = t.errand.Start()
		return a.sendAway(ctx, t, parcel, secrets, request.OnRefusal, r)
	})
}

// prepare gives t its errand, and refuses all that it can before another machine is used.
func (a *AdoptingRunner) prepare(ctx context.Context, t *turn, request orchestrator.NewErrand) (parcel Parcel, secrets *mask.Set, err error) {
	if err := a.here.Acquire(ctx, 1); err != nil {
		return parcel, nil, err
	}
	defer a.here.Release(1)
	parcel = Parcel{Outside: t.job.Outside, WantsTranscript: t.transcript != nil}
	if t.errand, err = t.o.PlanErrand(ctx, request); err == nil {
		parcel.Dispatch, secrets, err = t.errand.Dispatch()
	}
	if err == nil && t.job.PullRequest {
		if err = t.errand.OpenEmpty(); err == nil {
			err = t.errand.WillPropose(t.job.PullRequestBase)
		}
	}
	if err == nil {
		parcel.Repository, err = a.pack(ctx, t.errand.Repo(), parcel.Snapshot)
	}
	return parcel, secrets, err
}

func (a *AdoptingRunner) sendAway(ctx context.Context, t *turn, parcel Parcel, secrets *mask.Set, onRefusal func(wire.Refusal), r *wire.TaskReport) error {
	log := mask.NewWriter(t.log, func() *mask.Set { return secrets })
	into, err := NewReturns(log)
	if err != nil {
		return err
	}
	defer into.Close()
	into.Tell = func(text string) { t.tell(secrets.Text(text)) }
	heard, err := a.remote.Run(ctx, parcel, into)
	_ = log.Close() // a sharedLog takes all
	// Even a cancelled job has its transcript.
	_ = a.here.Acquire(context.WithoutCancel(ctx), 1) // only a context's end fails it
	defer a.here.Release(1)
	t.adoptTranscript(Written(into.Transcript), secrets)
	heard = shortened(heard, secrets.Text)
	r.ExitCode, r.Commands = heard.ExitCode, heard.Commands
	for _, refusal := range heard.Refused {
		onRefusal(refusal)
	}
	if err = cmp.Or(err, ctx.Err()); err != nil {
		return masked(secrets.Text, err)
	}
	if done := len(heard.Checks); heard.Outcome == wire.OutcomePassed && done != len(parcel.AllChecks) {
		heard.Outcome, heard.Reason = wire.OutcomeFailed, fmt.Sprintf("only %d of %d checks are said to have run", done, len(parcel.AllChecks))
	}
	return t.adopt(ctx, heard, Written(into.Bundle), r)
}

// pack makes a bundle only once for all the jobs of a batch.
func (a *AdoptingRunner) pack(ctx context.Context, repo project.Repo, s project.Snapshot) (*io.SectionReader, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	key := [3]string{s.Top, s.Start, s.Base}
	if a.packed[key] == nil {
		file, err := ScratchFile()
		if err != nil {
			return nil, err
		}
		if err := repo.WriteBundle(ctx, file, s); err != nil {
			file.Close()
			return nil, err
		}
		a.packed[key] = file
	}
	return Written(a.packed[key]), nil
}

// adopt is conduct for a turn that has ended elsewhere. What was heard can stop its work, and cannot pass it.
func (t *turn) adopt(ctx context.Context, heard wire.TaskReport, bundle *io.SectionReader, r *wire.TaskReport) error {
	for i := range heard.Findings {
		f := &heard.Findings[i]
		if f.Accepted = false; f.Severity != wire.SeverityAsk && f.Severity != wire.SeverityAccept {
			f.Severity = wire.SeverityBlocked
		}
	}
	var failure string
	if heard.Outcome != wire.OutcomePassed || bundle.Size() == 0 {
		failure = cmp.Or(heard.Reason, "no work came back")
	}
	if bundle.Size() == 0 {
		if r.Reason = failure; len(heard.Findings) > 0 {
			r.Outcome, r.Findings = wire.OutcomeBlocked, heard.Findings
		}
		if t.job.Patch != "" {
			t.tell("there is no patch, since " + orchestrator.ErrMayHoldSecret.Error())
		}
		return nil
	}
	sent := slices.DeleteFunc(heard.Findings, func(f wire.Finding) bool { return f.Rule != "canary" })
	if err := t.errand.OpenEmpty(); err != nil {
		return err
	} else if err := t.errand.Adopt(bundle, orchestrator.Hearsay{Checks: heard.Checks, Findings: sent}); err != nil {
		return err
	}
	t.workspace = t.errand.Workspace()
	return t.conclude(ctx, failure, nil, r)
}

// adoptTranscript keeps the entries up to one that cannot be read, but for the report, which is this machine's to give.
func (t *turn) adoptTranscript(lines io.Reader, secrets *mask.Set) {
	scanner := bufio.NewScanner(lines)
	for scanner.Buffer(nil, mostTranscriptBytes); t.transcript != nil && t.transcript.leftOut == 0 && scanner.Scan(); {
		var e entry
		if DecodeHeard(scanner.Bytes(), &e) != nil {
			return
		}
		if e.Report == nil && e.Type != "report" {
			t.transcript.add(withTexts(e, secrets.Text))
		} else {
			t.transcript.leftOut = max(e.LeftOut, 0)
		}
	}
}

// shortened is what is kept of another machine's report.
func shortened(r wire.TaskReport, hide func(string) string) wire.TaskReport {
	r.Checks, r.Findings, r.Refused, r.Changed = first(r.Checks), first(r.Findings), first(r.Refused), nil
	return withTexts(r, func(text string) string { return fmt.Sprintf("%.*s", mostHeardText, hide(text)) })
}

func first[T any](list []T) []T { return list[:min(len(list), mostHeard)] }

// withTexts returns a copy of value in which each string has been changed. If that is no longer a T, it is empty.
func withTexts[T any](value T, change func(string) string) (changed T) {
	var walk func(any) any
	walk = func(node any) any {
		switch node := node.(type) {
		case string:
			return change(node)
		case []any:
			for i := range node {
				node[i] = walk(node[i])
			}
		case map[string]any:
			for key := range node {
				node[key] = walk(node[key])
			}
		}
		return node
	}
	var tree any
	text, _ := json.Marshal(value) // it came from JSON
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	_ = decoder.Decode(&tree)
	if text, _ = json.Marshal(walk(tree)); json.Unmarshal(text, &changed) != nil {
		return *new(T)
	}
	return changed
}
