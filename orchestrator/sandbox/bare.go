package sandbox

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/internal/nofollow"
	"github.com/koloni-dev/koloni/mounts/pathkind"
)

// Bare returns a workspace that holds nothing of a project: at the project's path is a folder of
// its own, empty at first. So nothing that the project's agents write can become its code.
func (h *Host) Bare(project, dir string) (*Workspace, error) {
	b := Branch{Tree: filepath.Join(dir, "tree"), Lent: filepath.Join(dir, "lent"), bare: true}
	if err := errors.Join(os.MkdirAll(b.Tree, 0o700), os.MkdirAll(b.Lent, 0o700)); err != nil {
		return nil, fmt.Errorf("make the sandbox's folders: %w", err)
	}
	w := h.Workspace(project, dir)
	w.OnBranch(b)
	return w, nil
}

// BareView is the View for one program in a Bare workspace. Of the settings it takes only limits and kinds of path.
func (h *Host) BareView(rules *Rules, project string, wants Wants) (*View, error) {
	for _, path := range wants.Read {
		if place := changeableIn(path, project, rules.Access(project).Write); place != "" {
			return nil, fault.Refused.Errorf("%q shares files with %q, where agents can change it; copy it to a folder of its own, and name that", path, place)
		}
	}
	settings := *rules.Settings
	settings.Read, settings.Write, settings.Cache, settings.Env = nil, nil, nil, nil
	view, err := h.View(&Rules{&settings, rules.Matcher, rules.Home}, project, wants)
	if err == nil {
		view.key = "" // one program needs no containers in reserve
	}
	return view, err
}

// Housing returns a BareView in which a folder of koloni's is writable at its own path, so that files
// which the host makes there can name each other. What the image shows anyway is not mounted again.
func (v *View) Housing(files string) *View {
	housing := *v
	housing.files = files
	housing.access.Read = slices.DeleteFunc(slices.Clone(v.access.Read), func(path string) bool {
		return nofollow.Trace(path).Target == path && v.image.Shows(path)
	})
	return &housing
}

// changeableIn returns the place in which agents could change what path shows, or a link on the way to it.
// A path may hold the project, which a Bare workspace covers.
func changeableIn(path, project string, writable []string) string {
	route := nofollow.Trace(path)
	for _, place := range append([]string{project}, writable...) {
		target := nofollow.Trace(place).Target
		within := func(step string) bool { return pathkind.Within(step, target) }
		if slices.ContainsFunc(route.Steps, within) || !pathkind.Within(target, project) && pathkind.Within(target, route.Target) {
			return place
		}
	}
	return ""
}
