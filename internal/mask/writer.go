package mask

import (
	"bytes"
	"io"
	"io/fs"
	"sync"
	"time"
)

const (
	silence = 50 * time.Millisecond

	// While there are Hidden values, these alone decide what is held for them.
	shortRun   = 8        // a run of key characters under this goes after the silence
	longestRun = 16 << 10 // no more of a run is held
	largeWrite = 1 << 10  // a write this large was likely cut by a buffer, so as much of its end is held
	fullLine   = 60       // so many digits fill a line of xxd -p; base64 and openssl print more

	// joinBelow is the size under which a copy costs less than a second write.
	joinBelow = 4 << 10
)

// A Writer masks a stream. It holds back an end that may be the start of a
// secret, so the result is the same however the stream is split, except that:
//
//   - After 50 ms of silence it lets go up to 4 bytes of a Held value (less than
//     a third of it) besides a URL's scheme, or the public prefix of a format. A
//     longer start waits for the next Write, or Close.
//   - To tell nothing about Hidden values, it holds for them any run of key
//     characters that the stream ends in, and the last KiB of a large write or of
//     wrapped base64 or hex. That KiB goes after the silence, and so does a run that
//     is under 8 bytes, only dots and #, or ends in "..".
//
// If what it let go turns out to start a secret, the rest of that is masked.
// It is safe for concurrent use.
type Writer struct {
	to      io.Writer
	current func() *Set

	mu   sync.Mutex
	scan *scanner
	// retired is the scanner of an earlier Set. It finishes the matches that
	// began before retiredAt.
	retired   *scanner
	retiredAt int

	redactor
	held     bytes.Buffer // from done on
	out      []byte
	runStart int // of the key characters that the stream ends in
	telling  int // from here on, a silence lets nothing go
	timer    *time.Timer
	quietAt  time.Time
	err      error
	closed   bool
}

// NewWriter returns a Writer that masks what current returns at each Write.
func NewWriter(to io.Writer, current func() *Set) *Writer {
	return &Writer{to: to, current: current}
}

// Write masks p and writes what is decided. Once a write has failed, also one
// after a silence, it returns that error.
func (w *Writer) Write(p []byte) (int, error) {
	set := w.current()
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.closed {
		return 0, fs.ErrClosed
	}
	if w.err != nil || len(p) == 0 {
		return 0, w.err
	}
	w.use(set)
	end, n := w.feed(p, false), len(p)
	if pos := w.scan.pos; set != nil && set.hides {
		if run := keyRun(p); run < len(p) {
			w.runStart = pos - run
		}
		w.runStart = max(w.runStart, pos-longestRun)
		end.hold = min(end.hold, w.runStart)
		if len(p) >= largeWrite {
			end.hold = min(end.hold, pos-largeWrite)
		} else {
			tail := p
			if w.held.Len() > 0 {
				w.held.Write(p)
				tail, p = w.held.Bytes(), nil
			}
			run := min(pos-w.runStart, len(tail))
			end.hold = min(end.hold, w.runStart-fullLines(tail[:len(tail)-run]))
		}
	} else {
		w.runStart = pos
	}
	w.telling = end.telling
	if w.release(p, end.hold); w.err != nil {
		return 0, w.err
	}
	w.awaitSilence()
	return n, nil
}

// Close writes what is held. It does not close the underlying writer.
func (w *Writer) Close() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.timer != nil {
		w.timer.Stop()
	}
	if w.scan != nil {
		w.feed(nil, true)
		w.release(nil, w.scan.pos)
		w.scan.free()
	}
	w.closed, w.scan, w.retired, w.held, w.out = true, nil, nil, bytes.Buffer{}, nil
	return w.err
}

