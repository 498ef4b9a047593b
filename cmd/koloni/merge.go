package main

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/koloni-dev/koloni/api/client"
	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/cmd/koloni/stdio"
	"github.com/koloni-dev/koloni/images"
	"github.com/koloni-dev/koloni/internal/visible"
)

// gateFlags are those of every command that passes the gate.
type gateFlags struct {
	wire.NewMerge
	asJSON *bool
}

func (f *gateFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&f.Commit, "commit", "", "go on only if the branch is still at `COMMIT`, the one that you reviewed")
	flags.StringSliceVar(&f.Accept, "accept", nil, "say yes to the finding with this `ID`")
	flags.BoolVar(&f.Squash, "squash", false, "make one commit of the work")
	flags.StringVarP(&f.Message, "message", "m", "", "the `TEXT` of that commit's message")
	flags.BoolVar(&f.IncludeMyChanges, "include-my-changes", false, "also commit the uncommitted work that the workspace started with")
	f.asJSON, f.HostEnv = jsonFlag(cmd), images.FilterEnv(os.Environ())
}

// pass calls try, and on a terminal again once the person has said yes to all that it found.
// try returns the gate's refusal as its error. pass prints that, and returns errAnswerIsNo.
func (f *gateFlags) pass(try func(wire.NewMerge) error) error {
	request := f.NewMerge
	for {
		err := try(request)
		g, refused := client.GateOf(err)
		switch {
		case !refused:
			return err
		case *f.asJSON || !stdio.CanAsk() || slices.ContainsFunc(g.Findings, func(f wire.Finding) bool { return f.Severity == wire.SeverityBlocked }):
			return f.report(g)
		}
		for _, finding := range openFindings(g) {
			s := newSheet()
			if s.finding(finding); s.print() != nil || !confirm("Let this into the project?") {
				say("nothing was changed")
				return errAnswerIsNo
			}
			request.Accept = append(request.Accept, finding.ID)
		}
		request.Commit = g.Commit // the yeses were to this very work
	}
}

func openFindings(g wire.Gate) []wire.Finding {
	return slices.DeleteFunc(slices.Clone(g.Findings), func(f wire.Finding) bool { return f.Accepted })
}

// report prints what the gate found, and returns errAnswerIsNo unless it passed.
func (f *gateFlags) report(g wire.Gate) (err error) {
	if *f.asJSON {
		err = printJSON(g)
	} else {
		err = printGate(g)
	}
	if err == nil && !g.Passed {
		return errAnswerIsNo
	}
	return err
}

func printGate(g wire.Gate) error {
	s := newSheet()
	var acceptable []string
	for _, finding := range openFindings(g) {
		if s.finding(finding); finding.Severity != wire.SeverityBlocked {
			acceptable = append(acceptable, finding.ID)
		}
	}
	for _, check := range g.Checks {
		if check.ExitCode == 0 {
			s.field("passed", green, check.Command)
		} else {
			s.field("failed", red, check.Command)
			s.block(check.Output, allIn(plain))
		}
	}
	if err := s.print(); err != nil || g.Passed {
		return err
	}
	if say("the work did not pass the gate: %s", visible.Count(len(openFindings(g)), "finding")); len(acceptable) > 0 {
		say("to say yes to those that ask, add: --accept %s", strings.Join(acceptable, ","))
	}
	return nil
}

func (s *sheet) finding(f wire.Finding) {
	label, how := "asks", yellow
	if f.Severity == wire.SeverityBlocked {
		label, how = "blocked", red
	}
	s.field(label, how, f.String())
	if f.Commit != "" {
		s.field("commit", dim, f.Commit)
	}
	if f.Severity != wire.SeverityBlocked {
		s.field("id", dim, f.ID)
	}
	if f.Diff != "" {
		s.block(f.Diff, diffStyle)
	}
	s.line(plain, "")
}

func describeWork(g wire.Gate) string {
	return fmt.Sprintf("%s, %s", visible.Count(g.Commits, "commit"), visible.Count(len(g.Changed), "file"))
}

func newCheckCommand() *cobra.Command {
	var flags gateFlags
	cmd := workspaceCommand(&cobra.Command{
		Use:   "check NAME",
		Short: "Run the merge gate on a workspace's work",
		Long: `Build the commit that a merge would move to, read every commit that would come
along, and run the project's checks on the result. Nothing in the project
changes. The exit status is 0 only if the gate passes.`,
		Example: "  koloni check fix-login",
	}, func(ctx context.Context, b backend, w wire.Workspace) error {
		g, err := b.Check(ctx, w.ID, flags.NewMerge)
		if err != nil {
			return err
		}
		if err = flags.report(g); err == nil && g.Result == "" {
			say("%s has no work to merge", w.Name)
		} else if err == nil {
			say("%s passes the gate: %s. To merge exactly this: koloni merge %[1]s --commit %[3]s", w.Name, describeWork(g), g.Commit)
		}
		return err
	})
	flags.register(cmd)
	cmd.Flags().BoolVar(&flags.Keep, "keep", false, "check for merge --keep, which your uncommitted work cannot hinder")
	return cmd
}

func newMergeCommand() *cobra.Command {
	var flags gateFlags
	cmd := workspaceCommand(&cobra.Command{
		Use:   "merge NAME",
		Short: "Bring a workspace's work into the project, through the gate",
		Long: `Replay the agent's commits on your branch, and move to the result if it passes
the gate. Your uncommitted work stays as it is. The exit status is 0 only if the
gate passes.`,
		Example: `  koloni merge fix-login
  koloni merge fix-login --squash -m "Fix the login"
  koloni merge fix-login --keep   # only make the branch koloni/fix-login`,
	}, func(ctx context.Context, b backend, w wire.Workspace) error {
		var g wire.Gate
		err := flags.pass(func(request wire.NewMerge) (err error) {
			g, err = b.Merge(ctx, w.ID, request)
			return err
		})
		if err != nil {
			return err
		}
		switch err = flags.report(g); {
		case !g.Merged:
			say("%s has no work to merge", w.Name)
		case flags.Keep:
			say("the branch %s is at %.12s: %s", w.Branch, g.Result, describeWork(g))
		default:
			say("merged %s into %s, which is at %.12s: %s", w.Name, g.Target, g.Result, describeWork(g))
		}
		return err
	})
	flags.register(cmd)
	cmd.Flags().BoolVar(&flags.Keep, "keep", false, "leave only the branch koloni/NAME in the project")
	return cmd
}
