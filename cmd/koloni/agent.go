package main

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/koloni-dev/koloni/agents"
	"github.com/koloni-dev/koloni/agents/clients"
	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/orchestrator"
	"github.com/koloni-dev/koloni/orchestrator/config"
)

type agentCommand struct {
	agentFlags
	issue     string
	noBrowser bool
}

func newAgentCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "agent CLIENT [flags] [-- ARGS…]",
		Short: "Start your coding agent, with koloni's tools in place of its own",
		Long: `Start claude, codex, gemini or opencode on a private branch of this project. Its
own file, shell and web tools are off, every command runs in a new container, and
what it asks for comes to the page. What follows -- goes to the client.`,
		Example: `  koloni agent claude
  koloni agent codex -w fix-login --net @npm    # again with -w, it resumes
  koloni agent gemini --issue 42
  koloni agent claude -- -p 'Mend the tests'`,
		ValidArgsFunction: func(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
			return clients.Names(), cobra.ShellCompDirectiveNoFileComp
		},
	}
	var a agentCommand
	a.register(cmd)
	cmd.Flags().SetInterspersed(true)
	cmd.Flags().StringVar(&a.issue, "issue", "", "work on the GitHub issue with this number or address, or the one in this file (`REF`)")
	cmd.Flags().BoolVar(&a.noBrowser, "no-browser", false, "do not open the page of a controller that this starts")
	cmd.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return usageError(cmd, "%v. The client's own flags go after --", err)
	})
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		names := clients.Names()
		if len(args) == 0 || !slices.Contains(names, args[0]) {
			return usageError(cmd, "name the client to start: %s", strings.Join(names, ", "))
		} else if dash := cmd.ArgsLenAtDash(); len(args) > 1 && dash != 0 && dash != 1 {
			return usageError(cmd, "put -- before what is for the client, as in: koloni agent %s -- %q", args[0], args[1])
		}
		c, _ := clients.Find(args[0]) // It is among the names.
		status, err := a.launch(cmd.Context(), c, args[1:])
		if err == nil && status != 0 {
			os.Exit(status)
		}
		return err
	}
	return cmd
}

func (a *agentCommand) launch(ctx context.Context, c agents.Client, args []string) (status int, err error) {
	project, _, err := findProject(a.project)
	if err != nil {
		return 0, err
	}
	dirs, err := config.FindDirs()
	if err != nil {
		return 0, err
	}
	l := &agents.Launch{Client: c, Args: args, Passed: filepath.Join(dirs.State, "clients", c.Name), Koloni: currentVersion(), Say: say}
	local, err := orchestrator.New(orchestrator.Options{Dirs: dirs})
	if err != nil {
		return 0, err
	}
	defer local.Close()
	if err := a.findClient(ctx, local, l, project); err != nil {
		return 0, err
	}
	var started, made bool
	if l.Controller, started, err = findOrStartController(dirs, !a.noBrowser && atADesk()); err != nil {
		return 0, err
	} else if started {
		say("started the controller at %s. It stays up until: koloni down", l.Controller.URL())
	}
	var issue wire.NewFrame
	if a.issue != "" {
		if issue.Source, issue.Text, err = agents.ReadIssue(ctx, l.Controller, project, a.issue); err != nil {
			return 0, err
		}
	}
	if l.Workspace, made, l.Grants, err = a.openWorkspace(ctx, l.Controller); err != nil {
		return 0, err
	}
	l.Dir = local.ClientDir(l.Workspace.ID, c.Name)
	began := time.Now()
	if a.issue != "" {
		var frame wire.Frame
		issue.Workspace = l.Workspace.ID
		frame, err = l.Controller.Frame(ctx, issue)
		l.Issue = frame.Framed
	}
	if err == nil {
		say("the workspace is %s, at the level %s. Answer its cards on the page (koloni open), or with koloni watch", l.Workspace.Name, l.Workspace.Level)
		status, err = l.Run(ctx)
	}
	// With no conversation to resume, a new workspace is of no use. One that holds work refuses to go.
	// After a conflict it may be another launch's, which named it at the same time.
	if made && !l.Conversed && !errors.Is(err, fault.Conflict) && l.Controller.DeleteWorkspace(ctx, l.Workspace.ID) == nil || err != nil && !l.Conversed {
		return status, err
	}
	reportWork(ctx, backend{Client: l.Controller}, l.Workspace, began)
	say("to go on: %s", l.ResumeCommand())
	return status, err
}

func (a *agentCommand) findClient(ctx context.Context, local *orchestrator.Orchestrator, l *agents.Launch, project string) error {
	write, err := absolutePaths("write", a.write)
	if err != nil {
		return err
	}
	found, err := local.FindClient(l.Client.Name, project, write)
	if err != nil {
		return l.Client.HowToInstall(err)
	}
	l.Program, l.Person = found.Path, agents.Person{Home: os.Getenv("HOME"), Writable: found.Writable}
	if !filepath.IsAbs(l.Person.Home) || found.Writable(l.Person.Home) {
		return fault.Refused.Errorf("HOME is %q, from where %s could take settings that an agent wrote. Set it to your home folder", l.Person.Home, l.Client.Name)
	}
	var changed []string
	if l.Person.Env, changed = l.Person.Guarded(agents.Env(os.Environ()).Without("PWD", "OLDPWD", "_").With("PATH=" + found.SearchPath)); len(changed) > 0 {
		say("%s does not get what these variables name where agents can write: %s", l.Client.Name, strings.Join(changed, ", "))
	}
	l.Version, err = l.Client.Version(ctx, l.Program, "/", l.Person)
	return err
}

func newMarkTurnCommand() *cobra.Command {
	return &cobra.Command{
		Use: agents.HookCommand + " start|end DIR", Short: "Mark a turn's edge, as a launched client's hook", Hidden: true, Args: cobra.ExactArgs(2),
		Run: func(_ *cobra.Command, args []string) {
			if err := agents.MarkTurn(agents.Edge(args[0]), args[1], os.Stdin); err != nil {
				say("%v", err)
				// To a client, 2 from a start hook holds the message back, and from an end hook sends the model on.
				if agents.Edge(args[0]) == agents.Start {
					os.Exit(2)
				}
				os.Exit(1)
			}
		},
	}
}
