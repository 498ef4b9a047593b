package mask

import (
	"encoding/base64"
	"errors"
	"io"
	"io/fs"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

// A screen shows what a Writer lets through. It works only under synctest.
type screen struct {
	*Writer
	t   *testing.T
	set *Set
	mu  sync.Mutex
	out strings.Builder
}

func newScreen(t *testing.T, set *Set) *screen {
	s := &screen{t: t, set: set}
	s.Writer = NewWriter(writerFunc(func(p []byte) (int, error) {
		s.mu.Lock()
		defer s.mu.Unlock()
		return s.out.Write(p)
	}), func() *Set { return s.set })
	return s
}

func (s *screen) print(text string) {
	s.t.Helper()
	p := []byte(text)
	if n, err := s.Write(p); n != len(text) || err != nil {
		s.t.Fatalf("wrote %d of %d bytes: %v", n, len(text), err)
	}
	clear(p) // it is the caller's again
}

func (s *screen) shown() string {
	synctest.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.out.String()
}

func (s *screen) expect(want string) {
	s.t.Helper()
	if got := s.shown(); got != want {
		s.t.Errorf("shows %q, want %q", got, want)
	}
}

func (s *screen) closed() string {
	s.t.Helper()
	if err := s.Close(); err != nil {
		s.t.Fatal(err)
	}
	return s.shown()
}

func stream(t *testing.T, set *Set, pieces ...string) string {
	s := newScreen(t, set)
	for _, piece := range pieces {
		s.print(piece)
	}
	return s.closed()
}

func TestWhatShowsAtOnceAfterASilenceAndInTheEnd(t *testing.T) {
	const value, phrase = "Zq7xWm2pLk9vRt4c", "Zq7x Wm2p Lk9v"
	body := seeded(1).token(36)
	held := New(Values{Held: []string{value, "Jx9q2w", "postgresql://" + value[1:]}, Formats: true})
	hidden := New(Values{Hidden: []string{value, phrase}})
	coded := base64.StdEncoding.EncodeToString([]byte(value))
	large := strings.Repeat("word ", 1000)
	for _, c := range []struct {
		name                string
		set                 *Set
		first, atOnce, late string
		second, final       string
	}{
		{"a prompt", held, "Password: ", "Password: ", "Password: ", "", "Password: "},
		{"4 bytes of a value", held, "> Zq7x", "> ", "> Zq7x", value[4:] + "!", "> Zq7x***!"},
		{"5 bytes of a value", held, "> Zq7xW", "> ", "> ", value[5:] + "!", "> ***!"},
		{"a start that leads nowhere", held, "> Zq7xW", "> ", "> ", "!", "> Zq7xW!"},
		{"a start at the end", held, "> Zq7xW", "> ", "> ", "", "> Zq7xW"},
		{"under a third", held, "> J", "> ", "> J", "x9q2w", "> J***"},
		{"a third", held, "> Jx", "> ", "> ", "9q2w", "> ***"},
		{"a URL's scheme", held, "> postgresql://q7xW", "> ", "> postgresql://q7xW", value[5:], "> postgresql://q7xW***"},
		{"more than a scheme", held, "> postgresql://q7xWm", "> ", "> ", value[6:], "> ***"},
		{"a prompt after a header", held, pemHeader + "me@box", pemHeader + "me@", pemHeader + "me@box", "", pemHeader + "me@box"},
		{"after a name", held, "SecretAccessKey=" + body, "SecretAccessKey=", "SecretAccessKey=", "a/3d", "SecretAccessKey=***"},
		{"a whole value", held, "> " + value, "> ***", "> ***", "", "> ***"},
		{"base64", held, "> " + coded[:10], "> ", "> ", coded[10:], "> ***"},
		{"before padding", held, "> " + coded[:22], "> ***", "> ***", "==", "> ***"},
		{"a prefix", held, "> github_pat_", "> ", "> github_pat_", body + body + body, "> github_pat_***"},
		{"a prefix with another in it", held, "> sk-ant", "> ", "> sk-ant", "-" + body, "> sk-ant***"},
		{"a start of a body", held, "> ghp_" + body[:1], "> ", "> ", body[1:], "> ***"},
		{"a key that goes on", held, "> ghp_" + body, "> ***", "> ***", body + " ", "> *** "},
		{"hidden: a prompt", hidden, "Passphrase:", "Passphrase:", "Passphrase:", "", "Passphrase:"},
		{"hidden: a short run", hidden, "> Zq7xWm2", "> ", "> Zq7xWm2", value[7:], "> Zq7xWm2***"},
		{"hidden: a long run", hidden, "> Zq7xWm2p", "> ", "> ", value[8:], "> ***"},
		{"hidden: any long run", hidden, "> anything", "> ", "> ", " else", "> anything else"},
		{"hidden: progress", hidden, "> ####....#", "> ", "> ####....#", "", "> ####....#"},
		{"hidden: an ellipsis", hidden, "> Compiling...", "> ", "> Compiling...", "", "> Compiling..."},
		{"hidden: a cut at a space", hidden, "> Zq7x ", "> Zq7x ", "> Zq7x ", phrase[5:], "> Zq7x ***"},
		{"hidden: a large write", hidden, large, large[:len(large)-1024], large, "", large},
		{"no set", nil, "> Zq7xW", "> Zq7xW", "> Zq7xW", value[5:], "> " + value},
	} {
		t.Run(c.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := newScreen(t, c.set)
				s.print(c.first)
				time.Sleep(49 * time.Millisecond)
				s.expect(c.atOnce)
				time.Sleep(time.Millisecond)
				s.expect(c.late)
				time.Sleep(time.Hour)
				s.expect(c.late)
				s.print(c.second)
				s.closed()
				s.expect(c.final)
			})
		})
	}
}

