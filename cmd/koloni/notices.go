package main

import (
	"fmt"
	"io"
	"iter"
	"sync/atomic"
	"time"

	"github.com/koloni-dev/koloni/api/wire"
)

const (
	noticeBacklog = 256
	// lastNoticeTimeout is how long a stopped controller waits for a blocked terminal.
	lastNoticeTimeout = time.Second
)

// notices says each Write as a message, and never blocks: what does not fit
// in its backlog is only counted.
type notices struct {
	backlog chan string
	lost    atomic.Int64
	drained chan struct{}
}

func newNotices(to io.Writer) *notices {
	n := &notices{backlog: make(chan string, noticeBacklog), drained: make(chan struct{})}
	go func() {
		defer close(n.drained)
		for {
			text := <-n.backlog
			fmt.Fprint(to, text)
			if len(n.backlog) == 0 && n.lost.Load() > 0 {
				fmt.Fprint(to, message(count(int(n.lost.Swap(0)), "more message")+" came too fast to show. See what waits with koloni cards and koloni held"))
			}
			if text == "" { // from finish
				return
			}
		}
	}()
	return n
}

func (n *notices) Write(p []byte) (int, error) {
	select {
	case n.backlog <- message(string(p)):
	default:
		n.lost.Add(1)
	}
	return len(p), nil
}

// finish waits a little for the backlog to be said.
func (n *notices) finish() {
	go func() { n.backlog <- "" }()
	select {
	case <-n.drained:
	case <-time.After(lastNoticeTimeout):
	}
}

// announce tells of the events that the person may have to act on.
func (n *notices) announce(url string, batches iter.Seq[[]wire.Event]) {
	for batch := range batches {
		for _, event := range batch {
			switch id := shortID(event.Card); {
			case event.Type == wire.EventCardRaised && event.Trigger != "":
				fmt.Fprintf(n, "notice %s (read it at %s or with koloni cards %[1]s): the trigger %[3]s", id, wire.CardLink(url, event.Card), clip(event.Text, 200))
			case event.Type == wire.EventCardRaised && event.CardKind == wire.CardNotice:
				fmt.Fprintf(n, "notice %s (read it at %s or with koloni cards %[1]s): an agent was given text that seems to give it orders, in %[3]s", id, wire.CardLink(url, event.Card), clip(event.Text, 60))
			case event.Type == wire.EventCardRaised:
				fmt.Fprintf(n, "card %s waits (answer at %s or in koloni watch, or read it with koloni cards %[1]s): %[3]s", id, wire.CardLink(url, event.Card), clip(event.Text, 60))
			case event.Type == wire.EventApproverFailed:
				fmt.Fprint(n, notice(event))
			}
		}
	}
}

// notice returns one line about an approver that failed.
func notice(event wire.Event) string {
	return fmt.Sprintf("an approver failed on card %s (answer with koloni approve %[1]s, or koloni deny %[1]s): %s", shortID(event.Card), clip(event.Text, 300))
}

// isAlert is true of an event that says that a secret may be at risk. koloni up hears of these through its log.
func isAlert(event wire.Event) bool {
	return event.Type == wire.EventCanaryTripped || event.Type == wire.EventSecretCopied
}

func alert(event wire.Event) string {
	return fmt.Sprintf("%s in %s: %s", event.Type, clip(event.Project, 200), clip(event.Text, 600))
}
