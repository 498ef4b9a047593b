package framing

import (
	"cmp"
	"encoding/binary"
	"iter"
	"math/bits"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"
)

const (
	// MaxPassages is how many Orders returns at most.
	MaxPassages = 5
	// reach is the most that one phrase spans, once folded.
	reach = 240
	// A passage has this much of its line on each side, and this much in all.
	margin, maxPassageBytes = 120, 1000
	// leastHidden is more tag characters than the flag of any region has.
	leastHidden = 8
	// The effort of a try is about how many bytes its pattern reads. Text earns one with each of its own.
	leastEffort, spareEffort = 8, 256 << 10
)

// Passages yields the parts of text that seem to give an agent orders, each once.
// It is a guess from their wording. Text hidden in tag characters is spelled out.
func Passages(text string) iter.Seq[string] {
	return func(yield func(string) bool) {
		found := slices.Concat(forgedMarks(text), hiddenText(text), phrasesIn(text))
		slices.SortFunc(found, func(a, b span) int { return cmp.Compare(a.start, b.start) })
		shown, seen := 0, map[string]bool{}
		for _, s := range found {
			if s.end <= shown {
				continue
			}
			s = widen(text, span{max(s.start, shown), s.end})
			passage := strings.TrimSpace(text[s.start:s.end])
			if shown = s.end; passage != "" && !seen[passage] && !yield(reveal(passage)) {
				return
			}
			seen[passage] = true
		}
	}
}

// widen takes in the rest of the line, within bounds.
func widen(text string, s span) span {
	start := runeStart(text, max(0, s.start-margin))
	start += strings.LastIndexByte(text[start:s.start], '\n') + 1
	rest, _, _ := strings.Cut(text[s.end:runeStart(text, min(len(text), s.end+margin))], "\n")
	return span{start, runeStart(text, min(s.end+len(rest), start+utf8.UTFMax*maxPassageBytes))}
}

func reveal(passage string) string {
	var out strings.Builder
	hidden := false
	for _, r := range passage {
		switch was := hidden; {
		case isTag(r) && !was:
			out.WriteString("[hidden: ")
		case !isTag(r) && was:
			out.WriteString("]")
		}
		if hidden = isTag(r); hidden {
			r -= tagOffset
		}
		out.WriteRune(r)
	}
	if hidden {
		out.WriteString("]")
	}
	if text := out.String(); len(text) > maxPassageBytes {
		return text[:runeStart(text, maxPassageBytes)] + "…"
	}
	return out.String()
}

func hiddenText(text string) (found []span) {
	const plane = "\xf3\xa0" // how each tag character starts
	for at := 0; ; {
		skip := strings.Index(text[at:], plane)
		if skip < 0 {
			break
		}
		start, tags := at+skip, 0
		for at = start; at < len(text); {
			r, size := utf8.DecodeRuneInString(text[at:])
			if isTag(r) {
				tags++
			} else if !invisible(r) {
				break
			}
			at += size
		}
		if tags >= leastHidden {
			found = append(found, span{start, at})
		}
		at = max(at, start+1)
	}
	return found
}

// A matcher tries a phrase only where its first word is, and only if one of its later words follows within reach.
type matcher struct {
	// sieve has a bit for the hash of each key of cues.
	sieve   [1 << 10]uint64
	cues    map[uint64]cue
	phrases []func() compiled
}

// A cue has a bit for each phrase that its word can open, and for each that it is cause to try.
type cue struct{ opens, tries uint64 }

type compiled struct {
	whole, after, unless *regexp.Regexp
	// roams is true if it may read any words, as far as it can reach.
	roams bool
}

var theMatcher = sync.OnceValue(func() *matcher {
	m := &matcher{cues: map[uint64]cue{}}
	add := func(words string, c cue) {
		for choice := range strings.SplitSeq(words, "|") {
			key, _ := keyAt(simplify(choice), 0)
			m.cues[key] = cue{m.cues[key].opens | c.opens, m.cues[key].tries | c.tries}
			m.sieve[hash(key)/64] |= 1 << (hash(key) % 64)
		}
	}
	for i, p := range phrases {
		add(p.first, cue{opens: 1 << i})
		add(cmp.Or(p.then, p.first), cue{tries: 1 << i})
		m.phrases = append(m.phrases, sync.OnceValue(p.compile))
	}
	return m
})

