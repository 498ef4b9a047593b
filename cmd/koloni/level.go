package main

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/koloni-dev/koloni/api/wire"
)

func newLevelCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "level NAME [LEVEL]",
		Short: "Show or change how much a workspace's agent may do without asking",
		Long: `Print a workspace's level, or change it to ask, auto-edit or full-auto. A change
holds from the agent's next action, and lowers the children that would be above it.`,
		Example: `  koloni level fix-login
  koloni level fix-login auto-edit`,
	}
	asJSON := jsonFlag(cmd)
	levels := texts(wire.Levels)
	workspaceCommand(cmd, func(ctx context.Context, b backend, w wire.Workspace) (err error) {
		if cmd.Flags().NArg() == 2 {
			w, err = b.SetLevel(ctx, w.ID, wire.Level(cmd.Flags().Arg(1)))
		}
		if err != nil {
			return err
		} else if *asJSON {
			return printJSON(w)
		}
		_, err = fmt.Println(w.Level)
		return err
	})
	cmd.Args = cobra.MatchAll(atMost(2), func(cmd *cobra.Command, args []string) error {
		if len(args) == 2 && !slices.Contains(levels, args[1]) {
			return usageError(cmd, "there is no level %q; use one of: %s", args[1], strings.Join(levels, ", "))
		}
		return nil
	})
	completeName := cmd.ValidArgsFunction
	cmd.ValidArgsFunction = func(cmd *cobra.Command, args []string, start string) ([]string, cobra.ShellCompDirective) {
		if len(args) == 0 {
			return completeName(cmd, args, start)
		}
		return oneOf(levels...)(cmd, args, start)
	}
	return cmd
}
