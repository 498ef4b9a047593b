package approvers

import (
	"encoding/json"
	"path/filepath"
	"strings"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/orchestrator/output"
)

// ntfy takes 4,096 bytes, but the push services behind it allow no more for the
// message and its buttons together, twice and as JSON, and a screen shows far less.
const (
	maxMessageBytes = 900
	maxMessageLines = 20
	maxTitleBytes   = 100
	maxWaitingBytes = 200
)

// highPriority is the lowest that wakes an idle Android phone.
const highPriority = 4

// A notification is ntfy's form for publishing as JSON.
type notification struct {
	Topic      string   `json:"topic"`
	SequenceID string   `json:"sequence_id"`
	Title      string   `json:"title"`
	Message    string   `json:"message"`
	Priority   int      `json:"priority"`
	Actions    []button `json:"actions"`
}

// A button has the phone post Body to URL.
type button struct {
	Action string `json:"action"`
	Label  string `json:"label"`
	Method string `json:"method"`
	URL    string `json:"url"`
	Body   string `json:"body"`
	Clear  bool   `json:"clear"`
}

func title(card wire.Card) string {
	return firstBytes("koloni: "+string(card.Kind)+" in "+filepath.Base(card.Project), maxTitleBytes)
}

// describe returns a card as a message, and whether a yes may come from the phone.
// It may not if the message is cut, or if a secret would have to pass through the server.
func describe(card wire.Card) (message string, mayAllow bool) {
	var text strings.Builder
	add := func(label string, values ...string) {
		for _, value := range values {
			if value != "" {
				// The bar keeps an agent's further lines from passing for koloni's.
				text.WriteString(label + ": " + strings.ReplaceAll(strings.TrimSuffix(value, "\n"), "\n", "\n│ ") + "\n")
			}
		}
	}
	if card.NeedsValue {
		text.WriteString("To give the value, type it in a terminal: koloni approve " + card.ID + "\n")
	}
	add("Project", card.Project)
	terms := Terms(card)
	for _, term := range terms {
		add(strings.ToUpper(term.Label[:1])+term.Label[1:], term.Text)
	}
	for _, reason := range card.Reasons {
		add("Why", reason.Why)
	}
	add("Opens to read", card.Opens.Read...)
	add("Opens to write", card.Opens.Write...)
	add("Changed variables", strings.Join(card.Variables, " "))
	if card.Cwd != card.Project {
		add("In", card.Cwd)
	}
	switch {
	case len(terms) > 0:
		add("Lasts", "this turn")
		add("Request", card.Request)
		add("Waiting command", firstLine(card.Command))
		add("The agent says", card.Reason)
	case card.Kind == wire.CardTool:
		add("MCP server", card.Server)
		add("Tool", card.Tool)
		add("Arguments", card.Arguments)
	case card.Kind != wire.CardCommand:
		add("Action", string(card.Action.Action)+" "+card.Path)
	case card.Background:
		add("Run in the background", card.Command)
	default:
		add("Run", card.Command)
	}
	add("Input", card.Stdin)
	add("Pattern", card.Pattern)
	add("Diff", card.Diff)

	// Without this line in sight, a person knows that their screen hides a part.
	message = text.String() + "End of card " + card.ID
	if fitsAsJSON(message) && strings.Count(message, "\n") < maxMessageLines {
		return message, !card.NeedsValue
	}
	notice := "Too long to allow from here. Read card " + card.ID + " in a terminal.\n"
	for n := maxMessageBytes; ; n-- {
		lines := strings.SplitN(firstBytes(message, n), "\n", maxMessageLines+1)
		if cut := notice + strings.Join(lines[:min(len(lines), maxMessageLines)], "\n"); n == 0 || fitsAsJSON(cut) {
			return cut, false
		}
	}
}

// fitsAsJSON measures a message as it is pushed, where one byte such as < may take six.
func fitsAsJSON(message string) bool {
	pushed, _ := json.Marshal(message)
	return len(pushed) <= maxMessageBytes
}

// firstLine is enough of a command that already runs, since the yes is not for it.
func firstLine(command string) string {
	line, _, cut := strings.Cut(firstBytes(command, maxWaitingBytes), "\n")
	if cut {
		line += "…"
	}
	return line
}

func firstBytes(text string, n int) string {
	if len(text) <= n {
		return text
	}
	return text[:output.WholeRunes([]byte(text[:n]))] + "…"
}
