package orchestrator

import (
	"cmp"
	"context"
	"encoding/base64"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/orchestrator/framing"
)

// Frame makes any text fit for a workspace's agent. The person may name no workspace, and then no card is raised.
func (o *Orchestrator) Frame(_ context.Context, caller Caller, request wire.NewFrame) (_ wire.Frame, err error) {
	w := caller.workspace()
	switch {
	case w != nil && cmp.Or(request.Workspace, w.stored.ID) == w.stored.ID:
	case request.Workspace != "":
		w, err = o.findWorkspace(caller, request.Workspace)
	case caller.person:
		return new(masker).frame(request.Source, request.Text), nil
	default:
		err = fault.Invalid.Errorf("the request names no workspace; give the id of the one whose agent will read the text")
	}
	if err == nil {
		err = o.readSecretFiles(w)
	}
	if err != nil {
		return wire.Frame{}, err
	}
	return o.frame(w, request.Source, request.Text), nil
}

// frame masks text from outside, frames it, and raises a notice if it seems to give orders.
func (o *Orchestrator) frame(w *workspace, source, text string) wire.Frame {
	frame := w.masker.frame(source, text)
	frame.Card = o.raiseNotice(w, o.aboutText(w, source), frame.Passages)
	return frame
}

func (m *masker) frame(source, text string) wire.Frame {
	text = m.text(text)
	return wire.Frame{Framed: framing.Frame(m.text(source), text), Passages: m.orders(text)}
}

// orders takes masked text, and masks again since hidden text is spelled out.
func (m *masker) orders(text string) []string {
	passages := framing.Orders(text)
	for i, passage := range passages {
		passages[i] = m.text(passage)
	}
	return passages
}

// frameReply adds the frame to a reply that is text.
func (o *Orchestrator) frameReply(a *action, reply *wire.WebReply) {
	body, m := []byte(reply.Body), &a.turn.workspace.masker
	if reply.Encoding != "" {
		body, _ = base64.StdEncoding.AppendDecode(nil, body) // koloni encoded it.
	}
	decoded, readable, isText := framing.Readable(body, reply.Headers["Content-Type"], reply.URL)
	if !isText {
		return
	}
	frame := m.frame(reply.URL, readable)
	if reply.Framed = frame.Framed; len(frame.Passages) == 0 && decoded != readable {
		frame.Passages = m.orders(m.text(decoded)) // which has what a page does not show, too
	}
	o.raiseNotice(a.turn.workspace, aboutAction(a, reply.URL), frame.Passages)
}
