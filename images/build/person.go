package build

import (
	"fmt"
	"strings"
)

// A Person decides on a build's network, and follows it. All the text is safe for a terminal.
type Person interface {
	// AllowsNetwork is asked once at most, with what cannot be done without. If there is nothing, a RUN may want it still.
	AllowsNetwork(needs []string) bool
	// Show gets a line of the build's output.
	Show(line string)
	// Note gets a remark of koloni's own.
	Note(line string)
}

// A Log is the Person of a build that nobody watches.
type Log struct {
	Network bool

	last []string
}

// AllowsNetwork gives the answer that was set.
func (l *Log) AllowsNetwork([]string) bool { return l.Network }

// Show keeps the last lines.
func (l *Log) Show(line string) { l.Note("| " + line) }

// Note keeps the last lines.
func (l *Log) Note(line string) {
	const kept = 20
	l.last = append(l.last[max(0, len(l.last)+1-kept):], fmt.Sprintf("%.500s", line))
}

// Explain adds them to an error, which may be nil.
func (l *Log) Explain(err error) error {
	if err == nil || len(l.last) == 0 {
		return err
	}
	return fmt.Errorf("%w\n%s", err, strings.Join(l.last, "\n"))
}
