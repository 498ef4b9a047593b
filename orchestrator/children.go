package orchestrator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/orchestrator/branches"
	"github.com/koloni-dev/koloni/orchestrator/branches/clone"
	"github.com/koloni-dev/koloni/orchestrator/branches/git"
	"github.com/koloni-dev/koloni/orchestrator/config"
	"github.com/koloni-dev/koloni/orchestrator/sandbox"
	"github.com/koloni-dev/koloni/orchestrator/secrets"
	"github.com/koloni-dev/koloni/orchestrator/secrets/sweep"
	"github.com/koloni-dev/koloni/orchestrator/store"
)

// CreateChild makes a workspace from the present work of the caller's own, and starts a turn in it.
func (o *Orchestrator) CreateChild(ctx context.Context, caller Caller, parentID string, request wire.NewChild) (wire.Child, error) {
	parent := caller.turn
	if parent == nil {
		return wire.Child{}, errNoTurn
	} else if parent.info.Workspace != parentID {
		return wire.Child{}, notFound("workspace", parentID, nil)
	}
	if parent.workspace.errand != nil {
		return wire.Child{}, fault.Refused.Errorf("a turn of koloni ci has one workspace, and no children; do the work here")
	}
	stored, err := childOf(parent.workspaceInfo(), request)
	if err != nil {
		return wire.Child{}, err
	}
	err = o.onOwnBranch(ctx, caller, parentID, func(ctx context.Context, w *workspace, b *branches.Branch) error {
		if err := o.checkRoomForChild(w); err != nil {
			return err
		} else if err := o.commitPresentWork(ctx, w, b, parent); err != nil {
			return err
		}
		_, err := o.makeBranch(ctx, stored, func(dir string, _ git.Program, options clone.Options) error {
			child, err := clone.Derive(ctx, b, b.Tip, dir, options)
			if err != nil {
				return err
			}
			child.Parent = parentID
			return child.Save()
		})
		return err
	})
	if errors.Is(err, errNameTaken) {
		err = fault.Conflict.Errorf("there is a workspace called %s already; choose another name", stored.Name)
	}
	if err != nil {
		return wire.Child{}, err
	}
	w, err := o.adopt(stored)
	if err != nil {
		return wire.Child{}, err
	}
	w.daemon.Store(parent.workspace.daemon.Load())
	o.events.Publish(w.event(wire.EventWorkspaceCreated))
	var started wire.Turn
	if err = o.keepUnder(parent.workspace, w); err == nil {
		started, err = o.startChildTurn(ctx, parent, w, request)
	}
	if err != nil {
		return wire.Child{}, errors.Join(err, o.remove(w))
	}
	stored.Turn, stored.Level = started.ID, w.level()
	return wire.Child{Workspace: o.withWork(stored.Workspace), Turn: started}, nil
}

// childOf returns the row of a new child. It holds no grants: a child has those only from its parent's turn.
func childOf(parent wire.Workspace, request wire.NewChild) (store.Workspace, error) {
	const mostPrefix = 75
	stored := onBranch(parent.Project, "", platformOf(parent))
	prefix := strings.TrimRight(parent.Name[:min(len(parent.Name), mostPrefix)], "./")
	stored.Name = prefix + "." + cmp.Or(request.Name, stored.ID[len(stored.ID)-6:])
	stored.Branch, stored.Level = "koloni/"+stored.Name, cmp.Or(request.Level, parent.Level)
	switch {
	case parent.InPlace:
		return stored, fault.Invalid.Errorf("a workspace in place has no children; ask the person for a branch workspace")
	case stored.Level.AtMost(parent.Level) != stored.Level:
		return stored, fault.Refused.Errorf("a child's level is at most its parent's, which is %s; ask for that, or leave the level out", parent.Level)
	}
	return stored, cmp.Or(checkLevel(stored.Level), CheckBranchName(stored.Name))
}

// checkRoomForChild needs w's branch held.
func (o *Orchestrator) checkRoomForChild(w *workspace) error {
	depth := 0
	for id := o.parentOf(w.stored.ID); id != ""; id = o.parentOf(id) {
		depth++
	}
	if depth >= wire.MostChildDepth {
		return fault.TooLarge.Errorf("children can be nested %d deep, and this workspace is that deep; do the work here", wire.MostChildDepth)
	}
	children, err := o.childrenOf(w.stored.Workspace)
	if err == nil && len(children) >= wire.MostChildren {
		return fault.TooLarge.Errorf("a workspace can have %d children at a time; merge one back, and delete it", wire.MostChildren)
	}
	return err
}

