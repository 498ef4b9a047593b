package main

import (
	"cmp"
	"context"
	"slices"

	"github.com/spf13/cobra"

	"github.com/koloni-dev/koloni/api/client"
	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/orchestrator"
	"github.com/koloni-dev/koloni/orchestrator/config"
)

// agentFlags say where an agent works, and what it is granted.
type agentFlags struct {
	runFlags
	level   wire.Level
	inPlace bool
}

func (f *agentFlags) register(cmd *cobra.Command) {
	f.runFlags.register(cmd)
	levelFlag(cmd, &f.level, "how much the agent may do without asking")
	cmd.Flags().BoolVar(&f.inPlace, "in-place", false, "work in the project's own folder, and not on a branch")
	cmd.Flags().Lookup("workspace").Usage = "work in the workspace `NAME`, which is made on first use (default: a new one)"
}

// openWorkspace finds the workspace that the flags name, or else makes it. The grants
// are the session's, so that a workspace keeps none for whoever resumes it.
func (f *agentFlags) openWorkspace(ctx context.Context, person *client.Client) (w wire.Workspace, made bool, grants wire.Grants, err error) {
	project, _, err := findProject(f.project)
	if err != nil {
		return w, false, grants, err
	}
	dirs, err := config.FindDirs()
	if err != nil {
		return w, false, grants, err
	}
	settings, err := config.NewSource(dirs).For(project)
	if err != nil {
		return w, false, grants, err
	}
	mentionTrustOnce(settings, dirs.Project(project))
	if grants, err = f.grants(settings); err != nil {
		return w, false, grants, err
	}
	if f.workspace != "" {
		all, err := workspacesOf(ctx, backend{Client: person}, project)
		if err != nil {
			return w, false, grants, err
		}
		// A name alone never leads into the project's own folder.
		if i := slices.IndexFunc(all, func(w wire.Workspace) bool { return w.Name == f.workspace && w.InPlace == f.inPlace && !w.Personal }); i >= 0 {
			w, err = f.resume(ctx, person, all[i])
			return w, false, grants, err
		}
	}
	if err := f.provideImage(ctx, project); err != nil {
		return w, false, grants, err
	}
	w, err = person.CreateWorkspace(ctx, wire.NewWorkspace{Project: project, Name: f.workspace, Level: f.level, InPlace: f.inPlace, Engine: f.engine, Image: f.image, Daemons: daemonsInEnv()})
	return w, err == nil, grants, err
}

// provideImage pulls a missing one in this process, since a controller could show no progress.
func (f *agentFlags) provideImage(ctx context.Context, project string) error {
	return with(openLocal, func(b backend) error {
		bar := newProgressBar()
		defer bar.clear()
		return b.own.ProvideImage(ctx, project, f.image, func(text string) { bar.clear(); say("%s", text) }, bar.show)
	})
}

func (f *agentFlags) resume(ctx context.Context, person *client.Client, w wire.Workspace) (wire.Workspace, error) {
	if err := orchestrator.CheckPlatform(w, f.engine, f.image); err != nil {
		return w, err
	}
	switch {
	case cmp.Or(f.level, w.Level) == w.Level:
		return w, nil
	case w.Turn != "":
		return w, fault.Conflict.Errorf("another agent is at work in the workspace %s, so its level stays. End that one first, or choose another name", w.Name)
	}
	return person.SetLevel(ctx, w.ID, f.level)
}
