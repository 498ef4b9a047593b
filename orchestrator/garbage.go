package orchestrator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/internal/filelock"
	"github.com/koloni-dev/koloni/mounts"
	"github.com/koloni-dev/koloni/orchestrator/branches"
	"github.com/koloni-dev/koloni/orchestrator/branches/git"
	"github.com/koloni-dev/koloni/orchestrator/checkpoints"
)

// How long things lie unused before they are garbage.
const (
	// A folder with no workspace may be one that is being made.
	strayAge = time.Hour
	// A workspace that holds no work may be waiting for its agent.
	emptyAge = 24 * time.Hour
)

// CollectGarbage deletes the branch workspaces whose work has been merged or that never
// had any, those in place with no project and no checkpoint, unused images with no name, what crashes have left, and old history.
func (o *Orchestrator) CollectGarbage(ctx context.Context, request wire.NewCollection) (done wire.Collection, err error) {
	record, err := o.record()
	if err != nil {
		return done, err
	}
	done = wire.Collection{Removed: []wire.Collected{}, Kept: []wire.Collected{}}
	dirs, _ := os.ReadDir(o.workspacesDir()) // there may be none
	for _, dir := range dirs {
		info, statErr := dir.Info()
		stored, err := record.Workspace(dir.Name())
		item := wire.Collected{ID: dir.Name(), Name: stored.Name, Project: stored.Project}
		switch {
		case statErr != nil:
			continue
		case errors.Is(err, fault.NotFound):
			if item.Why = "a crash left it"; o.isUnrecorded(item.ID) {
				if err = o.removeAbandoned(ctx, item.ID, request.DryRun); errors.Is(err, errInUse) {
					continue
				}
				break
			} else if time.Since(info.ModTime()) < strayAge {
				continue
			}
			err = o.removeStray(item.ID, request.DryRun)
		case err != nil:
			return done, err
		case stored.InPlace:
			if !mounts.IsGone(stored.Project) || stored.Turn != "" {
				continue
			}
			item.Why = "its project is gone"
			if err = o.holdsNoCopy(item.ID); err == nil && !request.DryRun {
				err = o.DeleteWorkspace(ctx, Person, item.ID, false)
			}
		default:
			var keep string
			if item.Why, keep, err = o.judgeGarbage(ctx, item.ID, time.Since(info.ModTime())); keep != "" {
				err = errors.New("it " + keep)
			} else if err == nil && !request.DryRun {
				err = o.DeleteWorkspace(ctx, Person, item.ID, false)
			}
		}
		if err != nil {
			item.Why = err.Error()
			done.Kept = append(done.Kept, item)
		} else {
			done.Removed = append(done.Removed, item)
		}
	}
	images, err := o.collectImages(ctx, request.DryRun)
	done.Removed = append(done.Removed, images...)
	if err == nil && !request.DryRun {
		var history []wire.Collected
		history, err = o.collectHistory(ctx, record)
		done.Removed = append(done.Removed, history...)
	}
	return done, cmp.Or(err, ctx.Err())
}

// holdsNoCopy is asked of a workspace in place whose project is gone. That may be a drive that is not mounted, or a deletion by mistake.
func (o *Orchestrator) holdsNoCopy(id string) error {
	list, err := checkpoints.ListIn(o.checkpointsDir(id))
	if err == nil && len(list) > 0 {
		return fmt.Errorf("its project is gone, and its checkpoints may be the last copy; if you need none, run: koloni discard %s", id)
	}
	return err
}

func (o *Orchestrator) judgeGarbage(ctx context.Context, id string, unused time.Duration) (why, keep string, err error) {
	err = o.onBranchOf(ctx, id, func(w *workspace, b *branches.Branch) error {
		if len(o.commandsOf(w)) > 0 {
			keep = "has a command running"
		} else if keep, why = o.whyUnmerged(ctx, w, b), "its work was merged"; b.Merged == "" {
			if why = "it holds no work"; unused < emptyAge {
				keep = cmp.Or(keep, "was used in the last day")
			}
		} else if keep == "" && !projectHasResult(ctx, b) {
			keep = fmt.Sprintf("was merged, but its project is gone or no longer has that commit; copy what you need from %s, and then discard it", b.Tree())
		}
		return nil
	})
	return why, keep, err
}

// projectHasResult is false once the project is deleted, cloned again or put back from a backup. The workspace may then be the last copy.
func projectHasResult(ctx context.Context, b *branches.Branch) bool {
	if b.Result == "" { // It was merged into its parent.
		return true
	}
	p, err := openProject(ctx, b)
	if err == nil {
		_, err = p.Commit(ctx, b.Result)
	}
	return err == nil
}

// commandsOf lists those of w's commands that can change its files.
func (o *Orchestrator) commandsOf(w *workspace) []*action {
	return o.online(func(a *action) bool { return a.turn.workspace == w })
}

func (o *Orchestrator) removeStray(id string, dryRun bool) error {
	unlock, err := filelock.Try(o.workspaceDir(id))
	if err != nil {
		return errInUse
	}
	defer unlock()
	// The record can be lost, or be put back from a copy.
	if _, err := branches.Load(o.workspaceDir(id), git.Program{}); err == nil && o.withWork(wire.Workspace{ID: id}).Work.Unmerged {
		return fmt.Errorf("it is not in the record, but may hold work that was not merged; look at %s, and delete it yourself", o.workspaceDir(id))
	}
	if dryRun {
		return nil
	}
	return o.host.Workspace("", o.workspaceDir(id)).Remove()
}
