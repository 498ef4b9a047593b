package approvers

import (
	"context"
	"fmt"

	"golang.org/x/sync/semaphore"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/orchestrator/config"
	"github.com/koloni-dev/koloni/orchestrator/hooks"
)

const maxRunningHooks = 8

// A hook asks a program of the person's.
type hook struct {
	program config.Program
	runner  hooks.Runner
	running *semaphore.Weighted
}

func newHook(program config.Program, runner hooks.Runner) *hook {
	return &hook{program, runner, semaphore.NewWeighted(maxRunningHooks)}
}

func (h *hook) ask(ctx context.Context, card wire.Card) (wire.CardDecision, error) {
	if err := h.running.Acquire(ctx, 1); err != nil {
		return wire.CardDecision{}, err
	}
	defer h.running.Release(1)
	reply, err := h.runner.Run(ctx, h.program, card, "answer", "message")
	switch answer := wire.Answer(reply["answer"]); {
	case err != nil: // reported below
	case len(reply) == 0:
		return wire.CardDecision{}, nil
	case answer == wire.AnswerAllow, answer == wire.AnswerAlways, answer == wire.AnswerDeny:
		return wire.CardDecision{Answer: answer, Message: reply["message"]}, nil
	default:
		err = fmt.Errorf("its answer is %.40q, and must be allow, always or deny", answer)
	}
	return wire.CardDecision{}, fmt.Errorf("the program %s failed: %w. Mend it, or change approvers.hook in the settings", hooks.Name(h.program), err)
}
