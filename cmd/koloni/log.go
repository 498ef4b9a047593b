package main

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/visible"
)

func newLogCommand() *cobra.Command {
	var query wire.CommandQuery
	cmd := &cobra.Command{
		Use:   "log [ID]",
		Short: "List the commands that ran, or show one's output",
		Long: `List this project's latest commands, with the newest last. Outside a project,
or with --all, list those of every project. With an ID, show that command's
output. Control and direction characters are shown as escapes.`,
		Example: `  koloni log
  koloni log --all -n 100
  koloni log ID
  koloni log ID --json | jq -r .stdout`,
		Args:              atMost(1),
		ValidArgsFunction: completeCommandIDs,
	}
	projectFlag(cmd, &query.Project)
	all := cmd.Flags().Bool("all", false, "list the commands of every project")
	cmd.Flags().StringVar(&query.Workspace, "workspace", "", "list only those of the workspace `ID`")
	cmd.Flags().StringVar(&query.Turn, "turn", "", "list only those of the turn `ID`")
	cmd.Flags().IntVarP(&query.Limit, "limit", "n", 20, "list at most `N`")
	cmd.Flags().StringVar(&query.Cursor, "cursor", "", "go on from the `NEXT` field of an earlier --json list")
	asJSON := jsonFlag(cmd)
	for _, flag := range []string{"workspace", "turn", "limit", "cursor"} {
		complete(cmd, flag, cobra.NoFileCompletions)
	}

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) == 1 {
			return showCommand(cmd.Context(), args[0], *asJSON)
		}
		if *all && query.Project != "" {
			return usageError(cmd, "use --all or --project, not both")
		}
		if query.Limit < 1 || query.Limit > wire.MaxPageItems {
			return usageError(cmd, "--limit must be from 1 to %d", wire.MaxPageItems)
		}
		if query.Project != "" || !*all && query.Workspace == "" && query.Turn == "" {
			project, _, err := findProject(query.Project)
			if err != nil && query.Project != "" {
				return err
			}
			query.Project = project
		}
		return listCommands(cmd.Context(), query, *asJSON)
	}
	return cmd
}

func fetchCommands(ctx context.Context, query wire.CommandQuery) (wire.Page[wire.Command], error) {
	return ask(func(b backend) (wire.Page[wire.Command], error) { return b.Commands(ctx, query) })
}

func listCommands(ctx context.Context, query wire.CommandQuery, asJSON bool) error {
	page, err := fetchCommands(ctx, query)
	switch {
	case err != nil:
		return err
	case asJSON:
		page.Items = append([]wire.Command{}, page.Items...) // never null
		return printJSON(page)
	case len(page.Items) == 0 && query.Project != "":
		say("no command has run in %s. For every project, use --all", query.Project)
		return nil
	case len(page.Items) == 0:
		say("the record holds no such command")
		return nil
	}
	columns := func(id, started, result, took, project, command string) []string {
		if query.Project != "" {
			return []string{id, started, result, took, command}
		}
		return []string{id, started, result, took, project, command}
	}
	t := newTable(columns("ID", "STARTED", "RESULT", "TIME", "PROJECT", "COMMAND")...)
	for _, c := range slices.Backward(page.Items) {
		t.row(columns(c.ID, clock(c.StartedAt), result(c), took(c), c.Project, brief(c.Command))...)
	}
	return t.Flush()
}

func showCommand(ctx context.Context, id string, asJSON bool) error {
	c, err := ask(func(b backend) (wire.Command, error) { return b.Command(ctx, id) })
	if err != nil {
		return err
	}
	if asJSON {
		return printJSON(c)
	}
	say("command: %s", visible.Line(c.Command))
	say("in %s at %s: %s, %s", visible.Line(c.Cwd), clock(c.StartedAt), result(c), took(c))
	if c.Reason != "" {
		say("%s", c.Reason)
	}
	if c.Stdout+c.Stderr == "" && c.StdoutBytes+c.StderrBytes > 0 {
		say("the output of koloni run is not kept")
	}
	_, err = fmt.Print(visible.Text(c.Stdout))
	fmt.Fprint(os.Stderr, visible.Text(c.Stderr))
	return err
}

func result(c wire.Command) string {
	text := string(c.Status)
	if c.Status == wire.StatusDone && c.ExitCode != nil {
		text = "exit " + strconv.Itoa(*c.ExitCode)
	}
	if c.Limit != "" && c.Status != wire.StatusTimedOut {
		text += " (" + c.Limit + " limit)"
	}
	return text
}

func took(c wire.Command) string {
	if c.Status == wire.StatusRunning {
		return span(time.Since(c.StartedAt))
	}
	return span(time.Duration(c.DurationMS * float64(time.Millisecond)))
}

func completeCommandIDs(cmd *cobra.Command, args []string, _ string) (ids []string, _ cobra.ShellCompDirective) {
	if len(args) == 0 {
		// A completion has nowhere to show an error.
		project, _, _ := findProject("")
		page, _ := fetchCommands(cmd.Context(), wire.CommandQuery{Project: project, Limit: 20})
		for _, c := range page.Items {
			ids = append(ids, c.ID) // An agent's text is not for a completion script.
		}
	}
	return ids, cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveKeepOrder
}
