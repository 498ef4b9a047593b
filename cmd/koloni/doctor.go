package main

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/visible"
)

func newDoctorCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Say what works on this machine, and how to mend the rest",
		Long: `Check the settings, the engine and the limits, and print the cure for each fault.
The exit status is 1 if no command can run. A warning does not change it.`,
		Example: `  koloni doctor
  koloni doctor --json | jq '.checks[] | select(.result != "ok")'`,
		Args:              atMost(0),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		var report wire.Report
		err := with(openBackend, func(b backend) (err error) {
			project, _, _ := findProject("") // A folder that is gone holds no program.
			report, err = b.Doctor(cmd.Context(), project)
			return err
		})
		if err != nil {
			return err
		}
		if *asJSON {
			err = printJSON(report)
		} else {
			printChecks(report.Checks)
		}
		if err == nil && !report.OK {
			return errAnswerIsNo
		}
		return err
	}
	return cmd
}

func printChecks(checks []wire.Check) {
	for _, check := range checks {
		fmt.Printf("%-8s %s: %s\n", check.Result, check.Name, visible.Text(check.Detail))
		if check.Cure != "" {
			// Not indented, so that a here-document in it can be pasted.
			fmt.Printf("\n%s\n\n", visible.Text(strings.TrimSpace(check.Cure)))
		}
	}
}