// use makes set the one that is matched, also in what is held.
func (w *Writer) use(set *Set) {
	switch {
	case w.scan == nil:
	case w.scan.set == set:
		return
	case w.retired == nil:
		w.retired, w.retiredAt = w.scan, w.scan.pos
	default:
		w.scan.free()
	}
	w.scan = newScanner(set, w.done)
	if w.held.Len() > 0 {
		w.scan.feed(w.held.Bytes(), false)
	}
}

// feed scans p, and returns what is undecided after it.
func (w *Writer) feed(p []byte, last bool) (end ending) {
	for _, scan := range []*scanner{w.scan, w.retired} {
		if scan != nil {
			scan.feed(p, last)
			w.add(scan.found)
			scan.found = scan.found[:0]
		}
	}
	if last {
		return end
	}
	end = w.scan.ending()
	if w.retired == nil {
		return end
	}
	if old := w.retired.ending(); old.context < w.retiredAt {
		end.note(old.hold, false)
		end.note(old.telling, true)
	} else if w.retired.oldest() >= w.retiredAt {
		w.retired.free()
		w.retired = nil
	}
	return end
}

// release writes what is held and then p, up to hold, and holds the rest.
func (w *Writer) release(p []byte, hold int) {
	if w.due(hold) || w.held.Len() > 0 && len(p) < joinBelow {
		w.held.Write(p)
		from := w.done
		w.out = w.render(w.out[:0], w.held.Bytes(), hold)
		w.held.Next(w.done - from)
		w.write(w.out)
		return
	}
	n := max(hold-w.done, 0)
	earlier := w.held.Next(n)
	w.write(earlier)
	w.write(p[:n-len(earlier)])
	if rest := p[n-len(earlier):]; len(rest) > 0 {
		w.held.Write(rest)
	}
	w.pass(hold)
}

func (w *Writer) write(p []byte) {
	if len(p) > 0 && w.err == nil {
		_, w.err = w.to.Write(p)
	}
}

func (w *Writer) awaitSilence() {
	if w.held.Len() == 0 {
		if w.timer != nil {
			w.timer.Stop()
		}
		return
	}
	w.quietAt = time.Now().Add(silence)
	if w.timer == nil {
		w.timer = time.AfterFunc(silence, w.letGo)
	} else {
		w.timer.Reset(silence)
	}
}

// letGo writes what need not wait longer than a silence.
func (w *Writer) letGo() {
	w.mu.Lock()
	defer w.mu.Unlock()
	// A Write may have come between the timer and the lock.
	if w.closed || time.Now().Before(w.quietAt) {
		return
	}
	hold := w.telling
	run := w.held.Bytes()[max(w.runStart-w.done, 0):]
	if len(run) >= shortRun && len(bytes.Trim(run, ".#")) > 0 && !bytes.HasSuffix(run, []byte("..")) {
		hold = min(hold, w.runStart)
	}
	w.release(nil, hold)
}

var keyCharacters = sync.OnceValue(func() *[256]bool {
	var is [256]bool
	for c := range is {
		is[c] = classOf(byte(c)) != 0 || c == '%' || c == '~' || c == '#'
	}
	return &is
})

// keyRun returns how many characters that keys are made of b ends in, up to longestRun.
func keyRun(b []byte) int {
	b = b[max(len(b)-longestRun, 0):]
	start, inKeys := len(b), keyCharacters()
	for start > 0 && inKeys[b[start-1]] {
		start--
	}
	return len(b) - start
}

// fullLines returns how many bytes at the end of b are lines that wrapped base64 or hex may go on from, up to largeWrite.
func fullLines(b []byte) int {
	start := len(b)
	for len(b)-start < largeWrite {
		line := bytes.TrimSuffix(bytes.TrimSuffix(b[:start], []byte("\n")), []byte("\r"))
		first := len(line)
		for first > 0 && len(b)-first < largeWrite+fullLine && base64Digit(line[first-1]) >= 0 {
			first--
		}
		if len(line) == start || len(line)-first < fullLine {
			break
		}
		start = first
	}
	return min(len(b)-start, largeWrite)
}
