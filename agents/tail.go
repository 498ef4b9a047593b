package agents

import (
	"bufio"
	"context"
	"io"
	"os"
	"time"
)

// A Tail follows a file to which a client adds a conversation's records, a line each.
type Tail struct {
	path string
	// read is how many bytes have been looked at.
	read int64
}

// Follow starts from the top, unless t follows that file already.
func (t *Tail) Follow(path string) {
	if t.path != path {
		*t = Tail{path: path}
	}
}

// Any reports whether tells is true of one of the whole lines that have come since the last call.
func (t *Tail) Any(tells func(line []byte) bool) (found bool) {
	file, err := os.Open(t.path)
	if err != nil {
		return false
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return false
	} else if info.Size() < t.read {
		t.read = 0 // It was written anew.
	}
	lines := bufio.NewReader(io.NewSectionReader(file, t.read, info.Size()-t.read))
	for line, err := lines.ReadBytes('\n'); err == nil; line, err = lines.ReadBytes('\n') {
		t.read += int64(len(line))
		found = found || tells(line)
	}
	return found
}

// EndByLog is a Plan's Watch for a client that runs no hook when a turn is cut short, but adds a line to its log.
// start gets each turn's hook input, and ended is then asked at each interval.
func (t Turns) EndByLog(ctx context.Context, interval time.Duration, start func(hookInput []byte), ended func() bool) {
	var look <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case input := <-t.Started:
			start(input)
			look = time.After(interval)
		case <-look:
			if look = time.After(interval); ended() {
				t.End()
				look = nil
			}
		}
	}
}
