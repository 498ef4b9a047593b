package mcp

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/visible"
)

// A stream is what the controller keeps of one output of a command. Offsets count
// the lost middle too, so they stay true while the command writes on.
type stream struct {
	name, head string
	lost       int
	tail       string
}

// lostMark is what the controller puts between the head and the tail, but for its last newline, with which another could start.
var lostMark = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\n\[koloni: (\d{1,15}) bytes left out\]`) })

func streamsOf(c wire.Command) [2]stream {
	return [2]stream{newStream(c, "stdout", c.Stdout, c.StdoutBytes), newStream(c, "stderr", c.Stderr, c.StderrBytes)}
}

func newStream(c wire.Command, name, text string, written int64) stream {
	s := stream{name: name, head: text}
	if c.Truncated {
		// The command may have printed such a mark too. The true one makes the sizes add up best, and is in the middle.
		misfit := func(s stream) []int {
			return []int{distance(s.size(), int(written)), distance(len(s.head), len(s.tail))}
		}
		for _, at := range lostMark().FindAllStringSubmatchIndex(text, -1) {
			lost, _ := strconv.Atoi(text[at[2]:at[3]]) // It is a few digits.
			if cut := (stream{name, text[:at[0]], lost, strings.TrimPrefix(text[at[1]:], "\n")}); slices.Compare(misfit(cut), misfit(s)) < 0 {
				s = cut
			}
		}
	}
	if c.Status == wire.StatusRunning {
		// This may be a character whose other bytes have not come yet.
		last := &s.head
		if s.lost > 0 {
			last = &s.tail
		}
		*last = strings.TrimRight(*last, string(utf8.RuneError))
	}
	return s
}

func distance(a, b int) int { return max(a-b, b-a) }

func (s stream) size() int { return len(s.head) + s.lost + len(s.tail) }

// from returns a page that starts at offset, and the offset of the next.
func (s stream) from(offset, most int) (text string, next int) {
	if offset < len(s.head) {
		offset = visible.RuneStart(s.head, offset)
		text = firstPage(s.head[offset:], most)
		return text, offset + len(text)
	}
	gap, tailAt := "", len(s.head)+s.lost
	if offset < tailAt {
		gap, offset = aside("%d bytes were not kept; to keep all, send the output to a file", tailAt-offset), tailAt
	}
	inTail := visible.RuneStart(s.tail, min(offset-tailAt, len(s.tail)))
	text = firstPage(s.tail[inTail:], most)
	return lines(gap, text), tailAt + inTail + len(text)
}

// ends returns the start and the end of what follows offset. A failure most often shows at the end.
func (s stream) ends(id string, offset, most int) string {
	if text, next := s.from(offset, most); next == s.size() {
		return text
	}
	start, next := s.from(offset, most/3)
	last := s.tail
	if s.lost == 0 {
		last = s.head
	}
	last = last[visible.RuneStart(last, max(0, len(last)-min(most*2/3, s.size()-next))):]
	if line := strings.IndexByte(last, '\n') + 1; line < len(last)/2 {
		last = last[line:]
	}
	return lines(start, aside("%d bytes are left out here; %s", s.size()-next-len(last), s.howToGoOn(id, next)), last)
}

func (s stream) howToGoOn(id string, offset int) string {
	how := "for more, call output with id=" + id + " offset=" + strconv.Itoa(offset)
	if s.name != "stdout" {
		how += " stream=" + s.name
	}
	return how
}

// share divides a page between two streams that want so many bytes.
func share(first, second int) [2]int {
	room := max(pageBytes/2, pageBytes-second)
	return [2]int{room, pageBytes - min(first, room)}
}
