package main

import (
	"context"
	"slices"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/mounts"
)

// workspacesOf lists a project's workspaces, or with "" all, the newest first.
func workspacesOf(ctx context.Context, b backend, project string) (all []wire.Workspace, err error) {
	for cursor := ""; ; {
		page, err := b.Workspaces(ctx, cursor, 1000)
		all = append(all, slices.DeleteFunc(page.Items, func(w wire.Workspace) bool { return project != "" && w.Project != project })...)
		if cursor = page.Next; err != nil || cursor == "" {
			return all, err
		}
	}
}

// resolveWorkspace takes an id, or a name in the project that the flag or the current folder gives.
// A branch workspace comes before one in place with the same name.
func resolveWorkspace(ctx context.Context, b backend, projectFlag, name string) (found wire.Workspace, err error) {
	project, _, err := findProject(projectFlag)
	if err != nil {
		return found, err
	}
	all, err := workspacesOf(ctx, b, "")
	if err != nil {
		return found, err
	}
	for _, w := range all {
		named := w.Project == project && (w.Name == name || w.Branch == name && !w.InPlace)
		if w.ID == name || named && !w.InPlace {
			return w, nil
		} else if named && (found.ID == "" || found.Personal) {
			found = w
		}
	}
	if i := slices.IndexFunc(all, func(w wire.Workspace) bool { return w.Name == name && isOrphan(w) }); found.ID == "" && i >= 0 {
		return found, fault.NotFound.Errorf("the workspace %s is of the project %q, which was moved or deleted. Move that back, or name the workspace by its id, %s", name, all[i].Project, all[i].ID)
	}
	if found.ID == "" {
		return found, fault.NotFound.Errorf("this project has no workspace %.120q. koloni workspaces lists them", name)
	}
	return found, nil
}

// isOrphan is true of a workspace with work for a project that is no longer there.
func isOrphan(w wire.Workspace) bool {
	return w.Work != nil && w.Work.Unmerged && mounts.IsGone(w.Project)
}
