package main

import (
	"cmp"
	"context"

	"github.com/spf13/cobra"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/visible"
)

func newGrantsCommand() *cobra.Command {
	var projectDir string
	cmd := &cobra.Command{
		Use:   "grants [add FLAGS | revoke ID]",
		Short: "List and change the hosts that agents may reach in this project",
		Long: `A grant lets an agent's commands reach a host without a card. List this project's
grants, with how long each lasts and where it came from. Those without an id are
changed in their settings file.`,
		Example: `  koloni grants
  koloni grants add --net @npm --send api.example.com
  koloni grants revoke ID`,
		Args: atMost(0),
	}
	projectFlag(cmd, &projectDir)
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		grants, err := fetchGrants(cmd.Context(), projectDir)
		if err != nil {
			return err
		}
		return printList(grants, *asJSON, "this project has no grants. Make one with: koloni grants add --net HOST", func() error {
			t := newTable("ID", "ACCESS", "LASTS", "SOURCE", "TARGET")
			for _, grant := range grants {
				t.row(cmp.Or(grant.ID, "-"), string(grant.Access), lasts(grant), grant.Source, grant.Target)
			}
			return t.Flush()
		})
	}
	cmd.AddCommand(newAddGrantCommand(&projectDir), newRevokeGrantCommand(&projectDir))
	return cmd
}

func fetchGrants(ctx context.Context, projectDir string) ([]wire.NetworkGrant, error) {
	project, _, err := findProject(projectDir)
	if err != nil {
		return nil, err
	}
	return ask(ctx, backend.NetworkGrants, project)
}

func lasts(grant wire.NetworkGrant) string {
	if grant.Lifetime == wire.LifetimeAlways {
		return string(grant.Lifetime)
	}
	if grant.Lifetime == wire.LifetimeSession {
		return "until the client leaves " + grant.Workspace
	}
	return "for " + cmp.Or(grant.Turn, grant.Workspace)
}

func newAddGrantCommand(projectDir *string) *cobra.Command {
	var flags networkFlags
	var scope wire.NewNetworkGrant
	cmd := &cobra.Command{
		Use:   "add FLAGS",
		Short: "Let agents reach a host",
		Long:  "Let this project's agents reach a host from now on, or only those of one\nworkspace. The flags are those of koloni run, and each can be repeated.",
		Example: `  koloni grants add --net @go --net '*.example.com'
  koloni grants add --workspace ID --service localhost:5432=127.0.0.1:5432`,
		Args:              atMost(0),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	flags.register(cmd)
	cmd.Flags().StringVar(&scope.Workspace, "workspace", "", "only for as long as the workspace `ID` lasts (default: always)")
	complete(cmd, "workspace", completeWorkspaceIDs)
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		// An unset shell variable must not make it last for ever.
		if cmd.Flags().Changed("workspace") && scope.Workspace == "" {
			return usageError(cmd, "--workspace was given no id. Name one that koloni status lists")
		}
		// None is made unless all are well formed.
		if err := flags.addTo(new(wire.Grants)); err != nil {
			return err
		}
		if scope.Workspace == "" || *projectDir != "" {
			if scope.Project, _, err = findProject(*projectDir); err != nil {
				return err
			}
		}
		var wanted []wire.NewNetworkGrant
		for _, flag := range flags.all() {
			for _, target := range flag.targets() {
				scope.Access, scope.Target = flag.access, target
				wanted = append(wanted, scope)
			}
		}
		if len(wanted) == 0 {
			return usageError(cmd, "add needs --net, --send, --tunnel, --service or --publish, as in: koloni grants add --net example.com")
		}
		return with(openBackend, func(b backend) error { return addGrants(cmd.Context(), b, wanted, *asJSON) })
	}
	return cmd
}

// addGrants tells of each as it is made, since a later one may fail.
func addGrants(ctx context.Context, b backend, wanted []wire.NewNetworkGrant, asJSON bool) error {
	var made wire.Page[wire.NetworkGrant]
	for _, request := range wanted {
		grant, err := b.AddNetworkGrant(ctx, request)
		if err != nil {
			return err
		}
		say("granted %s %s, %s, in %s. Undo that with: koloni grants revoke %s", grant.Access, visible.Line(grant.Target), lasts(grant), visible.Line(grant.Project), grant.ID)
		made.Items = append(made.Items, grant)
	}
	if asJSON {
		return printJSON(made)
	}
	return nil
}

func newRevokeGrantCommand(projectDir *string) *cobra.Command {
	return &cobra.Command{
		Use:     "revoke ID",
		Short:   "End a grant",
		Long:    "End a grant, by the id that koloni grants lists. The connections that it allowed\nare closed at once.",
		Example: "  koloni grants revoke ID",
		Args:    atMost(1),
		ValidArgsFunction: func(cmd *cobra.Command, _ []string, _ string) (ids []string, _ cobra.ShellCompDirective) {
			grants, _ := fetchGrants(cmd.Context(), *projectDir) // A completion has nowhere to show an error.
			for _, grant := range grants {
				if grant.ID != "" {
					ids = append(ids, grant.ID)
				}
			}
			return ids, cobra.ShellCompDirectiveNoFileComp
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			id, err := needArgument(cmd, args, "the id of a grant that koloni grants lists")
			if err == nil {
				err = with(openBackend, func(b backend) error { return b.RevokeNetworkGrant(cmd.Context(), id) })
			}
			if err == nil {
				say("revoked the grant %s", id)
			}
			return err
		},
	}
}

func completeWorkspaceIDs(cmd *cobra.Command, _ []string, _ string) (ids []string, _ cobra.ShellCompDirective) {
	status, _ := fetchStatus(cmd.Context()) // A completion has nowhere to show an error.
	for _, workspace := range status.Workspaces {
		ids = append(ids, workspace.ID)
	}
	return ids, cobra.ShellCompDirectiveNoFileComp
}
