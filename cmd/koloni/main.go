// Command koloni runs each command of a coding agent in a new container.
//
// What was asked for goes to standard output. Messages go to standard error,
// each line under the prefix "koloni: ". Text that an agent could have chosen
// passes through package visible first.
package main

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/fault"
)

// errAnswerIsNo ends a command that has printed its answer, with status 1.
var errAnswerIsNo = errors.New("the answer is no")

func main() {
	slog.SetDefault(slog.New(slog.DiscardHandler)) // Only a controller has a log.
	err := newRootCommand().Execute()
	switch {
	case err == nil:
		return
	case errors.Is(err, errAnswerIsNo):
		os.Exit(1)
	case errors.Is(err, errTold):
		os.Exit(wire.ExitFailed)
	}
	say("%v", fault.ExplainFullDisk(err))
	if fault.ClassOf(err) == fault.Refused {
		os.Exit(wire.ExitRefused)
	}
	os.Exit(wire.ExitFailed)
}

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "koloni",
		Short: "Run each command of a coding agent in a new container",
		Long: `koloni runs each command in a new container that holds the project and nothing
else of yours, with the network off but for the hosts that you grant.`,
		Example: `  koloni agent claude           # your coding agent, on a private branch
  koloni run -- go test ./...   # one command in a new container
  koloni run -- bash            # look around inside
  koloni ci -- make format      # one unattended turn, kept only if it passes
  koloni up                     # serve the same to agents over HTTP
  koloni watch                  # answer what they ask
  koloni doctor                 # what works on this machine`,
		Version: currentVersion(),
		Args:    refuseUnknownCommand,
		RunE:    func(cmd *cobra.Command, _ []string) error { return cmd.Help() },

		SilenceErrors:              true,
		SilenceUsage:               true,
		SuggestionsMinimumDistance: 2,
	}
	root.Flags().SetInterspersed(false)
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error { return usageError(cmd, "%v", err) })
	root.AddCommand(
		newRunCommand(), newUpCommand(), newDownCommand(), newStatusCommand(),
		newDoctorCommand(), newLogCommand(), newHeldCommand(), newVersionCommand(),
		newCardsCommand(), newApproveCommand(), newDenyCommand(), newWatchCommand(),
		newExplainCommand(), newRulesCommand(), newKeysCommand(), newTriggersCommand(), newInitCommand(), newTrustCommand(),
		newWorkspacesCommand(), newDiffCommand(), newCheckCommand(), newMergeCommand(), newDiscardCommand(), newGCCommand(),
		newReviewCommand(), newPRCommand(), newUpdateCommand(), newMergeBackCommand(), newImagesCommand(),
		newGrantsCommand(), newDotenvCommand(), newUndoCommand(), newScrubCommand(), newOpenCommand(), newLevelCommand(), newMCPCommand(), newAgentCommand(), newMarkTurnCommand(), newCIPodCommand(),
		newCICommand(),
	)
	return root
}

func refuseUnknownCommand(root *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	// Any two letters are near "up", and what follows -- was meant as a program.
	if near := root.SuggestionsFor(args[0]); len(near) > 0 && len(args[0]) > 2 && root.ArgsLenAtDash() != 0 {
		return usageError(root, "%q is not a command, but %s is", args[0], near[0])
	}
	return usageError(root, "%q is not a command. To run a program, use: koloni run -- %s", args[0], strings.Join(args, " "))
}

func usageError(cmd *cobra.Command, format string, args ...any) error {
	return fault.Invalid.Errorf("%s\nSee: %s --help", fmt.Sprintf(format, args...), cmd.CommandPath())
}

// atMost refuses more than n arguments.
func atMost(n int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) > n {
			return usageError(cmd, "%s did not expect the argument %q", cmd.Name(), args[n])
		}
		return nil
	}
}

// needArgument returns the first argument, or else says what it should be.
func needArgument(cmd *cobra.Command, args []string, what string) (string, error) {
	if len(args) == 0 || args[0] == "" {
		return "", usageError(cmd, "%s needs %s", cmd.Name(), what)
	}
	return args[0], nil
}

// complete offers shell completions for a flag's value.
func complete(cmd *cobra.Command, flag string, f cobra.CompletionFunc) {
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc(flag, f))
}

func oneOf(values ...string) cobra.CompletionFunc {
	return cobra.FixedCompletions(values, cobra.ShellCompDirectiveNoFileComp)
}
