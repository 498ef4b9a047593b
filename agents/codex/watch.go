package codex

import (
	"bufio"
	"context"
	"encoding/json"
	"io"
	"os"
	"time"

	"github.com/koloni-dev/koloni/agents"
)

const lookEvery = 200 * time.Millisecond

// watch ends a turn that fails, as when the model's API does. Codex then runs no hook, but it does add a line to its rollout.
func watch(ctx context.Context, turns agents.Turns) {
	var log rollout
	var look <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case input := <-turns.Started:
			log.startTurn(input)
			look = time.After(lookEvery)
		case <-look:
			if look = time.After(lookEvery); log.turnIsOver() {
				turns.End()
				look = nil
			}
		}
	}
}

// A rollout is the file to which Codex adds a conversation's records, a line each.
type rollout struct {
	path, turn string
	// read is how many bytes have been looked at.
	read int64
}

func (r *rollout) startTurn(hookInput []byte) {
	var input struct {
		Path string `json:"transcript_path"`
		Turn string `json:"turn_id"`
	}
	_ = json.Unmarshal(hookInput, &input) // Without these, the hooks alone end the turn.
	if r.turn = input.Turn; r.path != input.Path {
		r.path, r.read = input.Path, 0
	}
}

// turnIsOver reports whether the new lines tell of this turn's end.
func (r *rollout) turnIsOver() (over bool) {
	file, err := os.Open(r.path)
	if err != nil {
		return false
	}
	defer file.Close()
	if _, err := file.Seek(r.read, io.SeekStart); err != nil {
		return false
	}
	lines := bufio.NewReader(file)
	for line, err := lines.ReadBytes('\n'); err == nil; line, err = lines.ReadBytes('\n') {
		r.read += int64(len(line))
		var record struct {
			Payload struct {
				Type string
				Turn string `json:"turn_id"`
			}
		}
		_ = json.Unmarshal(line, &record) // Another kind of record ends nothing.
		event := record.Payload
		over = over || event.Turn == r.turn && (event.Type == "task_complete" || event.Type == "turn_aborted")
	}
	return over
}
