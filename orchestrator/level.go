package orchestrator

import (
	"cmp"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/fault"
)

// level is the workspace's level now.
func (w *workspace) level() wire.Level {
	return *cmp.Or(w.changedLevel.Load(), &w.stored.Level)
}

// workspaceInfo is t's workspace, with the level at which t works now.
func (t *turn) workspaceInfo() wire.Workspace {
	info := t.workspace.stored.Workspace
	info.Level = t.workspace.level().AtMost(t.mostLevel)
	return info
}

// SetLevel changes a workspace's level from its next action on, and lowers the children that would be above it.
func (o *Orchestrator) SetLevel(id string, level wire.Level) (wire.Workspace, error) {
	o.changingLevels.Lock()
	defer o.changingLevels.Unlock()
	w, err := o.findWorkspace(Person, id)
	if err == nil {
		err = o.checkNewLevel(w, level)
	}
	if err == nil {
		err = o.changeLevel(w, level)
	}
	if err != nil {
		return wire.Workspace{}, err
	}
	return o.Workspace(Person, id)
}

func (o *Orchestrator) checkNewLevel(w *workspace, level wire.Level) error {
	switch err := checkLevel(level); {
	case err != nil:
		return err
	case level == "":
		return fault.Invalid.Errorf("no level was given; choose from %q", wire.Levels)
	case w.stored.Personal:
		return fault.Refused.Errorf("the workspace %s belongs to koloni run, whose commands are your own and need no level; choose an agent's workspace", w.stored.ID)
	case level == wire.LevelAsk: // which broken settings must not stand in the way of
		return nil
	}
	rules, err := o.rulesOf(w)
	if err != nil {
		return err
	}
	if level.AtMost(rules.MostLevel) != level {
		return fault.Refused.Errorf("the project's settings allow the level %s at most; choose that, or change level in its settings file", rules.MostLevel)
	}
	if id := o.parentOf(w.stored.ID); id != "" {
		parent, err := o.storedWorkspace(Person, id)
		if err == nil && level.AtMost(parent.Level) != level {
			return fault.Refused.Errorf("a child's level is at most its parent's, which is %s; raise the level of %s first", parent.Level, parent.Name)
		}
		return err
	}
	return nil
}

// changeLevel needs changingLevels. A lower level holds even if the record cannot say so.
func (o *Orchestrator) changeLevel(w *workspace, level wire.Level) error {
	record, err := o.record()
	if err != nil {
		return err
	}
	w.changedLevel.Store(new(level.AtMost(w.level())))
	if err = record.SetLevel(w.stored.ID, level); err == nil {
		w.changedLevel.Store(&level)
		event := w.event(wire.EventWorkspaceChanged)
		event.Text = "its level is " + string(level)
		o.events.Publish(event)
	}
	children, listing := o.childrenOf(w.stored.Workspace)
	for _, info := range children {
		child, failure := o.findWorkspace(Person, info.ID)
		if failure == nil {
			failure = o.lowerTo(child, level)
		}
		if fault.ClassOf(failure) != fault.NotFound {
			err = cmp.Or(err, failure)
		}
	}
	return cmp.Or(err, listing)
}

// lowerTo needs changingLevels.
func (o *Orchestrator) lowerTo(w *workspace, most wire.Level) error {
	if w.level().AtMost(most) == w.level() {
		return nil
	}
	return o.changeLevel(w, most)
}

// keepUnder is for a new child, whose parent may have been lowered while it was made.
func (o *Orchestrator) keepUnder(parent, child *workspace) error {
	o.changingLevels.Lock()
	defer o.changingLevels.Unlock()
	return o.lowerTo(child, parent.level())
}
