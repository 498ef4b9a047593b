// Package output keeps a bounded part of what a command writes.
package output

import (
	"fmt"
	"strings"
	"sync"
	"unicode/utf8"
)

// A Buffer keeps the head and the tail of a stream. It is safe for concurrent use.
type Buffer struct {
	headBytes, tailBytes int

	mu    sync.Mutex
	head  []byte
	tail  []byte // up to twice tailBytes, so that it is seldom moved
	total int64
}

// NewBuffer returns a Buffer that keeps so many bytes of each end.
func NewBuffer(headBytes, tailBytes int) *Buffer {
	return &Buffer{headBytes: headBytes, tailBytes: tailBytes}
}

func (b *Buffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.total += int64(len(p))
	toHead := min(len(p), b.headBytes-len(b.head))
	b.head = append(b.head, p[:toHead]...)
	rest := last(p[toHead:], b.tailBytes)
	if len(b.tail)+len(rest) > 2*b.tailBytes {
		b.tail = append(b.tail[:0], last(b.tail, b.tailBytes-len(rest))...)
	}
	b.tail = append(b.tail, rest...)
	return len(p), nil
}

func last(p []byte, n int) []byte { return p[max(0, len(p)-n):] }

// Text returns what is kept, with a line in place of what is not, and the
// number of bytes written in all.
func (b *Buffer) Text() (text string, total int64, truncated bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	head, tail := b.head, last(b.tail, b.tailBytes)
	if int64(len(head)+len(tail)) == b.total {
		return string(head) + string(tail), b.total, false
	}
	head = head[:WholeRunes(head)]
	for i := 1; i < utf8.UTFMax && len(tail) > 0 && !utf8.RuneStart(tail[0]); i++ {
		tail = tail[1:]
	}
	var kept strings.Builder
	kept.Write(head)
	fmt.Fprintf(&kept, "\n[koloni: %d bytes left out]\n", b.total-int64(len(head)+len(tail)))
	kept.Write(tail)
	return kept.String(), b.total, true
}

// Last returns a copy of up to n of the last bytes.
func (b *Buffer) Last(n int) []byte {
	b.mu.Lock()
	defer b.mu.Unlock()
	tail := last(b.tail, min(n, b.tailBytes))
	if int64(len(b.head)+len(tail)) < b.total {
		return append([]byte(nil), tail...)
	}
	return append(append([]byte(nil), last(b.head, n-len(tail))...), tail...)
}

// WholeRunes returns the length of p without a character that is cut off at its end.
func WholeRunes(p []byte) int {
	for i := len(p) - 1; i >= max(0, len(p)-utf8.UTFMax); i-- {
		if utf8.RuneStart(p[i]) {
			if !utf8.FullRune(p[i:]) {
				return i
			}
			break
		}
	}
	return len(p)
}