func TestTypingIsEchoedWhileThereAreHiddenValues(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const line = "git checkout feature/long-name"
		s := newScreen(t, New(Values{Hidden: seeded(1).tokens(3, 20), Formats: true}))
		for i := range line {
			s.print(line[i : i+1])
			time.Sleep(silence)
			s.expect(line[:i+1])
		}
	})
}

func TestEachWriteStartsTheSilenceAnew(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		value := seeded(1).token(20)
		s := newScreen(t, New(Values{Held: []string{value}}))
		for i := range value {
			s.print(value[i : i+1])
			time.Sleep(silence - time.Millisecond)
			s.letGo() // as a timer that fired just before the Write would
		}
		s.expect(Stars)
	})
}

func TestAHiddenValueThatALargeWriteCutsIsMaskedWhole(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const phrase = "correct horse: battery staple"
		set, large := New(Values{Hidden: []string{phrase}}), strings.Repeat("word ", 1000)
		for i := range phrase {
			if got := stream(t, set, large+phrase[:i], phrase[i:]+large); got != large+Stars+large {
				t.Errorf("cut at %d, it shows %q", i, got[len(large):len(got)-len(large)])
			}
		}
	})
}

func TestWhatIsHeldStaysSmall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		piece := strings.Repeat("a", 5000)
		for start, set := range map[string]*Set{
			"a run ":           New(Values{Hidden: []string{"Zq7xWm2p"}}),
			"endless overlap ": New(Values{Held: []string{"aaaaaaaa"}}),
			"ghp_":             Keys(),
			pemHeader + "M":    Keys(),
		} {
			s := newScreen(t, set)
			s.print(start)
			for range 40 {
				if s.print(piece); s.held.Len() > longestRun || len(s.spans) > 1 || cap(s.scan.lanes[asPlain].starts) > 1<<20 {
					t.Fatalf("after %q it holds %d bytes and %d spans", start, s.held.Len(), len(s.spans))
				}
			}
			if s.closed() != set.Text(start+strings.Repeat(piece, 40)) {
				t.Errorf("after %q the stream differs from Text", start)
			}
		}
	})
}

