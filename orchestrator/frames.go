package orchestrator

import (
	"cmp"
	"context"
	"encoding/base64"
	"html"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/orchestrator/framing"
	"github.com/koloni-dev/koloni/orchestrator/output"
)

// Frame makes any text fit for a workspace's agent. The person may name no workspace, and then no card is raised.
func (o *Orchestrator) Frame(_ context.Context, caller Caller, request wire.NewFrame) (frame wire.Frame, err error) {
	w, m := caller.workspace(), new(masker)
	switch {
	case w != nil && cmp.Or(request.Workspace, w.stored.ID) == w.stored.ID:
	case request.Workspace != "":
		w, err = o.findWorkspace(caller, request.Workspace)
	case !caller.person:
		err = fault.Invalid.Errorf("the request names no workspace; give the id of the one whose agent will read the text")
	}
	if err == nil && w != nil {
		m, err = &w.masker, o.readSecretFiles(w)
	}
	if err != nil {
		return frame, err
	}
	source, text := m.text(request.Source), m.text(request.Text)
	frame.Framed, frame.Passages = framing.Frame(source, text), m.passages(text, nil)
	if w == nil || frame.Passages == nil {
		return frame, nil
	}
	if caller.workspace() != nil { // or an agent could blame any page for its own words
		source = "what the agent sent to be framed, and calls " + source
	}
	frame.Card = o.look(w, o.aboutText(w), reading{source: source, text: text})
	return frame, nil
}

// frame masks text from outside and frames it. A notice may follow.
func (o *Orchestrator) frame(w *workspace, source, text string) wire.Frame {
	r := reading{source: w.masker.text(source), text: w.masker.text(text)}
	o.scanLater(w, o.aboutText(w), r)
	return wire.Frame{Framed: framing.Frame(r.source, r.text)}
}

// passages returns the first of masked text's that are not old. It masks again, since hidden text is spelled out.
func (m *masker) passages(text string, isOld func(passage string) bool) (passages []string) {
	for passage := range framing.Passages(text) {
		if passage = m.text(passage); isOld != nil && isOld(passage) {
			continue
		}
		if passages = append(passages, passage); len(passages) == framing.MaxPassages {
			break
		}
	}
	return passages
}

// frameReply adds the frame to a reply that is text.
func (o *Orchestrator) frameReply(a *action, reply *wire.WebReply) {
	body, w := []byte(reply.Body), a.turn.workspace
	if reply.Encoding != "" {
		body, _ = base64.StdEncoding.AppendDecode(nil, body) // koloni encoded it.
	}
	decoded, readable, isText := framing.Readable(body, reply.Headers["Content-Type"], reply.URL)
	if !isText {
		return
	}
	hide := w.masker.text
	if reply.Truncated && readable != string(body) {
		hide = w.masker.cutText
	}
	r := reading{source: reply.URL, text: hide(readable)}
	if decoded != readable {
		r.markup = hide(html.UnescapeString(decoded)) // in whose escapes the mask knows no secret
	}
	o.scanLater(w, aboutAction(a), r)
	reply.Framed = framing.Frame(r.source, r.text)
}

// cutText is for text that was cut in a form which hid its secrets from the mask, so that it may end in the start of one.
func (m *masker) cutText(text string) string {
	const cutEscape = len("&#x10ffff") // or a character's start
	masked := []byte(m.text(text))
	masked = masked[:max(0, len(masked)-cutEscape)]
	return string(masked[:output.WholeRunes(masked[:len(masked)-m.set().Undecided(masked)])])
}
