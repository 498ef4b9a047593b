package ci

import (
	"bytes"
	"cmp"
	"encoding/json"
	"io"
	"sync"
	"time"

	"github.com/koloni-dev/koloni/api/wire"
)

// Past mostOutputBytes a transcript keeps no more output, and past mostTranscriptBytes only its last line.
const mostOutputBytes, mostTranscriptBytes = 24 << 20, 32 << 20

// A transcript is JSON Lines of masked text. It is safe for concurrent use, and a nil one keeps nothing.
type transcript struct {
	mu      sync.Mutex
	lines   bytes.Buffer
	leftOut int
}

// An entry is one line.
type entry struct {
	At   time.Time `json:"at"`
	Type string    `json:"type"`
	Text string    `json:"text,omitempty"`

	Action *wire.Command    `json:"action,omitempty"`
	Report *wire.TaskReport `json:"report,omitempty"`
	// LeftOut counts, in the last line, those that there was no room for.
	LeftOut int `json:"left_out,omitempty"`
}

func (t *transcript) add(e entry) {
	if t == nil {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if a := e.Action; a != nil && t.lines.Len()+len(a.Stdout)+len(a.Stderr) > mostOutputBytes {
		a.Stdout, a.Stderr, a.Truncated = "", "", true
	}
	e.At = cmp.Or(e.At, time.Now().UTC())
	line, _ := json.Marshal(e) // all of it can be
	if t.lines.Len()+len(line) > mostTranscriptBytes {
		t.leftOut++
		return
	}
	t.lines.Write(append(line, '\n'))
}

// note adds masked text that is no action's, such as a prompt or a client's answer.
func (t *transcript) note(kind, text string) { t.add(entry{Type: kind, Text: text}) }

// end writes all, and then the report. It may be called again with a later one.
func (t *transcript) end(w io.Writer, report wire.TaskReport) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if _, err := w.Write(t.lines.Bytes()); err != nil {
		return err
	}
	return json.NewEncoder(w).Encode(entry{At: time.Now().UTC(), Type: "report", Report: &report, LeftOut: t.leftOut})
}
