package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/cmd/koloni/stdio"
	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/internal/visible"
	"github.com/koloni-dev/koloni/mounts"
)

// workspaceCommand completes cmd as one whose argument names a workspace.
func workspaceCommand(cmd *cobra.Command, act func(context.Context, backend, wire.Workspace) error) *cobra.Command {
	var projectDir string
	projectFlag(cmd, &projectDir)
	cmd.Args = atMost(1)
	cmd.ValidArgsFunction = completeBranchNames
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		name, err := needArgument(cmd, args, "the name of a workspace that koloni workspaces lists")
		if err != nil {
			return err
		}
		return with(openBackend, func(b backend) error {
			w, err := resolveWorkspace(cmd.Context(), b, projectDir, name)
			if err != nil {
				return err
			}
			return act(cmd.Context(), b, w)
		})
	}
	return cmd
}

func completeBranchNames(cmd *cobra.Command, _ []string, _ string) (names []string, _ cobra.ShellCompDirective) {
	project, _, _ := findProject(cmd.Flag("project").Value.String())
	all, _ := ask(cmd.Context(), backend.workspacesIn, project) // A completion has nowhere to show an error.
	for _, w := range all {
		if !w.InPlace {
			names = append(names, w.Name)
		}
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}

func (b backend) workspacesIn(ctx context.Context, project string) ([]wire.Workspace, error) {
	return workspacesOf(ctx, b, project)
}

func newWorkspacesCommand() *cobra.Command {
	var projectDir string
	cmd := &cobra.Command{
		Use: "workspaces", Short: "List the project's workspaces", Args: atMost(0),
		Example: "  koloni workspaces\n  koloni workspaces --all",
	}
	projectFlag(cmd, &projectDir)
	asJSON, everywhere := jsonFlag(cmd), cmd.Flags().Bool("all", false, "list those of every project")
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		var project string
		if !*everywhere {
			if project, _, err = findProject(projectDir); err != nil {
				return err
			}
		}
		all, err := ask(cmd.Context(), backend.workspacesIn, "")
		if err != nil {
			return err
		}
		if i := slices.IndexFunc(all, isOrphan); i >= 0 && !*asJSON {
			defer say("the project %q was moved or deleted, and has work that was not merged. Move it back, or see: koloni workspaces --all", all[i].Project)
		}
		all = slices.DeleteFunc(all, func(w wire.Workspace) bool { return project != "" && w.Project != project })
		return printList(all, *asJSON, "there is no workspace. Make one with: koloni run -w NAME -- bash", func() error {
			t := newTable("NAME", "ID", "STATE", "MADE", "PROJECT")
			for _, w := range all {
				t.row(w.Name, w.ID, stateOf(w), clock(w.CreatedAt), w.Project)
			}
			return t.Flush()
		})
	}
	return cmd
}

func stateOf(w wire.Workspace) string {
	state := "no unmerged work"
	switch {
	case w.Personal:
		state = "in place, for koloni run"
	case w.Work == nil:
		state = "in place"
	case w.Work.Block != nil:
		state = "blocked"
	case w.Turn != "":
		state = "on a branch"
	case w.Work.Unmerged:
		state = "has work for " + w.Work.Target
	}
	if w.Turn != "" {
		state += ", in a turn"
	}
	if mounts.IsGone(w.Project) {
		state += ", its project is gone"
	}
	return state
}

func newDiffCommand() *cobra.Command {
	var stat, asJSON *bool
	cmd := workspaceCommand(&cobra.Command{
		Use:     "diff NAME",
		Short:   "Show a workspace's unmerged work",
		Long:    "Show what the agent has changed, without your own uncommitted work that it started from.",
		Example: "  koloni diff fix-login\n  koloni diff fix-login --stat",
	}, func(ctx context.Context, b backend, w wire.Workspace) error {
		diff, err := b.Diff(ctx, w.ID, *stat)
		defer sayLeftBehind(diff.LeftBehind)
		switch {
		case err != nil:
			return err
		case *asJSON:
			return printJSON(diff)
		case diff.Patch == "":
			say("%s has no unmerged work", w.Name)
			return nil
		}
		if err := printPatch(diff.Patch); err != nil {
			return err
		}
		if diff.Truncated {
			say("the rest is too long to show. See all of it with: koloni review %s", w.Name)
		}
		say("to merge exactly this: koloni merge %s --commit %s", w.Name, diff.Commit)
		return nil
	})
	stat, asJSON = cmd.Flags().Bool("stat", false, "only list the files"), jsonFlag(cmd)
	return cmd
}

