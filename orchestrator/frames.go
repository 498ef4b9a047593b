package orchestrator

import (
	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/orchestrator/framing"
)

// frame masks text from outside, and frames it.
func (o *Orchestrator) frame(w *workspace, source, text string) wire.Frame {
	source, text = w.masker.text(source), w.masker.text(text)
	return wire.Frame{Framed: framing.Frame(source, text), Passages: framing.Orders(text)}
}
