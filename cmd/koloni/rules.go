package main

import (
	"cmp"
	"context"

	"github.com/spf13/cobra"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/visible"
)

func newRulesCommand() *cobra.Command {
	var projectDir string
	cmd := &cobra.Command{
		Use:   "rules [allow|deny 'WORDS' | remove ID]",
		Short: "List and change the rules of this project",
		Long: `A rule lets an agent's command run without a card, or refuses it. List this
project's rules, with where each came from. Those without an id are changed in
their settings file.`,
		Example: `  koloni rules
  koloni rules allow 'npm test'
  koloni rules deny 'git push'
  koloni rules remove ID`,
		Args: atMost(0),
	}
	projectFlag(cmd, &projectDir)
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		rules, err := fetchRules(cmd.Context(), projectDir)
		if err != nil {
			return err
		}
		return printList(rules, *asJSON, "this project has no rules. Make one with: koloni rules allow 'npm test'", func() error {
			t := newTable("ID", "EFFECT", "SOURCE", "COVERS")
			for _, rule := range rules {
				t.row(cmp.Or(rule.ID, "-"), string(rule.Effect), rule.Source, brief(covers(rule)))
			}
			return t.Flush()
		})
	}
	cmd.AddCommand(
		newAddRuleCommand(wire.RuleAllow, "Let commands that start with these words run without a card", "npm test", &projectDir),
		newAddRuleCommand(wire.RuleDeny, "Refuse commands that start with these words", "git push", &projectDir),
		newRemoveRuleCommand(&projectDir),
	)
	return cmd
}

func fetchRules(ctx context.Context, projectDir string) ([]wire.Rule, error) {
	project, _, err := findProject(projectDir)
	if err != nil {
		return nil, err
	}
	return ask(ctx, backend.Rules, project)
}

func covers(rule wire.Rule) string {
	switch rule.Scope {
	case wire.ScopeLine:
		return "one exact line, in " + rule.Workspace + ": " + rule.Pattern
	case wire.ScopeBranches:
		return "ordinary commands and deleting files, on branches"
	}
	return rule.Pattern
}

func newAddRuleCommand(effect wire.RuleEffect, short, example string, projectDir *string) *cobra.Command {
	cmd := &cobra.Command{
		Use:               string(effect) + " 'WORDS'",
		Short:             short,
		Long:              short + ", in this project.",
		Example:           "  koloni rules " + string(effect) + " '" + example + "'",
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) != 1 || args[0] == "" {
			return usageError(cmd, "%s needs a command's first words, in quotes, as in: koloni rules %[1]s '%s'", effect, example)
		}
		project, _, err := findProject(*projectDir)
		if err != nil {
			return err
		}
		rule, err := ask(cmd.Context(), backend.AddRule, wire.NewRule{Project: project, Effect: effect, Pattern: args[0]})
		if err != nil {
			return err
		}
		if *asJSON {
			return printJSON(rule)
		}
		say("%s `%s` in %s. Undo that with: koloni rules remove %s", effect, visible.Line(rule.Pattern), visible.Line(rule.Project), rule.ID)
		return nil
	}
	return cmd
}

func newRemoveRuleCommand(projectDir *string) *cobra.Command {
	return &cobra.Command{
		Use:     "remove ID",
		Short:   "Remove a rule",
		Long:    "Remove a rule, by the id that koloni rules lists.",
		Example: "  koloni rules remove ID",
		Args:    atMost(1),
		ValidArgsFunction: func(cmd *cobra.Command, _ []string, _ string) (ids []string, _ cobra.ShellCompDirective) {
			rules, _ := fetchRules(cmd.Context(), *projectDir) // A completion has nowhere to show an error.
			for _, rule := range rules {
				if rule.ID != "" {
					ids = append(ids, rule.ID)
				}
			}
			return ids, cobra.ShellCompDirectiveNoFileComp
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			id, err := needArgument(cmd, args, "the id of a rule that koloni rules lists")
			if err == nil {
				err = with(openBackend, func(b backend) error { return b.RemoveRule(cmd.Context(), id) })
			}
			if err == nil {
				say("removed the rule %s", id)
			}
			return err
		},
	}
}
