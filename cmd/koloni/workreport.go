package main

import (
	"context"
	"strings"
	"time"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/visible"
)

// mostReported is how many changed files are named when an agent has left.
const mostReported = 30

// reportWork says what an agent that began at a time has left in w, and how to review it.
func reportWork(ctx context.Context, b backend, w wire.Workspace, began time.Time) {
	report := reportBranch
	if w.InPlace {
		report = func(ctx context.Context, b backend, w wire.Workspace) error { return reportInPlace(ctx, b, w, began) }
	}
	if err := report(ctx, b, w); err != nil {
		say("cannot say what changed in %s: %v", w.Name, err)
	}
}

func reportBranch(ctx context.Context, b backend, w wire.Workspace) error {
	diff, err := b.Diff(ctx, w.ID, true)
	if err != nil {
		return err
	}
	defer sayLeftBehind(diff.LeftBehind)
	if diff.Patch == "" {
		say("%s has no unmerged work", w.Name)
		return nil
	}
	lines := strings.Split(strings.TrimRight(diff.Patch, "\n"), "\n")
	if len(lines) > mostReported+1 { // The last has the totals.
		lines = append(lines[:mostReported], " …", lines[len(lines)-1])
	}
	say("the work in %s:\n%s\nto review it: koloni diff %[1]s, or %[3]s\nto take it: koloni merge %[1]s", w.Name, strings.Join(lines, "\n"), wire.WorkspaceLink(b.URL(), w.ID))
	return nil
}

func reportInPlace(ctx context.Context, b backend, w wire.Workspace, began time.Time) error {
	changed, err := b.Changes(ctx, w.ID, began)
	if err != nil {
		return err
	} else if changed.Count == 0 {
		say("no file of the project was changed, of those that git does not ignore")
		return nil
	}
	var list strings.Builder
	for _, path := range changed.First[:min(len(changed.First), mostReported)] {
		list.WriteString(" " + visible.Line(path) + "\n")
	}
	if changed.Count > mostReported {
		list.WriteString(" …\n")
	}
	say("files changed in the project: %d\n%sto review them: git diff, and git log\nto take the last turn back: koloni undo %s", changed.Count, list.String(), w.ID)
	return nil
}