// startChildTurn gives a turn its parent's paths, variables and limits, but none of its hosts or secrets.
func (o *Orchestrator) startChildTurn(ctx context.Context, parent *turn, w *workspace, request wire.NewChild) (wire.Turn, error) {
	tie, stop := parent.life.begin()
	if stop != nil {
		return wire.Turn{}, turnIsOver(stop)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(tie.ctx, cancel)()
	// All its rights are on loan, so no command outlives it.
	t := &turn{workspace: w, parent: parent, grants: parent.grants, wants: parent.wants, hasOwnAccess: true, cardTimeout: parent.cardTimeout}
	t.info.Unattended, t.mostLevel = parent.info.Unattended || request.Unattended, parent.mostLevel
	started, err := o.launchTurn(ctx, Caller{turn: parent}, t, cmp.Or(seconds(request.DeadlineS), wire.LongestTime), wire.Grants{})
	if err != nil {
		tie.end(nil)
		return started, err
	}
	tie.endWithParent(func(why *sandbox.Stop) { t.life.end(why) })
	context.AfterFunc(t.life.over, func() { tie.end(nil) })
	if len(parent.byValue()) > 0 {
		err = o.exposeChild(t)
	}
	return started, err
}

// byValue returns the secrets whose values t may know: its own, and those that its parents can tell it.
func (t *turn) byValue() (known []sweep.Secret) {
	for ; t != nil; t = t.parent {
		known = append(known, t.secrets.current().ByValue()...)
	}
	return known
}

// exposeChild has a child's turn count as one that holds a secret by value, or else stops it.
func (o *Orchestrator) exposeChild(t *turn) error {
	err := o.changeLoans(t, func(same secrets.Loans) (secrets.Loans, error) { return same, nil })
	if err != nil {
		t.life.cancel(&sandbox.Stop{Reason: "its work could not be guarded for its parent's secrets"})
	}
	return err
}

// mayHold returns those of the settings' secrets that t may be lent. A child gets none by value.
func (t *turn) mayHold(standing []config.Secret) []config.Secret {
	if t.parent == nil {
		return standing
	}
	return slices.DeleteFunc(slices.Clone(standing), func(s config.Secret) bool { return s.Host == "" })
}

// parentOf returns "" for anything but a child. A workspace's parent never changes.
func (o *Orchestrator) parentOf(id string) string {
	b, err := branches.Load(o.workspaceDir(id), git.Program{})
	if err != nil {
		return ""
	}
	return b.Parent
}

// isParent reports whether the caller is the agent whose child a recorded workspace is.
func (o *Orchestrator) isParent(caller Caller, id string) bool {
	if caller.turn == nil {
		return false
	}
	_, err := o.storedWorkspace(Person, id)
	return err == nil && o.parentOf(id) == caller.turn.info.Workspace
}

// Children lists those of a workspace that the caller may see, newest first.
func (o *Orchestrator) Children(caller Caller, id string) ([]wire.Workspace, error) {
	stored, err := o.storedWorkspace(caller, id)
	if err != nil {
		return nil, err
	}
	return o.childrenOf(stored.Workspace)
}

func (o *Orchestrator) childrenOf(parent wire.Workspace) (children []wire.Workspace, err error) {
	record, err := o.record()
	for page := (wire.Page[wire.Workspace]{}); err == nil; {
		page, err = record.Workspaces(page.Next, 0, parent.Project)
		for _, info := range page.Items {
			if info = o.withWork(info); info.Parent == parent.ID {
				children = append(children, info)
			}
		}
		if page.Next == "" {
			break
		}
	}
	return children, err
}

// whyChildrenUnmerged is whyUnmerged for the children of w, which are deleted with it.
func (o *Orchestrator) whyChildrenUnmerged(ctx context.Context, w *workspace, b *branches.Branch) (reasons []string) {
	children, err := o.childrenOf(w.stored.Workspace)
	if err != nil {
		return []string{fmt.Sprintf("may have children (%v)", err)}
	}
	for _, info := range children {
		why := "cannot be read"
		_ = o.onBranchOf(ctx, info.ID, func(cw *workspace, child *branches.Branch) error { // why says that it failed
			if err := noteMergedBack(ctx, b, child, !b.Stale); err == nil {
				why = o.whyUnmerged(ctx, cw, child)
			}
			return nil
		})
		if why != "" {
			reasons = append(reasons, fmt.Sprintf("has the child %s, which %s", info.Name, why))
		}
	}
	return reasons
}

// removeChildren is for a workspace that can make no more.
func (o *Orchestrator) removeChildren(w *workspace) error {
	children, err := o.childrenOf(w.stored.Workspace)
	for _, child := range children {
		if failure := o.DeleteWorkspace(context.Background(), Person, child.ID, true); !errors.Is(failure, fault.NotFound) {
			err = cmp.Or(err, failure)
		}
	}
	return err
}

// deleteChild is DeleteWorkspace for the parent's agent, which may drop its child's work.
func (o *Orchestrator) deleteChild(ctx context.Context, id string, force bool) error {
	err := o.DeleteWorkspace(ctx, Person, id, force)
	if errors.Is(err, fault.Conflict) {
		why, _, _ := strings.Cut(err.Error(), "; ")
		return fault.Conflict.Errorf("%s; end its turn and POST /v1/workspaces/%s/merge-back, or drop that with ?force=true", why, id)
	}
	return err
}
