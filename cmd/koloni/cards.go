package main

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/spf13/cobra"

	"github.com/koloni-dev/koloni/api/client"
	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/fault"
)

func newCardsCommand() *cobra.Command {
	var query wire.CardQuery
	cmd := &cobra.Command{
		Use:   "cards [ID]",
		Short: "List the questions that wait for you, or show one",
		Long: `List the cards that wait for an answer, in every project, with the newest last.
With an ID, show that card in full, with a trial run of its command. The ending
of an ID will do for a recent card.`,
		Example: `  koloni cards
  koloni cards ID
  koloni cards --all --project .`,
		Args:              atMost(1),
		ValidArgsFunction: completeCardIDs,
	}
	narrowingFlag(cmd, &query.Project)
	all := cmd.Flags().Bool("all", false, "list past cards too, with who answered")
	noWait := cmd.Flags().Bool("no-wait", false, "show a card without waiting for its trial run")
	pageFlags(cmd, &query.Limit, &query.Cursor, 100)
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		if len(args) == 1 {
			id, err := needArgument(cmd, args, "the id of a card that koloni cards lists")
			if err != nil {
				return err
			}
			return with(openBackend, func(b backend) error { return showCard(cmd.Context(), b.Client, id, !*noWait, *asJSON) })
		}
		if query.Project, err = narrowTo(query.Project); err != nil {
			return err
		}
		if !*all {
			query.State = wire.CardPending
		}
		if err := checkLimit(cmd, query.Limit); err != nil {
			return err
		}
		return listCards(cmd.Context(), query, *asJSON)
	}
	return cmd
}

func listCards(ctx context.Context, query wire.CardQuery, asJSON bool) error {
	page, err := ask(ctx, backend.Cards, query)
	switch {
	case err != nil:
		return err
	case asJSON:
		return printJSON(page)
	case len(page.Items) == 0 && query.State == wire.CardPending:
		say("no card is waiting. For past ones, use --all")
		return nil
	case len(page.Items) == 0:
		say("the record holds no such card")
		return nil
	}
	t := newTable("ID", "RAISED", "STATE", "RULE", "PROJECT", "ACTION")
	for _, c := range slices.Backward(page.Items) {
		state, rule := cardOutcome(c), "-"
		if c.State == wire.CardPending {
			state = "waits " + timeLeft(c)
		}
		if len(c.Reasons) > 0 {
			rule = c.Reasons[0].Rule
		}
		t.row(cardName(c), clock(c.CreatedAt), state, rule, c.Project, brief(describeAction(c.Action.Action, cmp.Or(c.Command, c.Path))))
	}
	err = t.Flush()
	if page.Next != "" {
		say("there are older ones. Go on with --cursor %s", page.Next)
	}
	if query.State == wire.CardPending {
		say("read one in full with koloni cards ID, or answer them with koloni watch")
	}
	return err
}

// showCard prints the action at once, and the rest when the trial has ended.
func showCard(ctx context.Context, controller *client.Client, id string, wait, asJSON bool) error {
	card, err := controller.Card(ctx, id)
	if err != nil {
		return err
	}
	s, rows := newSheet(), 0
	if !asJSON {
		rows = s.action(card)
		if err := s.print(); err != nil {
			return err
		}
	}
	if wait && trialIsRunning(card) {
		if card, err = afterTrial(ctx, controller, card.ID); err != nil {
			return err
		}
	}
	if asJSON {
		return printJSON(card)
	}
	if card.Trial != nil {
		s.trial(*card.Trial, false)
	}
	s.reasons(card, rows)
	s.answerCommands(card)
	return s.print()
}

// afterTrial returns the card once its trial has ended, or the card itself has.
func afterTrial(ctx context.Context, controller *client.Client, id string) (wire.Card, error) {
	if _, err := controller.Trial(ctx, id); err != nil {
		return wire.Card{}, err
	}
	return controller.Card(ctx, id)
}

func trialIsRunning(c wire.Card) bool { return c.Trial != nil && c.Trial.State == wire.TrialRunning }

func newApproveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "approve ID",
		Short: "Say yes to a card",
		Long:  "Say yes to a card, for this once. Read it first with koloni cards ID, which also\nsays what rule it offers.",
		Example: `  koloni approve ID
  koloni approve ID --always`,
	}
	always := cmd.Flags().Bool(string(wire.AnswerAlways), false, "also make the rule that the card offers")
	branches := cmd.Flags().Bool(string(wire.AnswerBranches), false, "also take the card's offer for this project's branches")
	return answering(cmd, func() (wire.Answer, error) {
		switch {
		case *always && *branches:
			return "", usageError(cmd, "use --always or --branches, not both")
		case *always:
			return wire.AnswerAlways, nil
		case *branches:
			return wire.AnswerBranches, nil
		}
		return wire.AnswerAllow, nil
	})
}

func newDenyCommand() *cobra.Command {
	return answering(&cobra.Command{
		Use:     "deny ID",
		Short:   "Say no to a card",
		Long:    "Say no to a card. A message tells the agent what to do instead.",
		Example: `  koloni deny ID -m 'Keep the old tests'`,
	}, func() (wire.Answer, error) { return wire.AnswerDeny, nil })
}

// answering completes a command that gives a card the answer that choose returns.
func answering(cmd *cobra.Command, choose func() (wire.Answer, error)) *cobra.Command {
	cmd.Args, cmd.ValidArgsFunction = atMost(1), completeCardIDs
	text := cmd.Flags().StringP("message", "m", "", "pass `TEXT` to the agent")
	complete(cmd, "message", cobra.NoFileCompletions)
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		id, err := needArgument(cmd, args, "the id of a card that koloni cards lists")
		if err != nil {
			return err
		}
		answer, err := choose()
		if err != nil {
			return err
		}
		controller, err := findDesk()
		if err != nil {
			return err
		}
		card, err := controller.Decide(cmd.Context(), id, wire.CardDecision{Answer: answer, Message: *text})
		if err != nil {
			return err
		}
		say("%s: %s", card.State, clip(describeAction(card.Action.Action, cmp.Or(card.Command, card.Path)), 200))
		if card.Rule != "" {
			say("made a rule: %s", ruleMade(card))
		} else if answer != wire.AnswerAllow && answer != wire.AnswerDeny {
			say("the card offered no such rule, so it was allowed once")
		}
		if *asJSON {
			return printJSON(card)
		}
		return nil
	}
	return cmd
}

// findDesk returns the controller, which is the only place where a card can wait.
func findDesk() (*client.Client, error) {
	controller, err := client.Find()
	if errors.Is(err, client.ErrNoController) {
		return nil, fault.Unavailable.Errorf("no controller is up, so no card is waiting. Start one with: koloni up")
	}
	return controller, err
}

func completeCardIDs(cmd *cobra.Command, args []string, _ string) (ids []string, _ cobra.ShellCompDirective) {
	if len(args) == 0 {
		page, _ := ask(cmd.Context(), backend.Cards, wire.CardQuery{State: wire.CardPending}) // A completion has nowhere to show an error.
		for _, c := range page.Items {
			ids = append(ids, shortID(c.ID))
		}
	}
	return ids, cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveKeepOrder
}
