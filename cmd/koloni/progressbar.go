package main

import (
	"fmt"
	"os"
	"strings"
	"time"

	"golang.org/x/term"

	"github.com/koloni-dev/koloni/images/oci"
)

const eraseLine = "\r\x1b[K"

// A progressBar is one line of standard error, if that is a terminal.
type progressBar struct {
	onTerminal bool
	drawn      time.Time
}

func newProgressBar() *progressBar {
	return &progressBar{onTerminal: term.IsTerminal(2) && os.Getenv("TERM") != "dumb"}
}

func (b *progressBar) show(p oci.Progress) {
	if !b.onTerminal || p.Total <= 0 || p.Done < p.Total && time.Since(b.drawn) < 100*time.Millisecond {
		return
	}
	b.drawn = time.Now()
	const cells = 30
	part := min(1, float64(p.Done)/float64(p.Total))
	line := fmt.Sprintf("%s%3.0f%% [%-*s] %s of %s", prefix, 100*part, cells, strings.Repeat("=", int(part*cells)), diskSize(p.Done), diskSize(p.Total))
	// A line that wraps could not be drawn over.
	if width, _, err := term.GetSize(2); err == nil && width > 0 {
		line = line[:min(len(line), width-1)]
	}
	fmt.Fprint(os.Stderr, eraseLine, line)
}

func (b *progressBar) clear() {
	if !b.drawn.IsZero() {
		fmt.Fprint(os.Stderr, eraseLine)
	}
}