// printPatch escapes control characters even in a pipe, whose other end is often a pager.
func printPatch(patch string) error {
	s, painted := newSheet(), term.IsTerminal(1)
	var text strings.Builder
	for line := range strings.Lines(visible.Text(patch)) {
		if line = strings.TrimSuffix(line, "\n"); painted {
			line = s.paint(diffStyle(line), line)
		}
		text.WriteString(line + "\n")
	}
	_, err := os.Stdout.WriteString(text.String())
	return err
}

func newDiscardCommand() *cobra.Command {
	var yes, asJSON *bool
	cmd := workspaceCommand(&cobra.Command{
		Use:     "discard NAME",
		Short:   "Delete a workspace",
		Long:    "Stop all that runs in a workspace, and delete it. If it holds work that was not merged, this takes a yes.",
		Example: "  koloni discard fix-login",
	}, func(ctx context.Context, b backend, w wire.Workspace) (err error) {
		children, err := b.Children(ctx, w.ID)
		if err != nil {
			return err
		}
		if !*yes {
			if err = b.DeleteWorkspace(ctx, w.ID); errors.Is(err, fault.Conflict) && stdio.CanAsk() {
				why, _, _ := strings.Cut(err.Error(), "; ")
				if say("%s", why); !confirm(fmt.Sprintf("Delete %s all the same?", w.Name)) {
					return errAnswerIsNo
				}
				*yes = true
			}
		}
		if *yes {
			err = b.DiscardWorkspace(ctx, w.ID)
		}
		if err != nil {
			return err
		}
		if *asJSON {
			return printJSON(wire.Page[wire.Workspace]{Items: append([]wire.Workspace{w}, children...)})
		}
		say("deleted the workspace %s", w.Name)
		for _, child := range children {
			say("deleted its child %s", child.Name)
		}
		return nil
	})
	yes, asJSON = cmd.Flags().BoolP("yes", "y", false, "also drop work that was not merged"), jsonFlag(cmd)
	return cmd
}

func newGCCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "gc", Short: "Free the disk of workspaces that are done with", Args: atMost(0),
		Long: `Delete the branch workspaces whose work was merged, those with no work that have
lain unused for a day, workspaces in place with no project and no checkpoint,
images with no name and no workspace, and what crashes have left. Unmerged work
is never deleted: koloni discard does that. It also prunes the record to the
settings record.age and record.size, which a dry run does not show.`,
		Example: "  koloni gc --dry-run\n  koloni gc",
	}
	var request wire.NewCollection
	asJSON := jsonFlag(cmd)
	cmd.Flags().BoolVarP(&request.DryRun, "dry-run", "n", false, "only say what would be deleted")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		done, err := ask(cmd.Context(), backend.CollectGarbage, request)
		switch {
		case err != nil:
			return err
		case *asJSON:
			return printJSON(done)
		case len(done.Removed)+len(done.Kept) == 0:
			say("there is nothing to delete")
			return nil
		}
		t, removed := newTable("", "NAME", "ID", "WHY", "PROJECT"), "deleted"
		if request.DryRun {
			removed = "to delete"
		}
		for _, item := range done.Removed {
			t.row(removed, item.Name, item.ID, item.Why, item.Project)
		}
		for _, item := range done.Kept {
			t.row("kept", item.Name, item.ID, item.Why, item.Project)
		}
		return t.Flush()
	}
	return cmd
}
