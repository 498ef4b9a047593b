package grep

import (
	"math/rand/v2"
	"strings"
	"testing"
)

func FuzzAgainstGosEngine(f *testing.F) {
	r := rand.New(rand.NewPCG(5, 6))
	for range 50 {
		f.Add(randomPattern(r, 3), randomText(r, 30), uint8(r.IntN(3)))
	}
	f.Fuzz(func(t *testing.T, pattern, text string, around uint8) {
		if _, err := Compile(pattern, false, false); err != nil || len(text) > 300 || strings.Contains(text, "\x00") {
			t.Skip("it is refused, would be cut, or is binary")
		}
		wantSame(t, pattern, text, int(around%3))
	})
}
