// Command approver allows the shell lines that it is given, and denies all other cards: approver LINE...
package main

import (
	"context"
	"errors"
	"log"
	"net/http"
	"os"
	"slices"

	"github.com/koloni-dev/koloni/api/client"
	"github.com/koloni-dev/koloni/api/wire"
)

func main() {
	ctx, koloni := context.Background(), client.New(os.Getenv("KOLONI_URL"), os.Getenv("KOLONI_KEY"))
	events, err := koloni.QuietEvents(ctx, 0) // first, so that no card falls between it and the list
	for event := (wire.Event{Type: wire.EventGap}); err == nil; event, err = events.Next() {
		if event.Type == wire.EventCardRaised || event.Type == wire.EventGap {
			if err := answerAll(ctx, koloni); err != nil {
				log.Fatal(err)
			}
		}
	}
	log.Fatal(err)
}

func judge(card wire.Card) wire.CardDecision {
	if card.Ordinary && slices.Contains(os.Args[1:], card.Command) && card.Stdin == "" && len(card.Variables) == 0 {
		return wire.CardDecision{Answer: wire.AnswerAllow}
	}
	return wire.CardDecision{Answer: wire.AnswerDeny, Message: "That is not on the list"}
}

func answerAll(ctx context.Context, koloni *client.Client) error {
	pending, err := koloni.Cards(ctx, wire.CardQuery{State: wire.CardPending, Limit: wire.MaxPageItems})
	for _, listed := range pending.Items {
		card, err := koloni.Card(ctx, listed.ID) // A list cuts long text short.
		if err == nil {
			_, err = koloni.Decide(ctx, card.ID, judge(card))
		}
		if problem, ok := errors.AsType[*wire.Problem](err); ok && problem.Status == http.StatusConflict {
			continue // another was first
		} else if err != nil {
			return err
		}
	}
	return err
}
