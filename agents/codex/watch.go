package codex

import (
	"context"
	"encoding/json"
	"time"

	"github.com/koloni-dev/koloni/agents"
)

const lookEvery = 200 * time.Millisecond

// watch ends a turn that fails, as when the model's API does. Codex then runs no hook, but it does add a line to its rollout.
func watch(ctx context.Context, turns agents.Turns) {
	var log rollout
	turns.EndByLog(ctx, lookEvery, log.startTurn, func() bool { return log.Any(log.tellsOfEnd) })
}

// A rollout is Codex's record of a conversation.
type rollout struct {
	agents.Tail
	turn string
}

func (r *rollout) startTurn(hookInput []byte) {
	var input struct {
		Path string `json:"transcript_path"`
		Turn string `json:"turn_id"`
	}
	_ = json.Unmarshal(hookInput, &input) // Without these, the hooks alone end the turn.
	r.turn = input.Turn
	r.Follow(input.Path)
}

func (r *rollout) tellsOfEnd(line []byte) bool {
	var record struct {
		Payload struct {
			Type string
			Turn string `json:"turn_id"`
		}
	}
	_ = json.Unmarshal(line, &record) // Another kind of record ends nothing.
	event := record.Payload
	return event.Turn == r.turn && (event.Type == "task_complete" || event.Type == "turn_aborted")
}
