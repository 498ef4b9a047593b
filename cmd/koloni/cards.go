package main

import (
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
		if c.State == wire.CardPending && c.Kind == wire.CardNotice {
			state = "to read"
		} else if c.State == wire.CardPending {
			state = "waits " + timeLeft(c)
		}
		if len(c.Reasons) > 0 {
			rule = c.Reasons[0].Rule
		}
		t.row(cardName(c), clock(c.CreatedAt), state, rule, c.Project, brief(describeCard(c)))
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
		Long: `Say yes to a card: once for a command or a file, and for the rest of the turn for
a host or a secret. Read it first with koloni cards ID, which also says what rule
or grant it offers. If it needs a secret's value, type that at the hidden prompt,
or pipe it to standard input. A notice is only put away, by this or by deny.`,
		Example: `  koloni approve ID
  koloni approve ID --always
  pass show npm | koloni approve ID`,
	}
	lasting := map[wire.Answer]*bool{}
	for answer, usage := range map[wire.Answer]string{
		wire.AnswerAlways:    "also make the rule or grant that the card offers",
		wire.AnswerWorkspace: "grant the host for as long as the workspace lasts",
		wire.AnswerBranches:  "also take the card's offer for this project's branches",
	} {
		lasting[answer] = cmd.Flags().Bool(string(answer), false, usage)
	}
	return answering(cmd, func() (wire.Answer, error) {
		chosen := wire.AnswerAllow
		for answer, given := range lasting {
			if *given && chosen != wire.AnswerAllow {
				return "", usageError(cmd, "use only one of --always, --workspace and --branches")
			} else if *given {
				chosen = answer
			}
		}
		return chosen, nil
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
	cmd.ValidArgsFunction = completeCardIDs
	text := cmd.Flags().StringP("message", "m", "", "pass `TEXT` to the agent")
	complete(cmd, "message", cobra.NoFileCompletions)
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) > 1 { // It is not repeated, since it may be a secret.
			return usageError(cmd, "%s takes only a card's id. A message follows -m. A secret is never an argument: approve asks for it", cmd.Name())
		}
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
		card, err := decide(cmd.Context(), controller, id, wire.CardDecision{Answer: answer, Message: *text})
		if err != nil {
			return err
		}
		say("%s: %s", cardState(card), clip(describeCard(card), 200))
		if card.Rule != "" {
			say("made a %s: %s", whatLasts(card), ruleMade(card))
		} else if answer != wire.AnswerAllow && answer != wire.AnswerDeny && card.Kind != wire.CardNotice {
			say("the card offered no such %s, so it was allowed %s", whatLasts(card), howLong(card))
		}
		if *asJSON {
			return printJSON(card)
		}
		return nil
	}
	return cmd
}

// decide asks for a value if a yes is refused for want of one. To read the card
// first would start a command's trial run, for nothing.
func decide(ctx context.Context, controller *client.Client, id string, decision wire.CardDecision) (wire.Card, error) {
	card, refusal := controller.Decide(ctx, id, decision)
	if !errors.Is(refusal, fault.Invalid) || decision.Answer == wire.AnswerDeny {
		return card, refusal
	}
	card, err := controller.Card(ctx, id)
	if err != nil || !card.NeedsValue {
		return card, refusal
	}
	if decision.Value, err = askForSecret(ctx, card); err != nil {
		return card, err
	}
	return controller.Decide(ctx, card.ID, decision)
}

// findDesk returns the controller, which is the only place where a card can wait.
func findDesk() (*client.Client, error) {
	controller, err := mindVersion(client.Find())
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
