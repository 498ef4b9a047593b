package mask

import (
	"strings"
	"testing"
	"testing/synctest"
)

func FuzzValues(f *testing.F) {
	for seed := range 30 {
		g := seeded(seed)
		a, b := g.value(), g.value()
		f.Add(a, b, g.mixture([]string{a, b}), seed)
	}
	f.Fuzz(func(t *testing.T, a, b, text string, seed int) {
		if len(a+b+text) > 2000 {
			t.Skip("the reference is slow")
		}
		synctest.Test(t, func(t *testing.T) {
			g, values := seeded(seed), []string{a, b}
			checkSplit(t, g, values, text)
			checkUndecided(t, g, values, text)
			if !mayHoldKeyBeyondReference(text) {
				checkAgainstReference(t, g, values, text)
			}
		})
	})
}

// The reference knows neither PEM, nor keys that follow their names, nor colours.
func mayHoldKeyBeyondReference(text string) bool {
	return Keys().Text(text) != text && strings.ContainsAny(text, "-_\x1b")
}

// Whatever stands around a secret, and wherever the stream is cut, it does not show.
func FuzzNoSecretSurvives(f *testing.F) {
	for seed, around := range []string{"", "%", "%4", `\`, `\u00`, "\x1b[1m", "-----BEGIN PRIVATE KEY-----\n", "aws_secret_access_key = ", "ghp_", "4 1 ", "=\r\n"} {
		f.Add(around, around, seed)
	}
	f.Fuzz(func(t *testing.T, before, after string, seed int) {
		synctest.Test(t, func(t *testing.T) {
			g := seeded(seed)
			value := g.token(24)
			plain := before + value + after
			held, text := sifted(Values{Held: []string{value}, Formats: true}), plain+"\n\n"+g.encoded(value)+"\n\n"+before
			shown := stream(t, held, g.cut(text)...)
			if want := held.Text(text); shown != want || New(Values{Held: []string{value}}).Text(shown) != shown {
				t.Errorf("%q\nshows as %q in pieces,\nand as   %q whole", text, shown, want)
			}
			// Only an unbroken run, or full lines, are held for a Hidden value.
			shown += stream(t, sifted(Values{Hidden: []string{value}, Formats: true}), g.cut(plain)...)
			for _, end := range []string{value[:8], value[16:]} {
				if strings.Contains(shown, end) && !strings.Contains(before+after+before, end[:2]) && !strings.Contains(before+after, end[6:]) {
					t.Errorf("%q shows in %q", end, shown)
				}
			}
		})
	})
}
