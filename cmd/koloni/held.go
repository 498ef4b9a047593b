package main

import (
	"context"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/visible"
)

func newHeldCommand() *cobra.Command {
	var projectDir string
	cmd := &cobra.Command{
		Use:   "held [accept|drop PATH]",
		Short: "List the files that wait for your yes",
		Long: `A new file that could make git, an editor or an agent act later is moved out of
the project and held. Read it where it is stored, then put it back or delete it.`,
		Example: `  koloni held
  koloni held accept .vscode
  koloni held drop .envrc`,
		Args: atMost(0),
	}
	projectFlag(cmd, &projectDir)
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		held, err := fetchHeld(cmd.Context(), projectDir)
		if err != nil {
			return err
		}
		return printList(held, *asJSON, "no file is held", func() error {
			t := newTable("ID", "PATH", "HELD", "WHY", "STORED AT")
			for _, file := range held {
				t.row(file.ID, file.Path, clock(file.HeldAt), file.Reason, file.StoredAt)
			}
			return t.Flush()
		})
	}
	cmd.AddCommand(
		newDecisionCommand("accept", "Put a held file back in the project", "put back", &projectDir),
		newDecisionCommand("drop", "Delete a held file", "deleted", &projectDir),
	)
	return cmd
}

func newDecisionCommand(answer, short, done string, projectDir *string) *cobra.Command {
	return &cobra.Command{
		Use:     answer + " PATH",
		Short:   short,
		Long:    short + ". Name it by its path or its id, as koloni held lists them.",
		Example: "  koloni held " + answer + " .envrc",
		Args:    atMost(1),
		ValidArgsFunction: func(cmd *cobra.Command, _ []string, _ string) ([]string, cobra.ShellCompDirective) {
			held, _ := fetchHeld(cmd.Context(), *projectDir) // A completion has nowhere to show an error.
			return namesToComplete(held), cobra.ShellCompDirectiveNoFileComp
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			name, err := needArgument(cmd, args, "the path or the id of a file that koloni held lists")
			if err != nil {
				return err
			}
			if err := decideHeld(cmd.Context(), *projectDir, name, answer); err != nil {
				return err
			}
			say("%s %s", done, visible.Line(name))
			return nil
		},
	}
}

func fetchHeld(ctx context.Context, projectDir string) ([]wire.HeldFile, error) {
	project, _, err := findProject(projectDir)
	if err != nil {
		return nil, err
	}
	return ask(ctx, backend.Held, project)
}

func decideHeld(ctx context.Context, projectDir, name, answer string) error {
	project, cwd, err := findProject(projectDir)
	if err != nil {
		return err
	}
	return with(openBackend, func(b backend) error {
		held, err := b.Held(ctx, project)
		if err != nil {
			return err
		}
		return b.DecideHeld(ctx, wire.HeldDecision{Project: project, Path: asListed(name, held, project, cwd), Answer: answer})
	})
}

// asListed also takes a path that is absolute or relative to the current
// folder. One that is in the list as typed always means that entry.
func asListed(name string, held []wire.HeldFile, project, cwd string) string {
	listed := func(path string) bool {
		return slices.ContainsFunc(held, func(file wire.HeldFile) bool { return file.Path == path })
	}
	path := name
	if !filepath.IsAbs(path) {
		path = filepath.Join(cwd, path)
	}
	if inside, err := filepath.Rel(project, path); err == nil && !listed(name) && listed(inside) {
		return inside
	}
	return name
}

// namesToComplete gives the id where the path is not plain, because bash's
// completion expands the words that it is offered.
func namesToComplete(held []wire.HeldFile) (names []string) {
	const plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-/"
	for _, file := range held {
		if strings.Trim(file.Path, plain) == "" && !strings.HasPrefix(file.Path, "-") {
			names = append(names, file.Path)
		} else {
			names = append(names, file.ID)
		}
	}
	return names
}
