package orchestrator

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/mounts"
	"github.com/koloni-dev/koloni/orchestrator/branches"
	"github.com/koloni-dev/koloni/orchestrator/branches/merge"
	"github.com/koloni-dev/koloni/orchestrator/output"
	"github.com/koloni-dev/koloni/orchestrator/sandbox"
)

// DeleteWorkspace stops all that runs in it, and deletes its files. The project and the
// record stay as they are. It drops a branch's unmerged work only with the person's force.
func (o *Orchestrator) DeleteWorkspace(ctx context.Context, caller Caller, id string, force bool) error {
	if o.isParent(caller, id) {
		return o.deleteChild(ctx, id, force)
	}
	w, err := o.findWorkspace(caller, id)
	switch {
	case err != nil:
		return err
	case force && !caller.person:
		return fault.Refused.Errorf("only the page key can drop unmerged work; ask the person to run koloni discard %s", id)
	case w.stored.InPlace:
		return o.remove(w)
	}
	// The hold outlasts withBranch, since the turns that are ended need that too.
	err = o.withBranch(ctx, w, func(b *branches.Branch) error {
		if _, err := openProject(ctx, b); err != nil && merge.Interrupted(b.Dir) {
			// Its journal is all that can put the person's files back.
			if !mounts.IsGone(b.Project) {
				return fault.Conflict.Errorf("the workspace %s is kept, since it is needed to %w", b.Name, err)
			}
		}
		if !force {
			if why := o.whyUnmerged(ctx, w, b); why != "" {
				keep := "merge it"
				if b.Block != nil {
					keep = "see how to clear the block with koloni check " + w.stored.Name
				}
				return fault.Conflict.Errorf("the workspace %s %s; %s, or drop that with: koloni discard --yes %[1]s", w.stored.Name, why, keep)
			}
		}
		w.discarded.Store(true)
		w.hold.users++
		return nil
	})
	if err == nil {
		defer func() {
			w.hold.mu.Lock()
			defer w.hold.mu.Unlock()
			w.hold.release()
		}()
	} else if !force || errors.Is(err, fault.Conflict) {
		return err
	}
	return o.remove(w)
}

func (o *Orchestrator) remove(w *workspace) error {
	id := w.stored.ID
	w.discarded.Store(true)
	w.life.end(&sandbox.Stop{Reason: "its workspace was deleted"})
	defer func() {
		o.mu.Lock()
		defer o.mu.Unlock()
		delete(o.workspaces, id)
	}()
	if err := o.removeChildren(w); err != nil {
		return err
	}
	record, err := o.record()
	if err != nil {
		return err
	}
	// The row goes first, or a crash would leave a workspace with half its files. On a full disk that may have to wait for their room.
	rowErr := record.DeleteWorkspace(id)
	if rowErr == nil && !w.stored.InPlace {
		_ = o.markUnrecorded(id) // failing that, koloni gc finds what a crash leaves
	}
	if err = w.sandbox.Remove(); err == nil && rowErr != nil {
		err = record.DeleteWorkspace(id)
	}
	if err == nil {
		o.rulebook.forget()
		o.events.Publish(w.event(wire.EventWorkspaceDeleted))
	}
	return err
}

// sideTips prints the commits that the clone keeps beside its HEAD.
const sideTips = `git for-each-ref --format='%(if)%(*objectname)%(then)%(*objectname)%(else)%(objectname)%(end)' refs/heads refs/tags refs/stash`

// whyUnmerged returns "" only if deleting b would lose no work. A doubt is a reason too.
func (o *Orchestrator) whyUnmerged(ctx context.Context, w *workspace, b *branches.Branch) string {
	own := o.whyOwnUnmerged(ctx, w, b)
	reasons := o.whyChildrenUnmerged(ctx, w, b)
	if own != "" {
		reasons = append(reasons, own)
	}
	return strings.Join(reasons, ", and ")
}

func (o *Orchestrator) whyOwnUnmerged(ctx context.Context, w *workspace, b *branches.Branch) string {
	if w.hold.turns > 0 {
		return "has a live turn"
	}
	unreadable := func(err error) string {
		return "may hold work that cannot be read (" + w.masker.text(fault.ExplainFullDisk(err).Error()) + ")"
	}
	if err := o.freshen(ctx, w, b); b.Block != nil {
		return "is blocked, and may hold work"
	} else if err != nil {
		return unreadable(err)
	}
	if from, to, err := merge.Changes(ctx, b); b.Tip != b.Merged && (err != nil || from != to) {
		return "holds work that was not merged"
	}
	tips := output.NewBuffer(1<<20, 0)
	if err := o.inside(w, nil)(ctx, sideTips, nil, nil, tips); err != nil {
		return unreadable(err)
	}
	if text, _, cut := tips.Text(); cut || strings.Trim(text, "0123456789abcdef\n") != "" || !isAccountedFor(ctx, b, text) {
		return "holds a stash, a tag or another branch that was not merged"
	}
	return ""
}

// isAccountedFor reports whether each commit, one a line, was lent to b or is in the history of its work.
// The quarantine having it is not enough, since that keeps every HEAD that a turn ended on.
func isAccountedFor(ctx context.Context, b *branches.Branch, commits string) bool {
	found, err := b.Quarantine().With("GIT_OBJECT_DIRECTORY="+b.Lent()+"/objects").Output(ctx, commits, "cat-file", "--batch-check")
	var revisions strings.Builder
	for line := range strings.Lines(found) {
		if id, kind, _ := strings.Cut(line, " "); strings.HasPrefix(kind, "missing") {
			revisions.WriteString(id + "\n")
		}
	}
	if err != nil || revisions.Len() == 0 {
		return err == nil
	}
	work := slices.Concat([]string{b.Tip, b.Merged, b.KeptTip}, b.Landed, b.Taken)
	known, knownErr := b.Quarantine().Output(ctx, strings.Join(slices.DeleteFunc(work, func(id string) bool { return id == "" }), "\n")+"\n",
		"rev-list", "--no-walk", "--ignore-missing", "--stdin") // a scrub deletes some
	for id := range strings.Lines(known) {
		revisions.WriteString("^" + id)
	}
	beyond, err := b.Quarantine().Output(ctx, revisions.String(), "rev-list", "--max-count=1", "--stdin")
	return knownErr == nil && err == nil && beyond == ""
}