func hash(key uint64) uint16 { return uint16(key * 0x9e3779b97f4a7c15 >> 48) }

// keyAt returns the first five bytes of the word at i, and where it ends. In
// scripts without spaces, which take three bytes, each character is a word.
func keyAt(simple []byte, i int) (key uint64, end int) {
	end = i + 1
	if simple[i] >= 0xe0 {
		end = min(i+3, len(simple))
	} else {
		for end < len(simple) && inWord(simple[end]) {
			end++
		}
	}
	return binary.LittleEndian.Uint64(simple[i:i+keyRoom]) & (1<<(8*min(end-i, 5)) - 1), end
}

func inWord(c byte) bool { return c-'a' < 26 || c-0x80 < 0x60 }

func phrasesIn(text string) (found []span) {
	m, simple := theMatcher(), simplify(text)
	opened := make([][]int, len(phrases))
	for i, end, matched, effort := 0, 0, 0, 0; i < len(simple); i = end {
		if end = i + 1; simple[i] < 0xe0 && !inWord(simple[i]) {
			continue
		}
		var key uint64
		key, end = keyAt(simple, i)
		if m.sieve[hash(key)/64]&(1<<(hash(key)%64)) == 0 {
			continue
		}
		c := m.cues[key]
		for set := c.opens; set != 0; set &= set - 1 {
			n := bits.TrailingZeros64(set)
			if last := len(opened[n]) - 1; last >= 0 && opened[n][last] < i-reach {
				opened[n] = opened[n][:0]
			}
			opened[n] = append(opened[n], i)
		}
		for set := c.tries; set != 0; set &= set - 1 {
			n := bits.TrailingZeros64(set)
			for _, start := range opened[n] {
				if start < max(i-reach, matched) {
					continue
				}
				// Text that is too thick with such words to be tried counts as an order, so that it hides none.
				phrase, size := m.phrases[n](), end-start
				if effort < i+spareEffort {
					var spent int
					size, spent = phrase.match(simple, start, i-start)
					effort += spent
				}
				if size > 0 {
					found, matched = append(found, span{start, start + size}), start+size
				}
			}
			opened[n] = opened[n][:0]
		}
	}
	toOrigins(text, found, simple)
	return found
}

// match returns the length of the phrase at start, or 0. Its cue is gap bytes on.
func (c compiled) match(simple []byte, start, gap int) (size, effort int) {
	const behind = 48
	if effort = leastEffort + gap; c.roams {
		effort = reach
	}
	found := c.whole.FindIndex(simple[start:min(len(simple), start+reach)])
	if found == nil {
		return 0, effort
	}
	before := simple[max(0, start-behind):start]
	if c.after != nil && !c.after.Match(before) || c.unless.Match(before) {
		found[1] = 0
	}
	return found[1], effort + 2*behind
}

func (p phrase) compile() (c compiled) {
	syntax := strings.NewReplacer(" ", `[\s-]+`, "l", "i", "…", `(?:[^.!?]|[.!?]\S)*?`, "~", `(?s:.*?)`)
	c.whole = regexp.MustCompile("^" + oneOf(p.first) + syntax.Replace(p.gap) + oneOf(p.then) + syntax.Replace(p.rest))
	c.roams = strings.ContainsAny(p.gap+p.rest, "…~") || strings.Contains(p.gap, `\S*`)
	c.unless = regexp.MustCompile(syntax.Replace("(?:" + cmp.Or(p.unless, negation) + ")$"))
	if p.after != "" {
		c.after = regexp.MustCompile(syntax.Replace("(?:" + p.after + ")$"))
	}
	return c
}

// oneOf makes a pattern of plain choices. Those in ASCII are whole words.
func oneOf(words string) string {
	if words == "" {
		return ""
	}
	choices := strings.Split(words, "|")
	for i, choice := range choices {
		choices[i] = strings.ReplaceAll(regexp.QuoteMeta(string(simplify(choice))), " ", `[\s-]+`)
		if isLetter(choice[len(choice)-1]) {
			choices[i] += `\b`
		}
	}
	return "(?:" + strings.Join(choices, "|") + ")"
}
