package grep

import (
	"bytes"
	"math"
	"regexp/syntax"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	maxNeedles    = 16
	maxClassRunes = 4
	// caseBit is all that tells an ASCII capital from its small letter.
	caseBit = 0x20

	// What things cost, in nanoseconds. These only choose the quicker way.
	automatonCost = 1.5  // for a byte
	skipCost      = 0.03 // for a byte that is not a needle's rarest
	stopCost      = 10   // for one that is
	lineCost      = 100  // for a needle that is found
)

// A needle is text to look for. A byte matches if it equals text's once mask's bits are set.
type needle struct{ text, mask string }

func (n needle) isAt(text []byte, at int) bool {
	if at < 0 || at+len(n.text) > len(text) {
		return false
	}
	for i, b := range text[at : at+len(n.text)] {
		if b|n.mask[i] != n.text[i] {
			return false
		}
	}
	return true
}

// share guesses how much of source code is this byte.
func share(b byte) float64 {
	const commonestFirst = " et\tnrasio0,cldu.pf_m)(/hx1\"g=bA:v2SyTERC-I{}N3O4kPLD6wM8F5*9B7V[]U;'G>H&#XW<\\+zq!j|KY`Z%Q$J@?~^"
	rank := strings.IndexByte(commonestFirst, b)
	if rank < 0 {
		rank = len(commonestFirst)
	}
	return 0.06 * math.Pow(0.95, float64(rank))
}

func (n needle) share(i int) float64 {
	if n.mask[i] != 0 {
		return share(n.text[i]) + share(n.text[i]&^caseBit)
	}
	return share(n.text[i])
}

func (n needle) rarest() (at int) {
	for i := range len(n.text) {
		if n.share(i) < n.share(at) {
			at = i
		}
	}
	return at
}

// cost is the time for each byte of a search for any of the needles.
func cost(needles []needle) (total float64) {
	if needles == nil {
		return math.Inf(1)
	}
	for _, n := range needles {
		if n.text == "" {
			return math.Inf(1)
		}
		found := n.share(n.rarest())
		total += skipCost + stopCost*found
		total += lineCost * found * math.Pow(0.2, float64(len(n.text)-1))
	}
	return total
}

// needlesFor returns needles of which every match holds one, or nil.
func needlesFor(re *syntax.Regexp) []needle {
	needles := required(re)
	if cost(needles) > automatonCost {
		return nil
	}
	// Two ASCII letters have a third case: the Kelvin sign and the long s.
	for _, third := range [...]struct {
		of   byte
		text string
	}{{'k', "\u212a"}, {'s', "\u017f"}} {
		if slices.ContainsFunc(needles, func(n needle) bool { return n.folds(third.of) }) {
			needles = append(needles, plain(third.text))
		}
	}
	return needles
}

func (n needle) folds(letter byte) bool {
	for i := range len(n.text) {
		if n.text[i] == letter && n.mask[i] != 0 {
			return true
		}
	}
	return false
}

func plain(text string) needle { return needle{text, strings.Repeat("\x00", len(text))} }

func required(re *syntax.Regexp) (best []needle) {
	switch re.Op {
	case syntax.OpCapture, syntax.OpPlus:
		return required(re.Sub[0])
	case syntax.OpAlternate:
		return union(re.Sub, required)
	case syntax.OpConcat, syntax.OpLiteral:
	default:
		return exact(re)
	}
	consider := func(needles []needle) {
		if cost(needles) < cost(best) {
			best = needles
		}
	}
	const longEnough = 32
	run := []needle{{}}
	for _, part := range parts(re) {
		next := exact(part)
		if next == nil && part.Op != syntax.OpLiteral {
			consider(required(part))
		}
		if len(run[0].text) >= longEnough {
			run = nil
		}
		if run = product(run, next); run == nil {
			run = next
		}
		if consider(run); run == nil {
			run = []needle{{}}
		}
	}
	return best
}

