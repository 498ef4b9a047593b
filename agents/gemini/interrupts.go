package gemini

import (
	"context"
	"encoding/json"
	"slices"
	"sync"
	"time"

	"github.com/koloni-dev/koloni/agents"
)

const pollTime = 50 * time.Millisecond

// watch ends the turn when the person presses Esc. Gemini then runs no
// hook and does not cancel its MCP call, but it does add a line to its transcript.
func watch(ctx context.Context, turns agents.Turns) {
	var log transcript
	var beside sync.WaitGroup
	defer beside.Wait()
	beside.Go(func() { turns.EndByLog(ctx, pollTime, log.startTurn, log.interrupted) })
	for {
		select {
		case <-ctx.Done():
			return
		case line := <-turns.Waiting:
			agents.ShowInTitle(line) // Gemini shows a call's progress, with its link, but not for a sub-agent's call.
		}
	}
}

// A transcript is Gemini's record of a conversation.
type transcript struct {
	agents.Tail
	// since is when the turn started.
	since time.Time
}

func (t *transcript) startTurn(hookInput []byte) {
	var input struct {
		Path      string `json:"transcript_path"`
		Timestamp time.Time
	}
	_ = json.Unmarshal(hookInput, &input) // Without a path, the next message ends the turn.
	t.since = input.Timestamp
	t.Follow(input.Path)
}

// interrupted reports whether the new lines tell of an interrupt of this turn.
func (t *transcript) interrupted() bool { return t.Any(t.tellsOfInterrupt) }

func (t *transcript) tellsOfInterrupt(line []byte) bool {
	type call struct {
		Name, Status string
		Timestamp    time.Time
	}
	var record struct {
		Type, Content string
		Timestamp     time.Time
		ToolCalls     []call
	}
	_ = json.Unmarshal(line, &record) // Content is often a list, and the rest is read all the same.
	if record.Type == "info" && !record.Timestamp.Before(t.since) {
		return record.Content == "Request cancelled." || record.Content == "User cancelled the request."
	}
	// If another call of the batch has finished, there is only this. A question
	// that the person waves away counts as cancelled too, but the model goes on.
	return slices.ContainsFunc(record.ToolCalls, func(c call) bool {
		return c.Status == "cancelled" && c.Name != "ask_user" && !c.Timestamp.Before(t.since)
	})
}
