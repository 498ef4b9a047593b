package main

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/visible"
)

func newKeysCommand() *cobra.Command {
	cmd := listingKeys(&cobra.Command{
		Use:   "keys create|list|revoke",
		Short: "Make keys that can do less than the page key",
		Long: `A key lets a program of yours use the HTTP API in one role. An approver reads
cards and answers them. An orchestrator makes workspaces and turns, and answers
no card. A viewer changes nothing. A metrics key reads only /v1/metrics. A key
lasts until it is revoked.`,
		Example: `  koloni keys create --role approver --name bot --project . --kind command
  koloni keys list
  koloni keys revoke bot`,
	})
	cmd.AddCommand(newCreateKeyCommand(), newRevokeKeyCommand(), listingKeys(&cobra.Command{
		Use:     "list",
		Short:   "List the keys",
		Long:    "List the keys. Their values are not kept.",
		Example: "  koloni keys list",
	}))
	return cmd
}

func listingKeys(cmd *cobra.Command) *cobra.Command {
	cmd.Args, cmd.ValidArgsFunction = atMost(0), cobra.NoFileCompletions
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return with(openBackend, func(b backend) error {
			keys, err := b.Keys(cmd.Context())
			if err != nil {
				return err
			}
			return printList(keys, *asJSON, "there are no keys. Make one with: koloni keys create --role viewer", func() error {
				return printKeys(keys)
			})
		})
	}
	return cmd
}

func printKeys(keys []wire.Key) error {
	orAll := func(names []string) string { return cmp.Or(strings.Join(names, ","), "all") }
	t := newTable("ID", "NAME", "ROLE", "MADE", "REVOKED", "KINDS", "LEVEL", "PROJECTS")
	for _, key := range keys {
		revoked := "-"
		if !key.RevokedAt.IsZero() {
			revoked = clock(key.RevokedAt)
		}
		t.row(key.ID, key.Name, string(key.Role), clock(key.CreatedAt), revoked, orAll(texts(key.Kinds)), cmp.Or(string(key.Level), "-"), orAll(key.Projects))
	}
	return t.Flush()
}

func newCreateKeyCommand() *cobra.Command {
	var request wire.NewKey
	cmd := &cobra.Command{
		Use:               "create --role ROLE",
		Short:             "Make a key",
		Long:              "Make a key, and print it. It is shown this once.",
		Example:           "  key=$(koloni keys create --role orchestrator --name nightly --project . --level auto-edit)",
		Args:              atMost(0),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	choiceFlag(cmd, "role", "the key's `ROLE`", wire.Roles, func(role wire.Role) { request.Role = role })
	choiceFlag(cmd, "kind", "show it only cards of this `KIND`; can be repeated", wire.CardKinds, func(kind wire.CardKind) { request.Kinds = append(request.Kinds, kind) })
	levelFlag(cmd, &request.Level, "let an orchestrator work at no level above `L`")
	cmd.Flags().StringVar(&request.Name, "name", "", "the `NAME` that the record gives it (default: its role)")
	complete(cmd, "name", cobra.NoFileCompletions)
	dirs := cmd.Flags().StringArray("project", nil, "let it reach only the project in `DIR`; can be repeated (default: all)")
	cobra.CheckErr(cmd.MarkFlagDirname("project"))
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if request.Role == "" {
			return usageError(cmd, "a key needs --role approver, orchestrator, viewer or metrics")
		}
		for _, dir := range *dirs {
			// An unset shell variable must not pick a project.
			if dir == "" {
				return usageError(cmd, "--project was given an empty path. Name a folder")
			}
			project, _, err := findProject(dir)
			if err != nil {
				return err
			}
			request.Projects = append(request.Projects, project)
		}
		key, err := ask(cmd.Context(), backend.CreateKey, request)
		if err != nil {
			return err
		}
		if *asJSON {
			return printJSON(key)
		}
		say("made the key %s, which is shown this once. End it with: koloni keys revoke %s", visible.Line(key.Name), key.ID)
		_, err = fmt.Println(key.Key)
		return err
	}
	return cmd
}

func newRevokeKeyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:               "revoke ID|NAME",
		Short:             "End a key",
		Long:              "End a key, at once and for good.",
		Example:           "  koloni keys revoke bot",
		Args:              atMost(1),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		name, err := needArgument(cmd, args, "the id or the name of a key that koloni keys list shows")
		if err != nil {
			return err
		}
		key, err := ask(cmd.Context(), backend.RevokeKey, name)
		if err != nil {
			return err
		}
		if *asJSON {
			return printJSON(key)
		}
		say("revoked the key %s (%s)", visible.Line(key.Name), key.ID)
		return nil
	}
	return cmd
}
