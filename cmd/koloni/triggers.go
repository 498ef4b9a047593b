package main

import (
	"cmp"
	"errors"
	"log/slog"
	"os"

	"github.com/spf13/cobra"

	"github.com/koloni-dev/koloni/api"
	"github.com/koloni-dev/koloni/api/client"
	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/ci"
	"github.com/koloni-dev/koloni/ci/report"
	"github.com/koloni-dev/koloni/ci/triggers"
	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/orchestrator"
)

func startTriggers(o *orchestrator.Orchestrator, log *slog.Logger) api.Unattended {
	return triggers.Start(o.TriggerHost(), ci.Local(o), log)
}

func newTriggersCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "triggers [run NAME]",
		Short: "List what starts turns by itself, or run one now",
		Long: `A trigger is a [triggers.NAME] in your config.toml. While koloni up runs, its
schedule, a change of files or a signed webhook starts a turn that nobody
watches. This lists them, each with its next time and last result.`,
		Example: `  koloni triggers
  koloni triggers run nightly`,
		Args:              atMost(0),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		controller, err := findTriggers()
		if err != nil {
			return err
		}
		list, err := controller.Triggers(cmd.Context())
		if err != nil {
			return err
		}
		return printList(list, *asJSON, "there are no triggers. Add a [triggers.NAME] to your config.toml, with a project, a schedule and a program", func() error {
			return printTriggers(list)
		})
	}
	cmd.AddCommand(newRunTriggerCommand())
	return cmd
}

func findTriggers() (*client.Client, error) {
	controller, err := mindVersion(client.Find())
	if errors.Is(err, client.ErrNoController) {
		return nil, fault.Unavailable.Errorf("no controller is up, so no trigger is armed. Start one with: koloni up")
	}
	return controller, err
}

func printTriggers(list []wire.Trigger) error {
	t := newTable("NAME", "KIND", "WHEN", "STATE", "NEXT", "LAST", "RESULT")
	for _, trigger := range list {
		state, next, last, result := "armed", "-", "-", "-"
		switch {
		case trigger.Waiting:
			state = "running, one waits"
		case trigger.Running:
			state = "running"
		case trigger.Problem != "":
			state = "not armed"
		}
		if !trigger.Next.IsZero() {
			next = clock(trigger.Next)
		}
		if run := trigger.Last; run != nil {
			last, result = clock(run.StartedAt), run.Summary()
		}
		t.row(trigger.Name, string(trigger.Kind), brief(trigger.When), state, next, last, result)
	}
	err := t.Flush()
	for _, trigger := range list {
		if trigger.Problem != "" {
			say("%s is not armed: %s", trigger.Name, trigger.Problem)
		}
	}
	return err
}

func newRunTriggerCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "run NAME",
		Short: "Run a trigger now",
		Long: `Run a trigger now, or after its present run, and print the report. The exit
status is 0 only if it passed. The run goes on if you stop waiting.`,
		Example:           "  koloni triggers run nightly",
		Args:              atMost(1),
		ValidArgsFunction: completeTriggerNames,
	}
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		name, err := needArgument(cmd, args, "a trigger's name")
		controller, findErr := findTriggers()
		if err = cmp.Or(err, findErr); err != nil {
			return err
		}
		run, err := controller.RunTrigger(cmd.Context(), name)
		switch {
		case err != nil:
			return err
		case *asJSON:
			err = printJSON(run)
		default:
			err = report.TriggerText(os.Stderr, run.Trigger, run.Report)
			say("its files are in %s", run.Folder)
		}
		if err == nil && run.Report.Outcome != wire.OutcomePassed {
			return errAnswerIsNo
		}
		return err
	}
	return cmd
}

func completeTriggerNames(cmd *cobra.Command, args []string, _ string) (names []string, _ cobra.ShellCompDirective) {
	if controller, err := client.Find(); err == nil && len(args) == 0 {
		list, _ := controller.Triggers(cmd.Context()) // A completion has nowhere to show an error.
		for _, trigger := range list {
			names = append(names, trigger.Name)
		}
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}
