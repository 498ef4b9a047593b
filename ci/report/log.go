// Package report writes what came of tasks for a job's log, a terminal, GitHub's step
// summary and its code scanning. An agent's text stays text in each.
package report

import (
	"bytes"
	"io"
	"sync"
	"unicode"
	"unicode/utf8"

	"github.com/koloni-dev/koloni/internal/visible"
)

// maxLineBytes is where Log breaks a line that has no end.
const maxLineBytes = 64 << 10

// Log returns a writer whose text can give no order to a terminal or a CI runner. It is safe for
// concurrent use. Close writes an unfinished last line, and leaves w open.
//
// It writes only whole lines. Otherwise another writer's newline could turn the middle of one into a start.
func Log(w io.Writer) io.WriteCloser { return &logWriter{to: w} }

type logWriter struct {
	mu      sync.Mutex
	to      io.Writer
	line    []byte // the unfinished one, as it came
	out     []byte
	afterCR bool
}

func (l *logWriter) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for i := 0; i < len(p); i++ {
		c := p[i]
		switch {
		case c == '\n' && l.afterCR:
		case c == '\n' || c == '\r': // Runners end a line at either.
			l.endLine()
		default:
			if len(l.line) >= maxLineBytes && (utf8.RuneStart(c) || len(l.line) >= maxLineBytes+utf8.UTFMax) {
				l.endLine()
			}
			start, end := i, min(len(p), i+maxLineBytes-len(l.line))
			for i+1 < end && p[i+1] != '\n' && p[i+1] != '\r' {
				i++
			}
			l.line = append(l.line, p[start:i+1]...)
		}
		l.afterCR = c == '\r'
		if len(l.out) >= maxLineBytes {
			if err := l.flush(); err != nil {
				return i, err
			}
		}
	}
	return len(p), l.flush()
}

func (l *logWriter) Close() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.line) > 0 {
		l.endLine()
	}
	return l.flush()
}

func (l *logWriter) endLine() {
	l.out = append(appendHarmless(l.out, l.line), '\n')
	l.line = l.line[:0]
}

func (l *logWriter) flush() (err error) {
	if len(l.out) > 0 {
		_, err = l.to.Write(l.out)
		l.out = l.out[:0]
	}
	return err
}

// appendHarmless puts a backslash in each marker that a runner looks for: GitHub's :: at the start of a
// line, and anywhere its ##[, Azure's ##vso[ and TeamCity's ##teamcity[. GitLab's markers need
// an escape character, which is spelled out like all that cannot be seen.
func appendHarmless(out, line []byte) []byte {
	if !plain(line) {
		line = []byte(visible.Text(string(line)))
	}
	if rest := bytes.TrimLeftFunc(line, unicode.IsSpace); bytes.HasPrefix(rest, []byte("::")) {
		out = append(append(out, line[:len(line)-len(rest)]...), '\\')
		line = rest
	}
	for {
		hashes := bytes.Index(line, []byte("##"))
		if hashes < 0 {
			return append(out, line...)
		}
		rest := bytes.TrimLeftFunc(bytes.TrimLeft(line[hashes:], "#"), unicode.IsLetter)
		out = append(out, line[:len(line)-len(rest)]...)
		if line = rest; len(line) > 0 && line[0] == '[' {
			out = append(out, '\\')
		}
	}
}

func plain(line []byte) bool {
	for _, c := range line {
		if (c < ' ' || c > '~') && c != '\t' {
			return false
		}
	}
	return true
}
