package mcp

import (
	"context"
	"strings"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
)

const (
	// firstLook is late enough for a quick call to cost only a timer.
	firstLook = 250 * time.Millisecond
	nextLook  = time.Second
	// keepAlive is how often a client hears that a call goes on, which resets its time-out.
	keepAlive = 4 * time.Second
	mostLinks = 3
	working   = "Still working"
)

// reportProgress tells the client of waiting cards, if it asked for progress. Nothing is sent once stop has returned.
func (s *server) reportProgress(ctx context.Context, call *sdk.CallToolRequest) (stop func()) {
	token := call.Params.GetProgressToken()
	if token == nil {
		return func() {}
	}
	ctx, cancel := context.WithCancel(ctx)
	stopped := make(chan struct{})
	timer := time.AfterFunc(firstLook, func() {
		defer close(stopped)
		last, sent := sdk.ProgressNotificationParams{ProgressToken: token, Message: working}, time.Now()
		form := linkForm{session: call.Session}
		defer form.close()
		for {
			message := s.whatWaits(ctx)
			if form.show(ctx, message); ctx.Err() == nil && (message != last.Message || time.Since(sent) >= keepAlive) {
				last.Progress, last.Message, sent = last.Progress+1, message, time.Now()
				_ = call.Session.NotifyProgress(ctx, new(last)) // A client that has gone cancels the call.
			}
			if !pause(ctx, nextLook) {
				return
			}
		}
	})
	return func() {
		if cancel(); !timer.Stop() {
			<-stopped
		}
	}
}

func (s *server) whatWaits(ctx context.Context) string {
	standing, err := s.agent.Standing(ctx)
	if err != nil || len(standing.Waiting) == 0 {
		return working
	}
	var links []string
	for _, card := range standing.Waiting[:min(len(standing.Waiting), mostLinks)] {
		links = append(links, card.Link)
	}
	return "Waiting for your answer: " + strings.Join(links, " ")
}

// pause is false if ctx ended first.
func pause(ctx context.Context, length time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(length):
		return true
	}
}
