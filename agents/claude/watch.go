package claude

import (
	"context"
	"encoding/json"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/koloni-dev/koloni/agents"
	"github.com/koloni-dev/koloni/api/client"
)

const (
	lookEvery = 200 * time.Millisecond
	// statusName is the file that Claude Code's status line shows.
	statusName = "status.txt"
)

func watch(ctx context.Context, setup agents.Setup, turns agents.Turns) {
	agent := client.New(strings.TrimSuffix(setup.URL, "/mcp"), setup.Token)
	ticker := time.NewTicker(lookEvery)
	defer ticker.Stop()
	// began is zero between turns.
	var began time.Time
	for cardsWait := false; ; {
		var tick <-chan time.Time
		if cardsWait || !began.IsZero() {
			tick = ticker.C
		}
		select {
		case <-ctx.Done():
			return
		case <-turns.Started:
			began = time.Now()
		case <-turns.Waiting:
			cardsWait = true
		case <-tick:
			if !began.IsZero() && wentIdle(setup.Private, began) {
				began = time.Time{}
				turns.End()
			}
			cardsWait = cardsWait && showCards(ctx, agent, filepath.Join(setup.Private, statusName))
		}
	}
}

// wentIdle reads the file in which Claude Code tells other programs what it is doing. An interrupt
// fires no hook, and one before the model's first word leaves nothing in the transcript either.
func wentIdle(dir string, since time.Time) bool {
	names, _ := fs.Glob(os.DirFS(dir), "sessions/*.json") // The pattern is sound.
	return slices.ContainsFunc(names, func(name string) bool {
		var session struct {
			Status          string
			StatusUpdatedAt int64
		}
		data, _ := os.ReadFile(filepath.Join(dir, name)) // One that is being written is read at the next look.
		return json.Unmarshal(data, &session) == nil && session.Status == "idle" && session.StatusUpdatedAt > since.UnixMilli()
	})
}

// showCards reports whether any wait. Claude Code shows a call's progress, with its link, but not for a sub-agent's call.
func showCards(ctx context.Context, agent *client.Client, statusFile string) bool {
	standing, _ := agent.Standing(ctx) // With no controller, none waits.
	var line string
	if len(standing.Waiting) > 0 {
		line = "koloni: a card waits for you: " + standing.Waiting[0].Link
	}
	_ = os.WriteFile(statusFile, []byte(line), 0o600) // The card is on the page all the same.
	return line != ""
}
