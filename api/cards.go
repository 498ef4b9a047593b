package api

import (
	"context"

	"github.com/koloni-dev/koloni/api/wire"
)

type decisionRequest struct {
	ID   string `path:"id" maxLength:"200"`
	Body wire.CardDecision
}

func (s *server) addCardRoutes() {
	const readers = person | approvers | orchestrators | viewers
	o := s.orchestrator
	handle(s, readers, "GET /v1/cards", "list-cards", "List cards, newest first, with long text cut short",
		func(ctx context.Context, in *wire.CardQuery) (wire.Page[wire.Card], error) {
			return neverNull(o.Cards(callerOf(ctx), *in))
		})
	handle(s, readers, "GET /v1/cards/{id}", "get-card", "Get a whole card",
		func(ctx context.Context, in *byID) (wire.Card, error) {
			return o.Card(callerOf(ctx), in.ID)
		})
	handle(s, person|approvers, "GET /v1/cards/{id}/trial", "get-trial", "Wait for the trial run of a card's command",
		func(ctx context.Context, in *byID) (wire.Trial, error) {
			return o.Trial(ctx, callerOf(ctx), in.ID)
		})
	handle(s, person|approvers, "POST /v1/cards/{id}/decision", "decide-card", "Answer a card. A second answer gets 409",
		func(ctx context.Context, in *decisionRequest) (wire.Card, error) {
			return o.Decide(callerOf(ctx), in.ID, in.Body)
		})
}