func TestAChangeOfTheSet(t *testing.T) {
	g := seeded(1)
	value, key := g.token(20), "ghp_"+g.token(40)
	with := func(v Values) *Set { v.Formats = true; return New(v) }
	for _, c := range []struct {
		name          string
		before, after *Set
		first, second string
		want          string
	}{
		{"a new value", nil, with(Values{Held: []string{value}}), value + " ", value, value + " ***"},
		{"a new value in what is held", with(Values{Hidden: []string{"Zq7xWm2p"}}), with(Values{Held: []string{value}}), value[:9], value[9:], "***"},
		{"a value that has begun is dropped", with(Values{Held: []string{value}}), nil, value[:9], value[9:] + " ", "*** "},
		{"a key goes on", Keys(), with(Values{}), key, "more ", "*** "},
	} {
		synctest.Test(t, func(t *testing.T) {
			s := newScreen(t, c.before)
			s.print(c.first)
			s.set = c.after
			for i := range c.second {
				s.print(c.second[i : i+1])
			}
			if s.print(" "); s.retired != nil {
				t.Errorf("%s: the old Set is kept", c.name)
			}
			if got := s.closed(); got != c.want+" " {
				t.Errorf("%s: got %q", c.name, got)
			}
		})
	}
}

func TestAFailureAfterASilenceIsReportedByTheNextWrite(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := NewWriter(writerFunc(func([]byte) (int, error) { return 0, io.ErrClosedPipe }), Keys)
		if _, err := w.Write([]byte("gh")); err != nil {
			t.Fatal(err)
		}
		time.Sleep(time.Second)
		_, err := w.Write([]byte("p"))
		if !errors.Is(err, io.ErrClosedPipe) || !errors.Is(w.Close(), io.ErrClosedPipe) {
			t.Errorf("got %v", err)
		}
	})
}

func TestNothingIsWrittenAfterClose(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newScreen(t, Keys())
		s.print("gh")
		s.closed()
		if _, err := s.Write([]byte("more\n")); !errors.Is(err, fs.ErrClosed) {
			t.Errorf("got %v", err)
		}
		time.Sleep(time.Second)
		s.letGo()
		s.closed()
		s.expect("gh")
	})
}

func TestWritesAndSilencesTakeTurns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder // not safe for concurrent use
		w := NewWriter(&out, Keys)
		var writers sync.WaitGroup
		for range 4 {
			writers.Go(func() {
				for range 50 {
					_, _ = w.Write([]byte(" gh"))
					time.Sleep(silence)
				}
			})
		}
		writers.Wait()
		if err := w.Close(); err != nil || out.String() != strings.Repeat(" gh", 200) {
			t.Errorf("got %q, %v", out.String(), err)
		}
	})
}

func TestOrdinaryOutputPassesWithNoCopyTimerOrAllocation(t *testing.T) {
	set, text := New(Values{Held: seeded(1).tokens(10, 30), Formats: true}), append(seeded(2).log(1<<14), "done.\n"...)
	w := NewWriter(writerFunc(func(p []byte) (int, error) {
		if &p[0] != &text[0] || len(p) != len(text) {
			t.Fatal("the text was copied or cut")
		}
		return len(p), nil
	}), func() *Set { return set })
	if n := testing.AllocsPerRun(20, func() { _, _ = w.Write(text) }); n > 0 || w.timer != nil {
		t.Errorf("%v allocations, timer %v", n, w.timer)
	}
}

func TestAHiddenValueIsMaskedInWrappedLinesThatComeInPieces(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		value := seeded(1).token(200)
		set := New(Values{Hidden: []string{value}})
		coded := base64.StdEncoding.EncodeToString([]byte("KEY=" + value))
		for width, lineEnd := range map[int]string{fullLine: "\n", 64: "\r\n", 76: "\n"} {
			text := "before\n"
			for line := range slices.Chunk([]byte(coded), width) {
				text += string(line) + lineEnd
			}
			for _, size := range []int{1, 7, width + len(lineEnd)} {
				var pieces []string
				for piece := range slices.Chunk([]byte(text), size) {
					pieces = append(pieces, string(piece))
				}
				if got := stream(t, set, pieces...); got != set.Text(text) || strings.Contains(got, coded[20:40]) {
					t.Errorf("lines of %d in pieces of %d show as %q", width, size, got)
				}
			}
		}
		s, line := newScreen(t, set), strings.Repeat("0a", 32)+"\n"
		s.print("ordinary\n" + line)
		s.expect("ordinary\n")
		time.Sleep(silence)
		s.expect("ordinary\n" + line)
		s.closed()
	})
}
