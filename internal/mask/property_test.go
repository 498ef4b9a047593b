package mask

import (
	"flag"
	"math"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

var seeds = flag.Int("seeds", 600, "how many cases each property is tried on")

// sifted returns a Set that uses its sieve from the first byte on.
func sifted(v Values) *Set {
	set := New(v)
	set.Text(strings.Repeat("\x00", 1<<10))
	return set
}

// eachCase runs check where time passes only in time.Sleep.
func eachCase(t *testing.T, check func(t *testing.T, g generator, values []string, text string)) {
	synctest.Test(t, func(t *testing.T) {
		for seed := range *seeds {
			g := seeded(seed)
			values := []string{g.value(), g.value()}
			values = append(values, values[0][g.IntN(4):]+g.value())
			text := g.mixture(values)
			if check(t, g, values, text); t.Failed() {
				t.Fatalf("seed %d, values %q, text %q", seed, values, text)
			}
		}
	})
}

func TestTextAndSpansAgreeWithTheReference(t *testing.T) {
	eachCase(t, checkAgainstReference)
}

func checkAgainstReference(t *testing.T, _ generator, values []string, text string) {
	v := Values{Held: values[:1], Hidden: values[1:], Formats: true}
	set := sifted(v)
	want, covered := starred(text, append(referenceValues(values, text), referenceKeys(text)...))
	if got, first := set.Text(text), New(v).Text(text); got != want || first != want {
		t.Errorf("got  %q\nand  %q\nwant %q", got, first, want)
	}
	spans := set.Spans([]byte(text))
	if _, got := starred(text, spans); !slices.Equal(got, covered) {
		t.Errorf("spans %v cover other bytes than %q", spans, want)
	}
	for i := 1; i < len(spans); i++ {
		if spans[i].Start < spans[i-1].End {
			t.Errorf("spans %v overlap", spans)
		}
	}
}

func TestTheWriterAgreesWithTextHoweverItIsSplit(t *testing.T) { eachCase(t, checkSplit) }

func checkSplit(t *testing.T, g generator, values []string, text string) {
	set := sifted(Values{Held: values, Formats: true})
	if got, want := stream(t, set, g.cut(text)...), set.Text(text); got != want {
		t.Errorf("got  %q\nwant %q", got, want)
	}
}

func TestAScanThatKeepsWhatIsUndecidedMissesNothing(t *testing.T) { eachCase(t, checkUndecided) }

func checkUndecided(t *testing.T, g generator, values []string, text string) {
	set := sifted(Values{Held: values, Formats: true})
	var found []Span
	from, to := 0, 0
	for _, piece := range g.cut(text) {
		to += len(piece)
		for _, span := range set.Spans([]byte(text[from:to])) {
			found = append(found, Span{Start: from + span.Start, End: from + span.End})
		}
		from = to - set.Undecided([]byte(text[from:to]))
	}
	_, got := starred(text, found)
	_, want := starred(text, set.Spans([]byte(text)))
	for i := range want {
		if want[i] && !got[i] {
			t.Errorf("byte %d was missed", i)
			return
		}
	}
}

func TestACutEscapeIsHeldWhateverTheHiddenValues(t *testing.T) {
	for _, hidden := range []string{"ABCDEFGHIJKLMNOPQ", "zzzzzzzzzzzzzzzzz"} { // only the first has a byte that is %4_
		set := sifted(Values{Held: []string{"q7: wm2plk9vrt5cx"}, Hidden: []string{hidden}})
		for _, text := range []string{strings.Repeat(";", 40) + "q7: %4", strings.Repeat(";", 41) + "q7: %4"} {
			if got := set.Undecided([]byte(text)); got != 6 {
				t.Errorf("with %q, %d bytes of %q are undecided", hidden, got, text)
			}
		}
	}
}

// Two Writers with different Hidden values must show the same at every moment,
// as long as the text has no whole match of either.
func TestWhatIsHeldDoesNotDependOnHiddenValues(t *testing.T) {
	eachCase(t, func(t *testing.T, g generator, values []string, text string) {
		near := []string{values[1] + "\x00", values[2] + "\x00"}
		if strings.Contains(values[1]+values[2], "\n") || New(Values{Hidden: near}).Text(text) != text {
			return
		}
		setA := sifted(Values{Held: values[:1], Hidden: near, Formats: true})
		setB := []func(Values) *Set{New, sifted}[g.IntN(2)](Values{Held: values[:1], Hidden: []string{g.token(100)}, Formats: true})
		a, b := newScreen(t, setA), newScreen(t, setB)
		for _, piece := range g.cut(text) {
			a.print(piece)
			b.print(piece)
			time.Sleep(time.Duration(g.IntN(3)) * 30 * time.Millisecond)
			if a.shown() != b.shown() || setA.Undecided([]byte(piece)) != setB.Undecided([]byte(piece)) {
				t.Errorf("one shows %q, the other %q", a.shown(), b.shown())
				return
			}
		}
	})
}

// The sieve stretches its windows in such text, and the gram filters take over.
func TestSecretsAreFoundInTextThatLooksLikeThem(t *testing.T) {
	eachCase(t, func(t *testing.T, g generator, values []string, _ string) {
		var text strings.Builder
		for range 1 + g.IntN(4) {
			value := g.pick(values...)
			near := value[:min(len(value)-1, 3+g.IntN(20))]
			text.WriteString(strings.Repeat(g.pick(near, g.encoded(near)), g.IntN(40)))
			text.WriteString(g.encoded(value))
		}
		v, whole := Values{Held: values}, text.String()
		unsifted := New(v)
		unsifted.unsifted.Store(math.MinInt64)
		want, cut := unsifted.Text(whole), g.IntN(len(whole))
		if got, split := sifted(v).Text(whole), stream(t, sifted(v), whole[:cut], whole[cut:]); got != want || split != want {
			t.Errorf("%q\ngave %q\nand  %q\nwant %q", whole, got, split, want)
		}
	})
}
