package mcp

import (
	"context"
	"encoding/json"
	"sync"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
)

// codexName is what Codex calls itself. It shows neither progress nor logs, and opens no address on loopback.
const codexName = "codex-mcp-client"

// hideOnly has one choice. For a form without fields Codex would offer Allow and Deny, which cannot answer a card.
// It leaves a withdrawn form on its screen until the turn ends, with later ones behind it.
const hideOnly = `{"type": "object", "properties": {"link": {"type": "string", "title": "Answer there or with koloni watch. Then hide this, to see any later card.", "enum": ["Hide this"]}}}`

// A linkForm shows what waits as an elicitation, in a client that shows no progress. What the person does with it counts for nothing.
type linkForm struct {
	session *sdk.ServerSession

	shown    string
	withdraw func()
	open     sync.WaitGroup
}

// show replaces the form when the message changes, so one that was hidden stays so.
func (f *linkForm) show(ctx context.Context, message string) {
	if hello := f.session.InitializeParams(); message == f.shown || hello == nil || hello.ClientInfo == nil || hello.ClientInfo.Name != codexName {
		return
	}
	f.close()
	if f.shown = message; message == working {
		return
	}
	ctx, f.withdraw = context.WithCancel(ctx)
	f.open.Go(func() {
		_, _ = f.session.Elicit(ctx, &sdk.ElicitParams{Message: message, RequestedSchema: json.RawMessage(hideOnly)})
	})
}

func (f *linkForm) close() {
	if f.withdraw != nil {
		f.withdraw()
	}
	f.open.Wait()
}
