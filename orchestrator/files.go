package orchestrator

import (
	"context"
	"errors"
	"sync"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/mounts"
	"github.com/koloni-dev/koloni/orchestrator/files"
	"github.com/koloni-dev/koloni/orchestrator/policy"
	"github.com/koloni-dev/koloni/orchestrator/sandbox"
)

// ReadFile gives a file's content. Like the other file actions, it waits for its card if it takes one.
func (o *Orchestrator) ReadFile(ctx context.Context, caller Caller, r wire.ReadFile) (wire.FileResult[wire.FileContent], error) {
	return doFile(ctx, o, caller, wire.Action{Action: wire.ActionRead, Path: r.Path}, r, files.Workspace.Read)
}

// WriteFile makes or replaces a file.
func (o *Orchestrator) WriteFile(ctx context.Context, caller Caller, r wire.WriteFile) (wire.FileResult[wire.FileChange], error) {
	return doFile(ctx, o, caller, wire.Action{Action: wire.ActionWrite, Path: r.Path}, r, files.Workspace.Write)
}

// EditFile replaces text in a file.
func (o *Orchestrator) EditFile(ctx context.Context, caller Caller, r wire.EditFile) (wire.FileResult[wire.FileChange], error) {
	return doFile(ctx, o, caller, wire.Action{Action: wire.ActionEdit, Path: r.Path}, r, files.Workspace.Edit)
}

// GlobFiles finds files by their paths.
func (o *Orchestrator) GlobFiles(ctx context.Context, caller Caller, r wire.GlobFiles) (wire.FileResult[wire.FilePaths], error) {
	return doFile(ctx, o, caller, wire.Action{Action: wire.ActionGlob, Path: r.Path, Pattern: r.Pattern}, r, files.Workspace.Glob)
}

// SearchFiles finds lines in files.
func (o *Orchestrator) SearchFiles(ctx context.Context, caller Caller, r wire.SearchFiles) (wire.FileResult[wire.FileMatches], error) {
	return doFile(ctx, o, caller, wire.Action{Action: wire.ActionSearch, Path: r.Path, Pattern: r.Pattern}, r, files.Workspace.Search)
}

// ListFiles gives the names in a folder.
func (o *Orchestrator) ListFiles(ctx context.Context, caller Caller, r wire.ListFiles) (wire.FileResult[wire.FileEntries], error) {
	return doFile(ctx, o, caller, wire.Action{Action: wire.ActionList, Path: r.Path}, r, files.Workspace.List)
}

// maxFileAttempts bounds the tries at a file that keeps changing.
const maxFileAttempts = 50

// doFile starts again if the file changed under an action that nobody was shown.
func doFile[Request, T any](ctx context.Context, o *Orchestrator, caller Caller, asked wire.Action, request Request,
	prepare func(files.Workspace, Request) (*files.Job[T], error),
) (result wire.FileResult[T], err error) {
	if caller.turn == nil {
		return result, errNoTurn
	}
	for range maxFileAttempts {
		result, err = tryFile(ctx, o, caller.turn, asked, sizeOf(request), func(w files.Workspace) (*files.Job[T], error) { return prepare(w, request) })
		if !errors.Is(err, files.ErrChanged) || result.Card != "" {
			break
		}
	}
	return result, err
}

func sizeOf(request any) int {
	switch r := request.(type) {
	case wire.WriteFile:
		return len(r.Content)
	case wire.EditFile:
		return len(r.Old) + len(r.New)
	}
	return 0
}

func tryFile[T any](ctx context.Context, o *Orchestrator, t *turn, asked wire.Action, size int, prepare func(files.Workspace) (*files.Job[T], error)) (none wire.FileResult[T], err error) {
	view, err := o.currentView(t)
	if err != nil {
		return none, err
	}
	w := t.workspace
	defer w.sandbox.Retain()()
	guard, err := w.sandbox.Guard()
	if err != nil {
		return none, err
	}
	told := asked.Path
	a := &action{turn: t, view: view, size: size, cardKind: wire.CardRead, shown: func() wire.Action { return asked }}
	job, err := prepare(files.Workspace{Project: w.stored.Project, Tmp: w.sandbox.Tmp(), Guard: guard, Clone: w.sandbox.Clone(guard), Access: w.sandbox.Access(view), OutputBytes: view.Rules.Limits.OutputBytes, Mask: w.masker.set()})
	// These actions are done on the host, whose file of that name is not the one that commands see.
	outside := err == nil && job.Place.Outside && !view.OnHostImage()
	if outside && view.ImageHas(absolute(w.stored.Project, told)) {
		err = &files.Refusal{Reason: wire.Reason{Rule: "in-image", Matched: told, Why: "it is the image's, which file actions do not reach", Next: "Use a command, such as cat, ls or grep."}}
	} else if outside {
		a.notes = append(a.notes, "this path is on the person's machine, and not in the image that commands see")
	}
	if refused, ok := errors.AsType[*files.Refusal](err); ok {
		a.judge = func(*policy.Policy) (policy.Verdict, error) { return policy.Refuse(refused.Reason), nil }
	} else if err != nil {
		return none, err
	} else {
		// Where the host's links lead is for the card, not for the agent.
		if asked.Path = job.Path; !job.Place.Outside {
			told = job.Path
		}
		a.judge = func(p *policy.Policy) (policy.Verdict, error) { return p.File(job.Place, told, job.Diff != nil), nil }
		if job.Diff != nil {
			a.cardKind, a.shown = wire.CardWrite, sync.OnceValue(func() wire.Action {
				asked.Diff = job.Diff()
				return asked
			})
		}
	}
	a.info = wire.Command{Action: asked.Action, Command: told}
	if err := o.submit(ctx, a, t.life); err != nil {
		return none, err
	}

	var done *T
	if err = o.permitted(a); err == nil && (a.ticket != nil || a.hadToWait()) {
		_, err = w.sandbox.Guard() // which takes up the settings as they are now
	}
	if err == nil {
		unlisten := context.AfterFunc(ctx, func() { a.life.cancel(sandbox.StopOf(ctx)) })
		done = new(T)
		*done, err = job.Do(a.life.ctx)
		unlisten()
	}
	ended, err := describeEndOf(a, err)
	if ended = o.conclude(a, ended); ended.Status == wire.StatusRefused {
		done = nil
	} else if err == nil && job.Place.Kind != mounts.Secret {
		o.scanFiles(a, done)
	}
	return wire.FileResult[T]{ID: ended.ID, Status: ended.Status, Path: ended.Command, Reason: ended.Reason, Permission: ended.Permission, Result: done}, err
}
