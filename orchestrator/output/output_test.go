package output

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"unicode/utf8"
)

func TestKeepsHeadAndTailHoweverItIsWritten(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		head, tail := random.IntN(20), 1+random.IntN(20)
		buffer := NewBuffer(head, tail)
		var all string
		for range random.IntN(8) {
			chunk := make([]byte, random.IntN(30))
			for i := range chunk {
				chunk[i] = byte('a' + random.IntN(26))
			}
			all += string(chunk)
			if n, err := buffer.Write(chunk); n != len(chunk) || err != nil {
				t.Fatalf("Write gave %d, %v", n, err)
			}
		}
		want, cut := all, len(all) > head+tail
		if cut {
			want = fmt.Sprintf("%s\n[koloni: %d bytes left out]\n%s", all[:head], len(all)-head-tail, all[len(all)-tail:])
		}
		if text, total, truncated := buffer.Text(); text != want || total != int64(len(all)) || truncated != cut {
			t.Fatalf("head %d and tail %d of %q: got %q, %d, %v", head, tail, all, text, total, truncated)
		}
		if last := string(buffer.Last(10)); !strings.HasSuffix(all, last) || len(last) < min(10, tail, len(all)) || len(last) > 10 {
			t.Fatalf("head %d and tail %d of %q: the last 10 are %q", head, tail, all, last)
		}
	}
}

func TestCutsBetweenCharacters(t *testing.T) {
	for size := 4; size < 12; size++ {
		buffer := NewBuffer(size, size)
		fmt.Fprint(buffer, strings.Repeat("é€😀", 20))
		if text, _, _ := buffer.Text(); !utf8.ValidString(text) {
			t.Errorf("with %d bytes at each end: %q", size, text)
		}
	}
}
