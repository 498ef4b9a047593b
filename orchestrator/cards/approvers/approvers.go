// Package approvers holds what may answer a card beside the API and the
// terminal: the person's program, their phone, and a model.
package approvers

import (
	"context"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/orchestrator/config"
	"github.com/koloni-dev/koloni/orchestrator/hooks"
)

// An Approver may answer cards. It is safe for concurrent use.
type Approver interface {
	// Name is what the record says of who answered.
	Name() string
	// Ask returns when it has an answer, or ctx ends. A zero decision with a nil
	// error is silence, which is also what the end of ctx brings.
	Ask(ctx context.Context, card wire.Card) (wire.CardDecision, error)
}

// New returns the approvers that are on. They do no work until they are asked.
// Their limits are their own, so keep them for as long as the settings last.
func New(settings config.Approvers, runner hooks.Runner) []Approver {
	var all []Approver
	if settings.Hook != nil {
		all = append(all, approver{"hook", newHook(*settings.Hook, runner).ask})
	}
	if settings.Phone != nil {
		all = append(all, approver{"phone", newPhone(*settings.Phone).ask})
	}
	if settings.Classifier != nil {
		all = append(all, approver{"classifier", newClassifier(*settings.Classifier).ask})
	}
	return all
}

type approver struct {
	name string
	ask  func(context.Context, wire.Card) (wire.CardDecision, error)
}

func (a approver) Name() string { return a.name }

func (a approver) Ask(ctx context.Context, card wire.Card) (wire.CardDecision, error) {
	decision, err := a.ask(ctx, card)
	if ctx.Err() != nil {
		return wire.CardDecision{}, nil //nolint:nilerr // losing the race is no failure
	}
	return decision, err
}
