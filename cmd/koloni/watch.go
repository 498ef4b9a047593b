package main

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/koloni-dev/koloni/api/client"
	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/cmd/koloni/stdio"
	"github.com/koloni-dev/koloni/internal/fault"
)

func newWatchCommand() *cobra.Command {
	var projectDir string
	cmd := &cobra.Command{
		Use:   "watch",
		Short: "Answer cards as they come",
		Long: `Show each card as it comes, and answer it with one key. A card that is answered
elsewhere, or expires, is withdrawn. A secret's value is typed at a hidden prompt.
A notice takes no answer, and is printed when no card is on the screen.
With no terminal, or with --json, only print the cards.`,
		Example: `  koloni watch
  koloni watch --project .
  koloni watch --json | jq -r .command`,
		Args:              atMost(0),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	narrowingFlag(cmd, &projectDir)
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		project, err := narrowTo(projectDir)
		if err != nil {
			return err
		}
		controller, err := findDesk()
		if err != nil {
			return err
		}
		ctx, watch := cmd.Context(), func(ctx context.Context, controller *client.Client, news <-chan wire.Event) error {
			return printCards(ctx, controller, news, *asJSON)
		}
		if stdio.CanAsk() && !*asJSON {
			ctx, watch = untilStopSignal(ctx), answerCards
		}
		news, err := followCards(ctx, controller, project)
		if err == nil {
			err = watch(ctx, controller, news)
		}
		switch {
		case ctx.Err() != nil:
			return nil //nolint:nilerr // Whatever was under way, the person ended it.
		case errors.Is(err, fault.Unavailable):
			if _, gone := client.Find(); errors.Is(gone, client.ErrNoController) {
				return controllerStopped()
			}
		}
		return err
	}
	return cmd
}

// printCards is the watch for a reader who cannot answer here.
func printCards(ctx context.Context, controller *client.Client, news <-chan wire.Event, asJSON bool) error {
	say("printing cards as they come. Answer them with koloni approve and koloni deny")
	for event := range news {
		switch event.Type {
		case wire.EventApproverFailed:
			say("%s", notice(event))
		case wire.EventCanaryTripped, wire.EventSecretCopied:
			say("%s", alert(event))
		case wire.EventCardRaised:
			if err := showCard(ctx, controller, event.Card, false, asJSON); err != nil {
				return err
			}
		}
	}
	return controllerStopped()
}