// parts splits a sequence, and the literals in it, into single steps.
func parts(re *syntax.Regexp) (all []*syntax.Regexp) {
	switch re.Op {
	case syntax.OpConcat:
		for _, sub := range re.Sub {
			all = append(all, parts(sub)...)
		}
	case syntax.OpLiteral:
		for i := range re.Rune {
			all = append(all, &syntax.Regexp{Op: syntax.OpLiteral, Flags: re.Flags, Rune: re.Rune[i : i+1]})
		}
	default:
		all = append(all, re)
	}
	return all
}

// exact returns all that an expression can match, or nil if that is too much.
func exact(re *syntax.Regexp) (all []needle) {
	switch re.Op {
	case syntax.OpEmptyMatch, syntax.OpBeginLine, syntax.OpEndLine, syntax.OpBeginText, syntax.OpEndText, syntax.OpWordBoundary, syntax.OpNoWordBoundary:
		return []needle{{}}
	case syntax.OpCapture:
		return exact(re.Sub[0])
	case syntax.OpAlternate:
		return union(re.Sub, exact)
	case syntax.OpCharClass:
		var runes []rune
		for pair := range slices.Chunk(re.Rune, 2) {
			for r := pair[0]; r <= pair[1]; r++ {
				if runes = append(runes, r); len(runes) > maxClassRunes {
					return nil
				}
			}
		}
		return spell(runes)
	case syntax.OpLiteral:
		if len(re.Rune) == 1 {
			return cases(re.Rune[0], re.Flags&syntax.FoldCase != 0)
		}
		fallthrough
	case syntax.OpConcat:
		all = []needle{{}}
		for _, part := range parts(re) {
			if all = product(all, exact(part)); all == nil {
				break
			}
		}
	}
	return all
}

func cases(r rune, fold bool) []needle {
	runes := []rune{r}
	if small := r | caseBit; fold && 'a' <= small && small <= 'z' {
		return []needle{{string(small), string(rune(caseBit))}}
	}
	for other := unicode.SimpleFold(r); fold && other != r; other = unicode.SimpleFold(other) {
		runes = append(runes, other)
	}
	return spell(runes)
}

func spell(runes []rune) (all []needle) {
	for _, r := range runes {
		// Any byte that is not UTF-8 counts as this one.
		if r == utf8.RuneError {
			return nil
		}
		all = append(all, plain(string(r)))
	}
	return all
}

func union(subs []*syntax.Regexp, of func(*syntax.Regexp) []needle) (all []needle) {
	for _, sub := range subs {
		needles := of(sub)
		if all = append(all, needles...); needles == nil || len(all) > maxNeedles {
			return nil
		}
	}
	return all
}

func product(starts, ends []needle) (all []needle) {
	if len(starts)*len(ends) > maxNeedles {
		return nil
	}
	for _, start := range starts {
		for _, end := range ends {
			all = append(all, needle{start.text + end.text, start.mask + end.mask})
		}
	}
	return all
}

// A probe looks for the needles that share a rarest byte.
type probe struct {
	rarest  byte
	needles []needle
	offsets []int
	// next is where in the text it last found one: the end if none, and -1 at first.
	next int
}

func newProbes(needles []needle) (probes []probe) {
	for _, n := range needles {
		at := n.rarest()
		for _, b := range slices.Compact([]byte{n.text[at], n.text[at] &^ n.mask[at]}) {
			i := slices.IndexFunc(probes, func(p probe) bool { return p.rarest == b })
			if i < 0 {
				i, probes = len(probes), append(probes, probe{rarest: b})
			}
			probes[i].needles, probes[i].offsets = append(probes[i].needles, n), append(probes[i].offsets, at)
		}
	}
	return probes
}

func (p *probe) find(text []byte, from int) int {
	for ; ; from++ {
		skipped := bytes.IndexByte(text[from:], p.rarest)
		if skipped < 0 {
			return len(text)
		}
		from += skipped
		for i := range p.needles {
			if p.needles[i].isAt(text, from-p.offsets[i]) {
				return from
			}
		}
	}
}
