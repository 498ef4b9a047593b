package main

import (
	"cmp"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/visible"
)

func newUndoCommand() *cobra.Command {
	var project, to string
	var list bool
	cmd := &cobra.Command{
		Use:   "undo NAME",
		Short: "Take back a workspace's last turn",
		Long: `Takes a workspace's files back to before its last turn that changed anything.
Run it again to go further back. In place, it keeps what you did between and
after the turns. It first takes a checkpoint, so it can itself be undone.

The status is 1 if a path conflicts or cannot be written. The rest is undone.`,
		Example: `  koloni undo fix-login
  koloni undo fix-login --list
  koloni undo fix-login --to cp_6e9p3k0v5d2m8q1t`,
		Args: atMost(1),
	}
	asJSON := jsonFlag(cmd)
	projectFlag(cmd, &project)
	cmd.Flags().StringVar(&to, "to", "", "go back to the checkpoint `ID`")
	cmd.Flags().BoolVar(&list, "list", false, "list the checkpoints, and change nothing")
	complete(cmd, "to", cobra.NoFileCompletions)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		name, err := needArgument(cmd, args, "a workspace's name; koloni workspaces lists them")
		if err != nil {
			return err
		} else if cmd.Flags().Changed("to") && (list || to == "") {
			return usageError(cmd, "--to takes an id that --list shows, and cannot go with --list")
		}
		return with(openBackend, func(b backend) error {
			w, err := resolveWorkspace(cmd.Context(), b, project, name)
			if err != nil {
				return err
			}
			if list {
				checkpoints, err := b.Checkpoints(cmd.Context(), w.ID)
				if err != nil {
					return err
				}
				return printCheckpoints(checkpoints, *asJSON)
			}
			done, err := b.Undo(cmd.Context(), w.ID, wire.NewUndo{To: to})
			if err == nil && *asJSON {
				err = printJSON(done)
			} else if err == nil {
				printUndone(name, done)
			}
			if err == nil && done.LeftCount > 0 {
				return errAnswerIsNo
			}
			return err
		})
	}
	return cmd
}

func describeCheckpoint(c wire.Checkpoint) string {
	switch c.Cause {
	case wire.CheckpointTurnStart:
		return "before " + c.Turn
	case wire.CheckpointTurnEnd:
		return "after " + cmp.Or(c.Turn, "a turn that was cut short")
	case wire.CheckpointHarmful:
		return "before the harmful command " + c.Command
	case wire.CheckpointUndo:
		return "before an undo"
	}
	return "after an undo"
}

func printCheckpoints(checkpoints []wire.Checkpoint, asJSON bool) error {
	if asJSON {
		return printJSON(wire.Page[wire.Checkpoint]{Items: append([]wire.Checkpoint{}, checkpoints...)})
	} else if len(checkpoints) == 0 {
		say("the workspace has no checkpoints")
		return nil
	}
	t := newTable("ID", "TAKEN", "WHEN")
	for _, c := range checkpoints {
		t.row(c.ID, clock(c.TakenAt), describeCheckpoint(c))
	}
	return t.Flush()
}

func printUndone(name string, done wire.Undone) {
	if done.Stopped > 0 {
		fmt.Printf("Stopped the commands in the background (%d).\n", done.Stopped)
	}
	if done.Saved == "" {
		fmt.Printf("Went back to %s, before the turn that blocked the workspace. Nothing of that turn is kept.\n", clock(done.To.TakenAt))
		return
	}
	fmt.Printf("Went back to %s, %s.\n", clock(done.To.TakenAt), describeCheckpoint(done.To))
	printPaths("Taken back", done.ChangedCount, done.Changed, func(path string) string { return path })
	withWhy := func(left wire.LeftPath) string { return left.Path + ": " + left.Why }
	printPaths("Left as they are", done.LeftCount, done.Left, withWhy)
	printPaths("Not covered, and so not taken back", done.NotCoveredCount, done.NotCovered, withWhy)
	if done.WasMerged {
		fmt.Println("Only the workspace went back. The project keeps what was merged: git revert takes that out.")
	}
	fmt.Printf("Checkpoints do not cover ignored files, or your secret files.\nTo undo this: koloni undo %s --to %s\n", visible.Line(name), done.Saved)
}

func printPaths[T any](heading string, count int, paths []T, text func(T) string) {
	const mostShown = 40
	if count > 0 {
		fmt.Printf("%s (%d):\n", heading, count)
	}
	for _, path := range paths[:min(len(paths), mostShown)] {
		fmt.Println("  " + visible.Line(text(path)))
	}
	if count > mostShown {
		fmt.Printf("  and %d more\n", count-mostShown)
	}
}
